"""Receiving the signed events of GitHub and Slack, and the fields of a poll's form."""

import hmac
import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qs

from django import forms
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.utils.crypto import constant_time_compare
from django.views.decorators.http import require_GET, require_POST

from accounts.access import MemberRequest
from core.errors import Overloaded, Refused
from core.json_values import digest
from triggers.app_events.events import Event, fire_event, passes_filter
from triggers.app_events.forms import tool_fields
from triggers.callers.admission import HttpRefusal, endpoint, find_trigger, limit_rate, read_body
from triggers.models import Trigger
from triggers.slack.views import signed_by_slack

MAX_EVENT_BYTES = 5_000_000

Headers = Mapping[str, str]
Payload = dict[str, Any]


@endpoint
@require_POST
def receive(request: HttpRequest, organization: str, slug: str) -> HttpResponse:
    trigger = find_trigger(organization, slug, "github", "slack_events")
    body = read_body(request, MAX_EVENT_BYTES)
    secret = trigger and trigger.secrets().get("signing_secret", "").strip()
    is_slack = trigger and trigger.kind == "slack_events"
    is_signed = signed_by_slack if is_slack else signed_by_github
    if not (trigger and secret and is_signed(secret, request.headers, body)):
        raise HttpRefusal(401, "The signature is missing, too old, or not made with this secret.")
    payload = read_payload(body)
    if is_slack:
        return _answer_slack(trigger, payload)
    event = github_event(request.headers, payload)
    return _no_run("The secret is right.") if event.type == "ping" else _answer(trigger, event)


def _answer_slack(trigger: Trigger, payload: Payload) -> HttpResponse:
    if payload.get("type") == "url_verification":
        return JsonResponse({"challenge": payload.get("challenge")})
    if (event := slack_event(payload)) is None:
        return _no_run("This is not an event.")
    if is_from_slack_bot(event) and not trigger.settings["bots"]:
        return _no_run("A bot posted it.")
    try:
        return _answer(trigger, event)
    except (HttpRefusal, Overloaded):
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


def signed_by_github(secret: str, headers: Headers, body: bytes) -> bool:
    expected = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
    return constant_time_compare(expected, headers.get("X-Hub-Signature-256", ""))


def read_payload(body: bytes) -> Payload:
    try:
        # Unless it is told otherwise, GitHub wraps the JSON in a form.
        is_form = body.startswith(b"payload=")
        payload = json.loads(parse_qs(body.decode())["payload"][0] if is_form else body)
    except (ValueError, KeyError, RecursionError):
        payload = None
    if not isinstance(payload, dict):
        raise HttpRefusal(400, "The body is not a JSON object.")
    return payload


def github_event(headers: Headers, payload: Payload) -> Event:
    """The delivery id is a digest of the body, since GitHub does not sign its own id."""
    kind = _event_type(headers.get("X-GitHub-Event"), payload.get("action"))
    return Event(kind, payload, digest(payload))


def slack_event(payload: Payload) -> Event | None:
    """None for Slack's other notices, such as that it is rate-limiting the app."""
    event = payload.get("event")
    if payload.get("type") != "event_callback" or not isinstance(event, dict):
        return None
    # One mention arrives as both of these, each with an event id of its own.
    is_post = event.get("type") in ("message", "app_mention") and "ts" in event
    delivery = [event.get("channel"), event["ts"]] if is_post else payload.get("event_id") or event
    return Event(_event_type(event.get("type"), event.get("subtype")), event, digest(delivery))


def is_from_slack_bot(event: Event) -> bool:
    """Whether a bot posted the message, or the one that this event edits."""
    posts = (event.data, event.data.get("message"))
    return any(isinstance(post, dict) and post.get("bot_id") for post in posts)


def _event_type(*names: object) -> str:
    return ".".join(name[:100].lower() for name in names if name and isinstance(name, str))
