"""Conversations, runs, their numbered events and their model turns."""

from datetime import datetime
from decimal import Decimal

from django.conf import settings
from django.db import models
from django.db.models import Exists, OuterRef, Q

from accounts.models import Level, Member, Organization, Shareable
from approvals.models import Pause, PauseQuerySet
from core.db.fields import ExactJSONField, Record
from core.money import DollarsField
from runs.keys import JOB_PREFIX
from tools.models import ToolCall

# In a run's input: a verified caller's claims. Only a trigger passes them, never a caller.
VERIFIED = "_verified"
# What can be run, by the lookup that leads to it from a run. Its managers see its runs.
RUNNABLES: dict[str, type[Shareable]] = {}


class Surface(models.TextChoices):
    CHAT = "chat"
    PREVIEW = "preview"
    API = "api", "API"
    WORKFLOW = "workflow"
    SCHEDULE = "schedule"
    WEBHOOK = "webhook"
    EMAIL = "email"
    APP_EVENT = "app_event", "App event"
    AGENT_API = "agent_api", "Agent API"
    SLACK = "slack"
    TEAMS = "teams"
    A2A = "a2a", "A2A"
    GATEWAY = "gateway"
    TEST = "test"  # an agent or a workflow on sample results


# Where a person talks to an agent, message by message.
CHATS = (Surface.CHAT, Surface.PREVIEW, Surface.SLACK, Surface.TEAMS)


class Conversation(Record):
    """Its content belongs to `member`, whose accounts fetched it."""

    member = models.ForeignKey(Member, models.CASCADE, related_name="conversations")
    agent = models.ForeignKey(
        "agents.Agent", models.SET_NULL, null=True, related_name="conversations"
    )
    surface = models.CharField(max_length=20, choices=Surface)
    # Who is talking, where many people run as one member.
    participant = models.CharField(max_length=320, blank=True)
    title = models.CharField(max_length=100, blank=True)
    # The connection that the person chose, by server id.
    picks = ExactJSONField(default=dict)
    # Spares the calls of all other conversations a query.
    has_replaced_runs = models.BooleanField(default=False, db_default=False)
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        ordering = ["-updated_at"]
        indexes = [models.Index(fields=["member", "surface", "-updated_at"])]

    def __str__(self) -> str:
        return self.title or "New chat"

    @property
    def scope(self) -> str:
        """Names its artifacts' scope, and the group that is notified when it changes."""
        return f"conversation.{self.pk}"


class RunQuerySet(models.QuerySet["Run"]):
    def unfinished(self) -> "RunQuerySet":
        return self.filter(status__in=Run.UNFINISHED)

    def current(self) -> "RunQuerySet":
        """Without the runs that an edit or "Try again" has replaced."""
        return self.filter(replaced_at=None)

    def visible_to(self, member: Member) -> "RunQuerySet":
        """Runs whose summary `member` may see. Only the run-as member may see their content."""
        runs = self.filter(organization=member.organization_id)
        if member.is_admin:
            return runs
        visible = Q(run_as=member)
        for lookup, model in RUNNABLES.items():
            visible |= Q(**{f"{lookup}__in": model.objects.restrict(member, Level.MANAGE)})
        return runs.filter(visible)

    def claimable(self) -> "RunQuerySet":
        """Queued runs that are next in their conversation."""
        earlier = Run.objects.unfinished().filter(
            conversation=OuterRef("conversation"), position__lt=OuterRef("position")
        )
        return self.filter(~Exists(earlier), status=Run.Status.QUEUED)


