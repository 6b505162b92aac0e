import io
from typing import Any

import openpyxl
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

from core.errors import Refused
from tools.files.content import Cell
from tools.files.writing.markdown import xml_safe

# Excel's own limits.
MAX_COLUMNS = 16_384
MAX_CELL_CHARACTERS = 32_767
MAX_EXACT_NUMBER = 10**15

MAX_COLUMN_WIDTH = 60


def write_xlsx(rows: list[list[Cell]]) -> bytes:
    widths: dict[int, int] = {}
    for row in rows:
        for column, value in enumerate(row, 1):
            widths[column] = max(widths.get(column, 0), len(str(value)))
    if len(widths) > MAX_COLUMNS or max(widths.values(), default=0) > MAX_CELL_CHARACTERS:
        raise Refused(
            f"A sheet holds at most {MAX_COLUMNS:,} columns, "
            f"and a cell {MAX_CELL_CHARACTERS:,} characters."
        )
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("Sheet1")
    sheet.freeze_panes = "A2"
    for column, width in widths.items():
        sheet.column_dimensions[get_column_letter(column)].width = min(width + 3, MAX_COLUMN_WIDTH)
    for number, row in enumerate(rows):
        sheet.append([_cell(sheet, value, bold=number == 0) for value in row])
    book.save(file := io.BytesIO())
    return file.getvalue()


def _cell(sheet: Any, value: Cell, *, bold: bool) -> Any:
    if isinstance(value, int) and abs(value) >= MAX_EXACT_NUMBER:
        value = str(value)
    cell = WriteOnlyCell(sheet, xml_safe(value) if isinstance(value, str) else value)
    if isinstance(value, str):
        # openpyxl would take "=…" for a formula, and "#N/A" for an error.
        cell.data_type = "s"
    if bold:
        cell.font = Font(bold=True)
    return cell
