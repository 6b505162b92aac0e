from django.db import models
from django.utils import timezone

from accounts.models.people import Member
from core.db.fields import Record


class Scope(models.TextChoices):
    GATEWAY = "gateway", "MCP gateway"
    API = "api", "REST API"
    APPROVE = "approve", "Deciding approvals"
    KNOWLEDGE = "knowledge", "Filling knowledge bases"
    BUILD = "build", "Drafting agents and workflows"
    AUDIT = "audit", "Reading the audit feed"


class TokenQuerySet(models.QuerySet["Token"]):
    def live(self) -> "TokenQuerySet":
        return self.filter(revoked_at=None, expires_at__gt=timezone.now())


class Token(Record):
    """What a JWT stands for. The JWT itself is shown once and never stored."""

    member = models.ForeignKey(Member, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    scope = models.CharField(max_length=10, choices=Scope)
    # The only tool set that it reaches. A bare id, so that deleting the set leaves it nothing.
    tool_set_id = models.UUIDField(null=True, editable=False)
    # False for one that was made before Coworker, which would give it all of its member's tools.
    reaches_coworker = models.BooleanField(default=True, editable=False)
    expires_at = models.DateTimeField()
    revoked_at = models.DateTimeField(null=True, editable=False)
    last_used_at = models.DateTimeField(null=True, editable=False)

    objects = TokenQuerySet.as_manager()

    class Meta:
        ordering = ["-created_at"]

    def __str__(self) -> str:
        return self.name

    @property
    def organization_id(self) -> object:
        return self.member.organization_id

    @property
    def rate_key(self) -> str:
        return f"token.{self.pk}"
