from typing import Any

from agents.models import Agent
from connections.models import Server
from pinkfish.workspace.entries import WorkspaceContext
from pinkfish.workspace.sections.tool_selection import ChoiceSpec, export_choices
from pinkfish.workspace.sections.versioned import VersionedEntry
from tools.catalog import Tool
from tools.embedded.provider import embedded_tools
from tools.servers.provider import server_key
from workflows.definition import BadDefinition, Definition, parse_definition
from workflows.models import Workflow, WorkflowDefinition
from workflows.validation import find_call_faults, find_faults


class WorkflowEntry(VersionedEntry):
    stored_as = Workflow

    inputs: dict[str, Any] = {}
    steps: list[Any] = []
    output: Any = None
    samples: dict[str, Any] = {}
    pins: dict[str, str] = {}  # a connection's slug by its server's

    def read_definition(self, context: WorkspaceContext) -> dict[str, Any]:
        try:
            parsed = parse_definition({key: getattr(self, key) for key in Definition.model_fields})
        except BadDefinition as error:
            raise context.error(error.fault.message, *error.fault.place) from None
        keys = {name: _toolset_key(context, name) for name in parsed.tool_names}
        bindings = {name: key for name, key in keys.items() if key}
        if self.published and (faults := find_faults(parsed, bindings)):
            raise context.error(faults[0].message, *faults[0].place)
        pins = self._read_pins(context, bindings)
        return {"content": parsed.to_json(), "bindings": bindings, "pins": pins}

    def check(self, context: WorkspaceContext) -> None:
        live = context.find(Workflow, self.slug).published
        if not (self.published and live):
            return
        found = {name: _input_schema(context, name) for name in live.bindings}
        schemas = {name: schema for name, schema in found.items() if schema}
        for fault in find_call_faults(live.parsed, schemas, context.organization.pk):
            raise context.error(fault.message, *fault.place)

    def _read_pins(
        self, context: WorkspaceContext, bindings: dict[str, str]
    ) -> dict[str, str | None]:
        pins = {}
        for slug, connection in self.pins.items():
            with context.at("pins", slug):
                server = context.find(Server, slug)
                if server_key(server) not in bindings.values():
                    raise context.error("No step uses this server.")
                pins[server_key(server)] = (
                    ChoiceSpec(pin=connection).for_server(context, server).pin
                )
        return pins

    @classmethod
    def export_definition(
        cls, context: WorkspaceContext, source: WorkflowDefinition
    ) -> dict[str, Any]:
        choices = export_choices(context, source.selection.to_json())
        pins = {slug: each.pin for slug, each in choices.items() if each.pin}
        return source.content | {"pins": pins}


def _embedded_tool(context: WorkspaceContext, name: str) -> Tool | None:
    """None if a server that had the service's slug first has a tool of that name."""
    tool = embedded_tools().get(name)
    tool = tool if tool and tool.choosable else None
    server = tool and context.stored(Server, tool.prefix)
    return None if tool and server and server.tools.filter(name=tool.own_name).exists() else tool


def _input_schema(context: WorkspaceContext, name: str) -> dict[str, Any] | None:
    prefix, _, own_name = name.partition("_")
    if embedded := _embedded_tool(context, name):
        return embedded.input_schema
    if prefix == "workflow":
        nested = context.find(Workflow, own_name).published
        return nested.parsed.input_schema if nested else None
    server = context.stored(Server, prefix)
    tool = server and server.tools.filter(name=own_name).first()
    return tool.input_schema if tool else None


def _toolset_key(context: WorkspaceContext, name: str) -> str | None:
    prefix, _, own_name = name.partition("_")
    if embedded := _embedded_tool(context, name):
        return embedded.toolset_key
    if prefix in ("agent", "workflow"):
        found = context.stored(Agent if prefix == "agent" else Workflow, own_name)
        return f"{prefix}:{found.pk}" if found else None
    server = context.stored(Server, prefix)
    # A server that could not be asked may well have the tool.
    if server and (prefix not in context.listings or server.tools.filter(name=own_name).exists()):
        return server_key(server)
    return None
