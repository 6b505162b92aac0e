"""Waiting for a task and streaming it. Each look reads the database, and holds no thread after."""

from collections.abc import Iterator
from typing import Any

from a2a import types
from a2a.utils.constants import INTERRUPTED_TASK_STATES
from a2a.utils.errors import TaskNotFoundError
from a2a.utils.task import apply_history_length
from django.http import HttpRequest, HttpResponse

from approvals.public_links import redact_link_tokens
from runs.models import Run
from runs.timeline import Text, Timeline, update_timelines
from triggers.a2a.access import task_of
from triggers.a2a.json_rpc import Wire
from triggers.a2a.task_format import as_task, files_of, reply, state_of, status_of, waits_of
from triggers.agent_api.streams import MAX_STREAM_SECONDS
from triggers.callers.admission import Caller
from triggers.callers.deferred_responses import Chunk, defer_response
from triggers.callers.run_responses import MAX_WAIT_SECONDS


def wait(request: HttpRequest, caller: Caller, wire: Wire, run: Run, settings: Any) -> HttpResponse:
    """The task, once it has ended or waits for someone, or else when time is up."""

    def look(is_late: bool) -> Chunk:
        if (now := task_of(caller, run.pk)) is None:
            return Chunk(wire.error(TaskNotFoundError()), is_last=True)
        waits = waits_of(now)
        if not (is_late or now.is_finished or waits):
            return Chunk()
        task = apply_history_length(as_task(caller.trigger, now, waits), settings)
        return Chunk(wire.sent(task), is_last=True)

    if settings.return_immediately:
        return HttpResponse(look(True).body, "application/json")
    return defer_response(request, run.scope, look, MAX_WAIT_SECONDS, "application/json")


def stream(
    request: HttpRequest, caller: Caller, wire: Wire, run: Run, settings: Any = None
) -> HttpResponse:
    """`settings` come with a message. Without them, this is a subscription."""
    look = _Stream(caller, wire, run, settings).look
    return defer_response(request, run.scope, look, MAX_STREAM_SECONDS, "text/event-stream")


class _Stream:
    """The task, then its changes until it ends or comes to need something of the caller."""

    def __init__(self, caller: Caller, wire: Wire, run: Run, settings: Any) -> None:
        self.caller, self.wire, self.settings = caller, wire, settings
        self.timeline = Timeline(run)
        self.ids: dict[str, Any] = {"task_id": str(run.pk), "context_id": run.a2a.context_id}
        # What the caller was told: the state with what it waits for, and the reply so far.
        self.standing: tuple[Any, ...] | None = None
        self.text = ""

    def look(self, is_late: bool) -> Chunk:
        # Before the events, so that a run that has ended has all of its text.
        run, trigger = task_of(self.caller, self.timeline.run.pk), self.caller.trigger
        if run is None:
            return Chunk(self.wire.error_event(TaskNotFoundError()), is_last=True)
        waits, is_first = waits_of(run), self.standing is None
        standing = (state_of(run, waits), *(each.pk for each in waits))
        has_changed, self.standing = standing != self.standing, standing
        events: list[Any] = []
        if is_first:
            task = apply_history_length(as_task(trigger, run, waits), self.settings)
            events.append(task)
            # A subscriber knows what it waits for, and has come to see it go on.
            has_changed = self.settings is not None
        if not (is_first and run.is_finished):
            events += self._artifacts(run)
        is_last = run.is_finished or (has_changed and standing[0] in INTERRUPTED_TASK_STATES)
        if is_last or is_late or (has_changed and not is_first):
            status = status_of(trigger, run, waits)
            events.append(types.TaskStatusUpdateEvent(status=status, **self.ids))
        body = b"".join(self.wire.event(each, is_last or is_late) for each in events)
        # A comment keeps proxies from closing a quiet stream.
        return Chunk(body or b":\n\n", is_last)

    def _artifacts(self, run: Run) -> Iterator[types.TaskArtifactUpdateEvent]:
        """The reply is the agent's latest words, so a new turn replaces those of the last."""
        is_whole = run.status == Run.Status.SUCCEEDED
        text = redact_link_tokens(run.output if is_whole else self._latest_words())
        if is_whole or text != self.text:
            grows = bool(self.text) and text.startswith(self.text)
            yield types.TaskArtifactUpdateEvent(
                artifact=reply(text.removeprefix(self.text)),
                append=grows,
                last_chunk=is_whole,
                **self.ids,
            )
            self.text = text
        for file in files_of(self.caller.trigger, run) if is_whole else ():
            yield types.TaskArtifactUpdateEvent(artifact=file, last_chunk=True, **self.ids)

    def _latest_words(self) -> str:
        update_timelines([self.timeline])
        texts = (item.text for item in reversed(self.timeline.items) if isinstance(item, Text))
        return next(texts, "")
