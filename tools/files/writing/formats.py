"""Making the file that a name's extension asks for, from text or rows.

Each format's library is imported when it is first needed, which keeps it out of start-up.
"""

import json
import mimetypes
import re
from pathlib import PurePosixPath
from typing import Any

from core.db.fields import storable
from core.errors import Refused
from tools.files.content import CSV, DOCX, XLSX, Cell, CellBudget
from tools.files.csv_files import read_csv
from tools.files.writing.delimited import write_csv

Rows = list[list[Any]] | list[dict[str, Any]]

_BINARY = re.compile(r"\.(pdf|xls[mb]?|doc|pptx?|od[tsp]|zip|gz|png|jpe?g|gif|webp|mp[34])")
_TABLE_RULE = re.compile(r"^(?=.*\|)(?=.*-)[ \t|:-]+\r?$", re.MULTILINE)


def make_file(name: str, text: str | None, rows: Rows | None) -> tuple[bytes, str]:
    """The file's content and media type."""
    suffix = PurePosixPath(name.strip()).suffix.lower()
    if _BINARY.fullmatch(suffix):
        raise Refused(f"A {suffix} file cannot be written. Use .docx, .xlsx, .csv or .txt.")
    if text is None and rows is None:
        raise Refused("Give the file's content or its rows.")
    if suffix == ".docx":
        from tools.files.writing.documents import write_docx

        grid = [["" if cell is None else str(cell) for cell in row] for row in _grid(rows or [])]
        return write_docx(text or "", grid), DOCX
    if text and rows:
        raise Refused("Give content or rows, not both.")
    if suffix in (".xlsx", ".csv", ".tsv"):
        return _spreadsheet(suffix, _grid(rows or _parse_rows(text or "")))
    if rows:
        raise Refused("Rows need a name that ends in .csv, .xlsx or .docx.")
    return storable(text or "").encode(), mimetypes.guess_type(name)[0] or "text/plain"


def _spreadsheet(suffix: str, grid: list[list[Cell]]) -> tuple[bytes, str]:
    if suffix == ".xlsx":
        from tools.files.writing.workbooks import write_xlsx

        return write_xlsx(grid), XLSX
    if suffix == ".tsv":
        return write_csv(grid, "\t"), "text/tab-separated-values"
    return write_csv(grid), CSV


def _parse_rows(text: str) -> list[list[str]]:
    """The rows of the Markdown tables in `text`, or else of `text` read as CSV."""
    if _TABLE_RULE.search(text):
        from tools.files.writing import markdown

        tables = [node for node in markdown.parse(text).children if node.type == "table"]
        if tables:
            return [row for table in tables for row in markdown.table_rows(table)]
    return read_csv(text)


def _grid(rows: list[Any]) -> list[list[Cell]]:
    if rows and isinstance(rows[0], dict):
        header = list(dict.fromkeys(key for row in rows for key in row))
        CellBudget().spend(len(header) * len(rows))
        rows = [header, *([row.get(key) for key in header] for row in rows)]
    return [[_cell(value) for value in row] for row in rows]


def _cell(value: Any) -> Cell:
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    return storable(value) if isinstance(value, str) else value
