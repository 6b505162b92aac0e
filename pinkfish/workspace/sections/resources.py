from collections.abc import Iterator
from typing import Annotated, Literal, Self

from core.yaml_files import YamlError
from pinkfish.workspace.entries import AnyCase, Email, SharedEntry, WorkspaceContext, export_shared
from tools.resources.models import Resource


class ResourceEntry(SharedEntry):
    kind: Annotated[Literal["datastore", "filestore", "knowledge_base"], AnyCase]
    owner: Email
    description: str = ""
    run_can_write: bool = False

    def declare(self, context: WorkspaceContext) -> None:
        stored = context.rows(Resource).filter(slug=self.slug).first()
        if stored and stored.kind != self.kind:
            message = f"“{self.slug}” is a {stored.kind}, and a resource keeps its kind."
            raise YamlError(message, *context.place, "kind")
        fields = self.model_dump(include={"kind", "description", "run_can_write"})
        owner = context.find_member(self.owner, "owner")
        resource = context.upsert(
            Resource, self.slug, name=self.display_name, owner=owner, **fields
        )
        self.set_shares(context, resource)

    @classmethod
    def export(cls, context: WorkspaceContext) -> Iterator[Self]:
        for each in context.rows(Resource).order_by("slug"):
            fields = {
                name: getattr(each, name) for name in ("kind", "description", "run_can_write")
            }
            yield cls(**export_shared(each), **fields)
