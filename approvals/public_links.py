"""Links that decide one approval with no sign-in.

A token is the pause's id and a MAC of it under the install's secret key. Nothing is stored, so a
copy of the database yields no link.
"""

import json
import re
import uuid
from typing import Any

from django.utils.crypto import constant_time_compare, salted_hmac

from approvals.models import Pause
from core.web.links import public_url

# The prefix lets a token be recognized wherever it turns up, whole or cut short.
PREFIX = "pfa_"
_TOKEN = re.compile(PREFIX + "([0-9a-f]{32})[0-9a-f]{40}")
_TRACE = re.compile(PREFIX + "[0-9a-fA-F]{32,}")


def public_link(pause: Pause) -> str | None:
    """The link that decides `pause`, if it allows one. Show it to the deciders only."""
    if not (pause.allow_public_access and pause.kind == Pause.Kind.APPROVAL):
        return None
    return public_url("approvals:public", _token(pause.pk))


def pause_for_token(token: str) -> Pause | None:
    parts = _TOKEN.fullmatch(token)
    if not (parts and constant_time_compare(token, _token(uuid.UUID(parts[1])))):
        return None
    return Pause.objects.approvals().filter(pk=parts[1], allow_public_access=True).first()


def redact_link_tokens(text: str) -> str:
    return _TRACE.sub("[hidden]", text)


def redact_link_tokens_in_json(value: Any) -> Any:
    """JSON data without tokens, for what a tool returns: it may have read a decider's mail."""
    text = json.dumps(value)
    return json.loads(redact_link_tokens(text)) if _TRACE.search(text) else value


def _token(pause_id: uuid.UUID) -> str:
    mac = salted_hmac("approvals.public_links", pause_id.bytes, algorithm="sha256")
    return PREFIX + pause_id.hex + mac.hexdigest()[:40]
