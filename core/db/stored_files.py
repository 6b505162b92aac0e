"""Rows that stand for a file in the storage. The file goes when its row does."""

from contextlib import suppress
from typing import Any, ClassVar
from uuid import uuid4

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import models, transaction
from django.db.models.signals import post_delete

from core.db.fields import Record
from core.db.locks import is_locked

BACKUP_LOCK = "backup"
# In the storage: a note for each file that waits for the end of a backup to be deleted.
POSTPONED = "to-delete"


def storage_path(row: "FileRecord", _name: str) -> str:
    return f"{row.FOLDER}/{row.pk.hex[:2]}/{row.pk.hex}"


class FileRecord(Record):
    FOLDER: ClassVar[str]

    name = models.CharField(max_length=200)
    media_type = models.CharField(max_length=120)
    size = models.PositiveBigIntegerField()
    file = models.FileField(upload_to=storage_path)
    # Of a text file, as its sender declared or a person picked it.
    encoding = models.CharField(max_length=40, blank=True, default="")
    # Of a file that was fetched, to complete its links.
    source_url = models.TextField(blank=True, default="")

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.name

    def __init_subclass__(cls) -> None:
        post_delete.connect(_delete_file, sender=cls)

    def read(self) -> bytes:
        with self.file.open("rb") as file:
            return file.read()


def _delete_file(instance: FileRecord, **_: Any) -> None:
    if instance.file:
        name = str(instance.file.name)
        transaction.on_commit(lambda: _delete_unless_backing_up(name), robust=True)


def _delete_unless_backing_up(name: str) -> None:
    """A backup that is under way may have the row, and not yet have copied its file."""
    if is_locked(BACKUP_LOCK):
        default_storage.save(f"{POSTPONED}/{uuid4().hex}", ContentFile(name.encode()))
    else:
        default_storage.delete(name)


def delete_postponed_files() -> None:
    # Listed first: a backup that begins after the check has none of their rows.
    if (notes := _list_notes()) and not is_locked(BACKUP_LOCK):
        for note in notes:
            with suppress(FileNotFoundError), default_storage.open(note) as file:
                if name := file.read().decode():
                    default_storage.delete(name)
            default_storage.delete(note)


def forget_postponed_files() -> None:
    """For a restore into the same storage, whose rows may name those files again."""
    for note in _list_notes():
        default_storage.delete(note)


def _list_notes() -> list[str]:
    try:
        return [f"{POSTPONED}/{each}" for each in default_storage.listdir(POSTPONED)[1]]
    except FileNotFoundError:
        return []
