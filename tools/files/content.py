"""What a file holds, whatever its format."""

import csv
import datetime
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from core.errors import Refused

CSV = "text/csv"
PDF = "application/pdf"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
PPTX = "application/vnd.openxmlformats-officedocument.presentationml.presentation"
# SVG is left out, since it can hold a script.
IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")

MAX_CELLS = 2_000_000

Cell = str | int | float | bool | None

_RAISED = dict(zip("0123456789+-\u2212=()ni", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾ⁿⁱ", strict=True))
_LOWERED = dict(zip("0123456789+-\u2212=()", "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎", strict=True))


class UnreadableFile(Refused):
    """The file cannot be read exactly. The message names the cause."""


class Typed(NamedTuple):
    """A workbook's cell that is not text: its exact value, and what the sheet shows."""

    value: int | float | bool | datetime.date | datetime.time | datetime.timedelta
    shown: str


class Formula(NamedTuple):
    """A formula whose result was not saved with the workbook."""

    shown: str


SheetCell = str | Typed | Formula


@dataclass(frozen=True)
class Sheet:
    name: str
    rows: Iterator[tuple[int, Sequence[SheetCell]]]  # each with its line, from 1
    is_hidden: bool = False


@dataclass(frozen=True)
class Table:
    rows: list[list[str]]
    name: str = ""


@dataclass(frozen=True)
class Paragraph:
    text: str
    heading: int = 0  # its level, if it is one
    bullet: int = 0  # how deep in a list, if it has one


Block = Paragraph | Table


@dataclass(frozen=True)
class Spreadsheet:
    sheets: list[Table]


@dataclass(frozen=True)
class Document:
    blocks: list[Block]


Layout = str | Spreadsheet | Document


@dataclass(frozen=True)
class Page:
    number: int | None  # only a PDF's pages, slides and pictures have one
    text: str
    is_scan: bool = False
    note: str = ""  # how it was read, or why it was not


class CellBudget:
    """Counts blank cells too, since a small file can describe a vast, empty grid."""

    def __init__(self) -> None:
        self.left = MAX_CELLS

    def spend(self, cells: int) -> None:
        self.left -= max(cells, 1)
        if self.left < 0:
            raise UnreadableFile(
                f"The file has more than {MAX_CELLS:,} cells. Query it with Data Analysis."
            )

    def trim_rows(self, rows: Iterable[Sequence[str]]) -> list[list[str]]:
        """Without empty rows, padding in cells, or empty cells before or after the table."""
        kept = []
        for row in rows:
            self.spend(len(row))
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                kept.append(cells)
        margin = min((next(at for at, cell in enumerate(row) if cell) for row in kept), default=0)
        return [row[margin:] for row in kept] if margin else kept


def shown(cell: SheetCell) -> str:
    return cell if isinstance(cell, str) else cell.shown


def superscript(text: str) -> str:
    """As plain text that cannot be mistaken for the digits beside it."""
    if text.strip() in ("", "st", "nd", "rd", "th", "®", "™", "©", "*", "†", "‡"):
        return text
    return _shifted(text, _RAISED, "^")


def subscript(text: str) -> str:
    return _shifted(text, _LOWERED, "_")


def _shifted(text: str, letters: dict[str, str], sign: str) -> str:
    if all(each in letters or each.isspace() for each in text):
        return "".join(letters.get(each, each) for each in text)
    return f"{sign}({text})"


def linked(text: str, address: str) -> str:
    is_worth_telling = address.removeprefix("mailto:").rstrip("/") != text.strip().rstrip("/")
    return f"{text} ({address})" if address and is_worth_telling else text


def as_csv(rows: Iterable[Sequence[Cell]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def as_text(layout: Layout) -> str:
    """A spreadsheet as CSV, and a document as Markdown."""
    match layout:
        case Spreadsheet([sheet]):
            return as_csv(sheet.rows)
        case Spreadsheet(sheets):
            return "\n".join(f"# Sheet: {sheet.name}\n{as_csv(sheet.rows)}" for sheet in sheets)
        case Document(blocks):
            return "\n\n".join(map(_as_markdown, blocks))
        case _:
            return layout


def as_cell(blocks: Iterable[Block]) -> str:
    """The blocks within a table's cell or a footnote, a line each."""
    return "\n".join(map(_as_markdown, blocks))


def _as_markdown(block: Block) -> str:
    if isinstance(block, Paragraph):
        marker = "#" * block.heading or (block.bullet and "  " * (block.bullet - 1) + "-")
        return f"{marker} {block.text}" if marker else block.text
    rule = ["---"] * max(map(len, block.rows))
    header = block.rows[0] + [""] * (len(rule) - len(block.rows[0]))
    return "\n".join(
        "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in row) + " |"
        for row in [header, rule, *block.rows[1:]]
    )
