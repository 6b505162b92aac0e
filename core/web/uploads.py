"""Files that arrive with a request."""

from collections.abc import Iterable
from dataclasses import dataclass
from io import BytesIO

from django.core.exceptions import SuspiciousOperation
from django.core.files.uploadedfile import UploadedFile
from django.core.files.uploadhandler import MemoryFileUploadHandler, TemporaryFileUploadHandler
from django.http import HttpRequest
from django.http.multipartparser import MultiPartParser, MultiPartParserError

from core.errors import InvalidInput

MULTIPART = "multipart/form-data"


class MalformedForm(InvalidInput):
    pass


@dataclass(frozen=True)
class File:
    name: str
    content: bytes
    media_type: str = ""  # empty where the name should tell it
    field: str = ""  # of the form that it came in


class FileContent(str):
    """A file's content as text or base64, for a receiver that may want the `file` itself."""

    file: File


def read_uploads(uploads: Iterable[UploadedFile], field: str = "") -> list[File]:
    # Their stated type is left out: browsers on Windows call a CSV file an Excel sheet.
    return [File(each.name or "", each.read(), field=field) for each in uploads]


def is_multipart(request: HttpRequest) -> bool:
    return request.headers.get("Content-Type", "").lower().startswith(MULTIPART)


def parse_multipart(request: HttpRequest, body: bytes) -> tuple[dict[str, list[str]], list[File]]:
    """The form's fields and files. Unlike `request.FILES`, it also reads a chunked body."""
    meta = request.META | {"CONTENT_LENGTH": len(body)}
    handlers = [MemoryFileUploadHandler(), TemporaryFileUploadHandler()]
    try:
        fields, uploads = MultiPartParser(meta, BytesIO(body), handlers).parse()
    except (MultiPartParserError, SuspiciousOperation):
        raise MalformedForm("The form is malformed, or has too many fields.") from None
    except (LookupError, UnicodeError):
        raise MalformedForm("The form’s charset is not known. Send it as UTF-8.") from None
    files = []
    for field, sent in uploads.lists():
        files += read_uploads(sent, field)
        for each in sent:
            each.close()
    # Django drops a file that breaks off without a word.
    if not body.rstrip().endswith(b"--"):
        raise MalformedForm("The form is malformed: it ends before its last boundary.")
    return dict(fields.lists()), files
