"""A run as server-sent events: the agent's own words, and the name and status of each call."""

import json
from collections.abc import Iterator
from typing import Any

from django.http import HttpRequest, HttpResponse

from approvals.public_links import redact_link_tokens_in_json
from runs.models import Run
from runs.timeline import Call, Text, Timeline, update_timelines
from triggers.callers.admission import Caller, HttpRefusal
from triggers.callers.deferred_responses import Chunk, defer_response
from triggers.callers.run_responses import describe_run, find_callers_run

MAX_STREAM_SECONDS = 900


def stream_run(request: HttpRequest, caller: Caller, run: Run) -> HttpResponse:
    return defer_response(
        request, run.scope, _Stream(caller, run).read_chunk, MAX_STREAM_SECONDS, "text/event-stream"
    )


class _Stream:
    def __init__(self, caller: Caller, run: Run) -> None:
        self.caller, self.timeline = caller, Timeline(run)
        # What was sent so far, by item number.
        self.lengths: dict[int, int] = {}
        self.statuses: dict[int, str] = {}
        self.described: dict[str, Any] = {}

    def read_chunk(self, is_late: bool) -> Chunk:
        try:
            # Before the events, so that a run that has ended has all of its text.
            run = find_callers_run(self.caller, self.timeline.run.pk)
        except HttpRefusal as refusal:
            return Chunk(_event("error", {"detail": str(refusal)}), is_last=True)
        update_timelines([self.timeline])
        events = list(self._new_events())
        if (described := describe_run(run)) != self.described:
            events.insert(
                len(events) if self.described or run.is_finished else 0, _event("run", described)
            )
            self.described = described
        # A comment keeps proxies from closing a quiet stream.
        return Chunk(b"".join(events) or b":\n\n", run.is_finished or is_late)

    def _new_events(self) -> Iterator[bytes]:
        items = self.timeline.items
        for retracted in self.lengths.keys() - {
            item.number for item in items if isinstance(item, Text)
        }:
            del self.lengths[retracted]
            yield _event("retract", {"part": retracted})
        for item in items:
            part = item.number
            if isinstance(item, Text) and (text := item.text[self.lengths.get(part, 0) :]):
                self.lengths[part] = len(item.text)
                yield _event("text", {"part": part, "text": text})
            elif isinstance(item, Call) and self.statuses.get(part) != item.record.status:
                self.statuses[part] = status = item.record.status
                yield _event("call", {"part": part, "tool": item.record.name, "status": status})


def _event(name: str, data: dict[str, Any]) -> bytes:
    return f"event: {name}\ndata: {json.dumps(redact_link_tokens_in_json(data))}\n\n".encode()
