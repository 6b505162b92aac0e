"""The Agent API's endpoints, and its stream of a run's text and calls."""

import json
from collections.abc import Iterator
from typing import Any
from uuid import UUID

from django.http import FileResponse, HttpRequest, HttpResponse, JsonResponse
from django.urls import reverse
from django.views.decorators.http import require_GET, require_POST

from agents.conversations import check_attachments
from approvals.public_links import redact_link_tokens_in_json
from core.errors import Refused
from core.web.uploads import File, is_multipart
from runs.lifecycle import cancel_run
from runs.models import Run
from runs.timeline import Call, Text, Timeline, update_timelines
from triggers.callers.admission import (
    Caller,
    HttpRefusal,
    admit,
    endpoint,
    find_trigger,
    parse_object,
    read_body,
    read_multipart,
)
from triggers.callers.deferred_responses import Chunk, defer_stream
from triggers.callers.run_responses import (
    describe_run,
    file_response,
    find_callers_run,
    run_response,
    seconds_to_wait,
)
from triggers.firing.start import find_conversation, fire
from workflows.definition import BadInputs

NO_SUCH_CONVERSATION = "There is no such conversation for this key."
MAX_MESSAGES_LISTED = 100


@endpoint
@require_POST
def send(request: HttpRequest, organization: str, slug: str) -> HttpResponse:
    caller = _admit(request, organization, slug)
    (body, files), seconds = _read_message(request), seconds_to_wait(request)
    thread = str(body.pop("conversation", None) or "").lower()
    wants_stream = body.pop("stream", "text/event-stream" in request.headers.get("Accept", ""))
    if not isinstance(wants_stream, bool):
        raise BadInputs({"stream": "Write true or false."})
    if thread and not find_conversation(caller.trigger, thread, caller.claims):
        raise HttpRefusal(404, NO_SUCH_CONVERSATION)
    delivery = request.headers.get("Idempotency-Key", "")
    run = fire(
        caller.trigger, body, thread=thread, delivery=delivery, claims=caller.claims, files=files
    ).run
    response = (
        stream_run(request, caller, run)
        if wants_stream
        else run_response(request, caller, run, seconds)
    )
    response["Location"] = reverse("agent_api:read", args=[organization, slug, run.pk])
    return response


@endpoint
@require_GET
def read(request: HttpRequest, organization: str, slug: str, pk: UUID) -> HttpResponse:
    caller = _admit(request, organization, slug)
    return run_response(request, caller, find_callers_run(caller, pk), seconds_to_wait(request))


@endpoint
@require_GET
def events(request: HttpRequest, organization: str, slug: str, pk: UUID) -> HttpResponse:
    caller = _admit(request, organization, slug)
    return stream_run(request, caller, find_callers_run(caller, pk))


@endpoint
@require_POST
def cancel(request: HttpRequest, organization: str, slug: str, pk: UUID) -> HttpResponse:
    caller = _admit(request, organization, slug)
    run = find_callers_run(caller, pk)
    if not cancel_run(run, "The caller stopped the run."):
        raise Refused("This run has already ended.")
    return JsonResponse(describe_run(caller, run))


@endpoint
@require_GET
def conversation(request: HttpRequest, organization: str, slug: str, pk: UUID) -> HttpResponse:
    caller = _admit(request, organization, slug)
    runs = caller.runs().filter(conversation=pk)
    latest = runs.select_related("run_as__user").order_by("-position")[:MAX_MESSAGES_LISTED]
    messages = [{"message": run.input["message"], **describe_run(caller, run)} for run in latest]
    if not messages:
        raise HttpRefusal(404, NO_SUCH_CONVERSATION)
    return JsonResponse({"id": pk, "messages": messages[::-1]})


@endpoint
@require_GET
def download(
    request: HttpRequest, organization: str, slug: str, pk: UUID, file: UUID
) -> FileResponse:
    return file_response(_admit(request, organization, slug), pk, file)


def _read_message(request: HttpRequest) -> tuple[dict[str, Any], list[File]]:
    """The fields of a JSON or multipart body, and the files of the latter."""
    if not is_multipart(request):
        return parse_object(read_body(request)), []
    fields, files = read_multipart(request, request.read())
    if repeated := [name[:100] for name, texts in fields.items() if len(texts) > 1]:
        raise BadInputs({repeated[0]: "Send this field once."})
    if strays := [each.field[:100] for each in files if each.field != "files"]:
        raise BadInputs({strays[0]: "Send each file as “files”."})
    check_attachments(files)
    body: dict[str, Any] = {name: text for name, [text] in fields.items()}
    if body.get("stream") in ("true", "false"):
        body["stream"] = body["stream"] == "true"
    return body, files


def _admit(request: HttpRequest, organization: str, slug: str) -> Caller:
    return admit(request, find_trigger(organization, slug, "agent_api"))


def stream_run(request: HttpRequest, caller: Caller, run: Run) -> HttpResponse:
    stream = _Stream(caller, run)
    return defer_stream(request, stream.timeline, stream.read_chunk)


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
        if (described := describe_run(self.caller, run)) != self.described:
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
