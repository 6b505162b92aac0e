"""Excel workbooks, written a row at a time."""

import datetime
import itertools
import math
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, Any

import xlsxwriter

from core.errors import Refused
from tools.files.content import Cell
from tools.files.writing.markdown import xml_safe
from tools.tables.cell_parsing import COMMA, POINT, parse_amount
from tools.tables.columns import AmbiguousColumn, Column, Kind, choose_kinds

# Excel's own limits.
MAX_ROWS = 1_048_576
MAX_COLUMNS = 16_384
MAX_CELL_CHARACTERS = 32_767
MAX_EXACT_NUMBER = 10**15
TITLE_CHARACTERS = 31

MAX_COLUMN_WIDTH = 60
MEASURED_ROWS = 2_000

# Excel has no dates before 1900, and counts that year's wrongly.
_ISO_DATE = re.compile(r"(19(?!00)|[2-9]\d)\d\d-\d\d-\d\d([T ]\d\d:\d\d:\d\d)?", re.ASCII)
_NOT_IN_TITLES = re.compile(r"[\[\]:*?/\\\s]+")


@dataclass(frozen=True)
class Sheet:
    title: str
    rows: Iterable[Sequence[Cell]]  # the header first
    number_formats: Mapping[int, str] = field(default_factory=dict)  # by column
    is_table: bool = True


def typed_sheet(title: str, rows: list[list[str]]) -> Sheet:
    """A sheet whose text becomes numbers and dates wherever its column leaves no doubt."""
    header, *body = rows or [[]]
    cells = list(itertools.zip_longest(*body, fillvalue=""))
    columns = [Column("".join(header[at : at + 1])) for at in range(len(cells))]
    for column, texts in zip(columns, cells, strict=True):
        column.survey(range(len(texts)), texts)
    evident, formats = choose_kinds(columns), {}
    values: list[Sequence[Cell]] = list(cells)
    for at, column in enumerate(columns):
        with suppress(AmbiguousColumn):
            # Spreadsheets read 1,500 as thousands too. Beside a euro sign it may be either.
            column.settle(evident, set() if "€" in column.units else {POINT})
            values[at] = column.convert(cells[at])
            if column.kind == Kind.NUMBER:
                formats[at] = _number_format(column, cells[at])
    return Sheet(title, [header, *zip(*values, strict=True)], formats)


def _number_format(column: Column, texts: Sequence[str]) -> str:
    """The format that shows the column's numbers as they were written."""
    mark = "," if column.convention == COMMA else "."
    shown = [text for text in texts[:MEASURED_ROWS] if parse_amount(text)[0]]
    parts = [re.search(rf"[{mark}](\d+)", text) for text in shown]
    decimals = max((len(part[1]) for part in parts if part), default=0)
    is_grouped = any(re.search(r"\d[.,' ]\d{3}", text.partition(mark)[0]) for text in shown)
    unit = next(iter(column.units), "")
    if not unit and (column.decimals > 6 or not (decimals or is_grouped)):
        return "General"
    digits = ("#,##0" if is_grouped else "0") + ("." + "0" * decimals if decimals else "")
    if unit in ("", "%"):
        return digits + unit
    is_after = any(text.rstrip(")-").endswith(unit) for text in shown)
    return f'{digits}" {unit}"' if is_after else f'"{unit}{" " * unit.isalpha()}"{digits}'


def write_xlsx(sheets: Iterable[Sheet], file: IO[bytes]) -> None:
    """Text stays text and is never a formula, except that an ISO date becomes a date."""
    with tempfile.TemporaryDirectory() as scratch:
        options = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
        with xlsxwriter.Workbook(file, options) as book:
            for sheet in sheets:
                _SheetWriter(book, sheet).write()


