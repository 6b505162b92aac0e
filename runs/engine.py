"""Executing a run's program until it ends or waits."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from django.db import InterfaceError, OperationalError
from django.db.models import F

from core.errors import LeaseLost
from core.logs import log_fields
from runs.lifecycle import RUN_LEASE, claim_run, end_run, park_run, requeue_interrupted_run
from runs.models import CHATS, VERIFIED, Run, Surface
from runs.supervisor import RunFailed, RunSupervisor, WorkerShuttingDown, shutting_down
from tools.calls.context import CallContext, WaitingForPerson
from tools.embedded.models import UNVERIFIED
from tools.selection import Selection

logger = logging.getLogger(__name__)

# A program returns the run's output, or raises WaitingForPerson or RunFailed.
# After a wait or a crash it is called again from the top, and resumes from what it stored.
Program = Callable[[Run, CallContext], Any]
PROGRAMS: dict[str, Program] = {}


def advance_run(
    run_id: str, hold: Callable[[RunSupervisor], AbstractContextManager[Any]] = nullcontext
) -> None:
    """Claim the run and execute its program inside `hold`. Does nothing if it is not claimable."""
    run = None if shutting_down.is_set() else claim_run(run_id)
    if run is None:
        return
    supervisor = RunSupervisor(run)
    with hold(supervisor), log_fields(run_id=run.pk):
        try:
            output = PROGRAMS[run.program](run, _call_context(run, supervisor))
        except LeaseLost:
            return
        except WorkerShuttingDown:
            requeue_interrupted_run(run, lease=run.lease)
        except (OperationalError, InterfaceError):
            # The database is away. The lease lapses, and the sweep queues the run again.
            raise
        except WaitingForPerson:
            spent = F("active_seconds") + supervisor.seconds_held
            RUN_LEASE.held(run).update(active_seconds=spent)
            park_run(run)
        except RunFailed as failure:
            end_run(run, Run.Status.FAILED, error=str(failure), lease=run.lease)
        except Exception:
            logger.exception("The run met an internal error")
            error = "The run failed because of an internal error."
            end_run(run, Run.Status.FAILED, error=error, lease=run.lease)
        else:
            end_run(run, Run.Status.SUCCEEDED, output=output, lease=run.lease)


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
