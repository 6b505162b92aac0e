"""Asking for a server's tools to be listed again, without waiting for it."""

from typing import Any

from django.dispatch import receiver

from accounts.sharing import is_shared_with, share_changed
from connections.models import Connection, Server
from connections.signals import connection_ready
from core.background import send_after_commit
from tools.tasks import sync_tools


def request_sync(server: Server) -> None:
    # Should the message be lost, the clock finds the server by this.
    Server.objects.filter(pk=server.pk).update(synced_at=None)
    send_after_commit(sync_tools.name, str(server.pk))


@receiver(connection_ready)
def sync_with_new_credentials(connection: Connection, **_: Any) -> None:
    # An outside caller's account never lists tools for the organization.
    if not (connection.owner and connection.owner.is_outside):
        request_sync(connection.server)


@receiver(share_changed, sender=Connection)
def sync_with_shared_connection(target: Connection, **_: Any) -> None:
    """Shared with everyone, it may be the first account that can list the tools."""
    if target.server.sync_error and is_shared_with(target, target.organization):
        request_sync(target.server)
