"""Reading how an HTTP request went, for MCP servers and REST APIs alike."""

import time

import httpx2
from django.utils.http import parse_http_date_safe

from core.outbound import BlockedAddress

# The pool bounds each call as a whole, and an event stream may be silent for hours.
TIMEOUT = httpx2.Timeout(None, connect=10)
NEVER_SENT = (
    BlockedAddress,
    httpx2.ConnectError,
    httpx2.ConnectTimeout,
    httpx2.LocalProtocolError,
    httpx2.UnsupportedProtocol,
)


def seconds_to_retry(response: httpx2.Response) -> float:
    """From Retry-After, which holds seconds or a date. 0 without one."""
    given = response.headers.get("retry-after", "").strip()
    if given.isascii() and given.isdecimal():
        return int(given[:12])
    date = parse_http_date_safe(given)
    return max(date - time.time(), 0) if date else 0


def media_type(response: httpx2.Response) -> str:
    return response.headers.get("content-type", "").partition(";")[0].strip().lower()
