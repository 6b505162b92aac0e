"""Renewing the leases of this process's runs, and noticing those that it has lost."""

import time
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import Q, QuerySet
from django.dispatch import receiver
from django.utils import timezone

from core.db.prepared import prepared_values
from core.leases import LeaseRenewer
from runs.lifecycle import RUN_LEASE, run_ended
from runs.models import Run
from runs.supervisor import RunSupervisor, shutting_down

# Also how soon Stop reaches a run in another process.
BEAT_SECONDS = 0.25
# A beat reads every active run, so with a thousand of them it comes less often.
SECONDS_PER_RUN = 0.001


def drain_runs(seconds: float) -> bool:
    """Have this process's runs queued again, and say whether all were within `seconds`."""
    shutting_down.set()
    deadline = time.monotonic() + seconds
    time.sleep(BEAT_SECONDS)  # for a run that was being claimed just now
    for supervisor in active_runs.held():
        supervisor.interrupt()
    return active_runs.wait_until_idle(deadline)


@receiver(run_ended)
def interrupt_stopped_run(run: Run, **_: Any) -> None:
    """At once if this process has the run. Another process notices at its next beat."""
    if run.status == Run.Status.CANCELLED:
        for supervisor in active_runs.held():
            if supervisor.run.pk == run.pk:
                transaction.on_commit(supervisor.lose)


@prepared_values
def _running_leases(soon: datetime) -> QuerySet[Run, Any]:
    """Each lease, and whether it ends before `soon`. A list of the held ones would cost more."""
    running = Run.objects.filter(status=Run.Status.RUNNING).exclude(lease=None)
    ends_soon: Any = Q(due_at__lt=soon)
    return running.values_list("lease", ends_soon)


def _beat(held: list[RunSupervisor]) -> None:
    rows = _running_leases(timezone.now() + RUN_LEASE.duration * 2 / 3)
    # SQLite gives a UUID as text.
    is_due = {getattr(lease, "hex", lease): ends_soon for lease, ends_soon in rows}
    leases = {each: getattr(each.run.lease, "hex", "") for each in held}
    for supervisor, lease in leases.items():
        if lease not in is_due:
            supervisor.lose()
    if any(map(is_due.get, leases.values())):
        runs = Run.objects.filter(status=Run.Status.RUNNING, lease__in=leases.values())
        # Waiting for one locked run would let the others lapse, and could deadlock with Stop.
        with transaction.atomic():
            free = runs.select_for_update(skip_locked=True, no_key=True).values("pk")
            RUN_LEASE.renew_all(Run.objects.filter(pk__in=free))


def _seconds_between_beats() -> float:
    longest = RUN_LEASE.duration.total_seconds() / 10
    return max(BEAT_SECONDS, min(SECONDS_PER_RUN * len(active_runs.held()), longest))


active_runs: LeaseRenewer[RunSupervisor] = LeaseRenewer("heartbeat", _beat, _seconds_between_beats)
