"""Opening and settling pauses. Callers have checked who may decide."""

from collections.abc import Iterable
from typing import Any

from django.db import transaction
from django.dispatch import Signal, receiver
from django.utils import timezone

from accounts.audit import SYSTEM, Actor, audit
from accounts.models import Member
from approvals.models import Pause, PauseQuerySet, unwatched_from
from core.db.fields import storable
from core.errors import Refused
from core.web.live_updates import notify_pages

MAX_REASON_LENGTH = 2000

# All are sent with `pause` inside the transaction, so that a decision and the waking of what
# waited for it commit together. On `pause_settling` a job takes its lock, always before ours.
pause_opened = Signal()
pause_settling = Signal()
pause_settled = Signal()
# Its card shows something new, but nothing was decided.
pause_changed = Signal()
# Whoever was mailed about it is to be mailed again.
pause_reminding = Signal()


class PauseAlreadySettled(Refused):
    def __init__(self, pause: Pause) -> None:
        by = f" by {pause.decider}" if pause.decider else ""
        super().__init__(f"This is no longer pending: it was {pause.outcome.lower()}{by}.")


@transaction.atomic
def open_pause(
    member: Member, kind: str, title: str, *, approvers: Iterable[Any] = (), **fields: Any
) -> Pause:
    """Start waiting for a person. With no `approvers`, `member` or their sponsor decides."""
    pause = Pause.objects.create(
        organization_id=member.organization_id,
        member=member,
        kind=kind,
        title=storable(title)[:300],
        **fields,
    )
    pause.approvers.add(*_approvers_or_sponsor(pause, approvers))
    pause_opened.send(Pause, pause=pause)
    return pause


def _approvers_or_sponsor(pause: Pause, approvers: Iterable[Any]) -> list[Any]:
    # An outside caller cannot sign in, and may not approve what they asked for.
    needs_one = pause.kind == Pause.Kind.APPROVAL and pause.member.is_outside
    return list(approvers) or ([pause.member.sponsor_id] if needs_one else [])


@transaction.atomic
def change_approvers(pause: Pause, approvers: Iterable[Member]) -> None:
    """Replace a pending approval's approvers. The new ones are mailed."""
    wanted = _approvers_or_sponsor(pause, [each.pk for each in approvers])
    if set(wanted) == {each.pk for each in pause.approvers.all()}:
        return
    pause_settling.send(Pause, pause=pause)
    if Pause.objects.pending().filter(pk=pause.pk).update(email_due_at=unwatched_from()):
        pause.approvers.set(wanted)
        pause_changed.send(Pause, pause=pause)


def approve(actor: Actor, pause: Pause, reason: str = "") -> None:
    if pause.kind != Pause.Kind.APPROVAL:
        raise Refused("Only an approval can be approved.")
    _decide(actor, pause, Pause.Status.APPROVED, reason=reason)


@transaction.atomic
def allow_for_chat(actor: Actor, pause: Pause, reason: str = "") -> None:
    """Approve this call, and every other call of its tool in its chat, waiting or to come."""
    if pause.is_pending and not pause.chat_key:
        raise Refused("Each call of this tool needs its own approval.")
    approve(actor, pause, reason)
    if pause.not_run:
        return
    pause.allows_chat = True
    pause.save(update_fields=["allows_chat"])
    audit(actor, "allowed_for_chat", pause)
    for other in Pause.objects.pending().filter(job=pause.job, chat_key=pause.chat_key):
        _settle(actor, other, Pause.Status.APPROVED)


@transaction.atomic
def ask_again(actor: Actor, pause: Pause) -> None:
    """Take back `allow_for_chat`."""
    pause_settling.send(Pause, pause=pause)
    if Pause.objects.filter(pk=pause.pk, allows_chat=True).update(allows_chat=False):
        audit(actor, "disallowed_for_chat", pause)
        pause_changed.send(Pause, pause=pause)
    pause.allows_chat = False


def record_not_run(pause: Pause, why: str) -> None:
    """Say why an approved call did not run, and never will. The first cause stays.

    The caller holds the lock of the pause's job.
    """
    why = storable(why)[:MAX_REASON_LENGTH]
    if Pause.objects.filter(pk=pause.pk, not_run="").update(not_run=why):
        pause.not_run = why
        pause_changed.send(Pause, pause=pause)


def erase_content(pauses: PauseQuerySet) -> None:
    """Keep only who decided on which tool, and when. Questions go whole."""
    pauses.exclude(kind=Pause.Kind.APPROVAL).delete()
    for pause in pauses.only("details"):
        kept = {name: pause.details.get(name) for name in ("tool", "server", "connection")}
        # The subject is a hash of the arguments, against which a guess could be tried.
        pauses.filter(pk=pause.pk).update(
            details=kept, subject="", reason="", chat_key="", allows_chat=False
        )
    pauses.exclude(not_run="").update(not_run="The cause was erased with its conversation.")


def reject(actor: Actor, pause: Pause, reason: str = "") -> None:
    """Reject an approval, or decline to answer or to connect."""
    _decide(actor, pause, Pause.Status.REJECTED, reason=reason)


def answer(actor: Actor, pause: Pause, value: Any) -> None:
    if pause.kind == Pause.Kind.APPROVAL:
        raise Refused("An approval needs Approve or Reject.")
    _decide(actor, pause, Pause.Status.ANSWERED, answer=value)


def settle_all(pauses: PauseQuerySet, status: str, reason: str = "") -> None:
    """Give those of `pauses` that are still pending this `status`, as the system."""
    for pause in pauses.pending():
        _settle(SYSTEM, pause, status, reason=reason)


def expire_overdue() -> None:
    for pause in Pause.objects.overdue():
        _settle(SYSTEM, pause, Pause.Status.EXPIRED)


def check_reason(reason: str) -> None:
    if len(reason) > MAX_REASON_LENGTH:
        raise Refused(f"A reason may have at most {MAX_REASON_LENGTH} characters.")


def _decide(actor: Actor, pause: Pause, status: str, reason: str = "", answer: Any = None) -> None:
    check_reason(reason)
    if not _settle(actor, pause, status, reason=reason, answer=answer):
        raise PauseAlreadySettled(pause)


@transaction.atomic
def _settle(actor: Actor, pause: Pause, status: str, reason: str = "", answer: Any = None) -> bool:
    """One conditional UPDATE, so that of simultaneous decisions exactly one wins."""
    pause_settling.send(Pause, pause=pause)
    # The time is read only now: it may have run out while this waited for the lock.
    among = Pause.objects.overdue() if status == Pause.Status.EXPIRED else Pause.objects.pending()
    won = among.filter(pk=pause.pk).update(
        status=status,
        reason=storable(reason),
        answer=answer,
        decided_by=actor.email if isinstance(actor, Member) else storable(actor)[:254],
        decided_at=timezone.now(),
    )
    pause.refresh_from_db()
    if won:
        if pause.kind == Pause.Kind.APPROVAL:
            given = {"reason": pause.reason} if pause.reason else {}
            audit(actor, status.lower(), pause, requester=pause.member.email, **given)
        pause_settled.send(Pause, pause=pause)
    return bool(won)


def inbox_group(user_id: Any) -> str:
    return f"approvals.{user_id}"


@receiver([pause_opened, pause_changed, pause_settled])
def notify_inboxes(pause: Pause, **_: Any) -> None:
    for user_id in {pause.member.user_id, *pause.approvers.values_list("user", flat=True)}:
        notify_pages(inbox_group(user_id))
