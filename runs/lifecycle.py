"""The changes of a run's status. Each is one conditional UPDATE, so racing ones cannot both win."""

import logging
import time
from collections.abc import Callable, Collection
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db import InterfaceError, OperationalError, transaction
from django.db.models import F, Model, QuerySet
from django.dispatch import Signal
from django.utils import timezone

from accounts.audit import audit
from accounts.models import Member
from core.background import send_after_commit
from core.db.fields import storable
from core.db.prepared import insert_row, prepared
from core.leases import Lease
from core.logs import log_fields
from core.outages import require_disk_space
from runs.events import announce_call, append_event
from runs.models import Event, Run, RunQuerySet
from runs.shares import party_of, require_room_in_queue
from tools.calls.records import cancel_calls
from tools.models import ToolCall

logger = logging.getLogger(__name__)

Status = Run.Status

NEW_MESSAGE = "The person sent a new message instead."
ADVANCE = "runs.tasks.advance"
RUN_LEASE = Lease(Run)
# A queued run that no worker has claimed after this long is offered again, by each sweep.
RESEND_AFTER = RUN_LEASE.duration / 3
# A shorter wait is ended by a message as well, since the sweep may be seconds late.
PUNCTUAL_WAIT = timedelta(minutes=1)
# A run that keeps losing its worker may be what kills it.
MAX_LAPSES = 25
# How the names of agents and workflows begin, as tools.
NESTED_RUNS = ("agent_", "workflow_")

# Sent with `run`, inside the transaction that ends it.
run_ended = Signal()


@transaction.atomic
def submit_run(run: Run) -> Run:
    require_disk_space()
    require_room_in_queue(run)
    run.due_at = timezone.now() + RESEND_AFTER
    insert_row(run)
    _announce_status(run, Status.QUEUED)
    return run


@transaction.atomic
def claim_run(run_id: str) -> Run | None:
    """Lease a queued run that is next in its conversation. None for any other run."""
    pk = UUID(str(run_id))
    if not _claim(pk):
        return None
    [run] = _load_claimed_run(pk)
    _announce_status(run, Status.RUNNING)
    return run


_claim = RUN_LEASE.prepare_claim(Run.objects.claimable, status=Status.RUNNING, wake_requested=False)


@prepared
def _load_claimed_run(pk: UUID) -> QuerySet[Run]:
    return Run.objects.filter(pk=pk).select_related("run_as__user", "conversation", "version")


@transaction.atomic
def park_run(run: Run, until: datetime | None = None) -> None:
    """Release a run that waits `until` a time, or for a person unless they have decided."""
    undecided = RUN_LEASE.held(run).filter(wake_requested=False)
    if RUN_LEASE.release(undecided, until, status=Status.WAITING):
        _announce_status(run, Status.WAITING, until=until.isoformat() if until else "")
        if run.conversation_id and _queued_after(run):
            # As if that message had been sent a moment later.
            cancel_run(run, NEW_MESSAGE)
        elif until and until - timezone.now() < PUNCTUAL_WAIT:
            send_after_commit("runs.tasks.wake", str(run.pk), at=until)
    else:
        requeue_run(run, lease=run.lease)


@prepared
def _queued_after(run: Run) -> QuerySet[Run]:
    return Run.objects.filter(conversation=run.conversation_id, status=Status.QUEUED).only("pk")


@transaction.atomic
def wake_run(run: Run) -> None:
    """Queue a waiting run. One that is still running is queued when it would begin to wait."""
    Run.objects.filter(pk=run.pk).update(wake_requested=True)
    requeue_run(run, status=Status.WAITING)


def wake_if_due(run: Run) -> None:
    requeue_run(run, status=Status.WAITING, due_at__lte=timezone.now())


@transaction.atomic
def reopen_run(run: Run, **changes: Any) -> None:
    """Queue a failed run again, with a new time limit. The caller has locked it."""
    require_disk_space()
    require_room_in_queue(run)
    fresh = {"error": "", "finished_at": None, "active_seconds": 0, "lapses": 0}
    row = Run.objects.filter(pk=run.pk, status=Status.FAILED)
    if RUN_LEASE.release(
        row, timezone.now() + RESEND_AFTER, status=Status.QUEUED, **fresh, **changes
    ):
        run.refresh_from_db()
        _announce_status(run, Status.QUEUED)


