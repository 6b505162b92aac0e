"""Sharing a connection along with an agent or workflow, and keeping such shares up to date."""

from typing import Any

from django.db import transaction
from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver

from accounts.models import Level, Member
from accounts.sharing import Audience, is_shared_with, share, shares_of
from agents.models import Agent, AgentVersion
from connections.models import Connection
from connections.models.connection import NarrowShare
from connections.narrow_shares import ThroughAgent, accept_version, share_narrowly
from workflows.models import Target


def through_agent(agent: Agent, version: AgentVersion | None) -> ThroughAgent:
    return ThroughAgent(agent.key, agent.name, str(version.pk) if version else None)


@transaction.atomic
def share_with_same_people(member: Member, target: Target, connection: Connection) -> None:
    """Give Run on the connection to everyone whom the agent or workflow is shared with."""
    for audience in _audiences_without(target, connection):
        share(member, connection, audience, Level.RUN)


@transaction.atomic
def share_through_agent(
    member: Member, agent: Agent, connection: Connection, version: AgentVersion | None
) -> None:
    """Share it with the agent's audiences, through that agent only. Shares keep their last day."""
    through = through_agent(agent, version)
    in_force = connection.narrow_shares.in_force().filter(through=agent.key)
    served = [each.audience for each in in_force]
    for audience in _audiences_without(agent, connection):
        if audience not in served:
            share_narrowly(member, connection, audience, through)
    accept_version(member, connection, through)


def _audiences_without(target: Target, connection: Connection) -> list[Audience]:
    audiences = [each.audience for each in shares_of(target)]
    if target.organization in audiences:
        audiences = [target.organization]
    elif target.owner:
        audiences.append(target.owner)
    return [
        each
        for each in audiences
        if not is_shared_with(connection, each)
        and not (isinstance(each, Member) and (not each.is_active or connection.allows(each)))
    ]


@receiver(post_save, sender=AgentVersion)
def accept_authors_version(instance: AgentVersion, created: bool, **_: Any) -> None:
    """Publishing accepts the version for the narrow shares of the author's own connections."""
    # A preview's copy of the draft has no number.
    if created and instance.number and instance.author:
        managed = Connection.objects.restrict(instance.author, Level.MANAGE)
        for connection in managed.filter(narrow_shares__through=instance.agent.key).distinct():
            accept_version(instance.author, connection, through_agent(instance.agent, instance))


@receiver(post_save, sender=Agent)
def rename_shares_through(instance: Agent, update_fields: frozenset[str] | None, **_: Any) -> None:
    if update_fields is None or "name" in update_fields:
        NarrowShare.objects.filter(through=instance.key).update(through_name=instance.name)


@receiver(post_delete, sender=Agent)
def end_shares_through(instance: Agent, **_: Any) -> None:
    NarrowShare.objects.filter(through=instance.key).delete()
