from django import forms
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET, require_POST

from accounts.access import MemberRequest
from core.errors import Refused
from triggers.app_events import signatures
from triggers.app_events.events import Event, fire_event, passes_filter
from triggers.app_events.forms import tool_fields
from triggers.callers.admission import HttpRefusal, endpoint, find_trigger, limit_rate, read_body
from triggers.models import Trigger

MAX_EVENT_BYTES = 5_000_000

SIGNATURES = {"github": signatures.signed_by_github, "slack_events": signatures.signed_by_slack}


@endpoint
@require_POST
def receive(request: HttpRequest, organization: str, slug: str) -> HttpResponse:
    trigger = find_trigger(organization, slug, *SIGNATURES)
    body = read_body(request, MAX_EVENT_BYTES)
    secret = trigger and trigger.secrets().get("signing_secret", "").strip()
    if not (trigger and secret and SIGNATURES[trigger.kind](secret, request.headers, body)):
        raise HttpRefusal(401, "The signature is missing, too old, or not made with this secret.")
    payload = signatures.read_payload(body)
    if trigger.kind == "slack_events":
        return _answer_slack(trigger, payload)
    event = signatures.github_event(request.headers, payload)
    return _no_run("The secret is right.") if event.type == "ping" else _answer(trigger, event)


def _answer_slack(trigger: Trigger, payload: signatures.Payload) -> HttpResponse:
    if payload.get("type") == "url_verification":
        return JsonResponse({"challenge": payload.get("challenge")})
    if (event := signatures.slack_event(payload)) is None:
        return _no_run("This is not an event.")
    if signatures.is_from_slack_bot(event) and not trigger.settings["bots"]:
        return _no_run("A bot posted it.")
    try:
        return _answer(trigger, event)
    except HttpRefusal:
        raise
    except Refused as refusal:
        # Slack stops sending to an app that keeps answering with errors.
        return _no_run(str(refusal))


def _answer(trigger: Trigger, event: Event) -> HttpResponse:
    if not passes_filter(trigger, event):
        return _no_run("The trigger’s filter leaves this event out.")
    limit_rate(trigger)
    run = fire_event(trigger, event).run
    return JsonResponse({"id": run.pk, "status": run.status}, status=202)


def _no_run(reason: str) -> HttpResponse:
    return JsonResponse({"detail": reason})


@require_GET
def fields_of_tool(request: MemberRequest) -> HttpResponse:
    form = forms.Form()
    form.fields = tool_fields(request.member, name := request.GET.get("tool", ""))
    return render(request, "triggers/app_events/tool_fields.html", {"form": form, "tool": name})
