"""Executing a run's program until it ends or waits."""

import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from django.db import InterfaceError, OperationalError
from django.db.models import F

from core.errors import LeaseLost
from core.event_loop import outbound_loop
from core.logs import log_fields
from core.outages import has_disk_space
from core.stages import in_stage, working_for
from runs.heartbeat import active_runs
from runs.lifecycle import RUN_LEASE, claim_run, end_run, park_run, requeue_interrupted_run
from runs.models import CHATS, VERIFIED, Run, Surface
from runs.shares import FairQueue, Party
from runs.supervisor import RunFailed, RunSupervisor, WorkerShuttingDown, shutting_down
from tools.calls.context import CallContext, WaitingForPerson
from tools.embedded.models import UNVERIFIED
from tools.selection import Selection

logger = logging.getLogger(__name__)

# A program is a coroutine that returns the run's output, or raises WaitingForPerson or RunFailed.
# After a wait or a crash it is called again from the top, and resumes from what it stored.
Program = Callable[[Run, CallContext], Awaitable[Any]]
PROGRAMS: dict[str, Program] = {}


def admit_run(run_id: str, party: Party, is_paced: bool) -> None:
    """Have a queued run claimed and carried out in its turn. Every run is let in here.

    A run that is not claimed stays queued, and the sweep offers it again.
    """
    outbound_loop().call_soon_threadsafe(run_queue.offer, run_id, party, is_paced)


async def _claim_and_carry_out(run_id: str, claimed: Callable[[], None]) -> None:
    supervisor = None
    try:
        supervisor = await in_stage(_claim, run_id)
        claimed()
        if supervisor:
            await carry_out_run(supervisor)
    except Exception:
        # Mostly the database is away. The lease lapses, and the sweep queues the run again.
        with log_fields(run_id=run_id):
            logger.exception("The run was cut off")
    finally:
        if supervisor:
            active_runs.let_go(supervisor)


def _claim(run_id: str) -> RunSupervisor | None:
    run = claim_run(run_id) if has_disk_space() and not shutting_down.is_set() else None
    if run is None:
        return None
    active_runs.hold(supervisor := RunSupervisor(run))
    return supervisor


run_queue = FairQueue(_claim_and_carry_out)


async def carry_out_run(supervisor: RunSupervisor) -> None:
    """Execute a claimed run's program, and store how it ended or that it waits."""
    run = supervisor.run
    working_for.set(run.run_as_id)
    end = partial(end_run, run, lease=run.lease)
    with log_fields(run_id=run.pk):
        try:
            program = partial(PROGRAMS[run.program], run, _call_context(run, supervisor))
            output = await supervisor.supervise(program)
        except LeaseLost:
            return
        except WorkerShuttingDown:
            await in_stage(requeue_interrupted_run, run, lease=run.lease)
        except (OperationalError, InterfaceError):
            raise
        except WaitingForPerson:
            await in_stage(_park, supervisor)
        except RunFailed as failure:
            await in_stage(end, Run.Status.FAILED, error=str(failure), cause=failure.cause)
        except Exception:
            logger.exception("The run met an internal error")
            error = "The run failed because of an internal error."
            await in_stage(end, Run.Status.FAILED, error=error, cause="An internal error.")
        else:
            await in_stage(end, Run.Status.SUCCEEDED, output=output)


def _park(supervisor: RunSupervisor) -> None:
    spent = F("active_seconds") + supervisor.seconds_held
    RUN_LEASE.held(supervisor.run).update(active_seconds=spent)
    park_run(supervisor.run, supervisor.wake_at)


def _call_context(run: Run, supervisor: RunSupervisor) -> CallContext:
    """The only place where a run's identity enters the call path. A program adds its tools."""
    return CallContext(
        member=run.run_as,
        surface=run.surface,
        job=run.job,
        scope=run.scope,
        selection=Selection(),
        participant=_participant(run),
        # In a thread, what is allowed for one speaker is not for the next.
        chat=f"{run.scope} {run.started_by}" if run.surface in CHATS else "",
        attended=run.attended,
        supervisor=supervisor,
    )


def _participant(run: Run) -> str:
    """Whose memory the run has. Empty means the run-as identity's own."""
    if run.surface in (Surface.WEBHOOK, Surface.AGENT_API, Surface.A2A):
        if not (claims := run.input.get(VERIFIED)):
            return UNVERIFIED
        if not run.conversation:
            return f"{claims['iss']} {claims['sub']}"
    if run.conversation:
        return run.conversation.participant
    # Anyone may have written the mail or the event that started a workflow.
    return UNVERIFIED if run.surface in (Surface.EMAIL, Surface.APP_EVENT) else ""
