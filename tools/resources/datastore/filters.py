"""Filters. They are data, and are applied here rather than in SQL, since SQLite and PostgreSQL
compare JSON values differently."""

import operator
import re
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from core.errors import Refused
from tools.resources.datastore.records import KEY, cell_text, clean_field_name, search_records
from tools.resources.models import Resource

Operator = Literal["eq", "ne", "lt", "lte", "gt", "gte", "contains", "in"]
Scalar = str | int | float | bool
FieldName = Annotated[str, Field(max_length=200)]

_ORDERINGS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")
_NUMERIC, _TEXT, _EMPTY = range(3)

Comparable = tuple[int, Any]


class Where(BaseModel):
    model_config = ConfigDict(extra="forbid")

    field: FieldName
    op: Operator = "eq"
    value: Scalar | list[Scalar] | None


def filter_keys(
    datastore: Resource,
    conditions: Sequence[Where],
    search: str = "",
    order_by: str | None = None,
    descending: bool = False,
) -> list[str]:
    """The keys of the records that meet every condition, oldest first unless ordered."""
    records = search_records(datastore, search)
    if not records.exists():
        return []
    tests = [(_resolve_field(datastore, each.field), _predicate(each)) for each in conditions]
    ordered_by = _resolve_field(datastore, order_by) if order_by else None
    for each in conditions:
        kind, value = _comparable(each.value)
        if each.op == "eq" and kind == _TEXT:
            records = records.filter(words__contains=value)  # so that fewer records are read
    found = []
    for key, fields in records.values_list("key", "fields").iterator():
        fields[KEY] = key
        if all(holds(fields.get(name)) for name, holds in tests):
            found.append((_comparable(fields.get(ordered_by)), key))
    found.sort(key=lambda each: each[0])
    if descending:
        found.reverse()
        found.sort(key=lambda each: each[0][0] == _EMPTY)
    return [key for _, key in found]


def _resolve_field(datastore: Resource, name: str) -> str:
    """The stored spelling of `name`. Raises `Refused`, since an empty answer would be believed."""
    names = [KEY, *datastore.columns]
    for each in names:
        if each.casefold() == clean_field_name(name).casefold():
            return each
    raise Refused(f"“{datastore}” has no field “{name}”. It has: {', '.join(names)}.")


def _predicate(condition: Where) -> Callable[[Any], bool]:
    wanted = _comparable(condition.value)
    match condition.op:
        case "eq" | "ne":
            return lambda value: (_comparable(value) == wanted) == (condition.op == "eq")
        case "in":
            if not isinstance(condition.value, list):
                raise Refused("The value of `in` is a list.")
            allowed = set(map(_comparable, condition.value))
            return lambda value: _comparable(value) in allowed
        case "contains":
            part = cell_text(condition.value).casefold()
            return lambda value: part in cell_text(value).casefold()
        case ordering:
            compare = _ORDERINGS[ordering]
            return lambda value: (
                (held := _comparable(value))[0] == wanted[0] != _EMPTY and compare(held, wanted)
            )


def _comparable(value: Any) -> Comparable:
    """A sort key that ignores letter case. 12 and "12" are equal, as forms send only text."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _NUMERIC, value
    text = cell_text(value).strip().casefold()
    if _NUMBER.fullmatch(text):
        return _NUMERIC, float(text)
    return (_TEXT if text else _EMPTY), text
