from datetime import datetime, timedelta

from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from accounts.audit import SYSTEM
from accounts.models import Member, Organization
from accounts.models.people import is_active_member
from core.db.fields import ExactJSONField, Record

TIME_TO_DECIDE = timedelta(hours=24)
# A visible chat reports every 15 seconds. After this long without a report, nobody is watching.
UNWATCHED_AFTER = timedelta(seconds=45)
# In `details`: it was pending in a restored backup, so it may have been decided before.
RESTORED = "restored"


def decision_deadline() -> datetime:
    return timezone.now() + TIME_TO_DECIDE


def unwatched_from() -> datetime:
    return timezone.now() + UNWATCHED_AFTER


class PauseQuerySet(models.QuerySet["Pause"]):
    def pending(self, now: datetime | None = None) -> "PauseQuerySet":
        """An overdue pause is not pending, whether or not the sweep has come by."""
        return self.filter(status=Pause.Status.PENDING, expires_at__gt=now or timezone.now())

    def overdue(self) -> "PauseQuerySet":
        return self.filter(status=Pause.Status.PENDING, expires_at__lte=timezone.now())

    def approvals(self) -> "PauseQuerySet":
        return self.filter(kind=Pause.Kind.APPROVAL)

    def visible_to(self, member: Member) -> "PauseQuerySet":
        """The run-as member sees their own, even where someone else decides."""
        named = Pause.approvers.through.objects.filter(member=member.pk).values("pause")
        return self.filter(
            is_active_member(pk=member.pk),
            Q(member=member.pk) | Q(pk__in=named),
            organization=member.organization_id,
        )

    def with_people(self) -> "PauseQuerySet":
        return self.select_related("member__user").prefetch_related("approvers__user")

    def for_decider(self, member: Member) -> "PauseQuerySet":
        """Those that are `member`'s to decide: the named approvers', or else the run-as's."""
        approvers = Pause.approvers.through.objects.filter(pause=OuterRef("pk"))
        return self.filter(
            is_active_member(pk=member.pk),
            Exists(approvers.filter(member=member.pk)) | (Q(member=member.pk) & ~Exists(approvers)),
            organization=member.organization_id,
        )

    def pending_for(self, member: Member, now: datetime | None = None) -> "PauseQuerySet":
        """Pending and visible. Every page asks, and the union spares it other people's rows."""
        pending = Pause.objects.filter(status=Pause.Status.PENDING).order_by()
        own = pending.filter(member=member.pk).values("pk")
        named = pending.filter(approvers=member.pk).values("pk")
        return self.filter(pk__in=own.union(named)).pending(now).visible_to(member)

    def to_approve_by(self, member: Member, now: datetime | None = None) -> "PauseQuerySet":
        return self.pending_for(member, now).approvals().for_decider(member)


class Pause(Record):
    """Something that waits for a person.

    `details` holds, for an approval: tool, server, arguments, connection, why, via, by_step (its
    approvers are a step's), destinations and sends_to (the keys of those that it is asked about,
    and where they came from), and the member ids not_by (who may not decide) and then (who is asked
    next), and consent (what Coworker may use once the run-as member approves); for a question:
    question and either options or form; for a connection: server, server_id, choices, reconnect.
    """

    class Kind(models.TextChoices):
        APPROVAL = "approval"
        QUESTION = "question"
        CONNECTION = "connection"
        TEST = "test"  # a workflow's test has stopped before a write

    class Status(models.TextChoices):
        PENDING = "PENDING"
        APPROVED = "APPROVED"
        REJECTED = "REJECTED"
        EXPIRED = "EXPIRED"
        ANSWERED = "ANSWERED"

    # No index: SQLite would prefer it to the narrower ones, and read the whole organization.
    organization = models.ForeignKey(Organization, models.CASCADE, related_name="+", db_index=False)
    member = models.ForeignKey(Member, models.CASCADE, related_name="pauses")  # the run-as
    kind = models.CharField(max_length=12, choices=Kind)
    # Opaque here: the job that waits, and the call within it.
    job = models.CharField(max_length=80)
    key = models.CharField(max_length=400)
    # Opaque here: what an approval is bound to, or which server needs a connection.
    subject = models.CharField(max_length=80, blank=True)
    title = models.CharField(max_length=300)
    details = ExactJSONField(default=dict)

    approvers = models.ManyToManyField(Member, blank=True, related_name="+")
    allow_public_access = models.BooleanField(default=False)
    expires_at = models.DateTimeField(default=decision_deadline)
    # When the deciders are mailed, unless one of them is watching. Empty once they have been.
    email_due_at = models.DateTimeField(null=True, default=unwatched_from)
    # When they are mailed once more. Empty if they will not be.
    remind_at = models.DateTimeField(null=True)
    reminded = models.BooleanField(default=False)
    emailed = models.ManyToManyField(Member, blank=True, related_name="+")

    status = models.CharField(max_length=10, choices=Status, default=Status.PENDING)
    answer = ExactJSONField(null=True)
    reason = models.TextField(blank=True)
    decided_by = models.CharField(max_length=254, blank=True)
    decided_at = models.DateTimeField(null=True, blank=True)
    # Why a call that was approved did not run.
    not_run = models.TextField(blank=True)

    # Opaque here: the tool and the chat that its decider may allow. Empty if that is not offered.
    chat_key = models.CharField(max_length=64, blank=True)
    allows_chat = models.BooleanField(default=False)

    objects = PauseQuerySet.as_manager()

    class Meta:
        ordering = ["created_at"]
        verbose_name = "approval"
        indexes = [
            models.Index(fields=["job", "key"]),
            models.Index(fields=["expires_at"], condition=Q(status="PENDING"), name="pause_expiry"),
            models.Index(fields=["member", "status"]),
            models.Index(fields=["member", "-created_at"]),
            models.Index(fields=["chat_key"], condition=Q(allows_chat=True), name="pause_chat"),
        ]

    def __str__(self) -> str:
        return self.title

    @property
    def state(self) -> str:
        """The status as it is now, even if the sweep is late."""
        if self.status == self.Status.PENDING and self.expires_at <= timezone.now():
            return self.Status.EXPIRED
        return self.status

    @property
    def is_pending(self) -> bool:
        return self.state == self.Status.PENDING

    @property
    def is_open_to_its_thread(self) -> bool:
        """Whether anyone in its chat thread may decide. The person who asked is there too."""
        return self.allow_public_access and not self.details.get("not_by")

    @property
    def outcome(self) -> str:
        match self.state:
            case self.Status.REJECTED if self.decided_by == SYSTEM:
                return "Cancelled"
            case self.Status.REJECTED if self.kind != self.Kind.APPROVAL:
                return "Declined"
            case self.Status.ANSWERED if self.kind == self.Kind.TEST:
                return {"run": "Run", "skip": "Skipped"}.get(self.answer["choice"], "Sample used")
            case self.Status.ANSWERED if self.kind == self.Kind.CONNECTION:
                return "Connected"
        return self.state.capitalize()

    @property
    def not_run_notice(self) -> str:
        return self.not_run and f"The call did not run. {self.not_run}"

    @property
    def decider(self) -> str:
        """Who decided, if a person did."""
        return "" if self.decided_by == SYSTEM else self.decided_by

    def deciders(self) -> list[Member]:
        """Those for whom `for_decider` finds it."""
        return [
            member
            for member in self.approvers.all() or [self.member]
            if member.is_active
            and member.user.is_active
            and member.organization_id == self.organization_id
        ]
