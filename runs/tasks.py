from core.background import app, every
from runs.engine import advance_run
from runs.heartbeat import keep_alive, leases_in_hand
from runs.lifecycle import sweep_runs


@app.task
def advance(run_id: str) -> None:
    advance_run(run_id, hold=keep_alive)


@every(seconds=5)
def sweep() -> None:
    sweep_runs(living=leases_in_hand())
