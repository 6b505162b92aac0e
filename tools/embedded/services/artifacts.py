import mimetypes
import re
import uuid
from email.message import EmailMessage
from functools import partial
from pathlib import PurePosixPath
from typing import Annotated, Any

import httpx2
from django.db.models import QuerySet
from pydantic import Field

from core.db.fields import storable
from core.stages import in_thread
from core.web.links import public_url
from tools.artifacts import MAX_ARTIFACT_BYTES, NAMES_ARTIFACT, describe_artifact, save_artifact
from tools.calls.context import Call, ToolError
from tools.embedded.fetching import fetch
from tools.embedded.paging import AsSource, EncodingArgument, Offset, file_page, list_page
from tools.embedded.service import Service
from tools.files.writing.formats import Rows, make_file
from tools.models import Artifact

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
    rows: Rows | None = None,
) -> dict[str, Any]:
    """Make a document for the person to download. The name's extension sets the format: text, .docx
    (Word, from Markdown content), or a .csv or .xlsx spreadsheet (from rows, header first)."""
    return _save(call, name, *make_file(name, content, rows))


@service.tool("Read Artifact", read_only=True)
def read_artifact(
    call: Call,
    artifact: Annotated[str, Field(min_length=1, max_length=300, json_schema_extra=NAMES_ARTIFACT)],
    offset: Offset = 0,
    encoding: EncodingArgument = "",
    source: AsSource = False,
) -> dict[str, Any]:
    """Read an attachment or artifact of this chat, by id or name."""
    found = find_artifact(call, artifact)
    return file_page(call, found, offset, encoding, source, id=str(found.pk))


@service.tool("List Artifacts", read_only=True)
def list_artifacts(call: Call, offset: Offset = 0) -> dict[str, Any]:
    """List this chat's attachments and artifacts."""
    return list_page("artifacts", _visible_artifacts(call), offset, partial(_describe, call))


@service.tool("Write Artifact from URL", open_world=True)
async def write_artifact_from_url(
    call: Call,
    url: Annotated[str, Field(max_length=MAX_URL_LENGTH)],
    name: Annotated[str | None, Field(max_length=200)] = None,
) -> dict[str, Any]:
    """Download a URL or web page, and keep it as an artifact."""
    if not re.match(r"\s*https?://", url, re.IGNORECASE):
        raise ToolError("The address must start with https:// or http://.")
    response = await fetch(url.strip(), "The address", MAX_ARTIFACT_BYTES)
    if not response.is_success:
        raise ToolError(f"The address answered with HTTP {response.status_code}.")
    content_type = response.headers.get("content-type", "")
    name = name or _download_name(response, content_type.partition(";")[0].strip().lower())
    address = str(response.url.copy_with(userinfo=b"", query=None, fragment=None))
    return await in_thread(_save, call, name, response.content, content_type, address)


def _download_name(response: httpx2.Response, media_type: str) -> str:
    headers = EmailMessage()
    headers["content-disposition"] = response.headers.get("content-disposition", "inline")
    path = PurePosixPath(headers.get_filename() or response.url.path)
    extension = "" if path.suffix else mimetypes.guess_extension(media_type) or ""
    return (path.name or "download") + extension


def _save(
    call: Call, name: str, content: bytes, media_type: str, source_url: str = ""
) -> dict[str, Any]:
    context = call.context
    saved = save_artifact(
        context.member, context.scope, name, content, media_type, call.record, source_url
    )
    return _describe(call, saved)


def _visible_artifacts(call: Call) -> QuerySet[Artifact]:
    mine = Artifact.objects.filter(member=call.context.member, scope=call.context.scope)
    return mine.order_by("-created_at")


def find_artifact(call: Call, wanted: str) -> Artifact:
    """By id, or else the newest of that name."""
    artifacts, wanted = _visible_artifacts(call), storable(wanted).strip()
    try:
        by_id = artifacts.filter(pk=uuid.UUID(wanted)).first()
    except ValueError:
        by_id = None
    found = (
        by_id
        or artifacts.filter(name=wanted).first()
        or artifacts.filter(name__iexact=wanted).first()
    )
    if found is None:
        raise ToolError(
            f'There is no artifact "{wanted}" here. '
            "Artifacts are this chat’s attachments and downloads, and artifacts_list_artifacts "
            "shows them all. Other files need the tool of the place that keeps them."
        )
    return found


def _describe(call: Call, artifact: Artifact) -> dict[str, Any]:
    described = describe_artifact(artifact)
    # A run's page shows its files. A gateway caller has only this link to give to the person.
    if call.context.selection is None:
        described["downloadUrl"] = public_url("artifacts:download", artifact.pk)
    return described
