"""Marking a thread due when its run changes, and cleaning up after a deactivation."""

from typing import Any
from uuid import UUID

from django.db import transaction
from django.dispatch import receiver

from accounts.audit import SYSTEM, Actor
from accounts.members import member_deactivated
from accounts.models import Member, User
from accounts.sign_in.email_ownership import address_reclaimed
from approvals.models import Pause
from approvals.pauses import pause_opened, pause_settled
from runs.lifecycle import run_ended
from runs.models import Run
from runs.receivers import run_waiting_on
from triggers.chat_apps.adapter import APPS
from triggers.chat_apps.models import ChatAccount, ChatThread, Reply
from triggers.chat_apps.people import unlink_accounts
from triggers.chat_apps.repliers import JOB
from triggers.chat_apps.shared_bot import unbind
from triggers.chat_apps.work_queue import mark_due


@receiver(run_ended)
def post_run_end(run: Run, **_: Any) -> None:
    if run.surface in APPS:
        _mark_due_after_commit(run=run)


@receiver([pause_opened, pause_settled])
def post_pause_change(pause: Pause, **_: Any) -> None:
    _mark_due_after_commit(run__in=run_waiting_on(pause))


@receiver(pause_settled)
def release_waiting_messages(pause: Pause, **_: Any) -> None:
    kind, _dot, thread_id = pause.job.partition(".")
    if kind == JOB:
        transaction.on_commit(lambda: mark_due(UUID(thread_id)), robust=True)


@receiver(member_deactivated)
def unlink_accounts_on_deactivation(actor: Actor, member: Member, **_: Any) -> None:
    unlink_accounts(actor, member.chat_accounts.all())


@receiver(address_reclaimed)
def unlink_accounts_of_earlier_sign_in(user: User, **_: Any) -> None:
    unlink_accounts(SYSTEM, ChatAccount.objects.filter(member__user=user))


@receiver(member_deactivated)
def unbind_threads_on_deactivation(member: Member, **_: Any) -> None:
    """Or, once they are back, a colleague's reply in an old thread would run as them again."""
    for thread in ChatThread.objects.filter(run_as=member):
        unbind(thread)


def _mark_due_after_commit(**lookup: Any) -> None:
    # Not within it: a worker locks the thread before the run, and this holds the run.
    if thread_id := Reply.objects.filter(**lookup).values_list("thread", flat=True).first():
        transaction.on_commit(lambda: mark_due(thread_id), robust=True)
