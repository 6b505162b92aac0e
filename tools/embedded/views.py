import uuid
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from typing import IO, Any

from django.http import FileResponse, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from accounts.access import MemberRequest
from core.db.stored_files import FileRecord
from tools.files.content import (
    CSV,
    DOCX,
    IMAGES,
    XLSX,
    Content,
    Document,
    Paragraph,
    Spreadsheet,
    Table,
    UnreadableFile,
)
from tools.files.reading import read_stored_file
from tools.models import Artifact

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
    def __init__(self, content: Content) -> None:
        self.is_cut = False
        self.text = ""
        self.blocks: list[Paragraph | ShownTable] = []
        match content:
            case Spreadsheet(sheets):
                self._add([sheet for sheet in sheets if sheet.rows], named=len(sheets) > 1)
            case Document(blocks):
                self._add(blocks, named=False)
            case _:
                self.text = self._truncate(content, MAX_CHARACTERS)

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


# Any other type is withheld, so that no page can load an artifact as a script or a style.
PASSIVE_TYPES = (*IMAGES, CSV, XLSX, DOCX, "text/plain")


@require_safe
def preview(request: MemberRequest, pk: uuid.UUID) -> HttpResponse:
    artifact = get_object_or_404(Artifact, pk=pk, member=request.member)
    download_url = reverse("artifacts:download", args=[pk])
    return render_preview(
        request, artifact, lambda: read_stored_file(artifact), download_url=download_url
    )


@require_safe
def download(request: MemberRequest, pk: uuid.UUID) -> FileResponse:
    artifact = get_object_or_404(Artifact, pk=pk, member=request.member)
    return as_download(artifact.file.open("rb"), artifact.name, artifact.media_type)


def render_preview(
    request: MemberRequest, file: FileRecord, read: Callable[[], Content], **urls: str
) -> HttpResponse:
    shown: dict[str, object] = {"file": file, "is_image": file.media_type in IMAGES, **urls}
    if not shown["is_image"]:
        try:
            shown["preview"] = Preview(read())
        except UnreadableFile as reason:
            shown["problem"] = str(reason)
    return render(request, "artifacts/preview.html", shown)


def as_download(content: IO[bytes], name: str, media_type: str) -> FileResponse:
    return FileResponse(
        content,
        as_attachment=True,
        filename=name,
        content_type=media_type if media_type in PASSIVE_TYPES else "application/octet-stream",
        headers={
            "Content-Security-Policy": "default-src 'none'; sandbox",
            "Cache-Control": "private, no-store",
        },
    )
