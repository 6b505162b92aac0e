from typing import Any

from pydantic import Field

from accounts.audit import OPERATOR
from agents.coworker import change_coworker, coworker_of
from agents.models.agent import MAX_INSTRUCTIONS_LENGTH
from pinkfish.workspace.entries import Budgeted, WorkspaceContext
from pinkfish.workspace.sections.language_models import read_model


class CoworkerSpec(Budgeted):
    enabled: bool = True
    instructions: str = Field("", max_length=MAX_INSTRUCTIONS_LENGTH)
    model: str | None = None

    def apply(self, context: WorkspaceContext) -> None:
        change_coworker(
            OPERATOR,
            context.organization.pk,
            enabled=self.enabled,
            instructions=self.instructions,
            model=read_model(context, self.model),
        )
        self.store_budget(context, coworker_of(context.organization.pk))

    @classmethod
    def export(cls, context: WorkspaceContext) -> dict[str, Any]:
        """The `coworker` key, or nothing while all is as it was at first."""
        stored = coworker_of(context.organization.pk)
        model = stored.fixed_model.slug if stored.fixed_model else None
        spec = cls(
            enabled=stored.enabled,
            instructions=stored.instructions,
            model=model,
            monthly_budget_usd=context.budgets.get(stored.pk),
        )
        written = spec.model_dump(exclude_defaults=True)
        return {"coworker": written} if written else {}
