"""Lengths of time as people write them: 30s, 15m, 2h, 3d."""

import re
from datetime import timedelta

from core.errors import InvalidInput

_UNITS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}
_SECONDS = {name[0]: seconds for name, seconds in _UNITS.items()}


class BadDuration(InvalidInput):
    """A length of time cannot be read."""


def parse_duration(text: str) -> timedelta:
    """Raises `BadDuration` for anything but a whole number and one unit."""
    if not (parts := re.fullmatch(r"([0-9]{1,8}) ?([smhd])", text.strip())):
        raise BadDuration("Write a whole number and a unit, such as 30s, 15m, 2h or 3d.")
    return timedelta(seconds=int(parts[1]) * _SECONDS[parts[2]])


def format_duration(duration: timedelta) -> str:
    """As `parse_duration` reads it, such as "2h"."""
    count, unit = _largest_unit(duration)
    return f"{count}{unit[0]}"


def describe_duration(duration: timedelta) -> str:
    """In words, such as "2 hours"."""
    count, unit = _largest_unit(duration)
    if (count, unit) == (1, "day"):
        return "24 hours"
    return f"{count} {unit}{'' if count == 1 else 's'}"


def _largest_unit(duration: timedelta) -> tuple[int, str]:
    total = round(duration.total_seconds())
    return next((total // size, name) for name, size in _UNITS.items() if total % size == 0)
