"""The functions that references have beyond JMESPath's own, or in place of them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import date, timedelta
from typing import Any
from urllib.parse import quote

from django.utils import timezone
from jmespath.functions import Functions, signature

from core.json_values import as_text
from workflows.values import KINDS, BadReference, Budget, json_type

ESCAPES = ("url_encode", "sql_literal", "soql_literal")

_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
_SCALAR: Any = {"types": ["string", "number", "boolean"]}
_SOQL_ESCAPES = str.maketrans(
    {"\\": "\\\\", "'": "\\'", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}
    | {"\b": "\\b", "\f": "\\f"}
)

_today: ContextVar[date | None] = ContextVar("today", default=None)


@contextmanager
def pretending_today(day: date) -> Iterator[None]:
    """Within the block, `today()` gives `day`."""
    before = _today.set(day)
    try:
        yield
    finally:
        _today.reset(before)


def word_after(text: str, start: str) -> str:
    """The word behind the one `start` in `text`, without closing punctuation."""
    if (count := text.count(start)) != 1:
        raise BadReference(f"The text has “{start}” {count} times, and must have it once.")
    words = text.partition(start)[2].partition("\n")[0].split(maxsplit=1)
    if not (word := "".join(words[:1]).rstrip(""".,;:!?)]}>"'`*""")):
        raise BadReference(f"No word follows “{start}”.")
    return word


def items_with(items: list[Any], name: str, value: Any) -> list[Any]:
    """The objects among `items` whose field `name` is `value`, whatever its letter case."""
    wanted = as_text(value).casefold()
    having = (each for each in items if isinstance(each, dict) and name in each)
    return [each for each in having if as_text(each[name]).casefold() == wanted]


def start_of(day: date, period: str, later: int) -> date:
    """The first day of the period that is `later` periods after that of `day`."""
    if period == "week":
        return day + timedelta(weeks=later, days=-day.weekday())
    if not (size := _MONTHS_IN.get(period)):
        raise BadReference("A period is 'week', 'month', 'quarter' or 'year'.")
    year, month = divmod(((day.year * 12 + day.month - 1) // size + later) * size, 12)
    return date(year, month + 1, 1)


class ReferenceFunctions(Functions):
    @signature(_SCALAR)
    def _func_url_encode(self, value: Any) -> str:
        if value in (".", ".."):
            raise BadReference("A value of only dots would change the path, encoded or not.")
        return quote(as_text(value), safe="")

    @signature({"types": [*_SCALAR["types"], "null"]})
    def _func_sql_literal(self, value: Any) -> str:
        if not isinstance(value, str):
            # In brackets, so that a minus before it cannot start a comment.
            literal = json.dumps(value, allow_nan=False).upper()
            return f"({literal})" if literal.startswith("-") else literal
        if "\\" in value or "\0" in value:
            raise BadReference("SQL dialects differ on backslash and NUL, so they are refused.")
        return "'" + value.replace("'", "''") + "'"

    @signature({"types": [*_SCALAR["types"], "null"]})
    def _func_soql_literal(self, value: Any) -> str:
        if isinstance(value, str):
            return f"'{value.translate(_SOQL_ESCAPES)}'"
        return json.dumps(value, allow_nan=False)

    @signature({"types": ["string"]}, {"types": ["array-string"]})
    def _func_join(self, separator: str, parts: list[str]) -> str:
        Budget().spend(len(separator) * len(parts))
        return separator.join(parts)

    @signature({"types": ["array", "string", "null"]}, {"types": []})
    def _func_contains(self, subject: Any, search: Any) -> bool:
        if isinstance(subject, str) and not isinstance(search, str):
            raise BadReference(f"Text cannot contain {KINDS[json_type(search)]}.")
        return subject is not None and search in subject

    @signature({"types": ["string", "null"]}, {"types": ["string"]})
    def _func_starts_with(self, subject: str | None, prefix: str) -> bool:
        return subject is not None and subject.startswith(prefix)

    @signature({"types": ["string", "null"]}, {"types": ["string"]})
    def _func_ends_with(self, subject: str | None, suffix: str) -> bool:
        return subject is not None and subject.endswith(suffix)

    @signature({"types": ["array"]})
    def _func_only(self, items: list[Any]) -> Any:
        if len(items) != 1:
            raise BadReference(f"Exactly one item must fit, and {len(items)} do.")
        return items[0]

    @signature({"types": ["array"]}, {"types": ["string"]}, _SCALAR)
    def _func_find(self, items: list[Any], name: str, value: Any) -> Any:
        return self._func_only(items_with(items, name, value))

    @signature({"types": ["string"]}, {"types": ["string"]})
    def _func_word_after(self, text: str, start: str) -> str:
        return word_after(text, start)

    @signature({"types": ["string"]})
    def _func_from_json(self, text: str) -> Any:
        try:
            value = json.loads(text)
            json.dumps(value, allow_nan=False)
        except ValueError:
            raise BadReference("The text is not JSON.") from None
        return value

    @signature({"types": []})
    def _func_to_json(self, value: Any) -> str:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)

    @signature()
    def _func_today(self) -> str:
        return (_today.get() or timezone.now().date()).isoformat()

    @signature({"types": ["string"]}, {"types": ["number"]})
    def _func_add_days(self, day: str, days: float) -> str:
        return (_read_date(day) + timedelta(days=days)).isoformat()

    @signature({"types": ["string"]}, {"types": ["string"]}, {"types": ["number"]})
    def _func_start_of(self, day: str, period: str, later: float) -> str:
        return start_of(_read_date(day), period, int(later)).isoformat()

    @signature({"types": ["string"]}, {"types": ["string"]})
    def _func_format_date(self, day: str, pattern: str) -> str:
        if len(pattern) > 500:
            raise BadReference("The pattern of the date is too long.")
        return _read_date(day).strftime(pattern)


def _read_date(text: str) -> date:
    try:
        return date.fromisoformat(text[:10])
    except ValueError:
        raise BadReference("A date is written as 2030-01-31.") from None
