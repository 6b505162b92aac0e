"""One thread a process renews the leases that it holds, and notices those that it lost."""

import time
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from runs.keeper import Keeper
from runs.lifecycle import LEASE
from runs.models import Run
from runs.supervisor import RunSupervisor, shutting_down

# Also how soon Stop reaches a call in progress.
BEAT_SECONDS = 0.25
# A beat reads every run in hand, so with hundreds of them it comes less often.
SECONDS_A_RUN = 0.005


def runs_in_hand() -> int:
    return len(_keeper.held())


def leases_in_hand() -> list[UUID | None]:
    return [each.run.lease for each in _keeper.held()]


def drain(seconds: float) -> bool:
    """Hand this process's runs over. A call that cannot be repeated gets `seconds` to finish."""
    shutting_down.set()
    deadline = time.monotonic() + seconds
    time.sleep(BEAT_SECONDS)  # for a run that was being claimed just now
    return _keeper.wait_until_idle(deadline)


def _beat(held: list[RunSupervisor]) -> None:
    runs = Run.objects.filter(
        pk__in=[each.run.pk for each in held], lease__in=[each.run.lease for each in held]
    )
    due = dict(runs.values_list("lease", "due_at"))
    for supervisor in held:
        if supervisor.run.lease not in due:
            supervisor.lost.set()
    now = timezone.now()
    if any(due_at and due_at - now < LEASE * 2 / 3 for due_at in due.values()):
        # Waiting for one locked run would let the others lapse, and could deadlock with Stop.
        with transaction.atomic():
            free = runs.select_for_update(skip_locked=True, no_key=True).values("pk")
            Run.objects.filter(pk__in=free).update(due_at=now + LEASE)


def _pause() -> float:
    return max(BEAT_SECONDS, min(SECONDS_A_RUN * runs_in_hand(), LEASE.total_seconds() / 10))


_keeper: Keeper[RunSupervisor] = Keeper("heartbeat", _beat, _pause)
keep_alive = _keeper.holding
