from uuid import UUID

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import reverse
from django.views.decorators.http import require_GET, require_POST

from core.errors import Refused
from runs.lifecycle import cancel_run
from triggers.agent_api.streams import stream_run
from triggers.callers.admission import (
    Caller,
    HttpRefusal,
    admit,
    endpoint,
    find_trigger,
    parse_object,
    read_body,
)
from triggers.callers.run_responses import (
    describe_run,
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
    body, seconds = parse_object(read_body(request)), seconds_to_wait(request)
    thread = str(body.pop("conversation", None) or "").lower()
    wants_stream = body.pop("stream", "text/event-stream" in request.headers.get("Accept", ""))
    if not isinstance(wants_stream, bool):
        raise BadInputs({"stream": "Write true or false."})
    if thread and not find_conversation(caller.trigger, thread, caller.claims):
        raise HttpRefusal(404, NO_SUCH_CONVERSATION)
    delivery = request.headers.get("Idempotency-Key", "")
    run = fire(caller.trigger, body, thread=thread, delivery=delivery, claims=caller.claims).run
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
    run = find_callers_run(_admit(request, organization, slug), pk)
    if not cancel_run(run, "The caller stopped the run."):
        raise Refused("This run has already ended.")
    return JsonResponse(describe_run(run))


@endpoint
@require_GET
def conversation(request: HttpRequest, organization: str, slug: str, pk: UUID) -> HttpResponse:
    runs = _admit(request, organization, slug).runs().filter(conversation=pk)
    latest = runs.select_related("run_as__user").order_by("-position")[:MAX_MESSAGES_LISTED]
    messages = [{"message": run.input["message"], **describe_run(run)} for run in latest]
    if not messages:
        raise HttpRefusal(404, NO_SUCH_CONVERSATION)
    return JsonResponse({"id": pk, "messages": messages[::-1]})


def _admit(request: HttpRequest, organization: str, slug: str) -> Caller:
    return admit(request, find_trigger(organization, slug, "agent_api"))
