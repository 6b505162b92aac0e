from typing import Self

from django.db import models
from guardian.models import GroupObjectPermissionBase, UserObjectPermissionBase

from accounts.models import Level, Member, Shareable
from accounts.models.shareable import ShareableQuerySet
from connections.models.server import Server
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
