import datetime
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import openpyxl

from tools.files.content import CellBudget, Spreadsheet, Table
from tools.files.office import decompress_archive


def read_xlsx(content: bytes) -> Spreadsheet:
    budget, sheets = CellBudget(), []
    for title, values in sheet_values(content):
        if rows := budget.trim_rows([_text(value) for value in row] for row in values):
            sheets.append(Table(rows, title))
    return Spreadsheet(sheets)


def sheet_values(content: bytes) -> Iterator[tuple[str, Iterator[Sequence[Any]]]]:
    """Each sheet's title and its rows, empty ones too. Read a sheet before taking the next."""
    with closing(
        openpyxl.load_workbook(decompress_archive(content), read_only=True, data_only=True)
    ) as book:
        sheet: Any
        for sheet in book.worksheets:
            # Some programs state a wrong size, which would cut rows off.
            sheet.reset_dimensions()
            yield sheet.title, sheet.values


def _text(value: object) -> str:
    match value:
        case None:
            return ""
        case datetime.datetime() if value.time() == datetime.time():
            return value.date().isoformat()
        case float():
            return f"{value:.15g}"
        case _:
            return str(value)
