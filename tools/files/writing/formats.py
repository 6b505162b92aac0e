"""Making the file that a name's extension asks for, from text or rows.

Each format's library is imported when it is first needed, which keeps it out of start-up.
"""

import io
import itertools
import json
import mimetypes
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from core.db.fields import storable
from core.errors import Refused
from tools.files.content import CSV, DOCX, PPTX, XLSX, Cell, CellBudget
from tools.files.csv_files import read_csv
from tools.files.writing import markdown
from tools.files.writing.delimited import write_csv

Rows = list[list[Any]] | list[dict[str, Any]]

NOTES_SHEET = "Notes"

_BINARY = re.compile(r"\.(pdf|xls[mb]?|doc|ppt|od[tsp]|zip|gz|png|jpe?g|gif|webp|mp[34])")
_TABLE_RULE = re.compile(r"^(?=.*\|)(?=.*-)[ \t|:-]+\r?$", re.MULTILINE)
# How Read Artifact starts each sheet of a workbook.
_SHEET_LINE = re.compile(r"^# Sheet: (.*)\n", re.MULTILINE)


def _no_picture(name: str) -> bytes:
    raise Refused(f'There is no picture "{name[:200]}" here.')


def make_file(
    name: str,
    text: str | None,
    rows: Iterable[Any] | None = None,
    sheets: Mapping[str, Iterable[Any]] | None = None,
    find_picture: markdown.FindPicture = _no_picture,
) -> tuple[bytes, str]:
    """The file's content and media type. `rows` are lists, header first, or a list of objects."""
    suffix = PurePosixPath(name.strip()).suffix.lower()
    if _BINARY.fullmatch(suffix):
        raise Refused(f"A {suffix} file cannot be written. Use .docx, .pptx, .xlsx, .csv or .txt.")
    if text is None and rows is None and not sheets:
        raise Refused("Give the file's content or its rows.")
    if sheets and (suffix != ".xlsx" or text):
        raise Refused("Sheets need a name that ends in .xlsx, and no content beside them.")
    text = storable(text or "")
    if suffix in (".docx", ".pptx"):
        return _document(suffix, text, _grid(rows or []), find_picture)
    if text and rows:
        raise Refused("Give content or rows, not both.")
    if suffix == ".xlsx":
        return _workbook(text, sheets or {"": rows or []}), XLSX
    if suffix in (".csv", ".tsv"):
        separator, file = "," if suffix == ".csv" else "\t", io.BytesIO()
        write_csv(_grid(rows) if rows else _one_table(text), file, separator)
        return file.getvalue(), CSV if suffix == ".csv" else "text/tab-separated-values"
    if rows:
        raise Refused("Rows need a name that ends in .csv, .xlsx, .docx or .pptx.")
    return text.encode(), mimetypes.guess_type(name)[0] or "text/plain"


def _document(
    suffix: str, text: str, grid: Iterator[list[Cell]], find_picture: markdown.FindPicture
) -> tuple[bytes, str]:
    from tools.files.writing.documents import MAX_WRITTEN_CELLS, write_docx

    # One row more than either format takes, so that each refuses a longer table.
    enough = itertools.islice(grid, MAX_WRITTEN_CELLS + 1)
    rows = [["" if cell is None else str(cell) for cell in row] for row in enough if row]
    if suffix == ".docx":
        return write_docx(text, rows, find_picture), DOCX
    from tools.files.writing.slides import write_pptx

    return write_pptx(text, rows, find_picture), PPTX


def _workbook(text: str, given: Mapping[str, Iterable[Any]]) -> bytes:
    from tools.files.writing.workbooks import Sheet, typed_sheet, write_xlsx

    if text:
        tables, prose = _parse_tables(text)
        sheets = [typed_sheet(title, rows) for title, rows in tables]
        if prose:
            sheets.append(Sheet(NOTES_SHEET, [[each] for each in prose], is_table=False))
    else:
        sheets = [Sheet(title, _grid(rows)) for title, rows in given.items()]
    write_xlsx(sheets, file := io.BytesIO())
    return file.getvalue()


def _one_table(text: str) -> list[list[str]]:
    (_, first), *others = _parse_tables(text)[0]
    if any(rows[:1] != first[:1] for _, rows in others):
        raise Refused("A CSV holds one table. Write an .xlsx, which gives each table a sheet.")
    return first + [row for _, rows in others for row in rows[1:]]


def _parse_tables(text: str) -> tuple[list[tuple[str, list[list[str]]]], list[str]]:
    """The Markdown tables, each with the heading above it, and the text around them.

    Text without such a table is read as CSV.
    """
    tables, prose = [], list[str]()
    heading = None  # its place in `prose`, until a table takes it as its title
    for node in markdown.parse(text).walk() if _TABLE_RULE.search(text) else ():
        if node.type == "table":
            tables.append(
                ("" if heading is None else prose.pop(heading), markdown.table_rows(node))
            )
            heading = None
        elif node.type in ("heading", "paragraph"):
            heading = len(prose) if node.type == "heading" else heading
            prose.append(markdown.plain_text(node))
        elif node.type in ("fence", "code_block"):
            prose.append(node.content)
    if tables:
        # A document's title alone is not worth a sheet.
        is_title = len(prose) == 1 and text.lstrip().startswith(f"# {prose[0]}")
        return tables, [] if is_title else prose
    before, *parts = _SHEET_LINE.split(text)
    if parts and not before.strip():
        return [(x, read_csv(y)) for x, y in zip(parts[::2], parts[1::2], strict=True)], []
    return [("", read_csv(text))], []


def _grid(rows: Iterable[Any]) -> Iterator[list[Cell]]:
    if isinstance(rows, Sequence) and rows and isinstance(rows[0], dict):
        header = list(dict.fromkeys(key for row in rows for key in row))
        CellBudget().spend(len(header) * len(rows))
        rows = [header, *([row.get(key) for key in header] for row in rows)]
    return ([_cell(value) for value in row] for row in rows)


def _cell(value: Any) -> Cell:
    if isinstance(value, dict | list):
        value = json.dumps(value, ensure_ascii=False)
    return storable(value) if isinstance(value, str) else value
