from typing import Any

from pydantic import JsonValue

from agents.models import Agent, AgentVersion, LanguageModel
from core.errors import Refused
from core.schemas.output import output_schema_fault
from pinkfish.workspace.entries import WorkspaceContext
from pinkfish.workspace.sections.tool_selection import (
    ATTACHED,
    ChoiceSpec,
    export_selection,
    read_selection,
)
from pinkfish.workspace.sections.versioned import VersionedEntry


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
        tools = read_selection(context, self, ATTACHED)
        with context.at("output_schema"):
            if fault := output_schema_fault(self.output_schema):
                raise Refused(fault)
        written = self.model_dump(include={"instructions", "output_schema"})
        return written | {"model_id": model_id, "tools": tools}

    @classmethod
    def export_definition(
        cls, context: WorkspaceContext, source: Agent | AgentVersion
    ) -> dict[str, Any]:
        return {
            "model": source.model.slug if source.model else None,
            "instructions": source.instructions,
            "output_schema": source.output_schema,
            **export_selection(context, source.tools, ATTACHED),
        }
