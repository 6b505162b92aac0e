import uuid
from collections.abc import AsyncIterator
from typing import IO

from asgiref.sync import sync_to_async
from django.http import FileResponse, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from accounts.access import MemberRequest
from core.db.stored_files import FileRecord
from core.errors import Refused
from tools.files.content import CSV, DOCX, IMAGES, PPTX, XLSX, UnreadableFile
from tools.files.encodings import ENCODINGS, WrongEncoding
from tools.files.reading import read_stored_file
from tools.models import Artifact

# Any other type is withheld, so that no page can load an artifact as a script or a style.
PASSIVE_TYPES = (*IMAGES, CSV, XLSX, DOCX, PPTX, "text/plain")

_ENCODINGS = {label or "utf-8": name for label, name in ENCODINGS}


@require_safe
def preview(request: MemberRequest, pk: uuid.UUID) -> HttpResponse:
    artifact = get_object_or_404(Artifact, pk=pk, member=request.member)
    download_url = reverse("artifacts:download", args=[pk])
    encoding_url = reverse("artifacts:set_encoding", args=[pk])
    return render_preview(request, artifact, download_url=download_url, encoding_url=encoding_url)


@require_POST
def set_encoding(request: MemberRequest, pk: uuid.UUID) -> HttpResponse:
    artifact = get_object_or_404(Artifact, pk=pk, member=request.member)
    Artifact.objects.filter(pk=pk).update(encoding=picked_encoding(request, artifact))
    return redirect("artifacts:preview", pk)


@require_safe
def download(request: MemberRequest, pk: uuid.UUID) -> FileResponse:
    artifact = get_object_or_404(Artifact, pk=pk, member=request.member)
    return as_download(artifact.file.open("rb"), artifact.name, artifact.media_type)


def render_preview(request: MemberRequest, file: FileRecord, **urls: str) -> HttpResponse:
    shown: dict[str, object] = {"file": file, "is_image": file.media_type in IMAGES, **urls}
    # A person may try encodings on a file, and sees its letters before keeping one.
    tried = request.GET.get("encoding", "")
    encoding = tried if tried in _ENCODINGS else file.encoding
    is_in_doubt = tried in _ENCODINGS or encoding not in ("", "utf-8")
    if not shown["is_image"]:
        try:
            shown["preview"] = read_stored_file(file, encoding, ocr=False).preview
        except UnreadableFile as reason:
            shown["problem"] = str(reason)
            is_in_doubt |= isinstance(reason, WrongEncoding)
    if is_in_doubt:
        choices = _ENCODINGS if encoding in ("", *_ENCODINGS) else _ENCODINGS | {encoding: encoding}
        shown |= {"encoding": encoding, "encodings": choices}
    return render(request, "artifacts/preview.html", shown)


def picked_encoding(request: MemberRequest, file: FileRecord) -> str:
    """The one that was posted. Raises `Refused` unless the file can be read in it."""
    if (encoding := request.POST.get("encoding", "")) not in _ENCODINGS:
        raise Refused("Pick an encoding from the list.")
    read_stored_file(file, encoding, ocr=False)
    return encoding


class _Download(FileResponse):
    block_size = 2**18

    async def __aiter__(self) -> AsyncIterator[bytes]:
        """A block at a time. Under ASGI, Django would first read all of the file."""
        blocks = iter(self)
        while block := await sync_to_async(lambda: next(blocks, b""))():
            yield block


def as_download(content: IO[bytes], name: str, media_type: str) -> FileResponse:
    return _Download(
        content,
        as_attachment=True,
        filename=name,
        content_type=media_type if media_type in PASSIVE_TYPES else "application/octet-stream",
        headers={
            "Content-Security-Policy": "default-src 'none'; sandbox",
            "Cache-Control": "private, no-store",
        },
    )
