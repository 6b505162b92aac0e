"""Links that decide one approval with no sign-in.

A token is the pause's id and a MAC of it under the install's secret key. Nothing is stored, so a
copy of the database yields no link.
"""

import contextlib
import json
import logging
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
# Higher layers add the patterns of their own links' tokens.
HIDDEN_IN_LOGS = [_TRACE]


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


def keep_tokens_out_of_logs() -> None:
    """Django and daphne log paths. A filter would cover only the handlers that it was put on."""
    make_record = logging.getLogRecordFactory()

    def make_clean_record(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        # A message that cannot be formatted is for the handler to report, not for the caller.
        with contextlib.suppress(Exception):
            _clean(record)
        return record

    logging.setLogRecordFactory(make_clean_record)


def _clean(record: logging.LogRecord) -> None:
    # Django makes its security loggers as it needs them, so they cannot be listed at the start.
    if record.name.startswith("django."):
        logging.getLogger(record.name).addFilter(_drop_request)
    message = record.getMessage()
    if (clean := _hide_tokens(message)) != message:
        record.msg, record.args = clean, ()
    if record.exc_info:
        trace = logging.Formatter().formatException(record.exc_info)
        if (clean := _hide_tokens(trace)) != trace:
            record.exc_info, record.exc_text = None, clean


def _drop_request(record: logging.LogRecord) -> bool:
    """Django attaches the request after the record is made, and a handler may print its path."""
    shown = repr(getattr(record, "request", ""))
    if _hide_tokens(shown) != shown:
        del record.__dict__["request"]
    return True


def _hide_tokens(text: str) -> str:
    for pattern in HIDDEN_IN_LOGS:
        text = pattern.sub("[hidden]", text)
    return text
