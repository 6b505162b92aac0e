from collections.abc import Iterator
from typing import Annotated, Literal, Self

from core.yaml_files import YamlError
from pinkfish.workspace.entries import AnyCase, Email, Scene, SharedEntry, shared_fields
from tools.resources.models import Resource


class ResourceEntry(SharedEntry):
    kind: Annotated[Literal["datastore", "filestore", "knowledge_base"], AnyCase]
    owner: Email
    description: str = ""
    run_can_write: bool = False

    def declare(self, scene: Scene) -> None:
        stored = scene.all(Resource).filter(slug=self.slug).first()
        if stored and stored.kind != self.kind:
            message = f"“{self.slug}” is a {stored.kind}, and a resource keeps its kind."
            raise YamlError(message, *scene.place, "kind")
        fields = self.model_dump(include={"kind", "description", "run_can_write"})
        owner = scene.member(self.owner, "owner")
        resource = scene.put(Resource, self.slug, name=self.display_name, owner=owner, **fields)
        self.set_shares(scene, resource)

    @classmethod
    def export(cls, scene: Scene) -> Iterator[Self]:
        for each in scene.all(Resource).order_by("slug"):
            fields = {
                name: getattr(each, name) for name in ("kind", "description", "run_can_write")
            }
            yield cls(**shared_fields(each), **fields)
