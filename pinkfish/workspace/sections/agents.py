from typing import Any

from pydantic import JsonValue

from agents.models import Agent, AgentVersion, LanguageModel
from core.errors import Refused
from core.schemas.output import output_schema_fault
from pinkfish.workspace.entries import WorkspaceContext
from pinkfish.workspace.sections.tool_selection import ChoiceSpec, export_choices, read_choices
from pinkfish.workspace.sections.versioned import VersionedEntry
from tools.resources.models import Resource
from tools.selection import Choice, Selection
from workflows.models import Workflow

# The entry's lists of slugs, and what they name.
ATTACHED: dict[str, Any] = {"agents": Agent, "workflows": Workflow, "resources": Resource}


class AgentEntry(VersionedEntry):
    stored_as = Agent
    exported_with = ("published__model", "model")

    model: str | None = None
    instructions: str = ""
    output_schema: dict[str, JsonValue] = {}
    tools: dict[str, ChoiceSpec] = {}
    workflows: list[str] = []
    agents: list[str] = []
    resources: list[str] = []

    def read_definition(self, context: WorkspaceContext) -> dict[str, Any]:
        model_id = context.find(LanguageModel, self.model, "model").pk if self.model else None
        with context.at("tools"):
            choices = read_choices(context, self.tools)
        for name, kind in ATTACHED.items():
            for index, slug in enumerate(getattr(self, name)):
                choices[context.find(kind, slug, name, index).key] = Choice()
        tools = Selection(choices).to_json()
        with context.at("output_schema"):
            if fault := output_schema_fault(self.output_schema):
                raise Refused(fault)
        written = self.model_dump(include={"instructions", "output_schema"})
        return written | {"model_id": model_id, "tools": tools}

    @classmethod
    def export_definition(
        cls, context: WorkspaceContext, source: Agent | AgentVersion
    ) -> dict[str, Any]:
        fields: dict[str, Any] = {
            "model": source.model.slug if source.model else None,
            "instructions": source.instructions,
            "output_schema": source.output_schema,
            "tools": export_choices(context, source.tools),
        }
        for name, kind in ATTACHED.items():
            attached = context.rows(kind).filter(
                pk__in=source.selection.ids(name.removesuffix("s"))
            )
            fields[name] = list(attached.order_by("slug").values_list("slug", flat=True))
        return fields
