"""Ending what a deactivated member was given, so that activating them brings none of it back.

`members.revoke_credentials` is the one action. This module ends what accounts hand out, and calls
the action for the deactivations that `change_member` does not see.
"""

from typing import Any

from django.db import connections
from django.db.migrations.executor import MigrationExecutor
from django.db.models import Q
from django.db.models.signals import pre_save
from django.dispatch import receiver

from accounts.audit import OPERATOR, SYSTEM, Actor
from accounts.members import (
    end_sessions,
    member_deactivated,
    revoke_credentials,
    revoke_invitations,
)
from accounts.models import Member, User
from accounts.tokens import revoke_token


@receiver(member_deactivated)
def revoke_tokens_and_invitations(actor: Actor, member: Member, **_: Any) -> None:
    for token in member.tokens.live():
        revoke_token(actor, token)
    # One to their own address could set their password.
    revoke_invitations(actor, member, Q(invited_by=member) | Q(email=member.email))


@receiver(pre_save, sender=User)
def revoke_when_user_is_toggled(instance: User, update_fields: Any, raw: bool, **_: Any) -> None:
    """A user who is switched off leaves each of their organizations."""
    if raw or instance._state.adding or "is_active" not in (update_fields or ["is_active"]):
        return
    if User.objects.filter(pk=instance.pk).exclude(is_active=instance.is_active).exists():
        for member in instance.memberships.all():
            revoke_credentials(OPERATOR, member, log_deactivation=not instance.is_active)
        end_sessions(instance)


def revoke_after_upgrade(using: str, plan: Any = None, **_: Any) -> None:
    """Members whom an earlier release deactivated still hold everything."""
    if not plan:
        return
    executor = MigrationExecutor(connections[using])
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        return  # the tables are not yet what the code expects
    for member in Member.objects.filter(revoked_at=None).exclude(pk__in=Member.objects.active()):
        revoke_credentials(SYSTEM, member)
