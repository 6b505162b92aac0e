"""Long text and long lists, a page at a time."""

import base64
import json
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from django.db.models import QuerySet
from pydantic import Field

from core.db.stored_files import FileRecord
from tools.calls.context import Call, ToolError
from tools.calls.results import Result
from tools.calls.summaries import MAX_INLINE_CHARACTERS
from tools.files.content import UnreadableFile
from tools.files.formats import Format, format_of
from tools.files.reading import page_images, read_source_text, read_stored_file

LISTED_AT_ONCE = 30
HOW_TO_LOOK = "A model that can see gets a scanned page by passing its number as page_image."

Offset = Annotated[int, Field(ge=0, le=10**9, description="A nextOffset.")]
EncodingArgument = Annotated[str, Field(max_length=40)]


def file_page(
    call: Call, file: FileRecord, offset: int, encoding: str, raw_html: bool, **about: str
) -> dict[str, Any]:
    """The page of a file's text from `offset`."""
    if raw_html:
        return text_page(read_source_text(file, encoding), offset, **about, name=file.name)
    read = partial(read_stored_file, file, encoding, check=call.context.supervisor.check)
    if (content := read(ocr=False)).scanned_pages:
        about["note"] = f"Its last page is {len(content.pages)}. {HOW_TO_LOOK}"
        try:
            content = read()
        except UnreadableFile as reason:
            raise ToolError(f"{reason} {about['note']}") from None
    return text_page(content.text, offset, **about, name=file.name)


def page_picture(call: Call, file: FileRecord, number: int) -> Result:
    """A page of a PDF, or a photo, as an image in the result."""
    check = call.context.supervisor.check
    if format_of(file.name, file.media_type) not in (Format.PDF, Format.PICTURE):
        raise ToolError("Only a PDF or a picture has pages to look at. Leave out page_image.")
    if number > (count := len(read_stored_file(file, ocr=False, check=check).pages)):
        raise ToolError(f'"{file.name}" ends with page {count}.')
    [picture] = page_images(file.name, file.read(), file.media_type, [number], check=check)
    data = base64.b64encode(picture.content).decode()
    return Result({"content": [{"type": "image", "mimeType": picture.media_type, "data": data}]})


def text_page(text: str, offset: int, **about: str) -> dict[str, Any]:
    """The page of `text` from `offset`, led by the fields `about`, which include a `name`."""
    if offset > len(text):
        raise ToolError(
            f'The offset is past the end: "{about["name"]}" has {len(text):,} characters.'
        )
    length = MAX_INLINE_CHARACTERS
    while True:
        end = offset + length
        page = {
            **about,
            "text": text[offset:end],
            "nextOffset": end if end < len(text) else None,
            "totalCharacters": len(text),
        }
        # Escapes make the JSON longer than the text, and a page must not become an artifact.
        size = len(json.dumps(page, ensure_ascii=False))
        if size <= MAX_INLINE_CHARACTERS:
            return page
        length = length * MAX_INLINE_CHARACTERS // size - 1


def list_page(
    name: str, rows: QuerySet[Any], offset: int, describe: Callable[[Any], object]
) -> dict[str, Any]:
    """The page of `rows` from `offset`, each described, under the key `name`."""
    end = offset + LISTED_AT_ONCE
    return {
        name: [describe(each) for each in rows[offset:end]],
        "nextOffset": end if rows.count() > end else None,
    }
