"""What answers at an address, and the endpoint of a server or an embedded service."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from accounts.models import Member
from agents.llm.tool_names import tool_aliases
from connections.models import Server
from core.db.fields import storable
from core.errors import InvalidInput
from gateway.calls import (
    Later,
    Outcome,
    already,
    begin_gateway_call,
    error_result,
    gateway_context,
    status_result,
)
from gateway.json_rpc import Json
from gateway.run_calls import call_as_run, starts_a_run
from tools.calls.call_path import refuse_unknown_tool
from tools.calls.context import CallContext
from tools.calls.results import Result
from tools.catalog import PROVIDERS, Tool, Toolset, annotations_of, find_tool
from tools.discovery.capabilities import hint_for_unknown_tool, input_schema
from tools.models import ServerTool, ToolCall
from workflows.models import TARGETS

MAX_LISTED_NAME_LENGTH = 60

RAN = (ToolCall.Status.SUCCEEDED, ToolCall.Status.FAILED)


class NoSuchTool(InvalidInput):
    pass


class NoSuchServer(NoSuchTool):
    def __init__(self, slug: str) -> None:
        super().__init__(f'There is no server "{slug[:100]}" that you may use.')


@dataclass(frozen=True)
class Offer:
    input_schema: Json
    # Takes the arguments, and the PCID that stood beside them, if one did. Part of the first stage.
    begin: Callable[[Json, Any], Later[Result]]


class Endpoint(ABC):
    @abstractmethod
    def instructions(self) -> str: ...

    @abstractmethod
    def definitions(self) -> list[Json]:
        """The answer to tools/list."""

    @abstractmethod
    def find(self, name: str) -> Offer:
        """Raises `NoSuchTool`."""

    def mcp_server(self) -> Server | None:
        """The server whose prompts and resources are passed on here, if there is one."""
        return None


@dataclass(frozen=True)
class ServerEndpoint(Endpoint):
    member: Member
    slug: str

    def instructions(self) -> str:
        toolset = self._toolset()
        return toolset.description or toolset.name

    def definitions(self) -> list[Json]:
        context = gateway_context(self.member)
        return [
            describe_tool(context, tool) | {"name": name}
            for name, tool in self._by_listed_name().items()
            if tool.is_offered(context)
        ]

    def find(self, name: str) -> Offer:
        context = gateway_context(self.member)
        prefix, name = f"{self.slug}_", storable(name)[:320]
        public_name = name if name.startswith(prefix) else prefix + name
        tool = find_tool(context, public_name)
        if (
            tool is None
            and public_name == name
            and not self._server_has_tool(name.removeprefix(prefix))
        ):
            # Some servers begin their tools' own names with the slug.
            tool = find_tool(context, prefix + name)
        if tool is None and (aliased := self._by_listed_name().get(name)):
            tool = find_tool(context, aliased.name)
        if tool is None:
            refusal = refuse_unknown_tool(context, public_name).summary
            raise NoSuchTool(f"{refusal} {hint_for_unknown_tool(context, name, public_name)}")
        return make_offer(self.member, tool)

    def mcp_server(self) -> Server | None:
        if server := Server.objects.restrict(self.member).filter(slug=self.slug).first():
            return None if server.openapi else server
        self._toolset()  # it raises, unless this is a service
        return None

    def _by_listed_name(self) -> dict[str, Tool]:
        """A tool is listed by its public name or, where clients would drop that, by an alias."""
        tools = self._toolset().tools
        listed = tool_aliases((tool.name for tool in tools), max_length=MAX_LISTED_NAME_LENGTH)
        return {listed[tool.name]: tool for tool in tools}

    def _server_has_tool(self, own_name: str) -> bool:
        """A tool that is switched off keeps its name, so that no other answers in its place."""
        mine = {"server__organization": self.member.organization_id, "server__slug": self.slug}
        return ServerTool.objects.filter(name=own_name, **mine).exists()

    def _toolset(self) -> Toolset:
        if self.slug in TARGETS:
            published = PROVIDERS[self.slug].toolsets(self.member, None)
            tools = tuple(each.tools[0] for each in published)
            return Toolset(self.slug, self.slug, f"Published {self.slug}s", "", tools)
        server = Server.objects.restrict(self.member).filter(slug=self.slug).first()
        kind, toolset_id = ("server", str(server.pk)) if server else ("service", self.slug)
        for toolset in PROVIDERS[kind].toolsets(self.member, [toolset_id]):
            if toolset.slug == self.slug:
                return toolset
        raise NoSuchServer(self.slug)


def make_offer(member: Member, tool: Tool) -> Offer:
    return Offer(tool.input_schema, partial(_begin_call, member, tool))


def describe_tool(context: CallContext, tool: Tool) -> Json:
    definition = {
        "name": tool.name,
        "title": tool.title,
        "description": tool.description,
        "inputSchema": input_schema(context, tool) | {"type": "object"},
        "annotations": annotations_of(context, tool),
    }
    return definition | ({"outputSchema": tool.output_schema} if tool.output_schema else {})


def _begin_call(member: Member, tool: Tool, arguments: Json, outer_pcid: Any) -> Later[Result]:
    given = [each for each in (arguments.get("PCID"), outer_pcid) if each not in (None, "")]
    picks = {each.strip().lower() if isinstance(each, str) else "" for each in given}
    if "" in picks or len(picks) > 1:
        problem = "PCID must be the id of one connection. gateway_list_workspace lists yours."
        return already(_as_error(tool, error_result(ToolCall.Status.REFUSED, problem)))
    pcid = picks.pop() if picks else None
    if starts_a_run(tool):
        return partial(_result_of_run, gateway_context(member), tool, arguments, pcid)
    return partial(_result_of, tool, begin_gateway_call(member, tool, arguments, pcid))


async def _result_of_run(
    context: CallContext, tool: Tool, arguments: Json, pcid: str | None
) -> Result:
    result = await call_as_run(context, tool, arguments, pcid)
    return _as_error(tool, result) if result.is_error else result


async def _result_of(tool: Tool, finish: Later[Outcome]) -> Result:
    outcome = await finish()
    if isinstance(outcome, ToolCall) and outcome.status in RAN:
        return outcome.result
    return _as_error(tool, status_result(outcome))


def _as_error(tool: Tool, result: Result) -> Result:
    # Clients hold structured content against the tool's output schema, even in an error.
    return Result.error(result.text) if tool.output_schema else result
