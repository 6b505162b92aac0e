from typing import Any

from agents.models import Agent
from connections.models import Server
from core.yaml_files import YamlError
from pinkfish.workspace.entries import Scene
from pinkfish.workspace.sections.tool_selection import ChoiceEntry, write_choices
from pinkfish.workspace.sections.versioned import VersionedEntry
from tools.embedded.provider import embedded_tools
from tools.servers.provider import server_key
from workflows.definition import BadDefinition, Definition, Fault, parse_definition
from workflows.models import Procedure, Workflow
from workflows.validation import faults_of


class WorkflowEntry(VersionedEntry):
    stored_as = Workflow

    inputs: dict[str, Any] = {}
    steps: list[Any] = []
    output: Any = None
    pins: dict[str, str] = {}  # a connection's slug by its server's

    def read_definition(self, scene: Scene) -> dict[str, Any]:
        try:
            parsed = parse_definition(
                {"inputs": self.inputs, "steps": self.steps, "output": self.output}
            )
        except BadDefinition as error:
            raise _mistake(scene, error.fault) from None
        bindings = _bindings(scene, parsed)
        if self.published and (faults := faults_of(parsed, bindings)):
            raise _mistake(scene, faults[0])
        pins = self._pins(scene, bindings)
        return {"content": parsed.to_json(), "bindings": bindings, "pins": pins}

    def _pins(self, scene: Scene, bindings: dict[str, str]) -> dict[str, str | None]:
        pins = {}
        for slug, connection in self.pins.items():
            with scene.at("pins", slug):
                server = scene.find(Server, slug)
                if server_key(server) not in bindings.values():
                    raise YamlError("No step uses this server.", *scene.place)
                pins[server_key(server)] = ChoiceEntry(pin=connection).choice(scene, server).pin
        return pins

    @classmethod
    def write_definition(cls, scene: Scene, source: Procedure) -> dict[str, Any]:
        choices = write_choices(scene, source.selection.to_json())
        pins = {slug: each.pin for slug, each in choices.items() if each.pin}
        return source.content | {"pins": pins}


def _mistake(scene: Scene, fault: Fault) -> YamlError:
    return YamlError(fault.message, *scene.place, *fault.place)


def _bindings(scene: Scene, definition: Definition) -> dict[str, str]:
    keys = {name: _toolset_key(scene, name) for name in definition.tool_names}
    return {name: key for name, key in keys.items() if key}


def _toolset_key(scene: Scene, name: str) -> str | None:
    prefix, _, own_name = name.partition("_")
    if embedded := embedded_tools().get(name):
        return embedded.toolset_key
    if prefix in ("agent", "workflow"):
        found = scene.all(Agent if prefix == "agent" else Workflow).filter(slug=own_name).first()
        return f"{prefix}:{found.pk}" if found else None
    server = scene.all(Server).filter(slug=prefix).first()
    # A server that could not be asked may well have the tool.
    if server and (prefix not in scene.listings or server.tools.filter(name=own_name).exists()):
        return server_key(server)
    return None
