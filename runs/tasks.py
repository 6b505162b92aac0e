import time
from collections.abc import Sequence

from core.background import app, every
from runs.engine import admit_run
from runs.heartbeat import active_runs
from runs.lifecycle import RUN_LEASE, sweep_runs, wake_if_due
from runs.models import Run
from runs.shares import party_of

BEGAN_AT = time.time()


@app.task
def advance(run_id: str, party: Sequence[str] = (), sent_at: float = 0) -> None:
    # What was sent before this worker began has piled up while there was none.
    admit_run(run_id, tuple(party), is_paced=sent_at < BEGAN_AT)


@app.task
def offer_backlog(at_start: bool = False) -> None:
    """The queued runs whose message was lost, or that another worker has no room for."""
    queued = Run.objects.claimable().order_by("created_at")
    overdue = queued if at_start else queued.filter(RUN_LEASE.lapsed())
    for run in overdue.only("organization", "run_as", "source"):
        admit_run(str(run.pk), party_of(run), is_paced=True)


@app.task
def wake(run_id: str) -> None:
    for run in Run.objects.filter(pk=run_id):
        wake_if_due(run)


@every(seconds=5)
def sweep() -> None:
    sweep_runs(known_held=[each.run.lease for each in active_runs.held()])
