"""Telling a slow call from one whose process has died, and ending those that nobody will."""

from datetime import datetime

from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.db.models.functions import Coalesce
from django.utils import timezone

from approvals.models import TIME_TO_DECIDE, Pause
from gateway.models import GATEWAY, SlowWrite
from runs.keeper import Keeper
from runs.lifecycle import LEASE
from tools.calls.gates import CallBlocked, require_yes
from tools.calls.records import CHECK_FIRST, close_job
from tools.models import ToolCall

Status = ToolCall.Status


def lease_end() -> datetime:
    return timezone.now() + LEASE


def _renew(jobs: list[str]) -> None:
    ToolCall.objects.filter(job__in=jobs, status=Status.STARTED).update(leased_until=lease_end())
    SlowWrite.objects.filter(job__in=jobs).update(leased_until=lease_end())


# The jobs of this process. A call's first lease runs from its creation, so a quick one writes none.
calls_in_hand = Keeper("gateway", _renew, lambda: LEASE.total_seconds() / 3)


def _unfinished(status: str) -> QuerySet[ToolCall]:
    calls = ToolCall.objects.filter(finished_at=None, status=status, job__startswith=f"{GATEWAY}.")
    return calls.exclude(key__contains="/")


def end_orphaned_calls() -> None:
    now = timezone.now()
    lapsed = Q(leased_until__lt=now) | Q(leased_until=None, created_at__lt=now - LEASE)
    orphans = _unfinished(Status.STARTED).filter(lapsed)
    cause = "Pinkfish was restarted during this call."
    for job in list(orphans.values_list("job", flat=True)):
        with transaction.atomic():
            if orphans.filter(job=job).update(leased_until=None):
                ToolCall.objects.filter(job=job, status=Status.STARTED).update(
                    status=Status.UNKNOWN,
                    summary=f"Outcome unknown. {cause} {CHECK_FIRST}",
                    finished_at=now,
                    checkpoint=None,
                )
                close_job(job, cause)


def end_abandoned_calls() -> None:
    """An approval is good for as long after the decision as there was time to decide."""
    pauses = Pause.objects.alias(settled_at=Coalesce("decided_at", "expires_at"))
    recent = pauses.filter(job=OuterRef("job"), settled_at__gt=timezone.now() - TIME_TO_DECIDE)
    abandoned = _unfinished(Status.WAITING).filter(~Exists(recent))
    for job in list(abandoned.values_list("job", flat=True)):
        with transaction.atomic():
            # The write keeps out a request that would take the call up at this moment.
            if abandoned.filter(job=job).update(leased_until=None):
                close_job(job, _why_abandoned(job))


def _why_abandoned(job: str) -> str:
    try:
        if pause := Pause.objects.filter(job=job).last():
            require_yes(pause)
    except CallBlocked as denial:
        return str(denial)
    return "The approval lapsed, because the call was not made again within 24 hours."
