"""Where Slack sends events and clicks."""

import json
from collections.abc import Mapping
from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse, QueryDict
from django.views.decorators.http import require_POST

from triggers.callers.admission import HttpRefusal, endpoint, read_body
from triggers.chat_apps.work_queue import find_bot
from triggers.slack.events import receive_payload


@endpoint
@require_POST
def events(request: HttpRequest, organization: str, trigger: str | None = None) -> HttpResponse:
    bot, body = find_bot("slack", organization, trigger), read_body(request)
    secret = bot and bot.secrets().get("signing_secret", "").strip()
    if not (bot and secret and signed_by_slack(secret, request.headers, body)):
        raise HttpRefusal(401, "The signature is missing, too old, or not this bot’s.")
    payload = _read_payload(request, body)
    if payload.get("type") == "url_verification":
        return JsonResponse({"challenge": payload.get("challenge")})
    if payload:
        receive_payload(bot, payload)
    return HttpResponse()


def signed_by_slack(secret: str, headers: Mapping[str, str], body: bytes) -> bool:
    """The signature covers a time, which must be within five minutes of ours."""
    # Commands that never reach Slack are spared the import of its SDK.
    from slack_sdk.signature import SignatureVerifier

    try:
        return SignatureVerifier(secret).is_valid_request(body, headers)
    except OverflowError:  # a timestamp of hundreds of digits
        return False


def _read_payload(request: HttpRequest, body: bytes) -> dict[str, Any]:
    """Events are JSON, and clicks a form with JSON in it. Slack's check of TLS has neither."""
    is_form = request.content_type == "application/x-www-form-urlencoded"
    try:
        return dict(json.loads(QueryDict(body).get("payload", "{}") if is_form else body))
    except (ValueError, TypeError, RecursionError):
        raise HttpRefusal(400, "The body is not a JSON object.") from None
