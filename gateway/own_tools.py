"""The two fixed endpoints: /pinkfish-sidekick, and /gateway, at which one URL is enough."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic_core import from_json

from accounts.models import Member
from core.db.fields import storable
from core.errors import Refused
from core.stages import in_stage
from gateway import tool_definitions
from gateway.calls import Later, already, error_result, gateway_context
from gateway.endpoints import Endpoint, NoSuchTool, Offer, ServerEndpoint, describe_tool, make_offer
from gateway.json_rpc import Json
from tools.calls.arguments import decode_arguments, schema_error
from tools.calls.context import CallContext
from tools.calls.results import Result
from tools.catalog import Tool, find_tool
from tools.discovery.capabilities import connections_and_resources, server_names
from tools.discovery.provider import DETAILS, DISCOVER
from tools.embedded.provider import services
from tools.models import ToolCall

REFUSED = ToolCall.Status.REFUSED
MAX_SERVERS_NAMED = 80


@dataclass(frozen=True)
class OwnTool:
    definition: Json
    begin: Callable[[Member, Json], Later[Result]]


@dataclass(frozen=True)
class FixedEndpoint(Endpoint):
    member: Member
    introduction: str
    own: tuple[OwnTool, ...]
    # Embedded tools, by the name that they have here.
    embedded: dict[str, str]
    elsewhere: str = (
        "Call a tool that you discovered at /<serverName>, or through gateway_invoke at /gateway."
    )

    def instructions(self) -> str:
        # A model that sees no tool of an app would otherwise say that it cannot reach the app.
        names = server_names(gateway_context(self.member))
        more = ", and more" if len(names) > MAX_SERVERS_NAMED else ""
        return (
            f"{self.introduction} The user's servers: {', '.join(names[:MAX_SERVERS_NAMED])}{more}."
        )

    def definitions(self) -> list[Json]:
        context = gateway_context(self.member)
        return [tool.definition for tool in self.own] + [
            describe_tool(context, tool) | {"name": name}
            for name, public_name in self.embedded.items()
            if (tool := self._find_embedded(context, public_name))
        ]

    def find(self, name: str) -> Offer:
        if public_name := self.embedded.get(name):
            if found := self._find_embedded(gateway_context(self.member), public_name):
                return make_offer(self.member, found)
            raise NoSuchTool(f"{name} has been switched off.")
        for tool in self.own:
            if tool.definition["name"] == name:
                return Offer(tool.definition["inputSchema"], partial(self._begin_call, tool))
        raise NoSuchTool(f'There is no tool "{name[:320]}" at this address. {self.elsewhere}')

    def _find_embedded(self, context: CallContext, public_name: str) -> Tool | None:
        """Never a server's tool, which may have had the name first."""
        tool = find_tool(context, public_name)
        return None if tool and tool.server else tool

    def _begin_call(self, tool: OwnTool, arguments: Json, outer_pcid: Any) -> Later[Result]:
        # Strongly typed platforms send null for what is left out.
        given = {field: value for field, value in arguments.items() if value is not None}
        if outer_pcid and given.setdefault("PCID", outer_pcid) != outer_pcid:
            return _refuse("Two different PCIDs were given.")
        given = decode_arguments(given, tool.definition["inputSchema"])
        if fault := schema_error(given, tool.definition["inputSchema"]):
            return _refuse(f"Invalid arguments for {tool.definition['name']}. {fault}")
        try:
            return tool.begin(self.member, given)
        except (NoSuchTool, Refused) as error:
            return _refuse(str(error))


def _refuse(message: str) -> Later[Result]:
    return already(error_result(REFUSED, message))


def endpoint_at(member: Member, slug: str) -> Endpoint:
    match slug:
        case "gateway":
            return FixedEndpoint(
                member, tool_definitions.GATEWAY_INSTRUCTIONS, OWN_AT_GATEWAY, EMBEDDED_AT_GATEWAY
            )
        case "pinkfish-sidekick":
            return FixedEndpoint(member, tool_definitions.SIDEKICK_INSTRUCTIONS, (), DISCOVERY)
    return ServerEndpoint(member, slug)


def building_endpoint(member: Member) -> Endpoint:
    """/pinkfish-sidekick for a token of scope `build`."""
    names = {tool.name: tool.name for tool in services()["builder"].tools.values()}
    elsewhere = "A token of scope build calls no other tool: use it in a draft."
    return FixedEndpoint(
        member, tool_definitions.BUILDING_INSTRUCTIONS, (), DISCOVERY | names, elsewhere
    )


def _invoke(member: Member, given: Json) -> Later[Result]:
    slug, name = storable(given["server"]).strip().strip("/").lower(), given["tool"].strip()
    arguments = given.get("arguments", {})
    if isinstance(arguments, str):
        try:
            arguments = from_json(arguments.strip() or "{}", allow_inf_nan=False)
        except ValueError as error:
            raise Refused(f"The arguments cannot be read as JSON: {error}.") from None
    if not isinstance(arguments, dict):
        raise Refused("The arguments must be a JSON object.")
    if "_" in slug or (slug, name) == ("gateway", "gateway_invoke"):
        raise Refused("Give the serverName and the name of a tool from capabilities_discover.")
    return endpoint_at(member, slug).find(name).begin(arguments, given.get("PCID"))


def _list_workspace(member: Member, _given: Json) -> Later[Result]:
    return partial(in_stage, lambda: Result.of(connections_and_resources(gateway_context(member))))


OWN_AT_GATEWAY = (
    OwnTool(tool_definitions.INVOKE, _invoke),
    OwnTool(tool_definitions.LIST_WORKSPACE, _list_workspace),
)
DISCOVERY = {DISCOVER: DISCOVER, DETAILS: DETAILS}
EMBEDDED_AT_GATEWAY = DISCOVERY | {
    "code-execution_execute": "code-execution_execute",
    "gateway_write_artifact": "artifacts_write_artifact",
    "gateway_read_artifact": "artifacts_read_artifact",
    "gateway_list_artifacts": "artifacts_list_artifacts",
    "gateway_write_artifact_from_url": "artifacts_write_artifact_from_url",
}
