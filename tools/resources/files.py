"""The files of filestores and the documents of knowledge bases."""

import mimetypes
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from django.core.files.base import ContentFile, File
from django.db import transaction
from django.db.models import Count, QuerySet, Sum

from accounts.audit import audit
from accounts.models import Member
from core.background import send_after_commit
from core.errors import Refused
from tools.artifacts import safe_file_name
from tools.files.content import UnreadableFile
from tools.resources.actions import check_may_write, lock_for_writing
from tools.resources.knowledge.passages import (
    Reading,
    check_format,
    keep_citations,
    read_passages,
    store_passages,
)
from tools.resources.models import Indexing, Kind, Passage, Resource, StoredFile

MAX_FILE_BYTES = 50_000_000
MAX_FILES = 1_000
MAX_TOTAL_BYTES = 2_000_000_000


def save_file(
    member: Member,
    resource: Resource,
    name: str,
    content: bytes | File,
    writing: Callable[[], AbstractContextManager[Any]] = transaction.atomic,
    encoding: str = "",
) -> StoredFile:
    """Store a file in place of any of that name. Raises `Refused`, and then nothing changes.

    Call it outside a transaction, as the storage may be across a network.
    """
    name = safe_file_name(name)
    source = ContentFile(content) if isinstance(content, bytes) else content
    check_may_write(member, resource)
    check_size(name, source.size)
    if resource.kind == Kind.KNOWLEDGE_BASE:
        check_format(name)
    media_type = mimetypes.guess_type(name)[0] or "application/octet-stream"
    stored = StoredFile(
        resource=resource, name=name, media_type=media_type, size=source.size, encoding=encoding
    )
    stored.file.save(name, source, save=False)
    try:
        replaces = (
            resource.kind == Kind.KNOWLEDGE_BASE and resource.files.filter(name=name).exists()
        )
        earlier = _passages_of(stored).values_list("text", flat=True)
        reading = read_passages(stored, earlier) if replaces else Reading([])
        with writing():
            _add(member, stored, reading)
    except Exception as error:
        stored.file.delete(save=False)
        if isinstance(error, UnreadableFile):
            raise Refused(f"“{name}” was not replaced, and stays as it was. {error}") from None
        raise
    return stored


def check_size(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise Refused(f"“{name}” is larger than {MAX_FILE_BYTES // 1_000_000} MB.")


def _passages_of(stored: StoredFile) -> QuerySet[Passage]:
    """Of the document that has its name now."""
    return Passage.objects.filter(document__resource=stored.resource, document__name=stored.name)


def _add(member: Member, stored: StoredFile, reading: Reading) -> None:
    resource, passages = lock_for_writing(member, stored.resource), reading.passages
    if passages:
        keep_citations(passages, _passages_of(stored))
    resource.files.filter(name=stored.name).delete()
    held = resource.files.aggregate(count=Count("pk"), size=Sum("size", default=0))
    if held["count"] >= MAX_FILES or held["size"] + stored.size > MAX_TOTAL_BYTES:
        raise Refused(
            f"“{stored}” does not fit: “{resource}” holds at most {MAX_FILES:,} files "
            f"and {MAX_TOTAL_BYTES // 1_000_000:,} MB."
        )
    stored.save()
    audit(member, "file_written", resource, name=stored.name, size=stored.size)
    if resource.kind == Kind.KNOWLEDGE_BASE:
        state = Indexing.State.EMBEDDING if passages else Indexing.State.WAITING
        Indexing.objects.create(
            document=stored, state=state, passage_count=len(passages), problem=reading.problem
        )
        if passages:
            store_passages(stored, passages)
        send_after_commit("tools.resources.tasks.index_documents")


@transaction.atomic
def delete_file(member: Member, stored: StoredFile) -> None:
    resource = lock_for_writing(member, stored.resource)
    audit(member, "file_deleted", resource, name=stored.name)
    stored.delete()


def find_file(resource: Resource, name: str) -> StoredFile | None:
    name = safe_file_name(name)
    return resource.files.filter(name=name).first() or (
        resource.files.filter(name__iexact=name).first()
    )
