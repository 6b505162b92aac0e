from django.db import models
from django.db.models import Q

from accounts.models import Member, Organization
from core.db.fields import ExactJSONField, Record
from tools.calls.results import Result


class ToolCall(Record):
    """The record of one call: written before the tool runs, and again with its result."""

    class Status(models.TextChoices):
        WAITING = "waiting"
        STARTED = "started"
        SUCCEEDED = "succeeded"
        FAILED = "failed"
        REFUSED = "refused"  # it never ran
        REJECTED = "rejected"  # a person said no, or nobody said yes in time
        UNKNOWN = "unknown", "Outcome unknown"
        CANCELLED = "cancelled"

    class Problem(models.TextChoices):
        TOOL = "tool"
        ARGUMENTS = "arguments"
        CONNECTION = "connection"

    UNFINISHED = (Status.WAITING, Status.STARTED)

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="+", db_index=False)
    member = models.ForeignKey(Member, models.CASCADE, related_name="+", db_index=False)
    surface = models.CharField(max_length=20)
    job = models.CharField(max_length=80)
    # Unique in the job. A call made by another call has the key `<its parent's key>/…`.
    key = models.CharField(max_length=400)

    name = models.CharField(max_length=320)
    title = models.CharField(max_length=320)
    arguments = ExactJSONField(default=dict)
    # Not a foreign key: the record, and an approval bound to it, outlive the connection.
    connection_id = models.UUIDField(null=True)
    connection_name = models.CharField(max_length=100, blank=True)
    repeatable = models.BooleanField(default=False)
    # Where a tool that can be suspended keeps its place.
    checkpoint = ExactJSONField(null=True)

    status = models.CharField(max_length=10, choices=Status, default=Status.WAITING)
    problem = models.CharField(max_length=12, choices=Problem, blank=True)
    wire_result = ExactJSONField(null=True)
    # The result as models and pages get it: whole if small, else its head and an artifact.
    summary = models.TextField(blank=True)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    # For a call outside a run. What a caller who has no key finds it by again, once it waits:
    digest = models.CharField(max_length=64, null=True)  # noqa: DJ001
    # and until when the process that is making it counts as alive.
    leased_until = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["job", "key"], name="call_key"),
            models.UniqueConstraint(
                fields=["digest"], condition=Q(digest__isnull=False), name="call_digest"
            ),
        ]
        indexes = [
            models.Index(fields=["organization", "surface", "-created_at"]),
            models.Index(fields=["member", "surface", "-created_at"]),
            models.Index(fields=["status"], condition=Q(finished_at=None), name="unfinished_calls"),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def is_finished(self) -> bool:
        return self.status not in self.UNFINISHED

    @property
    def is_error(self) -> bool:
        return self.is_finished and self.status != self.Status.SUCCEEDED

    @property
    def parent_key(self) -> str:
        return self.key.rpartition("/")[0]

    @property
    def result(self) -> Result:
        return Result(self.wire_result)
