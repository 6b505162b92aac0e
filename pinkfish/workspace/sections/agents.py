from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Self

from pydantic import JsonValue

from accounts.audit import OPERATOR
from agents.models import Agent, AgentVersion, StoredCase
from agents.testing.actions import replace_cases
from agents.testing.cases import Case
from core.errors import Refused
from core.schemas.output import output_schema_fault
from pinkfish.agent_tests.results import Suite
from pinkfish.workspace.entries import Budgeted, Spec, WorkspaceContext
from pinkfish.workspace.sections.language_models import read_model
from pinkfish.workspace.sections.tool_selection import (
    ATTACHED,
    ChoiceSpec,
    export_selection,
    read_selection,
)
from pinkfish.workspace.sections.versioned import VersionedEntry


class CaseSpec(Spec, Case):
    pass


class AgentEntry(Budgeted, VersionedEntry):
    stored_as = Agent
    exported_with = ("published__model", "model")

    model: str | None = None
    instructions: str = ""
    output_schema: dict[str, JsonValue] = {}
    tools: dict[str, ChoiceSpec] = {}
    workflows: list[str] = []
    agents: list[str] = []
    resources: list[str] = []
    # Left out, those that were saved in the editor stay.
    test_cases: list[CaseSpec] | None = None

    def link(self, context: WorkspaceContext) -> None:
        super().link(context)
        if self.test_cases is not None:
            with context.at("test_cases"):
                replace_cases(OPERATOR, context.find(Agent, self.slug), self.test_cases)

    def check(self, context: WorkspaceContext) -> None:
        """Only warns, as a tool may be missing while its server is down. Such a case fails."""
        if self.test_cases:
            suite = Suite(context.find_member(self.owner), context.find(Agent, self.slug))
            for index, row in enumerate(suite.rows):
                if row.fault:
                    context.warn(f"This test will fail. {row.fault}", "test_cases", index)

    @classmethod
    def export(cls, context: WorkspaceContext) -> Iterator[Self]:
        cases = defaultdict(list)
        stored = StoredCase.objects.filter(agent__organization=context.organization)
        for slug, content in stored.values_list("agent__slug", "content"):
            cases[slug].append(CaseSpec.model_validate(content))
        for entry in super().export(context):
            yield entry.model_copy(update={"test_cases": cases.get(entry.slug)})

    def declare(self, context: WorkspaceContext) -> None:
        super().declare(context)
        self.store_budget(context, context.find(Agent, self.slug))

    def read_definition(self, context: WorkspaceContext) -> dict[str, Any]:
        model = read_model(context, self.model)
        tools = read_selection(context, self, ATTACHED)
        with context.at("output_schema"):
            if fault := output_schema_fault(self.output_schema):
                raise Refused(fault)
        written = self.model_dump(include={"instructions", "output_schema"})
        return written | {"model_id": model and model.pk, "tools": tools}

    @classmethod
    def export_definition(
        cls, context: WorkspaceContext, source: Agent | AgentVersion
    ) -> dict[str, Any]:
        return {
            "model": source.fixed_model.slug if source.fixed_model else None,
            "monthly_budget_usd": context.budgets.get(getattr(source, "agent_id", source.pk)),
            "instructions": source.instructions,
            "output_schema": source.output_schema,
            **export_selection(context, source.tools, ATTACHED),
        }
