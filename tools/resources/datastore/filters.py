"""Filters. They are data, and are applied here rather than in SQL, since SQLite and PostgreSQL
compare JSON values differently. A comparison that cannot be made is an error, since an empty
answer would be believed."""

import json
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple

from django.db.models import QuerySet
from pydantic import BaseModel, ConfigDict, Field

from core.errors import Refused
from tools.resources.datastore.records import READ_AT_ONCE, read_records, search_records
from tools.resources.datastore.rows import KEY, cell_text, clean_field_name
from tools.resources.models import Resource, StoredRecord
from tools.tables.cell_parsing import NO_VALUE, POINT, parse_amount, parse_date

Operator = Literal["eq", "ne", "lt", "lte", "gt", "gte", "contains", "in"]
Scalar = str | int | float | bool
FieldName = Annotated[str, Field(max_length=200)]

_ORDERINGS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")
_ISO_START = re.compile(r"\d{4}-(0[1-9]|1[0-2])(-\d\d([t ]\d\d:.*)?)?")
_MEASURED = re.compile(r"(-?[\d.,]+) ([^\W\d]{1,4})")
_NUMBER, _DATE, _TEXT, _DOUBT, _EMPTY = range(5)
_NOUNS = {_NUMBER: "a number", _DATE: "a date", _TEXT: "text", _EMPTY: "nothing"}


class Where(BaseModel):
    model_config = ConfigDict(extra="forbid")

    field: FieldName
    op: Operator = "eq"
    value: Scalar | list[Scalar] | None


class Incomparable(Refused):
    """A value cannot be compared with another."""


class _Meaning(NamedTuple):
    kind: int
    value: Any  # for a doubt, what it can mean
    unit: str = ""


def filter_records(
    datastore: Resource,
    conditions: Sequence[Where],
    search: str,
    order_by: str | None,
    descending: bool,
    page: slice,
) -> tuple[list[StoredRecord], int]:
    """A page of the records that meet every condition, oldest first unless ordered; their count."""
    if not datastore.record_count:
        return [], 0
    records = search_records(datastore, search)
    if not conditions and not order_by:
        count = records.count() if search.strip() else datastore.record_count
        return list(records.order_by("-id" if descending else "id")[page]), count
    tests = [(_resolve_field(datastore, each.field), _predicate(each)) for each in conditions]
    for each in conditions:
        if each.op == "eq" and (wanted := _meaning(each.value)).kind == _TEXT:
            records = records.filter(words__contains=wanted.value)  # so that fewer are read
    ordered_by = _resolve_field(datastore, order_by) if order_by else None
    sort_key, best, count = _SortKey(descending), list[tuple[Any, ...]](), 0
    for pk, fields in _matches(records, tests):
        count += 1
        try:
            best.append((*sort_key(fields.get(ordered_by)), pk))
        except Incomparable as fault:
            raise _in_record(fault, ordered_by, fields) from None
        if len(best) > 2 * page.stop + READ_AT_ONCE:
            best.sort(reverse=descending)
            del best[page.stop :]
    ids = [each[-1] for each in sorted(best, reverse=descending)[page]]
    found = StoredRecord.objects.in_bulk(ids)
    return [found[pk] for pk in ids if pk in found], count


def _matches(
    records: QuerySet[StoredRecord], tests: list[tuple[str, Callable[[Any], bool]]]
) -> Iterator[tuple[int, dict[Any, Any]]]:
    for batch in read_records(records):
        decoded = json.loads(f"[{','.join([fields for _, _, fields in batch])}]")
        for (pk, key, _), fields in zip(batch, decoded, strict=True):
            fields[KEY], doubt = key, None
            for name, holds in tests:
                try:
                    if not holds(fields.get(name)):
                        break
                except Incomparable as fault:
                    # It matters only if no other condition rules the record out.
                    doubt = _in_record(fault, name, fields)
            else:
                if doubt:
                    raise doubt
                yield pk, fields


def _in_record(fault: Incomparable, name: str | None, fields: dict[Any, Any]) -> Refused:
    held = cell_text(fields[name])[:60]
    return Refused(f"The record “{fields[KEY]}” has “{held}” in “{name}”, which {fault}.")


def _resolve_field(datastore: Resource, name: str) -> str:
    """The stored spelling of `name`. Raises `Refused` if there is none."""
    names = [KEY, *datastore.columns]
    for each in names:
        if each.casefold() == clean_field_name(name).casefold():
            return each
    raise Refused(f"“{datastore}” has no field “{name}”. It has: {', '.join(names)}.")


def _predicate(condition: Where) -> Callable[[Any], bool]:
    match condition.op:
        case "eq":
            return _is_among([condition.value])
        case "ne":
            equals = _is_among([condition.value])
            return lambda value: not equals(value)
        case "in":
            if not isinstance(condition.value, list):
                raise Refused("The value of `in` is a list.")
            return _is_among(condition.value)
        case "contains":
            part = cell_text(condition.value).casefold()
            return lambda value: part in cell_text(value).casefold()
        case _:
            return _ordering(condition)


