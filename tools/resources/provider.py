"""Resources in the catalog, as toolsets without tools, so that a selection can hold them and
templates and copies treat them like any other choice."""

from collections.abc import Collection, Iterator

from accounts.models import Member
from tools.calls.context import CallContext
from tools.catalog import Provider, Tool, Toolset
from tools.discovery.ranking.documents import Document
from tools.discovery.sources import Entry
from tools.resources.access import reachable_resources
from tools.resources.models import Resource


class Resources(Provider):
    kind = "resource"
    standalone = False

    def toolsets(self, member: Member, ids: Collection[str] | None) -> list[Toolset]:
        if ids is not None and not ids:
            return []
        resources = Resource.objects.restrict(member)
        return [
            Toolset(each.key, each.slug, each.name, each.description, ())
            for each in (resources if ids is None else resources.filter(pk__in=ids))
        ]

    def find(self, member: Member, prefix: str, own_name: str) -> Tool | None:
        return None


def resource_entries(context: CallContext) -> Iterator[Entry]:
    """As discovery finds them. `serverName` is the service whose tools reach the resource."""
    for each in reachable_resources(context):
        fields = {
            "name": each.name,
            "id": str(each.pk),
            "slug": each.slug,
            "kind": each.kind,
            "serverName": each.kind.replace("_", "-"),
        }
        details = {"description": each.description, "fields": each.columns}
        document = Document(
            str(each.pk),
            each.name,
            each.description,
            each.get_kind_display(),
            parameters=" ".join(each.columns),
        )
        yield Entry(document, fields, details.copy)
