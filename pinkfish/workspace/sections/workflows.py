from collections.abc import Iterator
from typing import Any, Self

from accounts.audit import OPERATOR
from agents.models import Agent
from connections.models import Server
from core.yaml_files import YamlError
from pinkfish.workspace.entries import Email, Scene, SharedEntry, shared_fields
from pinkfish.workspace.sections.tool_selection import ChoiceEntry, write_choices
from tools.embedded.provider import embedded_tools
from tools.servers.provider import server_key
from workflows.definition import BadDefinition, Definition, Fault, parse_definition
from workflows.models import Workflow
from workflows.validation import faults_of
from workflows.versions import publish_workflow


class WorkflowEntry(SharedEntry):
    description: str = ""
    owner: Email
    inputs: dict[str, Any] = {}
    steps: list[Any] = []
    output: Any = None
    pins: dict[str, str] = {}  # a connection's slug by its server's
    published: bool = True
    # Left out, it stays as an admin set it.
    enabled: bool | None = None

    def declare(self, scene: Scene) -> None:
        fields = self.model_dump(include={"description", "enabled"}, exclude_none=True)
        owner = scene.member(self.owner, "owner")
        workflow = scene.put(Workflow, self.slug, name=self.display_name, owner=owner, **fields)
        self.set_shares(scene, workflow)

    def link(self, scene: Scene) -> None:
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
        definition = {"content": parsed.to_json(), "bindings": bindings, "pins": pins}
        published = scene.find(Workflow, self.slug).published
        # A builder's draft survives as long as the file says what is already published.
        if published and published.definition() == definition:
            return
        workflow = scene.put(Workflow, self.slug, **definition)
        if self.published:
            publish_workflow(OPERATOR, workflow)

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
    def export(cls, scene: Scene) -> Iterator[Self]:
        for workflow in scene.all(Workflow).select_related("published").order_by("slug"):
            procedure = workflow.published or workflow
            choices = write_choices(scene, procedure.selection.to_json())
            yield cls(
                **shared_fields(workflow),
                **procedure.content,
                description=workflow.description,
                pins={slug: each.pin for slug, each in choices.items() if each.pin},
                published=workflow.published is not None,
                enabled=None if workflow.enabled else False,
            )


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
