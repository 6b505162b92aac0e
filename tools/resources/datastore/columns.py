"""Giving each column of a table its type. Where a format has two meanings, the rest of the
column decides, then the person's choice, then the rest of the file. Nothing is guessed."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from core.errors import Refused
from tools.resources.datastore.cell_parsing import (
    DATE_CONVENTIONS,
    NUMBER_CONVENTIONS,
    ParsedValues,
    is_identifier,
    parse_date,
    parse_number,
)
from tools.resources.datastore.tables import Table, Value

_BOOLEANS = {"true": True, "false": False}
_WITH_UNIT = re.compile(r"[$€£¥] ?-?[\d.,]+|-?[\d.,]+ ?[%$€£¥]|-?[\d.,]+ [^\W\d]{1,4}")
# The years 2000 to 2039, as a spreadsheet counts days.
_SERIAL_DATES = range(36_526, 51_136)


@dataclass(frozen=True)
class _Type:
    noun: str
    conventions: frozenset[str]
    read: Callable[[str], ParsedValues]
    option: str  # the label of the form's field that settles it


_NUMBER = _Type("number", NUMBER_CONVENTIONS, parse_number, "Numbers")
_DATE = _Type("date", DATE_CONVENTIONS, parse_date, "Dates")


class _Column:
    def __init__(self, name: str, cells: Mapping[int, Value]) -> None:
        self.name, self.cells = name, cells  # by line
        self.texts = {line: each for line, each in cells.items() if isinstance(each, str)}
        self.type: _Type | None = None
        self.readings: dict[int, ParsedValues] = {}
        for each in [_DATE] if any(map(is_identifier, self.texts.values())) else [_NUMBER, _DATE]:
            readings = {at: found for at, text in self.texts.items() if (found := each.read(text))}
            if readings and (len(self.texts) - len(readings)) * 2 <= len(cells):
                self.type, self.readings = each, readings
                break

    @cached_property
    def possible(self) -> frozenset[str]:
        """The conventions that can read every cell."""
        possible = self.type.conventions if self.type else frozenset()
        for line, readings in self.readings.items():
            if not (possible := possible.intersection(readings)):
                raise Refused(
                    f"{self._place(line)} is in a different format from the values above it."
                )
        return possible

    def values(self, *preferences: set[str]) -> dict[int, Value]:
        if all(text.lower() in _BOOLEANS for text in self.texts.values()):
            return {**self.cells, **{at: _BOOLEANS[x.lower()] for at, x in self.texts.items()}}
        narrowed = (self.possible & each for each in preferences)
        possible = next((each for each in narrowed if len(each) == 1), self.possible)
        values = dict(self.cells)
        for line, readings in self.readings.items():
            meanings = sorted({readings[each] for each in possible})
            if len(meanings) > 1 and self.type:
                raise Refused(
                    f"{self._place(line)} can mean {meanings[0]} or {meanings[1]}. "
                    f"Choose its format under “{self.type.option}”."
                )
            values[line] = meanings[0]
        return values

    def note(self, values: Mapping[int, Value]) -> str | None:
        """A warning if the column was read in a way that the person might not expect."""
        left = [at for at in self.texts if at not in self.readings and isinstance(values[at], str)]
        if left and (self.type or len(left) < len(values)):
            more = f", as were {len(left) - 1:,} more" if left[1:] else ""
            noun = self.type.noun if self.type else "number"
            return f"{self._place(left[0])} is not a {noun}, and was kept as text{more}."
        if left and all(_WITH_UNIT.fullmatch(self.texts[line]) for line in left):
            return f"{self._place(left[0])} has a unit, so the column was kept as text."
        if values and all(type(each) is int and each in _SERIAL_DATES for each in values.values()):
            return (
                f"{self._place(min(values))} was read as a number. "
                "If the column holds dates, format it as dates and import it again."
            )
        return None

    def _place(self, line: int) -> str:
        return f"Line {line}: “{str(self.cells[line])[:60]}” in “{self.name}”"


def typed_records(table: Table, chosen: set[str]) -> tuple[dict[int, dict[str, Value]], list[str]]:
    """Each line's fields, and notes on them. `chosen` has the conventions that a person chose."""
    columns = [
        _Column(name, {row.line: row.cells[at] for row in table.rows if at in row.cells})
        for at, name in table.names.items()
    ]
    evident = {
        convention for each in columns if len(each.possible) == 1 for convention in each.possible
    }
    records: dict[int, dict[str, Value]] = {row.line: {} for row in table.rows}
    notes = []
    for column in columns:
        values = column.values(chosen, evident)
        for line, value in values.items():
            records[line][column.name] = value
        notes.append(column.note(values))
    return records, list(filter(None, notes))
