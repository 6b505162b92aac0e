"""Shares of a connection that hold only through one agent, or only until a date.

They are not Run grants: the access check knows nothing of them, and only the resolver gives
them any effect.
"""

import uuid
from datetime import date
from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from accounts.models import Member, Organization, Team
from connections.models.connection import Connection
from core.db.fields import Record


class NarrowShareQuerySet(models.QuerySet["NarrowShare"]):
    def in_force(self, today: date | None = None) -> Self:
        return self.filter(Q(until=None) | Q(until__gte=today or timezone.now().date()))


class NarrowShare(Record):
    connection = models.ForeignKey(Connection, models.CASCADE, related_name="narrow_shares")
    # With neither, it is for the whole organization.
    member = models.ForeignKey(Member, models.CASCADE, null=True, related_name="+")
    team = models.ForeignKey(Team, models.CASCADE, null=True, related_name="+")
    # Opaque here: the agent, as `agent:<id>`. Empty: the share is limited by its date alone.
    through = models.CharField(max_length=80, blank=True, db_index=True)
    through_name = models.CharField(max_length=100, blank=True)
    until = models.DateField(null=True)  # the last day, in UTC

    objects = NarrowShareQuerySet.as_manager()

    class Meta:
        ordering = ["created_at"]

    def __str__(self) -> str:
        return f"{self.connection} for {self.audience}"

    @property
    def audience(self) -> Member | Team | Organization:
        return self.member or self.team or self.connection.organization

    @property
    def organization_id(self) -> uuid.UUID:
        return self.connection.organization_id

    @property
    def has_ended(self) -> bool:
        return self.until is not None and self.until < timezone.now().date()


class AcceptedVersion(models.Model):
    """A version that a narrow share covers, for as long as `member` manages the connection."""

    share = models.ForeignKey(NarrowShare, models.CASCADE, related_name="accepted")
    version = models.CharField(max_length=80)  # opaque here
    member = models.ForeignKey(Member, models.CASCADE, related_name="+")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["share", "version", "member"], name="accepted_version")
        ]
