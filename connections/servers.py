from typing import Any

from django.db import transaction
from django.dispatch import Signal, receiver

from accounts.audit import SYSTEM, Actor, audit
from accounts.models import Level, Member
from accounts.sharing import (
    is_admin_or_manager,
    is_shared_with,
    require_manage,
    share,
    share_changed,
)
from connections.models import Connection, Server
from core.errors import Refused

SETTINGS = [
    *("name", "description", "url", "command", "auth", "api_key_name", "new_tool_approval"),
    *("api_key_in", "authorization_url", "token_url", "scopes"),
]
OPERATOR_ONLY = "Only the operator can say which command a server runs, and how."

# Sent inside the transaction, with `actor`, `server` and `former_url`, when an address was edited.
server_moved = Signal()


@transaction.atomic
def add_server(actor: Actor, server: Server, *, for_everyone: bool = False) -> Server:
    if server.command and isinstance(actor, Member):
        raise Refused(OPERATOR_ONLY)
    server.save()
    audit(actor, "created", server, url=server.shown_url)
    if for_everyone:
        # An admin may add a server that belongs to nobody, and so holds no Manage on it.
        share(actor if server.owner_id else SYSTEM, server, server.organization, Level.RUN)
    return server


@transaction.atomic
def change_server(actor: Actor, server: Server) -> None:
    """Save the `SETTINGS` of an edited server. With a new address, connections need renewing."""
    _require_right_to_change(actor, server)
    stored = Server.objects.select_for_update().get(pk=server.pk)
    changed = [name for name in SETTINGS if getattr(server, name) != getattr(stored, name)]
    # A command gets its key in the environment variable that `api_key_name` names.
    affects_host = {"url", "command", "auth", "api_key_name"}.intersection(changed)
    if affects_host and (server.command or stored.command) and isinstance(actor, Member):
        raise Refused(OPERATOR_ONLY)
    if not changed:
        return
    server.save(update_fields=changed)
    if server.address != stored.address:
        # The clock lists the tools of a server that was never synced.
        server.synced_at, server.sync_error = None, ""
        server.save(update_fields=["synced_at", "sync_error"])
        server_moved.send(Server, actor=actor, server=server, former_url=stored.url)
    audit(actor, "changed", server, fields=changed, url=server.shown_url)


@transaction.atomic
def delete_server(actor: Actor, server: Server) -> None:
    """Everyone's connections to it go with it."""
    _require_right_to_change(actor, server)
    for connection in server.connections.all():
        audit(actor, "deleted", connection, server=server.slug)
    audit(actor, "deleted", server)
    server.delete()


@transaction.atomic
def set_organization_account(actor: Actor, server: Server, connection: Connection | None) -> None:
    """Make everyone use `connection` unless an agent pins another. None ends that."""
    _require_right_to_change(actor, server)
    if connection:
        # The lock keeps a simultaneous unsharing from passing unnoticed.
        if not server.connections.select_for_update().filter(pk=connection.pk).first():
            raise Refused(f'That is not a connection to "{server.name}".')
        refusal = "Naming the organization account needs Manage on the connection too."
        require_manage(actor, connection, refusal)
        if not is_shared_with(connection, server.organization):
            raise Refused(f'Share "{connection.name}" with the whole organization first.')
    _store_organization_account(actor, server, connection)


@receiver(share_changed, sender=Connection)
def end_organization_account_when_unshared(target: Connection, **_: Any) -> None:
    Connection.objects.select_for_update().filter(pk=target.pk).first()
    server = Server.objects.filter(organization_account=target).first()
    if server and not is_shared_with(target, server.organization):
        _store_organization_account(SYSTEM, server, None)


def require_base_address(server: Server) -> None:
    """Raises `Refused` for a REST API that does not yet have every address that it needs."""
    if server.openapi and not all([server.url, *server.provider_urls.values()]):
        raise Refused(f"Whoever manages {server.name} must first confirm its address and sign-in.")


def _store_organization_account(
    actor: Actor, server: Server, connection: Connection | None
) -> None:
    server.organization_account = connection
    different = Server.objects.filter(pk=server.pk).exclude(organization_account=connection)
    if different.update(organization_account=connection):
        audit(actor, "organization_account_set", server, connection=connection and connection.slug)


def _require_right_to_change(actor: Actor, server: Server) -> None:
    if not is_admin_or_manager(actor, server):
        raise Refused("Changing a server needs Manage.")
