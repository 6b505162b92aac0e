"""Every kind of tool behind one interface. Providers register when their app is ready."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from accounts.models import Member
from approvals.rules import Rule
from connections.models import Server
from tools.calls.context import Call, CallContext
from tools.calls.results import Result
from tools.models import Approval, ServerTool, SetBy, ToolSetting


@dataclass(frozen=True)
class Tool:
    toolset_key: str
    prefix: str
    own_name: str
    title: str
    description: str
    input_schema: dict[str, Any]
    # A coroutine function runs on the loop, any other in a thread.
    # May raise ToolError, or WaitingForPerson if it is repeatable.
    execute: Callable[[Call], Result | Awaitable[Result]]
    annotations: dict[str, Any]  # MCP's hints
    output_schema: dict[str, Any] | None = None
    server: Server | None = None
    setting: ToolSetting | None = None
    locked: bool = False  # every agent has it
    choosable: bool = True  # an agent, a workflow or a tool set may be given it
    resumable: bool = False  # it keeps its place, so entering it again repeats nothing
    only_asks: bool = False  # it puts a question to a person, and so need not wait its turn

    @property
    def name(self) -> str:
        """The public name. A prefix has no underscore, so no two tools share one."""
        return f"{self.prefix}_{self.own_name}"

    def is_offered(self, context: CallContext) -> bool:
        """Whether the tool makes sense where it would be called."""
        return True

    def within(self, context: CallContext) -> "Tool":
        return self

    @property
    def offered_schema(self) -> dict[str, Any]:
        """What a model is told of the arguments. They are checked against `input_schema`."""
        return self.input_schema

    @property
    def approval(self) -> str:
        return self.setting.approval if self.setting else Approval.NONE

    @property
    def rule(self) -> Rule:
        return self.setting.rule if self.setting else Rule()

    @property
    def needs_approval(self) -> bool:
        """Whether any call of it asks. With a condition in its `rule`, not every call does."""
        return self.approval != Approval.NONE

    @property
    def asks_by_default(self) -> bool:
        """Whether it asks only because its server does not call it harmless."""
        is_default = isinstance(self.setting, ServerTool) and self.setting.set_by == SetBy.DEFAULT
        return is_default and self.approval == Approval.REQUIRED

    @property
    def read_only(self) -> bool:
        return self.annotations.get("readOnlyHint") is True

    @property
    def writes(self) -> bool:
        """Whether it may change something by itself, rather than through calls of its own."""
        return not (self.read_only or self.resumable)

    @property
    def repeatable(self) -> bool:
        return self.resumable or self.read_only or self.annotations.get("idempotentHint") is True


@dataclass(frozen=True)
class Toolset:
    """One row of the Tools tab: a server, an embedded service, an agent or a workflow."""

    key: str
    slug: str
    name: str
    description: str
    tools: tuple[Tool, ...]
    server: Server | None = None

    @property
    def kind(self) -> str:
        return self.key.partition(":")[0]

    @property
    def choosable(self) -> bool:
        return not self.tools or self.tools[0].choosable

    def unlocked(self) -> "Toolset":
        """As an exact selection sees it, which has no tool that was not chosen."""
        return replace(self, tools=tuple(replace(tool, locked=False) for tool in self.tools))


class Provider(ABC):
    """A source of tools. It gives only those that are switched on and that the member may use."""

    kind: str  # what its toolset keys start with
    # Whether its tools can run outside an agent or workflow, as through the gateway.
    standalone = True

    @abstractmethod
    def toolsets(self, member: Member, ids: Collection[str] | None) -> list[Toolset]:
        """The toolsets with these ids (all, for None), and any that have locked tools.

        It must make a fixed number of queries.
        """

    @abstractmethod
    def find(self, member: Member, prefix: str, own_name: str) -> Tool | None: ...

    def may_run(self, member: Member, toolset_id: str) -> bool:
        return any(
            each.key == f"{self.kind}:{toolset_id}" for each in self.toolsets(member, [toolset_id])
        )

    def authored_content(self, version_ids: Collection[str]) -> Iterable[Any]:
        """What builders wrote in those of these versions that are of its kind, as JSON values."""
        return ()


PROVIDERS: dict[str, Provider] = {}
# By kind of toolset, for tools whose hints depend on what the caller reaches through them.
ANNOTATORS: dict[str, Callable[[CallContext, Tool], dict[str, Any]]] = {}


def register(provider: Provider) -> None:
    PROVIDERS[provider.kind] = provider


def all_toolsets(member: Member, without: str = "") -> list[Toolset]:
    """Every toolset that `member` may give to an agent or a workflow, bar the kind `without`."""
    providers = (each for each in PROVIDERS.values() if each.kind != without)
    toolsets = (each for provider in providers for each in provider.toolsets(member, None))
    return [each for each in toolsets if each.choosable]


def available_toolsets(context: CallContext, without: str = "") -> Iterator[Toolset]:
    """Those that a call in `context` may use, bar those of the kind `without`."""
    selection = context.selection or context.tool_set
    for provider in _providers(context):
        if provider.kind != without:
            ids = selection.ids_or_all(provider.kind) if selection else None
            yield from provider.toolsets(context.member, ids)


def available_tools(context: CallContext) -> list[Tool]:
    tools = (tool for toolset in available_toolsets(context) for tool in toolset.tools)
    return [tool.within(context) for tool in tools if is_selected(context, tool)]


def find_tool(context: CallContext, name: str) -> Tool | None:
    prefix, _, own_name = name.partition("_")
    for provider in _providers(context):
        if tool := provider.find(context.member, prefix, own_name):
            return tool.within(context) if is_selected(context, tool) else None
    return None


def find_usable_tool(member: Member, name: str) -> Tool | None:
    """Among all that `member` may use, whatever an agent or a token has selected."""
    prefix, _, own_name = name.partition("_")
    found = (provider.find(member, prefix, own_name) for provider in PROVIDERS.values())
    return next(filter(None, found), None)


def annotations_of(context: CallContext, tool: Tool) -> dict[str, Any]:
    """MCP's hints, as a caller in `context` is told them."""
    annotate = ANNOTATORS.get(tool.toolset_key.partition(":")[0])
    return annotate(context, tool) if annotate else tool.annotations


def can_still_run(context: CallContext) -> bool:
    """Whether the member may still run each agent and workflow that the call is inside."""
    keys = (via.key.partition(":") for via in context.via)
    return all(PROVIDERS[kind].may_run(context.member, each) for kind, _, each in keys)


def _providers(context: CallContext) -> list[Provider]:
    return [each for each in PROVIDERS.values() if each.standalone or context.selection]


def is_selected(context: CallContext, tool: Tool) -> bool:
    if not tool.is_offered(context):
        return False
    selection = context.selection or context.tool_set
    if selection is None or (tool.locked and not selection.exact):
        return True
    return selection.includes(tool.toolset_key, tool.own_name)
