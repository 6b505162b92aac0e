"""Checking and reading the signed events of GitHub and Slack."""

import hmac
import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qs

from django.utils.crypto import constant_time_compare

from triggers.app_events.events import Event
from triggers.callers.admission import HttpRefusal
from triggers.callers.keys import digest

MAX_TIMESTAMP_LENGTH = 20

Headers = Mapping[str, str]
Payload = dict[str, Any]


def signed_by_github(secret: str, headers: Headers, body: bytes) -> bool:
    expected = "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()
    return constant_time_compare(expected, headers.get("X-Hub-Signature-256", ""))


def signed_by_slack(secret: str, headers: Headers, body: bytes) -> bool:
    """The signature covers a time, which must be within five minutes of ours."""
    # Imported here, since most installs never need it.
    from slack_sdk.signature import SignatureVerifier

    timestamp = headers.get("X-Slack-Request-Timestamp", "")[:MAX_TIMESTAMP_LENGTH]
    return SignatureVerifier(secret).is_valid(body, timestamp, headers.get("X-Slack-Signature"))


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
