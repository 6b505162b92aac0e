"""How long a Wait lasts, and whether and when a failed call is tried again."""

from datetime import UTC, datetime, timedelta
from typing import Any

from django.utils import timezone

from core.durations import parse_duration
from core.errors import InvalidInput
from tools.models import ToolCall
from workflows.definition import MAX_RETRY_SECONDS, Retry
from workflows.values import BadReference

MAX_WAIT_DAYS = 90


def end_of_wait(written: Any) -> datetime:
    """When a wait that begins now ends. A time without an offset is UTC. Raises `BadReference`."""
    now, text = timezone.now(), written.strip() if isinstance(written, str) else ""
    try:
        length = datetime.fromisoformat(text) if "-" in text[1:] else parse_duration(text)
    except (ValueError, OverflowError, InvalidInput):
        raise BadReference(
            "Wait for a duration such as 30s, 5m, 2h or 3d, "
            "or until a time such as 2030-01-31T09:00+01:00."
        ) from None
    if isinstance(length, datetime):
        length = length.replace(tzinfo=length.tzinfo or UTC) - now
    if length > timedelta(days=MAX_WAIT_DAYS):
        raise BadReference(f"A wait may last at most {MAX_WAIT_DAYS} days.")
    return now + max(length, timedelta())


def time_of_retry(retry: Retry | None, call: ToolCall, attempts: int) -> datetime | None:
    """When a call that has failed `attempts` times is made again, if it is.

    A write that may have run is never "failed" but "unknown". Without `retry`, only a fault that
    may pass counts; with it, the tool's own error does too.
    """
    policy = retry or (None if call.retry_after is None else Retry())
    if not policy or call.status != ToolCall.Status.FAILED or attempts >= policy.attempts:
        return None
    if (asked := call.retry_after or 0) > MAX_RETRY_SECONDS:
        return None
    seconds = max(asked, min(policy.seconds * 2 ** (attempts - 1), MAX_RETRY_SECONDS))
    return timezone.now() + timedelta(seconds=seconds)
