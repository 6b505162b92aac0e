from core.background import app, every
from runs.engine import admit_run
from runs.heartbeat import active_runs
from runs.lifecycle import sweep_runs, wake_if_due
from runs.models import Run


@app.task
def advance(run_id: str) -> None:
    admit_run(run_id)


@app.task
def wake(run_id: str) -> None:
    for run in Run.objects.filter(pk=run_id):
        wake_if_due(run)


@every(seconds=5)
def sweep() -> None:
    sweep_runs(known_held=[each.run.lease for each in active_runs.held()])
