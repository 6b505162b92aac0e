"""Keeping narrow shares in step with their agent."""

from typing import Any

from django.db.models.signals import post_delete, post_save
from django.dispatch import receiver

from accounts.models import Level
from agents.models import Agent, AgentVersion
from connections.models import Connection
from connections.models.narrow_shares import NarrowShare
from connections.narrow_shares import accept_version
from pinkfish.access_preview.pins import through_agent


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
