"""Rows that stand for a file in the storage. The file goes when its row does."""

from functools import partial
from typing import Any, ClassVar

from django.db import models, transaction
from django.db.models.signals import post_delete

from core.db.fields import Record


def storage_path(row: "FileRecord", _name: str) -> str:
    return f"{row.FOLDER}/{row.pk.hex[:2]}/{row.pk.hex}"


class FileRecord(Record):
    FOLDER: ClassVar[str]

    name = models.CharField(max_length=200)
    media_type = models.CharField(max_length=120)
    size = models.PositiveBigIntegerField()
    file = models.FileField(upload_to=storage_path)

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
        transaction.on_commit(
            partial(instance.file.storage.delete, instance.file.name), robust=True
        )
