"""Keeping public links out of logs.

Django and daphne log the paths of requests. Records are cleaned as they are made, since a filter
would cover only the handlers that it was put on.
"""

import contextlib
import logging
import re
from typing import Any

from approvals.public_links import redact_link_tokens

# Higher layers add the patterns of their own links' tokens.
OTHER_TOKENS: list[re.Pattern[str]] = []


def keep_tokens_out_of_logs() -> None:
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
    for pattern in OTHER_TOKENS:
        text = pattern.sub("[hidden]", text)
    return redact_link_tokens(text)
