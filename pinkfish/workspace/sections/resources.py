from collections.abc import Iterator
from typing import Annotated, Literal, Self

from django.forms import model_to_dict

from pinkfish.workspace.entries import AnyCase, OwnedEntry, WorkspaceContext, export_shared
from tools.resources.models import Resource


class ResourceEntry(OwnedEntry):
    kind: Annotated[Literal["datastore", "filestore", "knowledge_base"], AnyCase]
    run_can_write: bool = False

    def declare(self, context: WorkspaceContext) -> None:
        stored = context.stored(Resource, self.slug)
        if stored and stored.kind != self.kind:
            message = f"“{self.slug}” is a {stored.kind}, and a resource keeps its kind."
            raise context.error(message, "kind")
        self.store(context, Resource, kind=self.kind, run_can_write=self.run_can_write)

    @classmethod
    def export(cls, context: WorkspaceContext) -> Iterator[Self]:
        for each in context.rows(Resource).order_by("slug"):
            fields = model_to_dict(each, ["kind", "description", "run_can_write"])
            yield cls(**export_shared(each), **fields)
