import mimetypes
import re
from email.message import EmailMessage
from functools import partial
from pathlib import PurePosixPath
from typing import Annotated, Any

import httpx2
from pydantic import Field

from core.stages import in_thread
from tools.artifacts import MAX_ARTIFACT_BYTES, NAMES_ARTIFACT
from tools.calls.context import Call, ToolError
from tools.calls.results import Result
from tools.embedded.analysis import TableName, make_call_file
from tools.embedded.call_files import describe_file, find_artifact, keep_file, visible_artifacts
from tools.embedded.fetching import fetch
from tools.embedded.paging import EncodingArgument, Offset, file_page, list_page, page_picture
from tools.embedded.service import Service
from tools.files.writing.formats import Rows

MAX_URL_LENGTH = 8_000

service = Service(
    "artifacts",
    "Artifacts",
    "Write and read the files of a chat: text, CSV, spreadsheets and documents.",
    locked=True,
)


@service.tool("Write Artifact")
def write_artifact(
    call: Call,
    name: Annotated[str, Field(min_length=1, max_length=200)],
    content: str | None = None,
    rows: Rows | TableName | dict[str, Rows | TableName] | None = None,
) -> dict[str, Any]:
    """Make a document to download: text, .docx (Word) or .pptx (slides) from Markdown content, or
    a .csv or .xlsx spreadsheet from rows (header first; or an artifact; or {sheet: rows})."""
    return keep_file(call, name, *make_call_file(call, name, content, rows))


@service.tool("Read Artifact", read_only=True)
def read_artifact(
    call: Call,
    artifact: Annotated[str, Field(min_length=1, max_length=300, json_schema_extra=NAMES_ARTIFACT)],
    offset: Offset = 0,
    encoding: EncodingArgument = "",
    raw_html: bool = False,
    page_image: Annotated[int | None, Field(ge=1)] = None,
) -> dict[str, Any] | Result:
    """Read an attachment or artifact by id or name."""
    found = find_artifact(call, artifact)
    if page_image:
        return page_picture(call, found, page_image)
    return file_page(call, found, offset, encoding, raw_html, id=str(found.pk))


@service.tool("List Artifacts", read_only=True)
def list_artifacts(call: Call, offset: Offset = 0) -> dict[str, Any]:
    """List attachments and artifacts."""
    return list_page("artifacts", visible_artifacts(call), offset, partial(describe_file, call))


@service.tool("Write Artifact from URL", open_world=True)
async def write_artifact_from_url(
    call: Call,
    url: Annotated[str, Field(max_length=MAX_URL_LENGTH)],
    name: Annotated[str | None, Field(max_length=200)] = None,
) -> dict[str, Any]:
    """Download a URL or web page as an artifact."""
    if not re.match(r"\s*https?://", url, re.IGNORECASE):
        raise ToolError("The address must start with https:// or http://.")
    response = await fetch(url.strip(), "The address", MAX_ARTIFACT_BYTES)
    if not response.is_success:
        raise ToolError(f"The address answered with HTTP {response.status_code}.")
    content_type = response.headers.get("content-type", "")
    name = name or _download_name(response, content_type.partition(";")[0].strip().lower())
    address = str(response.url.copy_with(userinfo=b"", query=None, fragment=None))
    return await in_thread(keep_file, call, name, response.content, content_type, address)


def _download_name(response: httpx2.Response, media_type: str) -> str:
    headers = EmailMessage()
    headers["content-disposition"] = response.headers.get("content-disposition", "inline")
    path = PurePosixPath(headers.get_filename() or response.url.path)
    extension = "" if path.suffix else mimetypes.guess_extension(media_type) or ""
    return (path.name or "download") + extension
