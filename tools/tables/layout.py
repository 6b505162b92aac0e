"""Finding the table in a file: its sheet, its header, and the line that each row is on."""

import datetime
import re
import statistics
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, compress, islice, zip_longest
from pathlib import Path
from typing import Any

from core.errors import Refused
from tools.files.content import Formula, Typed
from tools.files.tables import read_sheets
from tools.tables.cell_parsing import (
    NO_VALUE,
    is_identifier,
    parse_amount,
    parse_date,
    plain_number,
)
from tools.tables.columns import Value
from tools.tables.table import Table, batched

MAX_LINES_ABOVE = 20
HEAD_ROWS = 500

Line = tuple[int, Sequence[Any]]  # its number, and its cells as the reader gives them
Row = tuple[int, dict[int, Value]]  # its line, and its filled cells by column

_NO_BREAK_SPACE = re.compile("[\u00a0\u202f\u2009]")
# What an export puts before text that a spreadsheet would take for a formula.
_FORMULA_ESCAPE = re.compile(r"\A'(?=[=+@-])")
_NUMBER = re.compile(r"(?!(19|20)\d\d$)-?[\d.,]+")
# Digits that a number format has made a code of, such as 123-45-6789 or (555) 010-0199.
_CODE = re.compile(r"\(?\d+\)?[ -]\d[\d -]*-\d+|\d+-\d+")
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_BRACKETED = re.compile(r"[\[(]\D{1,12}[\])]")
_UNIT = re.compile(r"(in )?[^\d\s]{1,4}[23]?(/[^\d\s]{1,5}[23]?)?")
_UNITS_LABEL = re.compile(r"units?:?|-", re.IGNORECASE)


def add_file(table: Table, path: Path, name: str, sheet: str = "", encoding: str = "") -> None:
    """Add the file's rows to `table`. Raises `Refused`, naming the line, for what is in doubt."""
    lines = _chosen_sheet(path, name, sheet, encoding)
    head = list(islice(lines, HEAD_ROWS))
    rows = [(line, _filled(cells, table.for_query)) for line, cells in head]
    if not rows:
        raise Refused(f"“{name}” is empty.")
    start = _header_index(rows)
    header_line = rows[start][0]
    if start:
        table.notes.append(f"The header is on line {header_line}. What is above it was left out.")
    names = _column_names(rows[start:], len(head[start][1]), table.for_query)
    start += 1
    if _is_units_row(rows[start:]):
        table.notes.append(f"Line {rows[start][0]} holds units, and was left out.")
        start += 1
    table.add([], dict.fromkeys(names.values(), ()))
    for batch in batched(_without_total(chain(head[start:], lines), table.notes)):
        numbers = [line for line, _ in batch]
        columns = zip_longest(*(cells for _, cells in batch), fillvalue="")
        cleaned = {at: _clean(numbers, cells, table.for_query) for at, cells in enumerate(columns)}
        for at in sorted(cleaned.keys() - names.keys()):
            _refuse_unnamed(numbers, cleaned[at], at, header_line)
        table.add(numbers, {each: cleaned.get(at, [""] * len(batch)) for at, each in names.items()})
    if not table.row_count and not table.for_query:
        raise Refused(f"There are no rows below the header on line {header_line}.")


def _chosen_sheet(path: Path, name: str, wanted: str, encoding: str) -> Iterator[Line]:
    """The one that is named, or else the only visible one with a table rather than notes."""
    sheets = list(read_sheets(path, name, encoding))
    lines = {sheet.name: filter(_has_content, sheet.rows) for sheet in sheets}
    if list(lines) == [""] or (len(lines) == 1 and not wanted):
        return lines[sheets[0].name]
    heads: dict[str, list[Line]] = {}
    if wanted:
        fitting = [title for title in lines if title.strip().casefold() == wanted.casefold()]
    else:
        heads = {x.name: list(islice(lines[x.name], HEAD_ROWS)) for x in sheets if not x.is_hidden}
        filled = [title for title, head in heads.items() if head]
        tables = [x for x in filled if sum(sum(map(bool, row)) > 1 for _, row in heads[x]) > 1]
        fitting = tables or filled or list(lines)[:1]
    if len(fitting) != 1:
        raise Refused(f"Under “Sheet”, name one of the workbook's sheets: {', '.join(lines)}.")
    return chain(heads.get(fitting[0], ()), lines[fitting[0]])


def _has_content(line: Line) -> bool:
    for cell in line[1]:  # noqa: SIM110 (this runs for every row, and `any` takes twice as long)
        if type(cell) is not str or cell.strip():
            return True
    return False


def _clean(lines: Sequence[int], cells: Sequence[Any], reads_percents: bool) -> Sequence[Value]:
    with suppress(TypeError):  # from a cell that is not text
        joined = "".join(cells)
        if joined.isascii() and not any(each in joined for each in "'\r\0"):
            return list(map(str.strip, cells))
    if Formula in set(map(type, cells)):
        line, formula = next(x for x in zip(lines, cells, strict=True) if type(x[1]) is Formula)
        raise Refused(
            f"Line {line}: the formula {formula.shown[:60]} has no saved value. "
            "Open the workbook in a spreadsheet program and save it again."
        )
    return [_value(cell, reads_percents) for cell in cells]


