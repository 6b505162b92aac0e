"""The start of a file, cut to what a dialog can show."""

from dataclasses import asdict, dataclass
from itertools import takewhile
from typing import Any

from tools.files.content import Document, Layout, Paragraph, Spreadsheet, Table

MAX_CHARACTERS = 50_000
MAX_BLOCKS = 300
MAX_TABLES = 10
MAX_ROWS = 100
MAX_COLUMNS = 30
MAX_CELL_CHARACTERS = 500


@dataclass(frozen=True)
class ShownTable:
    name: str
    titles: list[str]  # lines above the header
    header: list[str]
    body: list[list[str]]


class Preview:
    def __init__(self, layout: Layout) -> None:
        self.is_cut = False
        self.text = ""
        self.blocks: list[Paragraph | ShownTable] = []
        match layout:
            case Spreadsheet(sheets):
                self._add([sheet for sheet in sheets if sheet.rows], named=len(sheets) > 1)
            case Document(blocks):
                self._add(blocks, named=False)
            case _:
                self.text = self._truncate(layout, MAX_CHARACTERS)

    def _add(self, blocks: list[Any], *, named: bool) -> None:
        characters, tables = MAX_CHARACTERS, MAX_TABLES
        for block in self._truncate(blocks, MAX_BLOCKS):
            if characters <= 0 or not tables:
                self.is_cut = True
                return
            if isinstance(block, Table):
                tables -= 1
                self.blocks.append(self._table(block, named))
            else:
                text = self._truncate(block.text, characters)
                characters -= len(text)
                self.blocks.append(Paragraph(text, block.heading, block.bullet))

    def _table(self, table: Table, named: bool) -> ShownTable:
        rows = [
            [self._truncate(cell, MAX_CELL_CHARACTERS) for cell in self._truncate(row, MAX_COLUMNS)]
            for row in self._truncate(table.rows, MAX_ROWS)
        ]
        width = max(map(len, rows))
        titles = [row[0] for row in takewhile(lambda row: len(row) == 1 < width, rows)]
        header, *body = (row + [""] * (width - len(row)) for row in rows[len(titles) :])
        return ShownTable(table.name if named else "", titles, header, body)

    def _truncate(self, whole: Any, length: int) -> Any:
        self.is_cut = self.is_cut or len(whole) > length
        return whole[:length]


def make_preview(layout: Layout) -> dict[str, Any]:
    """As JSON, for templates/artifacts/preview.html."""
    preview = Preview(layout)
    return vars(preview) | {"blocks": list(map(asdict, preview.blocks))}
