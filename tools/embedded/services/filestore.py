from functools import partial
from typing import Annotated, Any

from pydantic import Field

from core.web.links import public_url
from tools.calls.context import Call, ToolError
from tools.calls.results import Result
from tools.embedded.analysis import make_call_file
from tools.embedded.call_files import find_artifact
from tools.embedded.paging import EncodingArgument, Offset, file_page, list_page, page_picture
from tools.embedded.service import Service
from tools.files.writing.formats import Rows
from tools.resources import files
from tools.resources.access import ResourceArgument, find_resource, has_resource_of_kind
from tools.resources.models import Kind, StoredFile

service = Service(
    "filestore",
    "Filestore",
    "List, read and write the files of a filestore, which outlast a conversation.",
    locked=True,
    offered=partial(has_resource_of_kind, Kind.FILESTORE),
)

Name = Annotated[str, Field(min_length=1, max_length=200, description="With its extension.")]


@service.tool("List Files", read_only=True)
def list_files(call: Call, offset: Offset = 0, resource: ResourceArgument = None) -> dict[str, Any]:
    """List the files in a filestore, by name."""
    stored = find_resource(call.context, Kind.FILESTORE, resource).files
    return list_page("files", stored.all(), offset, _describe)


@service.tool("Read a File", read_only=True)
def read_file(
    call: Call,
    name: Name,
    offset: Offset = 0,
    resource: ResourceArgument = None,
    encoding: EncodingArgument = "",
    raw_html: bool = False,
    page_image: Annotated[
        int | None, Field(ge=1, description="A page of a scan or picture to look at, from 1.")
    ] = None,
) -> dict[str, Any] | Result:
    """Read a file of a filestore as text: also a PDF, a Word document or a spreadsheet.

    A long file comes in pages. Call again with `nextOffset` until that is null.
    """
    stored = _find(call, resource, name)
    if page_image:
        return page_picture(call, stored, page_image)
    return file_page(call, stored, offset, encoding, raw_html)


@service.tool("Write a File", destructive=True, idempotent=True)
def write_file(
    call: Call,
    name: Name,
    content: Annotated[
        str | None, Field(description="Text. Markdown for .docx and .pptx; CSV for .csv and .xlsx.")
    ] = None,
    rows: Annotated[
        Rows | None, Field(description="A table: lists of cells, or one object a row.")
    ] = None,
    artifact: Annotated[
        str | None,
        Field(max_length=300, description="The id or name of an artifact to copy as it is."),
    ] = None,
    resource: ResourceArgument = None,
) -> dict[str, Any]:
    """Save a file in a filestore, in place of any with this name. The extension sets the format."""
    context = call.context
    filestore = find_resource(context, Kind.FILESTORE, resource)
    if artifact and (content or rows):
        raise ToolError("Give content, rows or an artifact: only one of them.")
    if artifact:
        found = find_artifact(call, artifact)
        data, encoding = found.read(), found.encoding
    else:
        data, encoding = make_call_file(call, name, content, rows)[0], "utf-8"
    writing = context.supervisor.writing
    return _describe(files.save_file(context.member, filestore, name, data, writing, encoding))


@service.tool("Delete a File", destructive=True)
def delete_file(call: Call, name: Name, resource: ResourceArgument = None) -> dict[str, Any]:
    """Delete a file from a filestore."""
    stored = _find(call, resource, name)
    with call.context.supervisor.writing():
        files.delete_file(call.context.member, stored)
    return {"deleted": stored.name}


def _find(call: Call, resource: str | None, name: str) -> StoredFile:
    filestore = find_resource(call.context, Kind.FILESTORE, resource)
    if stored := files.find_file(filestore, name):
        return stored
    raise ToolError(f'"{filestore}" has no file "{name}". List Files shows them all.')


def _describe(stored: StoredFile) -> dict[str, Any]:
    return {
        "name": stored.name,
        "size": stored.size,
        "written": stored.created_at.isoformat(timespec="seconds"),
        "url": public_url("resources:download", stored.pk),
    }
