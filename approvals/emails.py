"""Mailing the deciders of approvals that nobody is watching."""

import re
from collections.abc import Iterable
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from accounts import mail
from accounts.models import Member
from approvals.argument_display import reveal_hidden_line
from approvals.models import Pause, unwatched_from
from approvals.origins import origins_of
from approvals.pauses import pause_reminding
from approvals.public_links import public_link
from core.errors import Refused
from core.leases import Lease
from core.web.links import public_url


def mark_watching(member: Member, jobs: Iterable[str]) -> None:
    """Delay the emails about `jobs`. A visible chat calls this about every 15 seconds."""
    unsent = Pause.objects.filter(job__in=jobs, email_due_at__isnull=False)
    watched = unsent.pending().approvals().for_decider(member)
    # Most chats wait for nothing, and should not queue for the database's write lock.
    if watched.exists():
        due_at = unwatched_from()
        watched.filter(email_due_at__lt=due_at).update(email_due_at=due_at)


# A sweep holds an approval for this long, so a failure or a crash only delays its emails.
EMAIL_LEASE = Lease(Pause, timedelta(minutes=5), "email_due_at")
MAX_PER_SWEEP = 100


def _start_reminders() -> None:
    now = timezone.now()
    # One whose first emails are still to go out is reminded afterwards.
    due = Pause.objects.pending().filter(remind_at__lte=now, email_due_at=None)
    for pause in due[:MAX_PER_SWEEP]:
        with transaction.atomic():
            if due.filter(pk=pause.pk).update(remind_at=None, reminded=True, email_due_at=now):
                pause.emailed.clear()
                pause_reminding.send(Pause, pause=pause)


def approval_subject(pause: Pause) -> str:
    start = "Reminder, approval needed" if pause.reminded else "Approval needed"
    return f"{start}: {reveal_hidden_line(pause.title)}"


def email_unwatched() -> None:
    if not mail.can_send_mail():
        return
    _start_reminders()
    due = Pause.objects.pending().approvals().filter(EMAIL_LEASE.lapsed())
    for pause in due.with_people().order_by("email_due_at")[:MAX_PER_SWEEP]:
        if not EMAIL_LEASE.claim(due.filter(pk=pause.pk)):
            continue
        told = set(pause.emailed.all())
        taken = [_email(pause, decider) for decider in pause.deciders() if decider not in told]
        if not all(taken):
            # The mail server may be away, and each further try would hold a worker.
            return
        EMAIL_LEASE.release(Pause.objects.filter(pk=pause.pk))


def _without_links(text: str) -> str:
    """Mail programs open links to check them, which would send what the call waits to send."""

    def break_link(match: re.Match[str]) -> str:
        is_mail = re.fullmatch(r"[^@/:]+@[^@/:]+", match[0])
        return match[0] if is_mail else re.sub(r"\.(?=\w)|:(?=/)", r"[\g<0>]", match[0])

    return re.sub(r"\S+", break_link, text)


def _email(pause: Pause, decider: Member) -> bool:
    origin = origins_of([pause], decider).get(pause.job)
    title = reveal_hidden_line(pause.title)
    try:
        # The arguments stay out: a mailbox is a poor place for them.
        mail.send(
            decider.email,
            approval_subject(pause),
            "approvals/email.txt",
            pause=pause,
            title=title,
            sends_to=_without_links(reveal_hidden_line(pause.details.get("sends_to", ""))),
            origin=origin and reveal_hidden_line(origin.label),
            link=public_url("approvals:pause", pause.pk),
            public_link=public_link(pause),
        )
    except Refused:
        return False
    pause.emailed.add(decider)
    return True
