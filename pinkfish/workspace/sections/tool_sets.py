from collections.abc import Iterator
from typing import Self

from gateway.models import ToolSet
from pinkfish.workspace.entries import OwnedEntry, WorkspaceContext, export_shared
from pinkfish.workspace.sections.tool_selection import ChoiceSpec, export_selection, read_selection

ATTACHED = ("agents", "workflows")


class ToolSetEntry(OwnedEntry):
    tools: dict[str, ChoiceSpec] = {}
    workflows: list[str] = []
    agents: list[str] = []

    def declare(self, context: WorkspaceContext) -> None:
        self.store(context, ToolSet)

    def link(self, context: WorkspaceContext) -> None:
        context.upsert(ToolSet, self.slug, tools=read_selection(context, self, ATTACHED))

    @classmethod
    def export(cls, context: WorkspaceContext) -> Iterator[Self]:
        for tool_set in context.rows(ToolSet).order_by("slug"):
            yield cls(
                **export_shared(tool_set),
                **export_selection(context, tool_set.tools, ATTACHED),
                description=tool_set.description,
            )
