from datetime import date
from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone
from guardian.models import GroupObjectPermissionBase, UserObjectPermissionBase

from accounts.models import Level, Member, Organization, Shareable, Team
from accounts.models.shareable import ShareableQuerySet
from connections.models.server import Server
from core.db.fields import Record
from core.secrets import SealedField


class ConnectionQuerySet(ShareableQuerySet["Connection"]):
    def in_service(self) -> Self:
        """A deactivated member's accounts serve nobody, whoever they were shared with."""
        return self.filter(owner__in=Member.identities.active())

    def restrict(self, member: Member, level: Level = Level.RUN) -> Self:
        return super().restrict(member, level).in_service()


class Connection(Shareable):
    """One account on one server."""

    CAN_CHANGE_OWNER = False

    server = models.ForeignKey(Server, models.CASCADE, related_name="connections")
    sealed_credentials = SealedField()
    # Changes whenever someone gives it other credentials, which may be another account's.
    credentials_id = models.CharField(max_length=32, blank=True, editable=False)
    # The server's address when the credentials were given.
    address = models.TextField(blank=True, editable=False)
    was_refused = models.BooleanField(default=False, editable=False)
    last_used_at = models.DateTimeField(null=True, editable=False)

    objects = ConnectionQuerySet.as_manager()  # type: ignore[misc]

    @property
    def needs_reconnect(self) -> bool:
        return (
            self.was_refused or not self.sealed_credentials or self.address != self.server.address
        )


class ConnectionUserGrant(UserObjectPermissionBase):
    content_object = models.ForeignKey(Connection, models.CASCADE, related_name="user_grants")


class ConnectionGroupGrant(GroupObjectPermissionBase):
    content_object = models.ForeignKey(Connection, models.CASCADE, related_name="group_grants")


class NarrowShareQuerySet(models.QuerySet["NarrowShare"]):
    def in_force(self, today: date | None = None) -> Self:
        return self.filter(Q(until=None) | Q(until__gte=today or timezone.now().date()))


class NarrowShare(Record):
    """A share that holds only through one agent, or only until a date.

    It is no Run grant: the access check knows nothing of it, and only the resolver gives it effect.
    """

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

    @property
    def audience(self) -> Member | Team | Organization:
        return self.member or self.team or self.connection.organization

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
