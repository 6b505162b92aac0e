"""Giving each column of a table its type. Where a format has two meanings, the rest of the
column decides, then the person's choice, then the rest of the file. Nothing is guessed.

A column is surveyed a batch at a time, settled, and then converted a batch at a time. Text is
judged by its shape, in which digits are alike, so a million amounts cost only a few parsings.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from itertools import compress
from typing import Any

from core.errors import Refused
from tools.tables.cell_parsing import (
    COMMA,
    DATE_CONVENTIONS,
    MAX_DIGITS,
    MAX_SPELLING_CHARACTERS,
    NO_VALUE,
    NUMBER_CONVENTIONS,
    POINT,
    ParsedValues,
    is_identifier,
    parse_amount,
    parse_date,
    plain_number,
)

# An empty cell is "". Text holds no NUL, so cells can be joined by one and changed together.
Value = str | int | float | bool

_BOOLEANS = {"true": True, "false": False}
_ALIKE = str.maketrans("23456789", "11111111")
_WITH_UNIT = re.compile(r"-?[\d.,]+ [^\W\d]{1,4}")
_INSTANT = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?(Z|[+-]\d\d:?\d\d)?")
# Amounts that become plain numbers when all but their digits, sign and decimal mark is dropped.
_SIMPLE = re.compile(r"[-$€£\d.,' ]*\d[ $€£%]*", re.ASCII)
_TO_PLAIN = {
    POINT: str.maketrans("", "", ",' $€£%"),
    COMMA: str.maketrans(",", ".", ".' $€£%"),
}
_PADDED = re.compile(r"\.\d+0(?:\0|\Z)")
_SHORT_DOTTED = re.compile(r"\d{1,2}(\.\d{1,2})?")
_MANY_DOTS = re.compile(r"\d+(\.\d+){2,}")
_NUMBERING = re.compile(r"version|release|revision|section|clause|chapter|\bver\b|(\b|_)code\b")
_MEASURE = re.compile(r"price|amount|cost|total|fee|rate|value|balance|revenue|weight|hours")
# The years 2000 to 2039, as a spreadsheet counts days.
_SERIAL_DATES = range(36_526, 51_136)


class Kind(Enum):
    TEXT = "text"
    NUMBER = "number"
    DATE = "date"
    BOOLEAN = "boolean"


class AmbiguousColumn(Refused):
    """The column has two meanings, between which the person must choose."""


@dataclass(frozen=True)
class _Shape:
    numbers: ParsedValues
    unit: str
    decimals: int  # digits after the last mark
    is_date: bool


@lru_cache(maxsize=10_000)
def _read_shape(shape: str) -> _Shape:
    if len(shape) > MAX_SPELLING_CHARACTERS or not re.search(r"\d", shape):
        return _Shape({}, "", 0, False)
    numbers, unit = parse_amount(shape)
    fraction = re.search(r"[.,](\d+)\D*$", shape)
    decimals = MAX_DIGITS if re.search(r"\d[eE][-+\d]", shape) else 0
    decimals = decimals or (len(fraction[1]) if fraction else 0)
    return _Shape(numbers, unit, decimals, not numbers and bool(parse_date(shape)))


def _shapes(texts: Iterable[str]) -> list[str]:
    """Each text with 1 for every digit but a leading zero."""
    joined = "\0".join(texts).translate(_ALIKE)
    for _ in range(MAX_SPELLING_CHARACTERS):
        if "10" not in joined:
            break
        joined = joined.replace("10", "11")
    return joined.split("\0")


class _Readings:
    """What a column's texts have in common when they are read as one type."""

    def __init__(self, conventions: frozenset[str]) -> None:
        self.count = 0
        self.possible = conventions  # those that can read every cell
        self.conflict = self.stray = ""  # the place of the first cell that is such
        self.doubt: tuple[str, str] | None = None  # the first with two meanings: place and text

    def add(self, text: str, count: int, found: ParsedValues, place: Callable[[str], str]) -> None:
        if not found:
            if not self.stray and text.casefold() not in NO_VALUE:
                self.stray = place(text)
            return
        self.count += count
        if not self.possible.issubset(found):
            self.possible = self.possible.intersection(found)
            if not self.possible:
                self.conflict = place(text)
        if not self.doubt and len(set(found.values())) > 1:
            self.doubt = place(text), text