@transaction.atomic
def requeue_run(run: Run, *, is_paced: bool = False, **only_if: Any) -> bool:
    """Queue an unfinished run that matches the lookups `only_if`, and say whether it did."""
    due_at = timezone.now() + RESEND_AFTER
    row = Run.objects.unfinished().filter(pk=run.pk, **only_if)
    if queued := RUN_LEASE.release(row, due_at, status=Status.QUEUED):
        _announce_status(run, Status.QUEUED, is_paced=is_paced)
    return queued


@transaction.atomic
def requeue_interrupted_run(run: Run, **only_if: Any) -> bool:
    """Queue a run that was cut off in the middle of its work."""
    if queued := requeue_run(run, is_paced=True, **only_if):
        Run.objects.filter(pk=run.pk).update(lapses=F("lapses") + 1)
    return queued


@transaction.atomic
def end_run(
    run: Run, status: str, *, output: Any = None, error: str = "", cause: str = "", **only_if: Any
) -> bool:
    """End an unfinished run that matches `only_if`, and say whether it did. Its worker stops.

    `cause` is as on `RunFailed`.
    """
    row = Run.objects.unfinished().filter(pk=run.pk, **only_if)
    outcome: dict[str, Any] = {"status": status, "output": output, "error": storable(error)}
    outcome["finished_at"] = timezone.now()
    if not RUN_LEASE.release(row, **outcome):
        return False
    for name, value in outcome.items():
        setattr(run, name, value)
    for record in cancel_calls(run.job, run.error or "The run ended."):
        # An agent or workflow that was at work is where the run failed.
        if status == Status.FAILED and record.started_at and record.name.startswith(NESTED_RUNS):
            record.status = ToolCall.Status.FAILED
            record.save(update_fields=["status"])
        announce_call(run, record)
    _announce_status(run, status, run.error, cause=cause)
    run_ended.send(Run, run=run)
    for following in _next_in_conversation(run):
        _enqueue(following)
    return True


@prepared
def _next_in_conversation(run: Run) -> QuerySet[Run]:
    following = Run.objects.claimable().filter(conversation=run.conversation_id)
    return following.only("organization", "run_as", "source")


def cancel_run(run: Run, reason: str = "The run was stopped.") -> bool:
    return end_run(run, Status.CANCELLED, error=reason)


@transaction.atomic
def stop_run(member: Member, run: Run) -> None:
    """Cancel it in the member's name. Whoever may see a run may stop it."""
    by = "" if member.pk == run.run_as_id else f" by {member.email}"
    if cancel_run(run, f"The run was stopped{by}."):
        audit(member, "stopped", run)


def stop_runs(admin: Member, runs: RunQuerySet, starter: Model) -> int:
    """Cancel them in the admin's name, and say how many. `starter` is for the audit log."""
    reason = f"The run was stopped by {admin.email}."
    # One transaction each, so that other writers get their turn. The newest first, so that ending
    # one makes room for no other of them.
    newest_first = runs.order_by("-created_at").defer("input")
    if count := sum(cancel_run(run, reason) for run in newest_first):
        audit(admin, "runs_stopped", starter, count=count)
    return count


def sweep_runs(known_held: Collection[UUID | None] = ()) -> None:
    """Queue again the runs whose worker died, whose message was lost or whose wait is over.

    The leases in `known_held` are known to be held, however late their renewal is.
    """
    lapsed = Run.objects.filter(RUN_LEASE.lapsed(), status=Status.RUNNING).exclude(
        lease__in=known_held
    )
    _sweep_each(lapsed, _recover_lapsed_run)
    _sweep_each(Run.objects.filter(RUN_LEASE.lapsed(), status=Status.WAITING), wake_if_due)
    if Run.objects.claimable().filter(RUN_LEASE.lapsed()).exists():
        send_after_commit("runs.tasks.offer_backlog")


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


def _recover_lapsed_run(run: Run) -> None:
    if run.lapses >= MAX_LAPSES:
        error = "The run lost its worker too often."
        end_run(run, Status.FAILED, error=error, cause=error)
    else:
        requeue_interrupted_run(run)
        logger.warning("The run lost its worker and is queued again")


def _announce_status(
    run: Run, status: str, error: str = "", is_paced: bool = False, **details: str
) -> None:
    more: dict[str, Any] = {name: value for name, value in details.items() if value}
    append_event(run, Event.Kind.STATUS, status=status, error=error, **more)
    if status == Status.QUEUED:
        _enqueue(run, is_paced)
    elif status != Status.RUNNING:
        with log_fields(run_id=run.pk):
            logger.info("Run %s", status)


def _enqueue(run: Run, is_paced: bool = False) -> None:
    sent_at = 0.0 if is_paced else time.time()
    send_after_commit(ADVANCE, str(run.pk), party_of(run), sent_at)