def _free_title(book: Any, wanted: str) -> str:
    taken = {each.name.casefold() for each in book.worksheets()} | {"history"}
    wanted = _NOT_IN_TITLES.sub(" ", xml_safe(wanted)).strip("' ") or f"Sheet{len(taken)}"
    endings = (f" ({number})" if number > 1 else "" for number in itertools.count(1))
    titles = (wanted[: TITLE_CHARACTERS - len(each)].rstrip("' ") + each for each in endings)
    return next(title for title in titles if title.casefold() not in taken)


class _SheetWriter:
    def __init__(self, book: Any, sheet: Sheet) -> None:
        self.sheet, self.page = sheet, book.add_worksheet(_free_title(book, sheet.title))
        self.header = book.add_format({"bold": True, "bottom": 1, "bg_color": "#F2F2F2"})
        self.wrapped = book.add_format({"text_wrap": True})
        self.date = book.add_format({"num_format": "yyyy-mm-dd", "align": "left"})
        self.time = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss", "align": "left"})
        self.whole = book.add_format({"num_format": "0"})
        self.formats = {
            at: book.add_format({"num_format": each}) for at, each in sheet.number_formats.items()
        }

    def write(self) -> None:
        widths: dict[int, int] = {}
        number = 0
        for number, row in enumerate(self.sheet.rows):
            if number >= MAX_ROWS or len(row) > MAX_COLUMNS:
                raise Refused(
                    f"A sheet holds at most {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns."
                )
            # Later rows are only sampled, but for their numbers, which would show as ###.
            is_measured = number < MEASURED_ROWS or not number % 100
            for at, value in enumerate(row):
                if value is not None and value != "":
                    self._write_cell(number, at, value)
                    if is_measured or at in self.formats:
                        widths[at] = max(widths.get(at, 0), self._width(at, value))
        for at, width in widths.items():
            self.page.set_column(at, at, min(width + 4, MAX_COLUMN_WIDTH))
        self.page.fit_to_pages(1, 0)
        if self.sheet.is_table and number and widths:
            self.page.freeze_panes(1, 0)
            self.page.repeat_rows(0)
            self.page.autofilter(0, 0, number, max(widths))

    def _width(self, at: int, value: Cell) -> int:
        if isinstance(value, str):
            return max(sum(1 + (each > "\u2e80") for each in line) for line in value.split("\n"))
        if (written := self.sheet.number_formats.get(at, "General")) == "General":
            return len(str(value))
        return len(f"{value:,.0f}") + len(written.replace("#,##0", "").replace('"', ""))

    def _write_cell(self, row: int, at: int, value: str | float) -> None:
        style = self.header if self.sheet.is_table and not row else None
        if isinstance(value, bool):
            self.page.write_boolean(row, at, value, style)
        elif isinstance(value, str):
            self._write_text(row, at, value, style)
        elif abs(value) < MAX_EXACT_NUMBER or (isinstance(value, float) and math.isfinite(value)):
            # Excel's general format would show a long whole number as 1.2E+11.
            is_long = isinstance(value, int) and abs(value) >= 10**11
            usual = self.whole if is_long else None
            self.page.write_number(row, at, value, style or self.formats.get(at) or usual)
        else:
            self.page.write_string(row, at, str(value), style)

    def _write_text(self, row: int, at: int, text: str, style: Any) -> None:
        if len(text) > MAX_CELL_CHARACTERS:
            raise Refused(f"A cell holds at most {MAX_CELL_CHARACTERS:,} characters.")
        if style is None and (found := _ISO_DATE.fullmatch(text)):
            with suppress(ValueError):
                moment = datetime.datetime.fromisoformat(text)
                self.page.write_datetime(row, at, moment, self.time if found[2] else self.date)
                return
        if style is None and (len(text) > MAX_COLUMN_WIDTH or "\n" in text):
            style = self.wrapped
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter would take this for its own markup, and write it unescaped.
            self.page.write_rich_string(row, at, text[0], text[1], text[2:])
        else:
            self.page.write_string(row, at, xml_safe(text), style)