class Column:
    def __init__(self, name: str, *, reads_percents: bool = True) -> None:
        """With `reads_percents`, 7.5% is the number 0.075. Without, it stays text."""
        self.name, self._reads_percents = name, reads_percents
        self.kind = Kind.TEXT
        self.convention = ""
        self.units: dict[str, str] = {}  # with the place of the first of each
        self.decimals = 0  # no number has more
        self.has_times = False
        self._numbers = _Readings(NUMBER_CONVENTIONS)
        self._dates = _Readings(DATE_CONVENTIONS)
        # Cells by what they are: "filled", "number" and "bool" (not text), and kinds of text.
        self._counts: Counter[str] = Counter()
        self._first = self._first_blank = self._padded = ""  # places
        self._is_identifier = self._has_long_numbers = False
        self._dotted_decimals: set[int] = set()
        self._is_serial = True

    def survey(self, lines: Sequence[int], cells: Sequence[Value]) -> None:
        def place(cell: Value) -> str:
            return f"Line {lines[cells.index(cell)]}: “{str(cell)[:60]}” in “{self.name}”"

        is_text = set(map(type, cells)) == {str}
        texts: list[Any] = list(filter(None, cells if is_text else filter(_is_str, cells)))
        filled = len(cells) - cells.count("")
        self._counts["filled"] += filled
        if filled and not self._first:
            self._first = place(next(cell for cell in cells if cell != ""))
        self._is_serial = self._is_serial and all(map(_is_serial_date, cells))
        if len(texts) < filled:
            self._survey_typed([cell for cell in cells if type(cell) is not str])
        if texts:
            self._survey_texts(texts, place)

    def _survey_typed(self, cells: list[Any]) -> None:
        numbers = [cell for cell in cells if type(cell) is not bool]
        self._counts.update(number=len(numbers), bool=len(cells) - len(numbers))
        for shape in set(_shapes(map(repr, numbers))) if numbers else ():
            self._is_identifier |= is_identifier(shape)
            self.decimals = max(self.decimals, _read_shape(shape).decimals)

    def _survey_texts(self, texts: list[str], place: Callable[[str], str]) -> None:
        shapes = _shapes(texts)
        dated, at = set(), 0
        for shape, count in Counter(shapes).items():
            at = shapes.index(shape, at)
            read, text = _read_shape(shape), texts[at]
            self._numbers.add(text, count, read.numbers, place)
            if read.is_date:
                dated.add(shape)
            else:
                self._dates.add(text, count, {}, place)
            if read.numbers:
                self._survey_number(shape, read, text, place)
            elif len(shape) <= MAX_SPELLING_CHARACTERS:
                self._survey_other(shape, count, text, place)
            self._is_identifier = self._is_identifier or is_identifier(text)
        if self._numbers.count and not self._padded:
            joined = "\0".join(texts)
            if found := _PADDED.search(joined):
                self._padded = place(texts[joined.count("\0", 0, found.start())])
        if dated:
            dates = Counter(compress(texts, map(dated.__contains__, shapes)))
            self.has_times |= any(":" in shape for shape in dated)
            for text, count in dates.items():
                self._dates.add(text, count, parse_date(text), place)

    def _survey_number(
        self, shape: str, read: _Shape, text: str, place: Callable[[str], str]
    ) -> None:
        if read.unit and read.unit not in self.units:
            self.units[read.unit] = place(text)
        self.decimals = max(self.decimals, read.decimals + 2 * (read.unit == "%"))
        self._counts["bare"] += not read.unit
        self._counts["intricate"] += not _is_simple(shape)
        if not _SHORT_DOTTED.fullmatch(shape):
            self._has_long_numbers = True
        elif read.decimals:
            self._dotted_decimals.add(read.decimals)

    def _survey_other(self, shape: str, count: int, text: str, place: Callable[[str], str]) -> None:
        if shape.casefold() in NO_VALUE:
            self._counts["blank"] += count
            self._first_blank = self._first_blank or place(text)
        elif shape.lower() in _BOOLEANS:
            self._counts["bool"] += count
        elif _WITH_UNIT.fullmatch(shape):
            self._counts["with unit"] += count
        elif _INSTANT.fullmatch(shape):
            self._counts["instant"] += count
        elif _MANY_DOTS.fullmatch(shape):
            self._is_identifier = True

    def choose_kind(self) -> None:
        """Once every cell has been surveyed. Half of the cells must be of the kind."""
        counts = self._counts
        filled = counts["filled"] - counts["blank"]
        numbers = self._numbers.count + counts["number"]
        if not filled:
            return
        if counts["bool"] == filled:
            self.kind = Kind.BOOLEAN
        elif numbers * 2 >= filled and not (self._is_identifier or self._why_not_numbers()):
            self.kind = Kind.NUMBER
        elif self._dates.count * 2 >= filled:
            self.kind = Kind.DATE

    def _why_not_numbers(self) -> str:
        units = list(self.units)
        bare = self._counts["bare"] + self._counts["number"]
        if len(units) > 1:
            return f"{self.units[units[1]]} is not in {units[0]}"
        if units == ["%"] and (bare or not self._reads_percents):
            return f"{self.units['%']} has a unit"
        if self._padded and not units:
            # A format pads every amount or none, so 1.10 beside 1.9 is a tenth, not 1.1.
            name = self.name.lower()
            is_uneven = len(self._dotted_decimals) > 1 and not self._has_long_numbers
            if not _MEASURE.search(name) and (is_uneven or _NUMBERING.search(name)):
                return f"{self._padded} would lose its last zero as a number"
        return ""

    @property
    def _readings(self) -> _Readings | None:
        return {Kind.NUMBER: self._numbers, Kind.DATE: self._dates}.get(self.kind)

    @property
    def possible(self) -> frozenset[str]:
        """The conventions that can read every cell."""
        return self._readings.possible if self._readings else frozenset()

    @property
    def blank_count(self) -> int:
        """How many cells say "no value" in words."""
        return self._counts["blank"]

    @property
    def has_strays(self) -> bool:
        """Whether a cell is neither of the column's kind nor a way to write "no value"."""
        counts, readings = self._counts, self._readings
        typed = counts["number"] if self.kind == Kind.NUMBER else 0
        return bool(readings and readings.count + typed + counts["blank"] < counts["filled"])

    @property
    def holds_instants(self) -> bool:
        """Whether all are ISO times, some with a zone or with parts of a second."""
        counts = self._counts
        times = counts["instant"] + self._dates.count + counts["blank"]
        return bool(counts["instant"]) and times == counts["filled"]

    def settle(self, *preferences: set[str]) -> None:
        """Take the first of `preferences` that leaves one convention. Raises `AmbiguousColumn`."""
        if (readings := self._readings) is None:
            return
        if readings.conflict:
            raise AmbiguousColumn(
                f"{readings.conflict} is in a different format from the values above it."
            )
        narrowed = (readings.possible & each for each in preferences)
        possible = next((each for each in narrowed if len(each) == 1), readings.possible)
        if len(possible) > 1 and readings.doubt:
            place, text = readings.doubt
            found = parse_date(text) if self.kind == Kind.DATE else parse_amount(text)[0]
            one, other = sorted(found.values())
            raise AmbiguousColumn(
                f"{place} can mean {one} or {other}. "
                f"Choose its format under “{self.kind.value.title()}s”."
            )
        self.convention = max(possible)

    def convert(self, cells: Sequence[Value]) -> Sequence[Value]:
        """Numbers and booleans as such, and dates as ISO text. Any other cell stays as it is."""
        if self.kind == Kind.TEXT:
            return [str(each) for each in cells] if self._is_identifier else cells
        texts: list[Any] = [cell for cell in set(cells) if type(cell) is str and cell]
        values: dict[Value, Value]
        if self.kind == Kind.NUMBER:
            values = self._convert_numbers(texts) if texts else {}
        elif self.kind == Kind.DATE:
            values = {text: parse_date(text).get(self.convention, text) for text in texts}
        else:
            values = {text: _BOOLEANS.get(text.lower(), text) for text in texts}
        return list(map(values.get, cells, cells))

    def convert_to_text(self, cells: Sequence[Any]) -> Sequence[str]:
        """As `convert`, with each value written plainly. For most numbers this is far quicker."""
        counts = self._counts
        is_simple = self._numbers.count == counts["filled"] and not counts["intricate"]
        if self.kind == Kind.NUMBER and is_simple and "%" not in self.units:
            return "\0".join(cells).translate(_TO_PLAIN[self.convention]).split("\0")
        return list(map(str, self.convert(cells)))

    def _convert_numbers(self, texts: list[str]) -> dict[Value, Value]:
        shapes = _shapes(texts)
        numeric = {shape for shape in set(shapes) if _read_shape(shape).numbers}
        simple = {each for each in numeric if _is_simple(each)}
        plain = "\0".join(texts).translate(_TO_PLAIN[self.convention]).split("\0")
        values: dict[Value, Any] = {}
        for text, shape, digits in zip(texts, shapes, plain, strict=True):
            if shape in simple:
                number = float(digits)
                values[text] = int(number) if number.is_integer() else number
            elif shape in numeric and (found := parse_amount(text)[0]):
                values[text] = found[self.convention]
        if "%" in self.units:
            return {text: plain_number(number / 100) for text, number in values.items()}
        return values

    def note(self) -> str:
        """A warning if the column was read in a way that the person might not expect."""
        counts, readings = self._counts, self._readings
        if readings and (self.has_strays or counts["blank"]):
            typed = counts["number"] if self.kind == Kind.NUMBER else 0
            left = counts["filled"] - readings.count - typed - 1
            more = f", as were {left:,} more" if left else ""
            place = readings.stray or self._first_blank or f"A cell in “{self.name}”"
            return f"{place} is not a {self.kind.value}, and was kept as text{more}."
        if self.kind == Kind.TEXT and self._numbers.count and (why := self._why_not_numbers()):
            return f"{why}, so the column was kept as text."
        if counts["filled"] and counts["with unit"] == counts["filled"]:
            return f"{self._first} has a unit, so the column was kept as text."
        if self.kind == Kind.NUMBER and self._is_serial:
            return (
                f"{self._first} was read as a number. "
                "If the column holds dates, format it as dates and read it again."
            )
        return ""


def _is_simple(shape: str) -> bool:
    return len(shape) <= MAX_DIGITS and bool(_SIMPLE.fullmatch(shape))


def _is_str(cell: Value) -> bool:
    return type(cell) is str


def _is_serial_date(cell: Value) -> bool:
    return not (text := str(cell)) or (
        len(text) == 5 and text.isdecimal() and int(text) in _SERIAL_DATES
    )


def choose_kinds(columns: Sequence[Column]) -> set[str]:
    """Type surveyed columns. Returns the conventions that some column's cells leave no doubt of."""
    for column in columns:
        column.choose_kind()
    return {each for column in columns if len(column.possible) == 1 for each in column.possible}
