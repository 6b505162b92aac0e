"""Finding the table in a file: its sheet, its header, and the line that each row is on."""

import datetime
import re
import statistics
import tempfile
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from core.db.fields import storable
from core.errors import Refused
from tools.files.content import CellBudget, Formula, Typed
from tools.files.tables import read_sheets
from tools.resources.datastore.cell_parsing import plain_number
from tools.resources.datastore.records import MAX_COLUMNS, MAX_RECORDS, cell_text, clean_field_name

Value = str | int | float | bool

MAX_LINES_ABOVE = 20

_NO_BREAK_SPACE = re.compile("[\u00a0\u202f\u2009]")
# What an export puts before text that a spreadsheet would take for a formula.
_FORMULA_ESCAPE = re.compile(r"\A'(?=[=+@-])")
_NUMBER = re.compile(r"(?!(19|20)\d\d$)-?[\d.,]+")
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[int, Value]  # by column; empty ones are left out


@dataclass(frozen=True)
class Table:
    names: dict[int, str]
    rows: list[Row]
    notes: list[str]  # what was left out


def read_table(name: str, content: bytes, sheet: str = "") -> Table:
    match PurePosixPath(name).suffix.lower():
        case ".xlsx" | ".xlsm":
            rows = _chosen_sheet(_sheets(name, content), sheet)
        case ".csv" | ".tsv" | ".txt":
            rows = _sheets(name, content)[""]
        case _:
            raise Refused(f"“{name}” is not a CSV or .xlsx file.")
    if not rows:
        raise Refused(f"“{name}” is empty.")
    start = _header_index(rows)
    header, body = rows[start], rows[start + 1 :]
    notes = [f"The header is on line {header.line}. What is above it was left out."] * (start > 0)
    if len(body) > 1 and _is_total(body[-1]):
        notes.append(f"Line {body.pop().line} is a total, and was left out.")
    if not body:
        raise Refused(f"There are no rows below the header on line {header.line}.")
    if len(body) > MAX_RECORDS or len(header.cells) > MAX_COLUMNS + 1:
        raise Refused(f"A table may have {MAX_RECORDS:,} rows and {MAX_COLUMNS} columns.")
    return Table(_column_names(header, body), body, notes)


def _sheets(name: str, content: bytes) -> dict[str, list[Row]]:
    budget = CellBudget()
    with tempfile.NamedTemporaryFile() as file:
        (path := Path(file.name)).write_bytes(content)
        return {each.name: _non_empty_rows(each.rows, budget) for each in read_sheets(path, name)}


def _chosen_sheet(sheets: dict[str, list[Row]], wanted: str) -> list[Row]:
    """The one that is named, or else the only one with a table rather than notes."""
    if wanted:
        fitting = [title for title in sheets if title.strip().casefold() == wanted.casefold()]
    else:
        filled = [title for title, rows in sheets.items() if rows]
        tables = [title for title in filled if sum(len(row.cells) > 1 for row in sheets[title]) > 1]
        fitting = tables or filled or list(sheets)[:1]
    if len(fitting) != 1:
        raise Refused(f"Under “Sheet”, name one of the workbook's sheets: {', '.join(sheets)}.")
    return sheets[fitting[0]]


def _non_empty_rows(lines: Iterable[tuple[int, Sequence[Any]]], budget: CellBudget) -> list[Row]:
    rows = []
    for line, raw in lines:
        budget.spend(len(raw))
        if cells := {at: value for at, value in enumerate(map(_value, raw)) if value != ""}:
            rows.append(Row(line, cells))
    return rows


def _value(raw: Any) -> Value:
    match raw:
        case Typed():
            return _value(raw.value)
        case Formula():
            raise Refused(f"The formula {raw.shown} has no saved result. Save it in Excel first.")
        case bool():
            return raw
        case int() | float():
            return plain_number(raw)
        case datetime.datetime():
            return raw.isoformat(timespec="seconds").removesuffix("T00:00:00")
        case _:
            text = _NO_BREAK_SPACE.sub(" ", unicodedata.normalize("NFC", storable(str(raw))))
            return _FORMULA_ESCAPE.sub("", text.replace("\r\n", "\n").strip())


def _header_index(rows: list[Row]) -> int:
    """The first row that is wide enough: titles and export details above a header are narrower."""
    widths = [len(row.cells) for row in rows]
    widest, usual = max(widths), statistics.median_high(widths)
    # "Exported on, 1 May" is two cells wide, so only a table of two has so narrow a header.
    least = max(widest // 2 + 1, min(usual, 3))
    index = next(index for index, width in enumerate(widths) if width >= least)
    # Below a whole table, a wide row is a fault in it, and is reported as one.
    return index if index <= MAX_LINES_ABOVE and not _has_numbers(rows[index]) else 0


def _has_numbers(row: Row) -> bool:
    """Whether a cell holds a number other than a year, which can name a column."""
    return any(_NUMBER.fullmatch(cell_text(each)) for each in row.cells.values())


def _is_total(row: Row) -> bool:
    words = [each for each in row.cells.values() if isinstance(each, str) and each[0].isalpha()]
    return len(words) == 1 and bool(_TOTAL.fullmatch(words[0]))


def _column_names(header: Row, body: list[Row]) -> dict[int, str]:
    names = {at: clean_field_name(cell_text(value)).lower() for at, value in header.cells.items()}
    folded = [name.casefold() for name in names.values()]
    if twice := next((name for name in folded if folded.count(name) > 1), None):
        raise Refused(
            f"Line {header.line}: two columns are named “{twice}”. Rename one, "
            "or remove the line if it is not the header."
        )
    for row in body:
        if unnamed := row.cells.keys() - names.keys():
            raise Refused(
                f"Line {row.line}: “{cell_text(row.cells[min(unnamed)])[:60]}” is in column "
                f"{min(unnamed) + 1}, which has no name on line {header.line}. Name the column, "
                "or put quotes around a value that holds the separator."
            )
    return names