class Run(Record):
    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        WAITING = "waiting"
        SUCCEEDED = "succeeded"
        FAILED = "failed"
        CANCELLED = "cancelled"

    UNFINISHED = (Status.QUEUED, Status.RUNNING, Status.WAITING)

    organization = models.ForeignKey(Organization, models.CASCADE, related_name="+", db_index=False)
    run_as = models.ForeignKey(Member, models.CASCADE, related_name="runs", db_index=False)
    started_by = models.CharField(max_length=320)
    surface = models.CharField(max_length=20, choices=Surface)
    # Opaque here: the trigger that started it, whose share it counts against.
    source = models.UUIDField(null=True)
    # Whether someone is there to answer a question or to connect an account.
    attended = models.BooleanField(default=True)

    # The name under which the code that carries it out is registered.
    program = models.CharField(max_length=20, default="agent")
    title = models.CharField(max_length=100)
    agent = models.ForeignKey(
        "agents.Agent", models.SET_NULL, null=True, related_name="runs", db_index=False
    )
    version = models.ForeignKey("agents.AgentVersion", models.SET_NULL, null=True, related_name="+")
    conversation = models.ForeignKey(Conversation, models.SET_NULL, null=True, related_name="runs")
    position = models.PositiveIntegerField(default=0)
    # When an edit or "Try again" took it out of its conversation's history.
    replaced_at = models.DateTimeField(null=True)
    # Every run from this position up to its own has been replaced.
    replaces_from = models.PositiveIntegerField(null=True)
    # The language model that the person chose. Not a foreign key, so that none takes its place.
    chosen_model = models.UUIDField(null=True)

    # Connections chosen before it began, by server id.
    picks = ExactJSONField(default=dict)
    # For a run on lent credentials: the versions that the lender accepted, by toolset key.
    versions = ExactJSONField(null=True)
    input = ExactJSONField(default=dict)
    # Set if others than its person wrote the input: the texts that may still name a destination.
    trusted_input = ExactJSONField(null=True)
    output = ExactJSONField(null=True)
    error = models.TextField(blank=True)
    status = models.CharField(max_length=10, choices=Status, default=Status.QUEUED)

    lease = models.UUIDField(null=True)
    # While it runs, when its lease lapses; while it is queued, when its message counts as lost;
    # while it waits, when it goes on at the latest.
    due_at = models.DateTimeField(null=True)
    # Set by a decision, so that one made while the run is still running is not missed.
    wake_requested = models.BooleanField(default=False)
    lapses = models.PositiveSmallIntegerField(default=0)

    event_count = models.PositiveIntegerField(default=0)
    input_tokens = models.PositiveBigIntegerField(default=0)
    output_tokens = models.PositiveBigIntegerField(default=0)
    # What its models' turns cost so far. None once the cost of any one is unknown.
    cost_usd = DollarsField(null=True, default=Decimal(0))
    active_seconds = models.FloatField(default=0)
    finished_at = models.DateTimeField(null=True)

    objects = RunQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["organization", "-created_at"]),
            models.Index(fields=["organization", "status", "-created_at"]),
            models.Index(fields=["organization", "surface", "-created_at"]),
            models.Index(fields=["run_as", "-created_at"]),
            models.Index(fields=["agent", "-created_at"]),
            models.Index(fields=["agent", "run_as", "-created_at"]),
            models.Index(fields=["status", "due_at"]),
            models.Index(fields=["finished_at"]),
        ]

    def __str__(self) -> str:
        return self.title

    @property
    def job(self) -> str:
        """How call records and pauses refer to it."""
        return f"{JOB_PREFIX}{self.pk}"

    @property
    def scope(self) -> str:
        return f"conversation.{self.conversation_id}" if self.conversation_id else self.job

    @property
    def is_finished(self) -> bool:
        return self.status not in self.UNFINISHED

    @property
    def waits_until(self) -> datetime | None:
        """The end of the Wait, or of the pause before a retry, that it is in."""
        return self.due_at if self.status == self.Status.WAITING else None

    @property
    def seconds_left(self) -> float:
        """Waiting does not count against the time limit."""
        return settings.PINKFISH_RUN_SECONDS - self.active_seconds

    @property
    def warnings(self) -> list[str]:
        found = self.events.filter(kind=Event.Kind.WARNING).values_list("data", flat=True)
        return [data["text"] for data in found]

    def calls(self) -> models.QuerySet[ToolCall]:
        return ToolCall.objects.filter(job=self.job)

    def pauses(self) -> PauseQuerySet:
        return Pause.objects.filter(job=self.job)


class Event(models.Model):
    class Kind(models.TextChoices):
        STATUS = "status"  # status, error; cause of a failure; until, of a timed wait
        TEXT = "text"  # turn, text: the next piece of a model's turn
        RESTART = "restart"  # turn, reason: the turn's text so far is void
        CALL = "call"  # key, status: a ToolCall changed
        PAUSE = "pause"  # id, key, status: a Pause opened or was settled
        SKIP = "skip"  # key, reason: a workflow's step made no call
        WARNING = "warning"  # text: what the person should know, though the run goes on

    run = models.ForeignKey(Run, models.CASCADE, related_name="events", db_index=False)
    number = models.PositiveIntegerField()
    kind = models.CharField(max_length=10, choices=Kind)
    data = ExactJSONField(default=dict)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint(fields=["run", "number"], name="event_number")]

    def __str__(self) -> str:
        return f"{self.number} {self.kind}"


class Turn(models.Model):
    """One finished turn of a model. Its calls have the keys `<its key>.0`, `<its key>.1`, …"""

    run = models.ForeignKey(Run, models.CASCADE, related_name="turns", db_index=False)
    # "" for the run's own agent; for a delegated one, the key of the call to it.
    thread = models.CharField(max_length=400, blank=True)
    number = models.PositiveIntegerField()
    reply = ExactJSONField()

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint(fields=["run", "thread", "number"], name="turn_key")]

    def __str__(self) -> str:
        return self.key

    @property
    def key(self) -> str:
        return f"{self.thread}/{self.number}" if self.thread else str(self.number)
