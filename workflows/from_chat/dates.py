"""Dates that a model worked out from the day on which it was asked."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta

from workflows.from_chat.sources import Said, was_said
from workflows.from_chat.templates import Found
from workflows.functions import start_of

TODAY = "today()"
_DAYS_SAID = {"yesterday": 1, "24 hours": 1, "tomorrow": 1, "a week": 7, "7 days": 7}
_DAYS_SAID |= {"past week": 7, "last week": 7, "two weeks": 14}
_PERIODS_SAID = {"last": -1, "previous": -1, "this": 0, "current": 0, "next": 1}
ISO_DATE = re.compile(r"(?<!\d)20\d\d-[01]\d-[0-3]\d(?!\d)")
_DATE_PATTERNS = (
    *("%A, %B %-d, %Y", "%B %-d, %Y", "%b %-d, %Y", "%-d %B %Y", "%-d %b %Y", "%B %-d"),
    *("%Y/%m/%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%Y", "%Y%m%d"),
)
_MONTH_PATTERNS = ("%B %Y", "%Y-%m")
_MONTHS = [date(2000, n, 1).strftime(each) for each in ("%B", "%b") for n in range(1, 13)]
_MONTH, _DAY = f"(?:{'|'.join(_MONTHS)})", r"[0-3]?\d(?:st|nd|rd|th)?"
_CALENDAR_NAME = re.compile(r"(?i)(year|quarter|month|week)(_?number)?$")
_TIME_OF_DAY = re.compile(r"[T ](?!00:00|23:59)(\d\d:\d\d)")
_RUNS_DAY = "The day of the run, in UTC."
_RUNS_MONTH = "The month of the run, in UTC."


def relative_date(text: str, day: date, said: Sequence[Said]) -> Found | None:
    """If `text` is `day`, or as far from it as the person said."""
    return next((found for each, found in _moving_days(day, said) if str(each) == text), None)


def ways_to_write(day: date, said: Sequence[Said]) -> Iterator[tuple[str, Found]]:
    """Those days as they stand in a title, a search or a file's name."""
    for each, found in _moving_days(day, said):
        for pattern in _DATE_PATTERNS:
            written = replace(found, expression=f"format_date({found.expression}, '{pattern}')")
            if each.day == each.month and pattern.endswith("/%Y"):
                written = written.doubted("Check that the month comes first.")
            yield each.strftime(pattern), written
    for later in _periods_said("month", said):
        yield from (_part_of_month(day, later, each) for each in (*_MONTH_PATTERNS, "%B"))
    for pattern in _MONTH_PATTERNS:
        yield day.strftime(pattern), Found(f"format_date({TODAY}, '{pattern}')", _RUNS_MONTH)


def month_or_year(name: str, value: object, day: date, said: Sequence[Said]) -> Found | None:
    """For an argument such as `month: 2`, if the person spoke of one month, such as the last."""
    kind, months = _CALENDAR_NAME.search(name), _periods_said("month", said)
    if not kind or len(months) != 1:
        return None
    for pattern in {"month": ("%m", "%-m", "%B", "%b"), "year": ("%Y",)}.get(kind[1].lower(), ()):
        text, found = _part_of_month(day, months[0], pattern)
        if text == str(value):
            return found if isinstance(value, str) else found.through("to_number")
    return None


def with_time_of_day(found: Found, following: str) -> Found:
    """For a date that moves, and the text behind it, which does not."""
    time = _TIME_OF_DAY.match(following)
    return found.doubted(f"The time of day stays {time[1]}.") if time else found


def written_times(text: str, day: date) -> list[str]:
    """The days, months, weeks, quarters and Unix times near `day` that are not ISO dates."""
    year = f"(?:{day.year - 1}|{day.year}|{day.year + 1})"
    forms = [
        rf"(?:{_MONTH} {_DAY}|{_DAY} {_MONTH})(?:,? \d{{4}})?|(?:{_MONTH}|Q[1-4]) {year}",
        rf"{year}(?:/\d\d?/\d\d?|-[01]\d(?!-\d)|-W\d\d|-?Q[1-4]|[01]\d[0-3]\d)",
        rf"\d\d?[./]\d\d?[./]{year}",
    ]
    numbers = re.findall(r"\b\d{10}(?:\d{3}|\.\d+)?\b", text)
    dates = re.findall(rf"\b(?:{'|'.join(forms)})\b", text)
    return dates + [each for each in numbers if _is_unix_time(float(each), day)]


