from typing import Any

from agents.models import Agent, AgentVersion, LanguageModel
from pinkfish.workspace.entries import Scene
from pinkfish.workspace.sections.tool_selection import ChoiceEntry, read_choices, write_choices
from pinkfish.workspace.sections.versioned import VersionedEntry
from tools.resources.models import Resource
from tools.selection import Choice, Selection
from workflows.models import Workflow

# The entry's lists of slugs, and what they name.
ATTACHED: dict[str, Any] = {"agents": Agent, "workflows": Workflow, "resources": Resource}


class AgentEntry(VersionedEntry):
    stored_as = Agent

    model: str | None = None
    instructions: str = ""
    tools: dict[str, ChoiceEntry] = {}
    workflows: list[str] = []
    agents: list[str] = []
    resources: list[str] = []

    def read_definition(self, scene: Scene) -> dict[str, Any]:
        model_id = scene.find(LanguageModel, self.model, "model").pk if self.model else None
        with scene.at("tools"):
            choices = read_choices(scene, self.tools)
        for name, kind in ATTACHED.items():
            for index, slug in enumerate(getattr(self, name)):
                choices[scene.find(kind, slug, name, index).key] = Choice()
        tools = Selection(choices).to_json()
        return {"instructions": self.instructions, "model_id": model_id, "tools": tools}

    @classmethod
    def write_definition(cls, scene: Scene, source: Agent | AgentVersion) -> dict[str, Any]:
        fields: dict[str, Any] = {
            "model": source.model.slug if source.model else None,
            "instructions": source.instructions,
            "tools": write_choices(scene, source.tools),
        }
        for name, kind in ATTACHED.items():
            attached = scene.all(kind).filter(pk__in=source.selection.ids(name.removesuffix("s")))
            fields[name] = list(attached.order_by("slug").values_list("slug", flat=True))
        return fields
