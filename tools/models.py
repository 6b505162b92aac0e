import uuid
from typing import Any

from django.db import models
from django.db.models import Q

from accounts.models import Member, Organization
from approvals.rules import Rule
from connections.models import Server
from core.db.fields import ExactJSONField, Record
from core.db.stored_files import FileRecord
from tools.calls.results import Result

MAX_TOOL_NAME_LENGTH = 256


class Approval(models.TextChoices):
    NONE = "none", "Runs without asking"
    REQUIRED = "required", "Needs approval"
    PUBLIC = "public", "Needs approval, also by public link"


class SetBy(models.TextChoices):
    """Where a tool's approval comes from."""

    DEFAULT = "default", "From the server’s hints"
    PERSON = "person", "Set by an admin"
    ADDRESS = "address", "An admin’s rule for this address"


def is_harmless(annotations: dict[str, Any]) -> bool:
    """Whether its server says that a tool is read-only or not destructive.

    MCP takes a tool with no hint to be destructive. Hints that contradict each other count so too.
    """
    destructive = annotations.get("destructiveHint")
    return destructive is False or (destructive is None and annotations.get("readOnlyHint") is True)


def default_approval(annotations: dict[str, Any]) -> str:
    return Approval.NONE if is_harmless(annotations) else Approval.REQUIRED


class ToolSetting(models.Model):
    name = models.CharField(max_length=MAX_TOOL_NAME_LENGTH)
    enabled = models.BooleanField("on", default=True)
    approval = models.CharField(max_length=10, choices=Approval, default=Approval.NONE)
    approvers = models.ManyToManyField(
        Member, blank=True, related_name="+", help_text="With none, the run-as member decides."
    )
    # The fields of its `Rule`.
    when = models.TextField(blank=True, default="")
    expires_in = models.DurationField(null=True, blank=True)
    by_others = models.BooleanField(default=False)
    # The arguments that an admin marked as saying where data goes, such as "body.channel".
    destinations = ExactJSONField(default=list)

    class Meta:
        abstract = True

    @property
    def rule(self) -> Rule:
        return Rule(self.when, self.expires_in, self.by_others)


class ServerTool(ToolSetting):
    server = models.ForeignKey(Server, models.CASCADE, related_name="tools")
    title = models.CharField(max_length=200, blank=True)
    description = models.TextField(blank=True)
    input_schema = ExactJSONField(default=dict)
    output_schema = ExactJSONField(null=True)
    annotations = ExactJSONField(default=dict)
    operation = ExactJSONField(null=True)  # of a REST API's tool: how to make its request
    # A tool that its server stops listing keeps its row, so that it returns with its settings.
    listed = models.BooleanField(default=True)
    set_by = models.CharField(max_length=10, choices=SetBy, default=SetBy.DEFAULT, editable=False)

    class Meta:
        ordering = ["id"]
        verbose_name = "tool"
        constraints = [models.UniqueConstraint(fields=["server", "name"], name="tool_name")]
        # Each discovery reads these few.
        indexes = [
            models.Index(fields=["server"], condition=models.Q(enabled=False), name="tool_off")
        ]

    def __str__(self) -> str:
        return f"{self.server.slug}_{self.name}"

    @property
    def request(self) -> str:
        """The method and path of a REST API's tool; empty for any other."""
        return f"{self.operation['method']} {self.operation['path']}" if self.operation else ""

    @property
    def marked_as(self) -> str:
        if self.annotations.get("destructiveHint") is True:
            return "Destructive"
        if self.annotations.get("readOnlyHint") is True:
            return "Read-only"
        return "Not destructive" if is_harmless(self.annotations) else "Not marked"

    @property
    def organization_id(self) -> uuid.UUID:
        return self.server.organization_id


class ToolChange(models.Model):
    """How a server changed a tool since one audience last marked its changes as seen."""

    class Audience(models.TextChoices):
        ADMINS = "admins"
        MANAGERS = "managers"  # the owner, and whoever else manages the server

    tool = models.ForeignKey(ServerTool, models.CASCADE, related_name="+", db_index=False)
    audience = models.CharField(max_length=8, choices=Audience)
    # Oldest first, each with `at`, `before` and `count`: see tools/servers/changes.py.
    steps = ExactJSONField(default=list)
    changed_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["tool", "audience"], name="tool_change")]

    def __str__(self) -> str:
        return str(self.tool)


class AddressRule(ToolSetting):
    """The strictest that admins set on a tool at one address. It outlives the servers there."""

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="+")
    address = models.TextField()  # from `normalize_address`, or with no name `request_address`


class EmbeddedToolSetting(ToolSetting):
    """An organization's setting for an embedded tool, by its public name."""

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="+")

    class Meta:
        verbose_name = "embedded tool"
        constraints = [
            models.UniqueConstraint(fields=["organization", "name"], name="embedded_tool_name")
        ]

    def __str__(self) -> str:
        return self.name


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
    # The gateway token that made it, by the name that it had then.
    token_name = models.CharField(max_length=100, blank=True, default="")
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
    # Whether its tool may change something, even if that is safe to repeat.
    writes = models.BooleanField(default=False)
    # Where a tool that can be suspended keeps its place.
    checkpoint = ExactJSONField(null=True)

    status = models.CharField(max_length=10, choices=Status, default=Status.WAITING)
    problem = models.CharField(max_length=12, choices=Problem, blank=True)
    # Set if it failed in a way that may pass: the seconds that its server asked for, or 0.
    retry_after = models.FloatField(null=True)
    wire_result = ExactJSONField(null=True)
    # The result as models and pages get it: whole if small, else its head and an artifact.
    summary = models.TextField(blank=True)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    # Its place in the audit feed, from when that first meets it. Each new outcome gets a new one.
    feed_position = models.BigIntegerField(null=True)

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
            models.Index(
                fields=["job", "name"],
                condition=Q(checkpoint__isnull=False),
                name="calls_under_way",
            ),
            models.Index(
                fields=["member", "created_at"], condition=Q(status="unknown"), name="unknown_calls"
            ),
            models.Index(
                fields=["organization", "feed_position", "finished_at"],
                condition=Q(finished_at__isnull=False),
                name="calls_in_feed",
            ),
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
    def public_name(self) -> str:
        """Its tool, for others than its member. An unknown name is whatever the caller typed."""
        return "(unavailable)" if self.problem == self.Problem.TOOL else self.name

    @property
    def parent_key(self) -> str:
        return self.key.rpartition("/")[0]

    @property
    def result(self) -> Result:
        return Result(self.wire_result)


class Consent(models.Model):
    """A member's answer when Coworker asked whether it may use a colleague's thing."""

    member = models.ForeignKey(Member, models.CASCADE, related_name="consents")
    subject = models.CharField(max_length=80)  # `<kind>:<id>`
    # Of the owner and the address that it was given for.
    fingerprint = models.CharField(max_length=64, blank=True)
    is_given = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["subject", "member"], name="one_consent")]

    def __str__(self) -> str:
        return self.subject


class Artifact(FileRecord):
    """A file that belongs to a run-as member, within one scope such as a conversation."""

    FOLDER = "artifacts"

    member = models.ForeignKey(Member, models.CASCADE, related_name="artifacts")
    scope = models.CharField(max_length=80, db_index=True)
    # The tool call that made it, if one did.
    call = models.ForeignKey("tools.ToolCall", models.SET_NULL, null=True, related_name="artifacts")

    class Meta:
        ordering = ["created_at"]
