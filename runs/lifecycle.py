"""The changes of a run's status. Each is one conditional UPDATE, so racing ones cannot both win."""

import logging
from collections.abc import Callable, Collection
from typing import Any
from uuid import UUID

from django.db import InterfaceError, OperationalError, transaction
from django.db.models import F, QuerySet
from django.dispatch import Signal
from django.utils import timezone

from core.background import send_after_commit
from core.db.fields import storable
from core.db.prepared import insert_row, prepared
from core.leases import Lease
from core.logs import log_fields
from runs.events import announce_call, append_event
from runs.models import Event, Run
from tools.calls.records import cancel_calls

logger = logging.getLogger(__name__)

Status = Run.Status

RUN_LEASE = Lease(Run)
# A queued run that no worker has claimed after this long is sent again.
RESEND_AFTER = RUN_LEASE.duration / 3
# A run that keeps losing its worker may be what kills it.
MAX_LAPSES = 25

# Sent with `run`, inside the transaction that ends it.
run_ended = Signal()


@transaction.atomic
def submit_run(run: Run) -> Run:
    run.due_at = timezone.now() + RESEND_AFTER
    insert_row(run)
    _announce(run, Status.QUEUED)
    return run


@transaction.atomic
def claim_run(run_id: str) -> Run | None:
    pk = UUID(str(run_id))
    if not _claim(pk):
        return None
    [run] = _with_identity(pk)
    _announce(run, Status.RUNNING)
    return run


_claim = RUN_LEASE.prepare_claim(Run.objects.claimable, status=Status.RUNNING, wake_requested=False)


@prepared
def _with_identity(pk: UUID) -> QuerySet[Run]:
    return Run.objects.filter(pk=pk).select_related("run_as__user", "conversation", "version")


@transaction.atomic
def park_run(run: Run) -> None:
    """Release a run that waits for a person, unless they have decided already."""
    if RUN_LEASE.release(RUN_LEASE.held(run).filter(wake_requested=False), status=Status.WAITING):
        _announce(run, Status.WAITING)
    else:
        requeue(run, lease=run.lease)


@transaction.atomic
def wake_run(run: Run) -> None:
    Run.objects.filter(pk=run.pk).update(wake_requested=True)
    requeue(run, status=Status.WAITING)


@transaction.atomic
def requeue(run: Run, **only_if: Any) -> bool:
    due_at = timezone.now() + RESEND_AFTER
    row = Run.objects.unfinished().filter(pk=run.pk, **only_if)
    if queued := RUN_LEASE.release(row, due_at, status=Status.QUEUED):
        _announce(run, Status.QUEUED)
    return queued


@transaction.atomic
def hand_over(run: Run, **only_if: Any) -> bool:
    """Queue a run that was cut off in the middle of its work."""
    if queued := requeue(run, **only_if):
        Run.objects.filter(pk=run.pk).update(lapses=F("lapses") + 1)
    return queued


@transaction.atomic
def end_run(run: Run, status: str, *, output: Any = None, error: str = "", **only_if: Any) -> bool:
    """End a run. Taking its lease away is what stops a worker that still has it."""
    row = Run.objects.unfinished().filter(pk=run.pk, **only_if)
    outcome: dict[str, Any] = {"status": status, "output": output, "error": storable(error)}
    if not RUN_LEASE.release(row, finished_at=timezone.now(), **outcome):
        return False
    run.refresh_from_db(fields=["status", "output", "error", "finished_at"])
    for record in cancel_calls(run.job, run.error or "The run ended."):
        announce_call(run, record)
    _announce(run, status, run.error)
    run_ended.send(Run, run=run)
    for following in _next_in_conversation(run):
        _send(following)
    return True


@prepared
def _next_in_conversation(run: Run) -> QuerySet[Run]:
    return Run.objects.claimable().filter(conversation=run.conversation_id).only("pk")


def cancel_run(run: Run, reason: str = "The run was stopped.") -> bool:
    return end_run(run, Status.CANCELLED, error=reason)


def sweep_runs(living: Collection[UUID | None] = ()) -> None:
    """Queue again the runs whose worker died or whose message was lost.

    The leases in `living` are known to be held, however late their renewal is.
    """
    lapsed = Run.objects.filter(RUN_LEASE.lapsed(), status=Status.RUNNING).exclude(lease__in=living)
    _sweep_each(lapsed, _take_from_dead_worker)
    _sweep_each(Run.objects.claimable().filter(RUN_LEASE.lapsed()), _send_again)


def _sweep_each(runs: QuerySet[Run], action: Callable[[Run], None]) -> None:
    """A run that is locked or that fails is left for the next sweep, and holds up no other."""
    for pk in list(runs.order_by("created_at").values_list("pk", flat=True)):
        with log_fields(run_id=pk):
            try:
                with transaction.atomic():
                    for run in runs.filter(pk=pk).select_for_update(skip_locked=True, no_key=True):
                        action(run)
            except (OperationalError, InterfaceError):
                raise  # the database is away, for all of them
            except Exception:
                logger.exception("The sweep could not recover the run")


def _take_from_dead_worker(run: Run) -> None:
    if run.lapses >= MAX_LAPSES:
        end_run(run, Status.FAILED, error="The run lost its worker too often.")
    else:
        hand_over(run)
        logger.warning("The run lost its worker and is queued again")


def _send_again(run: Run) -> None:
    Run.objects.filter(pk=run.pk).update(due_at=timezone.now() + RESEND_AFTER)
    _send(run)


def _announce(run: Run, status: str, error: str = "") -> None:
    append_event(run, Event.Kind.STATUS, status=status, error=error)
    if status == Status.QUEUED:
        _send(run)
    elif status != Status.RUNNING:
        with log_fields(run_id=run.pk):
            logger.info("Run %s", status)


def _send(run: Run) -> None:
    send_after_commit("runs.tasks.advance", str(run.pk))
