"""Coworker: each organization's built-in agent, which has all that its member may use."""

import uuid

from django.db import transaction
from django.db.models import QuerySet

from accounts.audit import Actor, audit
from accounts.models import Member
from agents.models import Agent, AgentVersion, LanguageModel
from agents.models.agent import COWORKER_SLUG
from agents.versions import lock_draft, publish_draft
from core.db.prepared import prepared
from runs.lifecycle import cancel_run
from runs.models import Surface
from tools.calls.context import CallContext, Via
from tools.discovery.mentions import MAX_SUGGESTIONS, Mentionable, suggest_mentions
from tools.selection import Selection

DESCRIPTION = "Ask for anything. It finds the tools, agents and workflows that you may use."


def coworker_of(organization_id: uuid.UUID) -> Agent:
    """The organization's Coworker, on or off. It is unsaved until it is first used or changed."""
    if stored := _stored(organization_id):
        return stored[0]
    coworker = _new_coworker(organization_id)
    coworker.published = AgentVersion(agent=coworker, number=1, **coworker.definition())
    return coworker


@transaction.atomic
def store_coworker(organization_id: uuid.UUID) -> Agent:
    """`coworker_of`, with its row and first version in the database."""
    Agent.with_coworker.bulk_create([_new_coworker(organization_id)], ignore_conflicts=True)
    coworker = coworker_of(organization_id)
    lock_draft(coworker)
    if coworker.published_id is None:
        coworker.published = coworker.versions.create(number=1, **coworker.definition())
        coworker.save(update_fields=["published"])
    return coworker


@transaction.atomic
def change_coworker(
    actor: Actor,
    organization_id: uuid.UUID,
    *,
    enabled: bool,
    instructions: str,
    model: LanguageModel | None,
) -> None:
    """Set all that an admin decides. Switching it off cancels its unfinished runs."""
    coworker = store_coworker(organization_id)
    was_enabled = coworker.enabled
    coworker.enabled, coworker.instructions, coworker.model = enabled, instructions, model
    coworker.save(update_fields=["enabled", "instructions", "model"])
    publish_draft(actor, coworker)
    if enabled != was_enabled:
        audit(actor, "switched_on" if enabled else "switched_off", coworker)
    if not enabled:
        for run in coworker.runs.unfinished().order_by("position"):
            cancel_run(run, coworker.off_notice)


def mentionable(
    member: Member, version: AgentVersion, typed: str, limit: int = MAX_SUGGESTIONS
) -> list[Mentionable]:
    """What `member` can name in a message to `version`, for the letters typed after an `@`."""
    via = Via(f"agent:{version.agent_id}", "")
    context = CallContext(member, Surface.CHAT, "", "", version.selection, (via,), attended=True)
    return suggest_mentions(context, typed, limit)


def _new_coworker(organization_id: uuid.UUID) -> Agent:
    return Agent(
        pk=uuid.uuid5(organization_id, COWORKER_SLUG),
        organization_id=organization_id,
        slug=COWORKER_SLUG,
        name="Coworker",
        description=DESCRIPTION,
        tools=Selection(everything=True).to_json(),
    )


@prepared
def _stored(organization_id: uuid.UUID) -> QuerySet[Agent]:
    coworkers = Agent.with_coworker.filter(organization=organization_id, slug=COWORKER_SLUG)
    return coworkers.select_related("published")
