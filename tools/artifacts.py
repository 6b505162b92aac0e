import mimetypes
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

from accounts.models import Member
from core.db.stored_files import storage_path
from core.errors import Refused
from core.web.uploads import File
from tools.files.encodings import declared_in_header
from tools.models import Artifact, ToolCall

MAX_ARTIFACT_BYTES = 120_000_000

# In a schema: the tool wants a file's id here, and not its content.
NAMES_ARTIFACT: dict[str, Any] = {"format": "artifact"}
ID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_NOT_IN_NAMES = re.compile("[\x00-\x1f\x7f/\\\\\ud800-\udfff]")


@dataclass(frozen=True, kw_only=True)
class _StoredAhead(File):
    """Its content is in the storage, and waits for the row with this id."""

    pk: UUID
    path: str


def save_artifact(
    member: Member,
    scope: str,
    name: str,
    content: bytes,
    media_type: str = "",
    call: ToolCall | None = None,
    source_url: str = "",
) -> Artifact:
    """Store `content` as a file of `member` in `scope`. Raises `Refused` if it is too large."""
    artifact = _new_artifact(member, scope, name, content, media_type)
    artifact.call, artifact.source_url = call, source_url
    artifact.file.save(artifact.name, ContentFile(content))
    return artifact


def save_upload(member: Member, scope: str, file: File) -> Artifact:
    """`save_artifact`, which only adds a row if the file came from `storing_ahead`."""
    if not isinstance(file, _StoredAhead):
        return save_artifact(member, scope, file.name, file.content, file.media_type)
    artifact = _new_artifact(member, scope, file.name, file.content, file.media_type)
    artifact.pk, artifact.file = file.pk, file.path
    artifact.save(force_insert=True)
    return artifact


@contextmanager
def storing_ahead(files: Sequence[File]) -> Iterator[list[File]]:
    """Put the contents in the storage before a transaction, which would hold up other writers.

    Gives the files to use in their place. Those of which the block makes no artifact are removed.
    """
    stored: list[_StoredAhead] = []

    def store(file: File) -> File:
        if isinstance(file, _StoredAhead) or len(file.content) > MAX_ARTIFACT_BYTES:
            return file
        row = Artifact()
        path = default_storage.save(storage_path(row, ""), ContentFile(file.content))
        stored.append(_StoredAhead(**vars(file), pk=row.pk, path=path))
        return stored[-1]

    try:
        yield [store(each) for each in files]
    finally:
        for each in stored:
            if not Artifact.objects.filter(pk=each.pk).exists():
                default_storage.delete(each.path)


def _new_artifact(
    member: Member, scope: str, name: str, content: bytes, media_type: str
) -> Artifact:
    if len(content) > MAX_ARTIFACT_BYTES:
        raise Refused(f"A file may have at most {MAX_ARTIFACT_BYTES // 1_000_000} MB.")
    name = safe_file_name(name)
    encoding = declared_in_header(media_type) if ";" in media_type else ""
    media_type = media_type.partition(";")[0].strip().lower()
    if not re.fullmatch(r"[a-z]{1,20}/[a-z0-9.+-]{1,90}", media_type):
        media_type = mimetypes.guess_type(name)[0] or "application/octet-stream"
    return Artifact(
        member=member,
        scope=scope,
        name=name,
        media_type=media_type,
        size=len(content),
        encoding=encoding,
    )


@contextmanager
def saving_files(member: Member, scope: str, files: Sequence[File]) -> Iterator[list[Artifact]]:
    """Store all of `files` or none. If the block is refused, none is left in the storage."""
    for file in files:
        if len(file.content) > MAX_ARTIFACT_BYTES:
            raise Refused(f'"{file.name}" is larger than {MAX_ARTIFACT_BYTES // 1_000_000} MB.')
    saved = [save_upload(member, scope, each) for each in files]
    try:
        yield saved
    except Refused:
        for artifact in saved:
            artifact.file.delete(save=False)  # now, as a rollback would skip it
            artifact.delete()
        raise


def find_artifacts(member: Member, scope: str, ids: Iterable[str]) -> dict[str, Artifact]:
    """By id, those of `ids` that are files of `member` in `scope`."""
    wanted = [each for each in ids if re.fullmatch(ID, each)]
    found = Artifact.objects.filter(member=member, scope=scope, pk__in=wanted) if wanted else ()
    return {str(each.pk): each for each in found}


def describe_artifact(artifact: Artifact) -> dict[str, Any]:
    """A file as a value, for a tool's result or a workflow's input."""
    return {
        "id": str(artifact.pk),
        "name": artifact.name,
        "mediaType": artifact.media_type,
        "size": artifact.size,
    }


def is_file_object(value: Any) -> bool:
    """Whether it has the form that `describe_artifact` gives."""
    has_keys = isinstance(value, dict) and value.keys() >= {"id", "name", "mediaType", "size"}
    return has_keys and bool(re.fullmatch(ID, str(value["id"])))


def safe_file_name(name: str) -> str:
    return _NOT_IN_NAMES.sub("_", name).strip()[-200:] or "file"


def artifact_reference(name: str, artifact_id: object) -> str:
    return f'artifact "{name}" (id {artifact_id})'
