import csv
import io
import re

from tools.files.content import Cell

_NUMBER = re.compile(r"[+-]?[\d.,]+([eE][+-]?\d+)?%?")


def write_csv(rows: list[list[Cell]], separator: str = ",") -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([map(escape_formula, row) for row in rows])
    # Excel takes a file as UTF-8 only if it starts with the mark, which ASCII can do without.
    return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig")


def escape_formula(cell: Cell) -> Cell:
    """With an apostrophe before text that a spreadsheet would take for a formula."""
    if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@")):
        return cell if _NUMBER.fullmatch(cell) else f"'{cell}"
    return cell
