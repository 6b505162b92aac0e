"""Which resources a call reaches: those that the run-as member can Run, and in an agent, of
those only the attached ones."""

import json
from collections.abc import Collection, Iterator
from typing import Annotated

from django.db.models import QuerySet
from pydantic import Field

from accounts.models import Member
from core.db.prepared import prepared
from tools.calls.context import CallContext, ToolError
from tools.catalog import Provider, Tool, Toolset
from tools.consent.records import WITHHELD, awaiting_consent
from tools.discovery.ranking.documents import Document
from tools.discovery.sources import Entry
from tools.resources.models import Kind, Resource

MAX_NAMED_IN_ERRORS = 20
# Coworker is told of this many, and finds the others by discovery.
DESCRIBED_TO_COWORKER = 15


def attached_ids(context: CallContext) -> list[str] | None:
    """The ids of the agent's resources. None for Coworker, the gateway and a workflow."""
    in_workflow = context.via and context.via[-1].key.startswith("workflow:")
    if context.selection is None or in_workflow:
        return None
    return context.selection.ids_or_all("resource")


def reachable_resources(context: CallContext) -> list[Resource]:
    ids = attached_ids(context)
    if ids is None and context.tool_set:
        services = context.tool_set.ids("service")
        return [each for each in _usable(context.member) if each.kind.replace("_", "-") in services]
    if ids is None:
        return _usable(context.member)
    return list(Resource.objects.restrict(context.member).filter(pk__in=ids)) if ids else []


@prepared
def _usable(member: Member) -> QuerySet[Resource]:
    return Resource.objects.restrict(member)


def has_resource_of_kind(kind: Kind, context: CallContext) -> bool:
    """Whether to offer the tools for `kind`. Access is checked by the call, which can explain."""
    if context.is_coworker:
        return bool(_first_usable(context.member, kind))
    ids = attached_ids(context)
    if ids is None:
        return bool(_first_of_kind(context.member, kind))
    return bool(ids) and _candidates(context).filter(kind=kind).exists()


@prepared
def _first_usable(member: Member, kind: Kind) -> QuerySet[Resource]:
    return Resource.objects.restrict(member).filter(kind=kind).order_by().only("pk")[:1]


@prepared
def _first_of_kind(member: Member, kind: Kind) -> QuerySet[Resource]:
    ours = Resource.objects.filter(organization=member.organization_id, kind=kind)
    return ours.order_by().only("pk")[:1]


def find_resource(context: CallContext, kind: Kind, wanted: str | None) -> Resource:
    """The one resource that `wanted` names, or the only one attached. Raises `ToolError`."""
    found = find_resources(context, kind, wanted)
    # By what is attached, so that the default is the same store for everyone.
    if (
        not wanted
        and (len(found) if context.is_coworker else _candidates(context).filter(kind=kind).count())
        > 1
    ):
        raise ToolError(f"Name the {kind.label.lower()} in `resource`. {_names_hint(found)}")
    return found[0]


def find_resources(context: CallContext, kind: Kind, wanted: str | None) -> list[Resource]:
    """The one with this slug, id or name. Without any, all that are attached."""
    usable = [each for each in reachable_resources(context) if each.kind == kind]
    noun = kind.label.lower()
    if wanted:
        found = filter_by_name(usable, wanted)
        if len(found) != 1:
            missing = f'There is no {noun} "{wanted}" that you may use here.'
            raise ToolError(f"{missing} {_names_hint(usable)}".strip())
        return found
    if context.is_coworker and (meant := _named(context, usable) or _accepted(context, usable)):
        return meant
    if attached_ids(context) is None:
        raise ToolError(f"Name the {noun} in `resource`. {_names_hint(usable)}".strip())
    if not usable:
        raise ToolError(f"This agent's {noun} is not shared with you. Ask its builder to share it.")
    return usable


def _named(context: CallContext, resources: list[Resource]) -> list[Resource]:
    return [each for each in resources if each.key in context.named]


def _accepted(context: CallContext, resources: list[Resource]) -> list[Resource]:
    """All but the colleagues' that Coworker must ask about."""
    waiting = awaiting_consent(context, (e.key for e in resources)) if context.is_coworker else {}
    return [each for each in resources if each.key not in waiting]


def filter_by_name(resources: list[Resource], wanted: str) -> list[Resource]:
    name = wanted.strip().casefold()
    found = [each for each in resources if name in (each.slug, str(each.pk))]
    return found or [each for each in resources if name == each.name.casefold()]


def describe_resources(context: CallContext) -> str:
    """What a model is told of its agent's resources. As JSON, since other people wrote it."""
    if not (context.is_coworker or attached_ids(context)):
        return ""
    resources = reachable_resources(context)
    accepted = _accepted(context, resources)
    if context.is_coworker:
        named = _named(context, resources)
        resources = list(dict.fromkeys([*named, *accepted[:DESCRIBED_TO_COWORKER]]))
    lines = [
        json.dumps(
            {"resource": each.slug, "kind": each.kind}
            | (_authored(each) if each in accepted else {}),
            ensure_ascii=False,
        )
        for each in resources
    ]
    return "\n".join(["Your tools reach these resources:", *lines]) if lines else ""


def _authored(resource: Resource) -> dict[str, object]:
    columns = {"fields": resource.columns} if resource.columns else {}
    return {"name": resource.name, "description": resource.description, **columns}


def _candidates(context: CallContext) -> QuerySet[Resource]:
    resources = Resource.objects.filter(organization=context.member.organization_id)
    ids = attached_ids(context)
    return resources if ids is None else resources.filter(pk__in=ids)


def _names_hint(resources: list[Resource]) -> str:
    slugs = ", ".join(each.slug for each in resources[:MAX_NAMED_IN_ERRORS])
    return slugs and f"You may use: {slugs}."


ResourceArgument = Annotated[
    str | None,
    Field(max_length=100, description="Its slug or id. An agent with only one may leave it out."),
]


class Resources(Provider):
    """Toolsets without tools, so that selections, templates and copies hold resources too."""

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
    resources = reachable_resources(context)
    accepted = set(_accepted(context, resources))
    for each in resources:
        is_shown = each in accepted
        fields = {
            "name": each.name if is_shown else each.slug,
            "id": str(each.pk),
            "slug": each.slug,
            "kind": each.kind,
            "serverName": each.kind.replace("_", "-"),
        }
        details = {
            "description": each.description if is_shown else WITHHELD,
            "fields": each.columns if is_shown else [],
        }
        document = Document(
            str(each.pk),
            each.name,
            each.description,
            each.get_kind_display(),
            parameters=" ".join(each.columns),
        )
        yield Entry(document, fields, details.copy)
