"""The rows of a CSV file or workbook, as a stream. Call it within a capped process."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tools.files.content import Sheet
from tools.files.csv_files import numbered_rows
from tools.files.encodings import decode_pieces
from tools.files.formats import Format, format_of

PIECE_BYTES = 2**20


def is_table(name: str) -> bool:
    return format_of(name) in (Format.CSV, Format.WORKBOOK)


def read_sheets(
    path: Path, name: str, encoding: str = "", *, strict: bool = True
) -> Iterator[Sheet]:
    """Each sheet, whose rows are read on demand. What is no workbook is one sheet of CSV.

    Raises `UnreadableFile`, also while rows are read. `strict` refuses a misplaced quote.
    """
    if format_of(name) == Format.WORKBOOK:
        # Imported here, so that a CSV file does not wait for the libraries of workbooks.
        from tools.files.workbooks import read_workbook

        yield from read_workbook(path, name)
    else:
        yield Sheet("", numbered_rows(decode_pieces(name, _pieces(path), encoding), strict=strict))


def _pieces(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(partial(file.read, PIECE_BYTES), b"")
