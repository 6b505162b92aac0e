from typing import Any

from django.db import models
from guardian.models import GroupObjectPermissionBase, UserObjectPermissionBase

from accounts.models import Level, Member, Shareable
from core.db.fields import ExactJSONField, Record
from core.db.stored_files import FileRecord
from tools.files.encodings import PICK_AN_ENCODING
from tools.resources.datastore.rows import MAX_KEY_CHARACTERS


class Kind(models.TextChoices):
    DATASTORE = "datastore", "Datastore"
    FILESTORE = "filestore", "Filestore"
    KNOWLEDGE_BASE = "knowledge_base", "Knowledge base"


class Resource(Shareable):
    """Run reads it. Manage also writes to it, and so does Run where `run_can_write` is set."""

    RESERVED_SLUGS = frozenset({"new", "files", "passages"})

    _OF_RECORDS = frozenset(
        {"columns", "revision", "generation", "record_count", "record_size", "has_leftovers"}
    )

    kind = models.CharField(max_length=20, choices=Kind)
    description = models.TextField(blank=True, max_length=500)
    run_can_write = models.BooleanField(default=False)
    # A datastore's field names, in the order in which they first appeared.
    columns = ExactJSONField(default=list)
    # Counts the writes to its records.
    revision = models.PositiveBigIntegerField(default=0, editable=False)
    # Which of its records count. An import that replaces them fills another generation.
    generation = models.PositiveBigIntegerField(default=0, editable=False)
    record_count = models.PositiveIntegerField(default=0, editable=False)
    record_size = models.PositiveBigIntegerField(default=0, editable=False)
    # Whether records of other generations wait to be deleted.
    has_leftovers = models.BooleanField(default=False, editable=False)

    def save(self, *args: Any, **kwargs: Any) -> None:
        """What describes the records is saved only by name, so that no stale copy can undo it."""
        if not self._state.adding and kwargs.get("update_fields") is None:
            names = {each.name for each in self._meta.concrete_fields if not each.primary_key}
            kwargs["update_fields"] = names - self._OF_RECORDS
        super().save(*args, **kwargs)

    @property
    def records(self) -> "models.QuerySet[StoredRecord]":
        """Those of the generation that is current when the query runs."""
        current = Resource.objects.filter(pk=self.pk).order_by().values("generation")[:1]
        return self.all_records.filter(generation=models.Subquery(current))

    @property
    def key(self) -> str:
        return f"resource:{self.pk}"

    @property
    def icon(self) -> str:
        return {"datastore": "data", "filestore": "file", "knowledge_base": "book"}[self.kind]

    def is_writable_by(self, member: Member) -> bool:
        return self.allows(member, Level.RUN if self.run_can_write else Level.MANAGE)


class ResourceUserGrant(UserObjectPermissionBase):
    content_object = models.ForeignKey(Resource, models.CASCADE, related_name="user_grants")


class ResourceGroupGrant(GroupObjectPermissionBase):
    content_object = models.ForeignKey(Resource, models.CASCADE, related_name="group_grants")


class StoredRecord(models.Model):
    resource = models.ForeignKey(
        Resource, models.CASCADE, related_name="all_records", db_index=False
    )
    generation = models.PositiveBigIntegerField(default=0)
    # The datastore's revision at the record's last put. None if an import wrote it.
    revision = models.PositiveBigIntegerField(null=True)
    key = models.CharField(max_length=MAX_KEY_CHARACTERS)
    fields = ExactJSONField(default=dict)
    # The key and values in one letter case, which the two databases would each fold differently.
    words = models.TextField()
    size = models.PositiveIntegerField()

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(fields=["resource", "generation", "key"], name="record_keys")
        ]
        indexes = [
            models.Index(fields=["resource", "generation", "id"], name="record_order"),
            models.Index(
                fields=["resource", "revision"],
                condition=models.Q(revision__isnull=False),
                name="record_puts",
            ),
        ]

    def __str__(self) -> str:
        return self.key


class RecordImport(FileRecord):
    """A datastore's latest import, and how far it has come. Its file goes when it ends."""

    FOLDER = "imports"

    class State(models.TextChoices):
        READING = "reading"
        STORING = "storing"
        DONE = "done"
        FAILED = "failed"

    UNFINISHED = (State.READING, State.STORING)

    resource = models.OneToOneField(Resource, models.CASCADE, related_name="+")
    member = models.ForeignKey(Member, models.CASCADE, related_name="+")
    options = ExactJSONField(default=dict)
    # The generation that it fills. None if it adds to the current one.
    generation = models.PositiveBigIntegerField(null=True)
    state = models.CharField(max_length=10, choices=State, default=State.READING)
    total_count = models.PositiveIntegerField(default=0)
    stored_count = models.PositiveIntegerField(default=0)
    notes = ExactJSONField(default=list)
    problem = models.TextField(blank=True)
    lease = models.UUIDField(null=True)
    lease_ends_at = models.DateTimeField(null=True)
    # Claims since the last progress.
    attempts = models.PositiveSmallIntegerField(default=0)

    @property
    def is_finished(self) -> bool:
        return self.state not in self.UNFINISHED

    @property
    def added_count(self) -> int:
        """Of the records that are in the datastore even if it does not finish."""
        return self.stored_count if self.generation is None else 0

    @property
    def can_be_cancelled(self) -> bool:
        return not self.is_finished and not self.added_count


class StoredFile(FileRecord):
    """A filestore's file or a knowledge base's document. Writing it again makes a new row."""

    FOLDER = "resources"

    resource = models.ForeignKey(Resource, models.CASCADE, related_name="files")

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["resource", "name"], name="file_name")]


class Indexing(models.Model):
    """How far a knowledge base has come with one document."""

    class State(models.TextChoices):
        WAITING = "waiting"
        READING = "reading"
        EMBEDDING = "embedding"  # it can be found by its words already
        READY = "ready"
        FAILED = "failed"

    UNFINISHED = (State.WAITING, State.READING, State.EMBEDDING)

    document = models.OneToOneField(
        StoredFile, models.CASCADE, primary_key=True, related_name="indexing"
    )
    state = models.CharField(max_length=10, choices=State, default=State.WAITING, db_index=True)
    problem = models.TextField(blank=True)
    passage_count = models.PositiveIntegerField(default=0)
    embedded_count = models.PositiveIntegerField(default=0)
    # The identity of the model that made the vectors; empty while there are none.
    embedder = models.CharField(max_length=32, blank=True)
    lease = models.UUIDField(null=True)
    lease_ends_at = models.DateTimeField(null=True)
    # Claims since the last progress.
    attempts = models.PositiveSmallIntegerField(default=0)

    @property
    def is_finished(self) -> bool:
        return self.state not in self.UNFINISHED

    @property
    def needs_encoding(self) -> bool:
        return self.problem.endswith(PICK_AN_ENCODING)


class Passage(Record):
    document = models.ForeignKey(StoredFile, models.CASCADE, related_name="passages")
    number = models.PositiveIntegerField()
    page = models.PositiveIntegerField(null=True)  # only a PDF has pages
    heading = models.TextField(blank=True)
    text = models.TextField()
    vector = models.BinaryField(null=True)

    class Meta:
        ordering = ["number"]
        constraints = [
            models.UniqueConstraint(fields=["document", "number"], name="passage_number")
        ]
