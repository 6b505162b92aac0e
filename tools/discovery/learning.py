"""Learning from use: a successful call is credited to the discovery that led to it."""

from dataclasses import dataclass, field

from django.core.cache import cache
from django.db import transaction

from accounts.audit import Actor, audit
from accounts.models import Member, Organization
from tools.calls.context import CallContext
from tools.catalog import find_tool
from tools.discovery.models import Revisions, Trace
from tools.discovery.ranking.vectors import Vector, add_to_trace, from_bytes, to_bytes
from tools.discovery.tool_index import document_id

RECENT_SECONDS = 600
MAX_RECENT = 5


@dataclass(frozen=True)
class Discovery:
    """A recent request, without its text. It waits in the cache, which processes share."""

    model_identity: str
    vector: bytes
    listed: list[str]
    credited: set[str] = field(default_factory=set)


def record_discovery(
    context: CallContext, model_identity: str, vector: Vector, listed: list[str]
) -> None:
    if context.on_samples:
        return
    recent = [
        Discovery(model_identity, to_bytes(vector), listed),
        *cache.get(_cache_key(context), []),
    ]
    cache.set(_cache_key(context), recent[:MAX_RECENT], RECENT_SECONDS)


def record_tool_use(context: CallContext, tool_name: str) -> None:
    """Credit a successful call to a recent discovery. Makes no query if there was none."""
    recent: list[Discovery] = cache.get(_cache_key(context), [])
    if not recent:
        return
    # A tool that no discovery listed is one that the latest missed, if nothing else served it.
    discovery = next((each for each in recent if tool_name in each.listed), recent[0])
    listed = tool_name in discovery.listed
    if tool_name in discovery.credited or (discovery.credited and not listed):
        return
    tool = find_tool(context, tool_name)
    # Locked tools, such as Run Code and discovery itself, follow requests of every kind.
    if tool is None or (tool.locked and discovery.listed[:1] != [tool_name]):
        return
    discovery.credited.add(tool_name)
    cache.set(_cache_key(context), recent, RECENT_SECONDS)
    _update_trace(context.member, document_id(tool.toolset_key, tool.own_name), discovery)


@transaction.atomic
def reset_learning(actor: Actor, organization: Organization) -> None:
    Revisions.raise_count(organization.pk, "resets")
    Trace.objects.filter(organization=organization).delete()
    audit(actor, "discovery_reset", organization)


@transaction.atomic
def _update_trace(member: Member, id_: str, discovery: Discovery) -> None:
    # First, as its row lock makes an organization's writers take turns.
    Revisions.raise_count(member.organization_id, "traces")
    trace = Trace.objects.filter(member=member, document_id=id_).first() or Trace(
        organization_id=member.organization_id, member=member, document_id=id_
    )
    earlier = from_bytes(trace.vector) if trace.model_identity == discovery.model_identity else None
    trace.vector = to_bytes(add_to_trace(earlier, from_bytes(discovery.vector)))
    trace.model_identity = discovery.model_identity
    trace.revision = Revisions.objects.get(organization=member.organization_id).traces
    trace.save()


def _cache_key(context: CallContext) -> str:
    # Each of the gateway's requests is a job of its own, so there the scope joins them.
    return f"discovery:{context.member.pk}:{context.job if context.selection else context.scope}"
