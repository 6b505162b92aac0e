"""Waiting for a task and streaming it. Each check reads the database, then frees its thread."""

from collections.abc import Iterator
from typing import Any

from a2a import types
from a2a.utils.constants import INTERRUPTED_TASK_STATES
from a2a.utils.errors import TaskNotFoundError
from a2a.utils.task import apply_history_length
from django.http import HttpRequest, HttpResponse

from approvals.public_links import redact_link_tokens_in_json
from runs.models import Run
from runs.timeline import Text, Timeline, update_timelines
from triggers.a2a.access import find_task
from triggers.a2a.json_rpc import RpcCodec
from triggers.a2a.task_format import (
    artifacts_after_reply,
    build_task,
    pending_pauses,
    reply_artifact,
    task_state,
    task_status,
)
from triggers.callers.admission import Caller
from triggers.callers.deferred_responses import Chunk, defer_response, defer_stream
from triggers.callers.run_responses import MAX_WAIT_SECONDS


def wait_for_task(
    request: HttpRequest, caller: Caller, codec: RpcCodec, run: Run, settings: Any
) -> HttpResponse:
    """The task, once it has ended or waits for someone, or else when time is up."""

    def next_chunk(is_late: bool) -> Chunk:
        if (now := find_task(caller, run.pk)) is None:
            return Chunk(codec.error(TaskNotFoundError()), is_last=True)
        pauses = pending_pauses(now)
        if not (is_late or now.is_finished or pauses):
            return Chunk()
        task = apply_history_length(build_task(caller.trigger, now, pauses), settings)
        return Chunk(codec.send_result(task), is_last=True)

    if settings.return_immediately:
        return HttpResponse(next_chunk(True).body, "application/json")
    return defer_response(request, run.scope, next_chunk, MAX_WAIT_SECONDS, "application/json")


def stream_task(
    request: HttpRequest, caller: Caller, codec: RpcCodec, run: Run, settings: Any = None
) -> HttpResponse:
    """`settings` come with a message. Without them, this is a subscription."""
    stream = _Stream(caller, codec, run, settings)
    return defer_stream(request, stream.timeline, stream.next_chunk)


class _Stream:
    """The task, then its changes until it ends or comes to need something of the caller."""

    def __init__(self, caller: Caller, codec: RpcCodec, run: Run, settings: Any) -> None:
        self.caller, self.codec, self.settings = caller, codec, settings
        self.timeline = Timeline(run)
        self.ids: dict[str, Any] = {"task_id": str(run.pk), "context_id": run.a2a.context_id}
        # What the caller was told: the state with what it waits for, and the reply so far.
        self.reported: tuple[Any, ...] | None = None
        self.text = ""

    def next_chunk(self, is_late: bool) -> Chunk:
        # Before the events, so that a run that has ended has all of its text.
        run, trigger = find_task(self.caller, self.timeline.run.pk), self.caller.trigger
        if run is None:
            return Chunk(self.codec.error_event(TaskNotFoundError()), is_last=True)
        pauses, is_first = pending_pauses(run), self.reported is None
        reported = (task_state(run, pauses), *(each.pk for each in pauses))
        has_changed, self.reported = reported != self.reported, reported
        events: list[Any] = []
        if is_first:
            task = apply_history_length(build_task(trigger, run, pauses), self.settings)
            events.append(task)
            # A subscriber knows what it waits for, and has come to see it go on.
            has_changed = self.settings is not None
        if not (is_first and run.is_finished):
            events += self._artifact_events(run)
        is_last = run.is_finished or (has_changed and reported[0] in INTERRUPTED_TASK_STATES)
        if is_last or is_late or (has_changed and not is_first):
            status = task_status(trigger, run, pauses)
            events.append(types.TaskStatusUpdateEvent(status=status, **self.ids))
        body = b"".join(self.codec.event(each, is_last or is_late) for each in events)
        # A comment keeps proxies from closing a quiet stream.
        return Chunk(body or b":\n\n", is_last)

    def _artifact_events(self, run: Run) -> Iterator[types.TaskArtifactUpdateEvent]:
        """The reply is the agent's latest words, so a new turn replaces those of the last."""
        is_whole = run.status == Run.Status.SUCCEEDED
        text = redact_link_tokens_in_json(run.output if is_whole else self._latest_text())
        if isinstance(text, dict):
            answer = reply_artifact(text)
            yield types.TaskArtifactUpdateEvent(artifact=answer, last_chunk=True, **self.ids)
        elif is_whole or text != self.text:
            grows = bool(self.text) and text.startswith(self.text)
            yield types.TaskArtifactUpdateEvent(
                artifact=reply_artifact(text.removeprefix(self.text)),
                append=grows,
                last_chunk=is_whole,
                **self.ids,
            )
            self.text = text
        for each in artifacts_after_reply(self.caller.trigger, run) if is_whole else ():
            yield types.TaskArtifactUpdateEvent(artifact=each, last_chunk=True, **self.ids)

    def _latest_text(self) -> str:
        update_timelines([self.timeline])
        texts = (item.text for item in reversed(self.timeline.items) if isinstance(item, Text))
        return next(texts, "")
