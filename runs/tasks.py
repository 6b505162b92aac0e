from core.background import app, every
from runs.engine import advance_run
from runs.heartbeat import active_leases, keep_alive
from runs.lifecycle import sweep_runs


@app.task
def advance(run_id: str) -> None:
    advance_run(run_id, hold=keep_alive)


@every(seconds=5)
def sweep() -> None:
    sweep_runs(known_held=active_leases())
