from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from approvals.models import Pause
from approvals.pauses import record_not_run, settle_all
from approvals.public_links import redact_link_tokens_in_json
from core.db.prepared import insert_row, prepared_values, update_row
from core.grouped_stages import flush_last, write_last
from tools.calls.context import CallContext
from tools.calls.results import Result
from tools.calls.summaries import summarize
from tools.models import ToolCall

Status = ToolCall.Status

CHECK_FIRST = "It may or may not have taken effect: check before trying it again."

# What may change in a record once it has been written.
UPDATED_FIELDS = (
    *("status", "title", "connection_id", "connection_name", "repeatable", "checkpoint"),
    *("writes", "problem", "wire_result", "summary", "started_at", "finished_at"),
    *("retry_after", "feed_position"),
)


def save_status(context: CallContext, record: ToolCall, status: str) -> ToolCall:
    if record._state.adding or record.status != status:
        record.status = status
        if context.supervisor.follows_calls:
            with context.supervisor.writing():
                _write(record)
                context.supervisor.call_changed(record)
        else:
            _write(record)
    return record


def _write(record: ToolCall) -> None:
    record.feed_position = None  # the audit feed gives each new outcome a new one
    if record._state.adding:
        insert_row(record, write_last)
    elif record.is_finished:
        # Its caller is about to hear how it ended, so the same call is a new one from here on.
        record.digest = None
        update_row(record, (*UPDATED_FIELDS, "digest"), write_last)
    else:
        update_row(record, UPDATED_FIELDS, write_last)


def start_call(context: CallContext, record: ToolCall, *, repeatable: bool, writes: bool) -> bool:
    """Record that the call is about to run. False if another caller started it first."""
    record.repeatable, record.writes = repeatable, writes
    record.started_at = record.started_at or timezone.now()
    is_started = _mark_started(context, record)
    if not repeatable:
        # Were the intent lost in a power cut, the write would leave no trace, or be made again.
        flush_last()
    return is_started


def _mark_started(context: CallContext, record: ToolCall) -> bool:
    if record._state.adding:
        save_status(context, record, Status.STARTED)
        return True
    with context.supervisor.writing():
        unchanged = ToolCall.objects.filter(pk=record.pk, status=record.status)
        intent = {"repeatable": record.repeatable, "started_at": record.started_at}
        if not unchanged.update(status=Status.STARTED, writes=record.writes, **intent):
            record.refresh_from_db()
            return False
        save_status(context, record, Status.STARTED)
    return True


def finish_call(context: CallContext, record: ToolCall, result: Result, status: str) -> ToolCall:
    result = Result(redact_link_tokens_in_json(result.wire))
    never_ran = status in (Status.REFUSED, Status.REJECTED)
    may_have_waited = never_ran and not record._state.adding
    # Without artifacts to hold it, a result is passed on to the caller and only its head kept.
    record.wire_result = result.wire if context.summarize else None
    record.summary = summarize(context, record, result)
    record.finished_at = timezone.now()
    record.checkpoint = None
    if may_have_waited:
        with context.supervisor.writing():
            _cancel_nested_calls(record)
            # A script or an agent that has begun has done part of its work.
            if not record.started_at or record.connection_id:
                _note_approval_not_run(record, record.summary)
            save_status(context, record, status)
    else:
        save_status(context, record, status)
    record.wire_result = result.wire
    return record


def reopen_call(context: CallContext, record: ToolCall) -> None:
    """Let a failed call be made again under its key, with the approval that it has."""
    record.wire_result = record.finished_at = record.retry_after = None
    record.summary = ""
    save_status(context, record, Status.WAITING)


def unknown_outcome_message(cause: str) -> str:
    return f"Outcome unknown. {cause} {CHECK_FIRST}"


def finish_as_unknown(context: CallContext, record: ToolCall, cause: str) -> ToolCall:
    result = Result.error(unknown_outcome_message(cause))
    return finish_call(context, record, result, Status.UNKNOWN)


def cancel_calls(job: str, reason: str, within: str = "") -> list[ToolCall]:
    """Cancel a job's unfinished calls whose keys start with `within`, and reject their pauses.

    A write that has gone out cannot be cancelled, so its outcome is unknown.
    """
    if not _any_unfinished_call(job) and not _any_pending_pause(job):
        return []
    pauses = Pause.objects.filter(job=job, key__startswith=within)
    settle_all(pauses, Pause.Status.REJECTED, reason)
    records = list(
        ToolCall.objects.filter(job=job, key__startswith=within, status__in=ToolCall.UNFINISHED)
    )
    for record in records:
        if not record.started_at:
            _note_approval_not_run(record, reason)
        if record.status == Status.STARTED and (record.writes or not record.repeatable):
            record.status, record.summary = Status.UNKNOWN, unknown_outcome_message(reason)
        else:
            effect = CHECK_FIRST if record.status == Status.STARTED else "This call did not finish."
            record.status, record.summary = Status.CANCELLED, f"{reason} {effect}"
        record.wire_result = Result.error(record.summary).wire
        record.checkpoint = None
        record.finished_at = timezone.now()
        record.save()
    return records


@prepared_values
def _any_unfinished_call(job: str) -> QuerySet[ToolCall, Any]:
    return ToolCall.objects.filter(job=job, status__in=ToolCall.UNFINISHED).values_list("key")[:1]


@prepared_values
def _any_pending_pause(job: str) -> QuerySet[Pause, Any]:
    return Pause.objects.filter(job=job, status=Pause.Status.PENDING).values_list("key")[:1]


def _note_approval_not_run(record: ToolCall, why_not_run: str) -> None:
    for pause in Pause.objects.filter(job=record.job, key=record.key, status=Pause.Status.APPROVED):
        record_not_run(pause, why_not_run)


def _cancel_nested_calls(record: ToolCall) -> None:
    reason = "The call could not go on."
    settle_all(Pause.objects.filter(job=record.job, key=record.key), Pause.Status.REJECTED, reason)
    cancel_calls(record.job, reason, within=f"{record.key}/")
