from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Self

from accounts.audit import OPERATOR
from agents.versions import publish_draft
from pinkfish.workspace.entries import OwnedEntry, WorkspaceContext, export_shared


class VersionedEntry(OwnedEntry):
    stored_as: ClassVar[Any]  # Agent or Workflow
    exported_with: ClassVar[tuple[str, ...]] = ("published",)  # read in the same query

    published: bool = True
    # Left out, it stays as an admin set it.
    enabled: bool | None = None

    @abstractmethod
    def read_definition(self, context: WorkspaceContext) -> dict[str, Any]:
        """What the file says, as the model's `definition()` would give it."""

    @classmethod
    @abstractmethod
    def export_definition(cls, context: WorkspaceContext, source: Any) -> dict[str, Any]:
        """The entry's own fields, for a draft or a version."""

    def declare(self, context: WorkspaceContext) -> None:
        fields = self.model_dump(include={"enabled"}, exclude_none=True)
        self.store(context, self.stored_as, **fields)

    def link(self, context: WorkspaceContext) -> None:
        definition = self.read_definition(context)
        live = context.find(self.stored_as, self.slug).published
        # A builder's draft survives as long as the file says what is already published.
        if live and live.definition() == definition:
            return
        subject = context.upsert(self.stored_as, self.slug, **definition)
        if self.published:
            publish_draft(OPERATOR, subject)

    @classmethod
    def export(cls, context: WorkspaceContext) -> Iterator[Self]:
        for subject in (
            context.rows(cls.stored_as).select_related(*cls.exported_with).order_by("slug")
        ):
            yield cls(
                **export_shared(subject),
                **cls.export_definition(context, subject.published or subject),
                description=subject.description,
                published=subject.published is not None,
                enabled=None if subject.enabled else False,
            )
