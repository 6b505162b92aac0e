"""CSV and TSV, in which text never becomes a formula."""

import codecs
import csv
import io
import itertools
import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from typing import IO

from tools.files.content import Cell

ROWS_AT_ONCE = 5_000

_NUMBER = re.compile(r"[+-]?[\d.,]+([eE][+-]?\d+)?%?")


def write_csv(rows: Iterable[Sequence[Cell]], file: IO[bytes], separator: str = ",") -> None:
    rows, is_ascii = iter(rows), True
    with tempfile.SpooledTemporaryFile(1_000_000) as body:
        while batch := list(itertools.islice(rows, ROWS_AT_ONCE)):
            text = io.StringIO()
            csv.writer(text, delimiter=separator).writerows(map(escape_formula, x) for x in batch)
            is_ascii = is_ascii and text.getvalue().isascii()
            body.write(text.getvalue().encode(errors="replace"))
        # Excel takes a file as UTF-8 only if it starts with the mark, which ASCII can do without.
        file.write(b"" if is_ascii else codecs.BOM_UTF8)
        body.seek(0)
        shutil.copyfileobj(body, file)


def escape_formula(cell: Cell) -> Cell:
    """With an apostrophe before text that a spreadsheet would take for a formula."""
    if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")):
        return cell if _NUMBER.fullmatch(cell) else f"'{cell}"
    return cell
