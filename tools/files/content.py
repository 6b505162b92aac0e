"""What a file holds, whatever its format."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from core.errors import Refused

CSV = "text/csv"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
# SVG is left out, since it can hold a script.
IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")

MAX_CELLS = 2_000_000

Cell = str | int | float | bool | None


class UnreadableFile(Refused):
    """The file cannot be read as text, a table or a document."""


@dataclass(frozen=True)
class Table:
    rows: list[list[str]]
    name: str = ""


@dataclass(frozen=True)
class Paragraph:
    text: str
    heading: int = 0  # its level, if it is one
    bullet: bool = False


@dataclass(frozen=True)
class Spreadsheet:
    sheets: list[Table]


@dataclass(frozen=True)
class Document:
    blocks: list[Paragraph | Table]


Content = str | Spreadsheet | Document


class CellBudget:
    """Counts blank cells too, since a small file can describe a vast, empty grid."""

    def __init__(self) -> None:
        self.left = MAX_CELLS

    def spend(self, cells: int) -> None:
        self.left -= max(cells, 1)
        if self.left < 0:
            raise UnreadableFile(f"The file has more than {MAX_CELLS:,} cells.")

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


def as_csv(rows: Iterable[Sequence[Cell]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def as_text(content: Content) -> str:
    """A spreadsheet as CSV, and a document as Markdown."""
    match content:
        case Spreadsheet([sheet]):
            return as_csv(sheet.rows)
        case Spreadsheet(sheets):
            return "\n".join(f"# Sheet: {sheet.name}\n{as_csv(sheet.rows)}" for sheet in sheets)
        case Document(blocks):
            return "\n\n".join(map(_as_markdown, blocks))
        case _:
            return content


def _as_markdown(block: Paragraph | Table) -> str:
    if isinstance(block, Paragraph):
        marker = "#" * block.heading or "-" * block.bullet
        return f"{marker} {block.text}".lstrip()
    rule = ["---"] * max(map(len, block.rows))
    return "\n".join(
        "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in row) + " |"
        for row in [block.rows[0], rule, *block.rows[1:]]
    )
