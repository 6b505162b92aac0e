"""Renewing the leases of calls in progress, and ending calls that nobody will finish."""

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from approvals.models import TIME_TO_DECIDE, Pause
from core.leases import Lease, LeaseRenewer
from gateway.models import GATEWAY, RelayedQuestion, SlowWrite
from tools.calls.gates import CallBlocked, require_approved
from tools.calls.records import cancel_calls, unknown_outcome_message
from tools.models import ToolCall

Status = ToolCall.Status

CALL_LEASE = Lease(ToolCall, end_field="leased_until")
WRITE_LEASE = Lease(SlowWrite, end_field="leased_until")
QUESTION_LEASE = Lease(RelayedQuestion, end_field="leased_until")


def _renew(jobs: list[str]) -> None:
    CALL_LEASE.renew_all(ToolCall.objects.filter(job__in=jobs, status=Status.STARTED))
    WRITE_LEASE.renew_all(SlowWrite.objects.filter(job__in=jobs))
    QUESTION_LEASE.renew_all(RelayedQuestion.objects.filter(job__in=jobs))


# The jobs of this process. A call's first lease runs from its creation, so a quick one writes none.
active_calls = LeaseRenewer("gateway", _renew, lambda: CALL_LEASE.duration.total_seconds() / 3)


def _unfinished(status: str) -> QuerySet[ToolCall]:
    calls = ToolCall.objects.filter(finished_at=None, status=status, job__startswith=f"{GATEWAY}.")
    return calls.exclude(key__contains="/")


def end_orphaned_calls() -> None:
    """End the calls whose process has died, with an unknown outcome."""
    now = timezone.now()
    lapsed = CALL_LEASE.lapsed() | Q(leased_until=None, created_at__lt=now - CALL_LEASE.duration)
    orphans = _unfinished(Status.STARTED).filter(lapsed)
    cause = "Pinkfish was restarted during this call."
    for job in list(orphans.values_list("job", flat=True)):
        with transaction.atomic():
            if CALL_LEASE.release(orphans.filter(job=job)):
                ToolCall.objects.filter(job=job, status=Status.STARTED).update(
                    status=Status.UNKNOWN,
                    summary=unknown_outcome_message(cause),
                    finished_at=now,
                    checkpoint=None,
                )
                cancel_calls(job, cause)


def end_abandoned_calls() -> None:
    """End the waiting calls that were not made again within `TIME_TO_DECIDE` of the decision."""
    pauses = Pause.objects.alias(settled_at=Coalesce("decided_at", "expires_at"))
    recent = pauses.filter(job=OuterRef("job"), settled_at__gt=timezone.now() - TIME_TO_DECIDE)
    abandoned = _unfinished(Status.WAITING).filter(~Exists(recent))
    for job in list(abandoned.values_list("job", flat=True)):
        with transaction.atomic():
            # The write keeps out a request that would resume the call at this moment.
            if CALL_LEASE.release(abandoned.filter(job=job)):
                cancel_calls(job, _why_abandoned(job))


def _why_abandoned(job: str) -> str:
    try:
        if pause := Pause.objects.filter(job=job).last():
            require_approved(pause)
    except CallBlocked as denial:
        return str(denial)
    return "The approval lapsed, because the call was not made again within 24 hours."