def _value(cell: Any, reads_percents: bool) -> Value:
    if not isinstance(cell, Typed):
        text = cell if isinstance(cell, str) else cell.shown
        text = _NO_BREAK_SPACE.sub(" ", unicodedata.normalize("NFC", text))
        return _FORMULA_ESCAPE.sub("", text.replace("\r\n", "\n").replace("\0", "\ufffd").strip())
    match cell.value:
        case bool():
            return cell.value
        case int() | float():
            shown = cell.shown.strip()
            if shown.endswith("%") and not reads_percents:
                return f"{plain_number(cell.value * 100)}%"
            is_code = (shown.startswith("0") and is_identifier(shown)) or _CODE.fullmatch(shown)
            return shown if is_code else plain_number(cell.value)
        case datetime.datetime():
            return cell.value.isoformat(timespec="seconds").removesuffix("T00:00:00")
        case datetime.date():
            return cell.value.isoformat()
        case _:
            return cell.shown


def _filled(cells: Sequence[Any], reads_percents: bool = False) -> dict[int, Value]:
    values = (_value(cell, reads_percents) for cell in cells)
    return {at: value for at, value in enumerate(values) if value != ""}


def _header_index(rows: list[Row]) -> int:
    """The first row that is wide enough: titles and export details above a header are narrower."""
    widths = [len(cells) for _, cells in rows]
    widest, usual = max(widths), statistics.median_high(widths)
    # "Exported on, 1 May" is two cells wide, so only a table of two has so narrow a header.
    least = max(widest // 2 + 1, min(usual, 3))
    index = next(index for index, width in enumerate(widths) if width >= least)
    # A year can name a column. Below a whole table, a wide row is a fault in it.
    has_numbers = any(_NUMBER.fullmatch(str(each)) for each in rows[index][1].values())
    return index if index <= MAX_LINES_ABOVE and not has_numbers else 0


def _column_names(rows: list[Row], width: int, makes_up_names: bool) -> dict[int, str]:
    """From the first of `rows`, which is `width` cells wide with its empty ones."""
    line, header = rows[0]
    names = {at: " ".join(str(value).split()) for at, value in header.items()}
    if makes_up_names:
        used = {at for _, cells in rows for at in cells if at < width}
        names = {at: names.get(at, f"column{at + 1}") for at in sorted(used)}
    seen: set[str] = set()
    for at, name in names.items():
        if name.casefold() in seen and not makes_up_names:
            raise Refused(
                f"Line {line}: two columns are named “{name.lower()}”. Rename one, "
                "or remove the line if it is not the header."
            )
        while names[at].casefold() in seen:
            names[at] += f"_{at + 1}"
        seen.add(names[at].casefold())
    return names if makes_up_names else {at: name.lower() for at, name in names.items()}


def _is_units_row(body: list[Row]) -> bool:
    """Whether the first row has only units. Raises `Refused` if it looks like a second header."""
    if len(body) < 2:
        return False
    (line, first), *rest = body
    texts = {at: cell for at, cell in first.items() if isinstance(cell, str)}
    if len(texts) < len(first) or any(map(_is_typed, texts.values())):
        return False
    texts = {at: text for at, text in texts.items() if not _UNITS_LABEL.fullmatch(text)}
    if not texts or any(text.casefold() in NO_VALUE for text in texts.values()):
        return False
    bare = {at: text for at, text in texts.items() if not _BRACKETED.fullmatch(text)}
    for at in bare:
        below = [cells[at] for _, cells in rest if at in cells]
        if not below or not all(map(_is_typed, below)):
            return False
    if not all(map(_UNIT.fullmatch, bare.values())):
        raise Refused(f"Line {line} holds units or a second header, not a record. Remove it.")
    return True


def _is_typed(cell: Value) -> bool:
    if not isinstance(cell, str):
        return True
    return bool(parse_amount(cell)[0] or parse_date(cell)) or cell.casefold() in NO_VALUE


def _without_total(lines: Iterator[Line], notes: list[str]) -> Iterator[Line]:
    yield from islice(lines, 1)
    last = next(lines, None)
    for line in lines:
        yield last  # type: ignore[misc]
        last = line
    if last is None:
        return
    words = [x for x in _filled(last[1]).values() if isinstance(x, str) and x[0].isalpha()]
    if len(words) == 1 and _TOTAL.fullmatch(words[0]):
        notes.append(f"Line {last[0]} is a total, and was left out.")
    else:
        yield last


def _refuse_unnamed(lines: list[int], cells: Sequence[Value], at: int, header_line: int) -> None:
    for line, cell in compress(zip(lines, cells, strict=True), (each != "" for each in cells)):
        raise Refused(
            f"Line {line}: “{str(cell)[:60]}” is in column {at + 1}, which has no name on line "
            f"{header_line}. Name the column, or put quotes around a value that holds the "
            "separator."
        )
