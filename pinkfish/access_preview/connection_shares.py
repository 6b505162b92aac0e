"""Sharing a connection along with an agent or workflow."""

from typing import Any

from django.db import transaction
from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver

from accounts.models import Level, Member
from accounts.sharing import Audience, is_shared_with, share, shares_of
from agents.models import Agent, AgentVersion
from connections.models import Connection
from connections.models.narrow_shares import NarrowShare
from connections.narrow_shares import ThroughAgent, accept_version, share_narrowly
from workflows.targets import Target


def through_agent(agent: Agent, version: AgentVersion | None) -> ThroughAgent:
    return ThroughAgent(agent.key, agent.name, str(version.pk) if version else None)


@transaction.atomic
def share_with_same_people(member: Member, target: Target, connection: Connection) -> None:
    """Give Run on the connection to everyone whom the agent or workflow is shared with."""
    for audience in _lacking(target, connection):
        share(member, connection, audience, Level.RUN)


@transaction.atomic
def share_through_agent(
    member: Member, agent: Agent, connection: Connection, version: AgentVersion | None
) -> None:
    """The same, but only through this agent. Shares in force keep their last day."""
    through = through_agent(agent, version)
    in_force = connection.narrow_shares.in_force().filter(through=agent.key)
    served = [each.audience for each in in_force]
    for audience in _lacking(agent, connection):
        if audience not in served:
            share_narrowly(member, connection, audience, through)
    accept_version(member, connection, through)


def _lacking(target: Target, connection: Connection) -> list[Audience]:
    """Those of its audiences that cannot use the connection as things are."""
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
def accept_own_publishing(instance: AgentVersion, created: bool, **_: Any) -> None:
    """A preview's draft has no number, and so is never covered."""
    if created and instance.number and instance.author:
        managed = Connection.objects.restrict(instance.author, Level.MANAGE)
        for connection in managed.filter(narrow_shares__through=instance.agent.key).distinct():
            accept_version(instance.author, connection, through_agent(instance.agent, instance))


@receiver(post_save, sender=Agent)
def follow_renaming(instance: Agent, update_fields: frozenset[str] | None, **_: Any) -> None:
    if update_fields is None or "name" in update_fields:
        NarrowShare.objects.filter(through=instance.key).update(through_name=instance.name)


@receiver(post_delete, sender=Agent)
def end_shares_through(instance: Agent, **_: Any) -> None:
    NarrowShare.objects.filter(through=instance.key).delete()