def is_time(name: str, value: object, day: date) -> bool:
    """Whether an argument is a Unix time, or a part of a date, as in `month: 3`."""
    if _CALENDAR_NAME.search(name) and (str(value).isdigit() or value in _MONTHS):
        return True
    return isinstance(value, int | float) and _is_unix_time(value, day)


def _moving_days(day: date, said: Sequence[Said]) -> Iterator[tuple[date, Found]]:
    """Of two readings of a day, the first counts."""
    counted = dict(_counted_days(day, said))
    for each, found in _ends_of_periods(day, said):
        if other := counted.get(each):
            found = found.doubted(f"Check that this is not meant: {other.why}")
        yield each, found
    yield from counted.items()


def _periods_said(period: str, said: Sequence[Said]) -> list[int]:
    """With -1 for "last month", if `period` is "month"."""
    return sorted({n for word, n in _PERIODS_SAID.items() if was_said(f"{word} {period}", said)})


def _ends_of_periods(day: date, said: Sequence[Said]) -> Iterator[tuple[date, Found]]:
    for period in ("week", "month", "quarter", "year"):
        for later in _periods_said(period, said):
            ends = {"The first day of": (later, 0), "The last day of": (later + 1, -1)}
            ends["The day after"] = (later + 1, 0)
            if period == "week":  # for some it starts on Sunday, or ends on Friday
                ends |= {"The Sunday before": (later, -1), "The Friday of": (later, 4)}
                ends["The Saturday of"] = (later, 5)
            for which, (periods, days) in ends.items():
                start = f"start_of({TODAY}, '{period}', `{periods}`)"
                expression = f"add_days({start}, `{days}`)" if days else start
                found = Found(expression, f"{which} {_name_period(period, later)}, in UTC.")
                yield start_of(day, period, periods) + timedelta(days=days), found


def _part_of_month(day: date, later: int, pattern: str) -> tuple[str, Found]:
    expression = f"format_date(start_of({TODAY}, 'month', `{later}`), '{pattern}')"
    found = Found(expression, f"From {_name_period('month', later)}, in UTC.")
    return start_of(day, "month", later).strftime(pattern), found


def _name_period(period: str, later: int) -> str:
    return f"the {period} {('before', 'of', 'after')[later + 1]} the run"


def _counted_days(day: date, said: Sequence[Said]) -> Iterator[tuple[date, Found]]:
    today = Found(TODAY, _RUNS_DAY)
    other = next((each for each in _names_of(day) if was_said(each, said)), None)
    yield day, today.doubted(f"You said “{other}”: check which day is meant.") if other else today
    distances = {n for words, n in _DAYS_SAID.items() if was_said(words, said)}
    for number, words in (each for one in said for each in one.numbers.items()):
        unit = 1 if "day" in words else 7 if "week" in words else 0
        distances.add(int(number) * unit if 0 < number < 1000 else 0)
    for days in (sign * n for n in sorted(distances - {0}) for sign in (-1, 1)):
        when = f"{abs(days)} day{'s' * (abs(days) > 1)} {'after' if days > 0 else 'before'}"
        found = Found(f"add_days({TODAY}, `{days}`)", f"{when} the run, in UTC.")
        yield day + timedelta(days=days), found


def _names_of(day: date) -> list[str]:
    """The words that may mean `day`, and will not mean the day of a later run."""
    names = [day.strftime(each) for each in ("%A", "%B %-d", "%-d %B")]
    if 1 in (day.day, (day + timedelta(days=1)).day):
        names += ["month", "quarter", "year"]
    return names + ["this week", "the week"] * (day.strftime("%a") in ("Mon", "Fri", "Sun"))


def _is_unix_time(number: float, day: date) -> bool:
    """Whether it reads as one, in seconds or milliseconds, within a year of `day`."""
    now = (day - date(1970, 1, 1)).days * 86_400
    return any(abs(number - now * unit) < 366 * 86_400 * unit for unit in (1, 1000))