def _is_among(given: Sequence[Any]) -> Callable[[Any], bool]:
    """12 equals "12" and "$12.00", as forms send only text. The texts 1.10 and 1.1 differ."""
    texts = {_folded(each) for each in given if isinstance(each, str)}
    meanings = {_meaning(each) for each in given}
    exact = {_meaning(each) for each in given if not _is_dotted(each)}
    numbers = {each.value for each in meanings if each.kind == _NUMBER}
    doubt = next((each for each in meanings if each.kind == _DOUBT), None)

    def holds(value: Any) -> bool:
        if type(value) is str and _folded(value) in texts:
            return True
        held, wanted = _meaning(value), exact if _is_dotted(value) else meanings
        if held.kind == _DOUBT:
            if any(each.value in held.value for each in wanted):
                raise Incomparable(_two_meanings(held))
            return False
        if doubt and held.value in doubt.value:
            raise Incomparable(f"may be what is asked for: that {_two_meanings(doubt)}")
        if held.kind != _NUMBER:
            return held in wanted
        return held.value in numbers and any(
            held[:2] == each[:2] and _units_agree(held.unit, each.unit) for each in wanted
        )

    return holds


def _ordering(condition: Where) -> Callable[[Any], bool]:
    compare, wanted = _ORDERINGS[condition.op], _meaning(condition.value)
    shown = cell_text(condition.value)[:60]
    if wanted.kind == _EMPTY or isinstance(condition.value, list | bool):
        raise Refused(f"The value of `{condition.op}` is a number, a date or text.")
    if wanted.kind == _DOUBT:
        raise Refused(f"“{shown}” {_two_meanings(wanted)}. Give the one that you mean.")
    units = _OneUnit()

    def holds(value: Any) -> bool:
        if wanted.kind == _NUMBER and type(value) in (int, float) and not wanted.unit:
            return bool(compare(value, wanted.value))
        held = _meaning(value)
        if held.kind == _EMPTY or (wanted.kind != _TEXT and held.value in NO_VALUE):
            return False
        if held.kind == _DOUBT:
            raise Incomparable(_two_meanings(held))
        if held.kind != wanted.kind:
            raise Incomparable(
                f"is {_NOUNS[held.kind]} and cannot be compared with “{shown}”, "
                f"which is {_NOUNS[wanted.kind]}"
            )
        if not _units_agree(held.unit, wanted.unit):
            raise Incomparable(f"is not in the unit of “{shown}”")
        units.check(held.unit)
        # Any time of a day is on that day.
        own = held.value[: max(len(wanted.value), 10)] if held.kind == _DATE else held.value
        return bool(compare(own, wanted.value))

    return holds


class _OneUnit:
    def __init__(self) -> None:
        self.unit = ""

    def check(self, unit: str) -> None:
        self.unit = self.unit or unit
        if unit and unit != self.unit:
            raise Incomparable(f"cannot be compared with the values in {self.unit}")


class _SortKey:
    """Numbers, then dates, then text. Empty values come last in both directions."""

    def __init__(self, descending: bool) -> None:
        self.units, self.empty = _OneUnit(), (-1 if descending else _EMPTY, "")
        self.descending = descending

    def __call__(self, value: Any) -> tuple[int, Any]:
        if type(value) in (int, float):
            return _NUMBER, value
        held = _meaning(value)
        if held.kind == _DOUBT:
            raise Incomparable(_two_meanings(held))
        self.units.check(held.unit)
        if held.value in NO_VALUE and self.descending:
            return -1, held.value
        return self.empty if held.kind == _EMPTY else held[:2]


def _units_agree(one: str, other: str) -> bool:
    """A bare number can be compared with money, but 5 is neither 5% nor 5 kg."""
    return one == other or (not (one and other) and _is_currency(one or other))


def _is_currency(unit: str) -> bool:
    return unit != "%" and bool(parse_amount(f"1 {unit}")[0])


def _is_dotted(value: Any) -> bool:
    return type(value) is str and "." in value and bool(_PLAIN_NUMBER.fullmatch(value))


def _two_meanings(doubt: _Meaning) -> str:
    return "can mean {} or {}".format(*doubt.value)


def _folded(text: str) -> str:
    return cell_text(text).strip().casefold()


def _meaning(value: Any) -> _Meaning:
    if type(value) in (int, float):
        return _Meaning(_NUMBER, value)
    text = cell_text(value).strip()
    # Only what is short is worth remembering.
    return _short_meaning(text) if len(text) <= 40 else _Meaning(_TEXT, text.casefold())


@lru_cache(maxsize=20_000)
def _short_meaning(text: str) -> _Meaning:
    folded = text.casefold()
    if not re.search(r"\d", text):
        return _Meaning(_TEXT if text else _EMPTY, folded)
    if _ISO_START.fullmatch(folded):
        return _Meaning(_DATE, folded.replace(" ", "t", 1))
    kind, (found, unit) = _NUMBER, parse_amount(text)
    if _PLAIN_NUMBER.fullmatch(text) and POINT in found:
        return _Meaning(_NUMBER, found[POINT])
    if not found and (measured := _MEASURED.fullmatch(text)):
        found, unit = parse_amount(measured[1])[0], measured[2]
    if not found:
        kind, unit = _DATE, ""
        found = {each: str(date).lower() for each, date in parse_date(text).items()}
    values = tuple(sorted(set(found.values())))
    if not values:
        return _Meaning(_TEXT, folded)
    return _Meaning(kind, values[0], unit) if len(values) == 1 else _Meaning(_DOUBT, values)
