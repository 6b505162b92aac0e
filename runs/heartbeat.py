"""Renewing the leases of this process's runs, and noticing those that it has lost."""

import time

from django.db import transaction
from django.utils import timezone

from core.leases import LeaseRenewer
from runs.lifecycle import RUN_LEASE
from runs.models import Run
from runs.supervisor import RunSupervisor, shutting_down

# Also how soon Stop reaches a call in progress.
BEAT_SECONDS = 0.25
# A beat reads every active run, so with hundreds of them it comes less often.
SECONDS_PER_RUN = 0.005


def drain_runs(seconds: float) -> bool:
    """Have this process's runs queued again, and say whether all were within `seconds`."""
    shutting_down.set()
    deadline = time.monotonic() + seconds
    time.sleep(BEAT_SECONDS)  # for a run that was being claimed just now
    for supervisor in active_runs.held():
        supervisor.interrupt()
    return active_runs.wait_until_idle(deadline)


def _beat(held: list[RunSupervisor]) -> None:
    runs = Run.objects.filter(
        pk__in=[each.run.pk for each in held], lease__in=[each.run.lease for each in held]
    )
    due = dict(runs.values_list("lease", "due_at"))
    for supervisor in held:
        if supervisor.run.lease not in due:
            supervisor.lose()
    now = timezone.now()
    if any(due_at and due_at - now < RUN_LEASE.duration * 2 / 3 for due_at in due.values()):
        # Waiting for one locked run would let the others lapse, and could deadlock with Stop.
        with transaction.atomic():
            free = runs.select_for_update(skip_locked=True, no_key=True).values("pk")
            RUN_LEASE.renew_all(Run.objects.filter(pk__in=free))


def _seconds_between_beats() -> float:
    longest = RUN_LEASE.duration.total_seconds() / 10
    return max(BEAT_SECONDS, min(SECONDS_PER_RUN * len(active_runs.held()), longest))


active_runs: LeaseRenewer[RunSupervisor] = LeaseRenewer("heartbeat", _beat, _seconds_between_beats)
