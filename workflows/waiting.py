"""How long a Wait lasts, and whether and when a failed call is tried again."""

from datetime import UTC, datetime, timedelta
from typing import Any

from django.utils import timezone

from core.durations import parse_duration
from core.errors import InvalidInput
from workflows.expressions import BadReference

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
