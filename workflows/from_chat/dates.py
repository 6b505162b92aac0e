"""Dates that a model worked out from the day on which it was asked."""

import re
from collections.abc import Iterator, Sequence
from datetime import date, timedelta

from workflows.from_chat.sources import Said, was_said
from workflows.from_chat.templates import Found

TODAY = "today()"
_DAYS_SAID = {"yesterday": 1, "24 hours": 1, "tomorrow": 1, "a week": 7, "7 days": 7}
_DAYS_SAID |= {"past week": 7, "two weeks": 14}
ISO_DATE = re.compile(r"(?<!\d)20\d\d-[01]\d-[0-3]\d(?!\d)")
_DATE_PATTERNS = ("%A, %B %-d, %Y", "%B %-d, %Y", "%b %-d, %Y", "%-d %B %Y", "%-d %b %Y", "%B %-d")
_DATE_PATTERNS += ("%Y/%m/%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%Y", "%Y%m%d", "%B %Y", "%Y-%m")
_RUNS_DAY = "The day of the run, in UTC."


def relative_date(text: str, day: date, said: Sequence[Said]) -> Found | None:
    """If `text` is `day`, or as far from it as the person said."""
    distances = {0} | {n for words, n in _DAYS_SAID.items() if was_said(words, said)}
    for number, words in (each for one in said for each in one.numbers.items()):
        unit = 1 if "day" in words else 7 if "week" in words else 0
        distances.add(int(number) * unit if 0 < number < 1000 else 0)
    for days in (sign * n for n in sorted(distances) for sign in (-1, 1)):
        if (day + timedelta(days=days)).isoformat() == text:
            if not days:
                return Found(TODAY, _RUNS_DAY)
            when = f"{abs(days)} day{'s' * (abs(days) > 1)} {'after' if days > 0 else 'before'}"
            return Found(f"add_days({TODAY}, `{days}`)", f"{when} the run, in UTC.")
    return None


def ways_to_write(day: date) -> Iterator[tuple[str, Found]]:
    """`day` as it stands in a title or a file's name, and the same for the day of a run."""
    for pattern in _DATE_PATTERNS:
        found = Found(f"format_date({TODAY}, '{pattern}')", _RUNS_DAY)
        if day.day == day.month and pattern.endswith("/%Y"):
            found = Found(found.expression, f"{_RUNS_DAY} Check that the month comes first.", True)
        yield day.strftime(pattern), found


def is_unix_time(number: float, day: date) -> bool:
    """Whether it reads as a Unix time, in seconds or milliseconds, within a year of `day`."""
    now = (day - date(1970, 1, 1)).days * 86_400
    return any(abs(number - now * unit) < 366 * 86_400 * unit for unit in (1, 1000))
