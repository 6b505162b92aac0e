"""Actions on connections. Those that ask the server must not run inside a transaction."""

import uuid
from copy import copy

from cryptography.fernet import InvalidToken
from django.db import transaction
from django.dispatch import Signal

from accounts.audit import Actor, audit
from accounts.models import Member
from accounts.sharing import is_admin_or_manager, require_manage
from connections.client import UpstreamError, UpstreamUnauthorized
from connections.models import Connection, Server
from connections.upstream import list_upstream_tools
from core.db.fields import storable
from core.errors import Refused
from core.secrets import seal, unseal

MAX_KEY_LENGTH = 8000
MAX_NAME_LENGTH = 100
NEEDS_MANAGE = "Changing a connection needs Manage."

# Sent inside the transaction, with `connection`, when it got working credentials.
connection_ready = Signal()


def clean_api_key(key: str) -> str:
    key = key.strip()
    if not (0 < len(key) <= MAX_KEY_LENGTH and key.isascii() and key.isprintable()):
        raise Refused("That does not look like an API key: it must be one line of plain ASCII.")
    return key


def holds_api_key(connection: Connection, key: str) -> bool:
    is_current = connection.address == connection.server.address
    return is_current and unseal(connection.sealed_credentials) == clean_api_key(key)


def store_api_key(actor: Actor, connection: Connection, key: str) -> None:
    store_credentials(actor, connection, clean_api_key(key))


@transaction.atomic
def store_credentials(actor: Actor, connection: Connection, credentials: str) -> None:
    """Save a new connection, or reconnect one, which keeps its id, shares and pins."""
    verb = "created" if connection._state.adding else "reconnected"
    if not _has_credentials(connection, credentials):
        connection.credentials_id = uuid.uuid4().hex
    connection.sealed_credentials = seal(credentials)
    connection.address = connection.server.address
    connection.was_refused = False
    connection.save()
    audit(actor, verb, connection, server=connection.server.slug)
    connection_ready.send(Connection, connection=connection)


def _has_credentials(connection: Connection, credentials: str) -> bool:
    try:
        return unseal(connection.sealed_credentials) == credentials
    except InvalidToken:
        return False  # Its encryption key is lost, and reconnecting is the cure.


def connect_with_key(
    member: Member, server: Server, key: str, name: str = "", slug: str = ""
) -> Connection:
    """Test `key` against the server, then save it as a new connection. Raises `Refused`."""
    connection = Connection(
        organization_id=server.organization_id,
        owner=member,
        server=server,
        name=_clean_name(name) if name.strip() else unique_connection_name(member, server),
        slug=slug,
    )
    _try_key(connection, key)
    with transaction.atomic():
        if not server.allows(member):
            raise Refused(f'"{server.name}" is not available to you.')
        store_api_key(member, connection, key)
    return connection


def reconnect_with_key(actor: Actor, connection: Connection, key: str) -> None:
    """The connection keeps its id, shares and pins. A key that fails leaves the old one."""
    require_manage(actor, connection, NEEDS_MANAGE)
    _try_key(connection, key)
    with transaction.atomic():
        require_manage(actor, connection, NEEDS_MANAGE)
        store_api_key(actor, connection, key)


def check_connection(actor: Actor, connection: Connection) -> int:
    """Returns how many tools the server lists to this account, or raises `Refused`."""
    try:
        tools = list_upstream_tools(connection.server, connection)
    except UpstreamError as error:
        audit(actor, "tested", connection, worked=False)
        raise Refused(str(error)) from None
    with transaction.atomic():
        audit(actor, "tested", connection, worked=True)
        if Connection.objects.filter(pk=connection.pk, was_refused=True).update(was_refused=False):
            connection.was_refused = False
            connection_ready.send(Connection, connection=connection)
    return len(tools)


@transaction.atomic
def rename_connection(actor: Actor, connection: Connection, name: str) -> None:
    require_manage(actor, connection, NEEDS_MANAGE)
    former, connection.name = connection.name, _clean_name(name)
    if connection.name != former:
        connection.save(update_fields=["name"])
        audit(actor, "renamed", connection, former_name=former)


@transaction.atomic
def delete_connection(actor: Actor, connection: Connection) -> None:
    """Its pins break and its session closes. An admin may delete what they cannot use."""
    if not is_admin_or_manager(actor, connection):
        raise Refused(NEEDS_MANAGE)
    audit(actor, "deleted", connection, server=connection.server.slug)
    connection.delete()


def _try_key(connection: Connection, key: str) -> None:
    """A server that lists its tools to anyone cannot tell a wrong key until the first call."""
    server = connection.server
    if server.auth != Server.Auth.API_KEY:
        raise Refused(f'"{server.name}" does not take an API key.')
    trial = copy(connection)
    trial.sealed_credentials, trial.address = seal(clean_api_key(key)), server.address
    try:
        list_upstream_tools(server, trial)
    except UpstreamUnauthorized:
        raise Refused(f"{server.name} did not accept this key.") from None
    except UpstreamError as error:
        raise Refused(f"The key was not kept, as its test failed. {error}") from None


def unique_connection_name(member: Member, server: Server) -> str:
    name = f"{server.name} ({member.email})"[: MAX_NAME_LENGTH - 5]
    taken = set(server.connections.filter(owner=member).values_list("name", flat=True))
    numbered = (f"{name} {number}" for number in range(2, len(taken) + 2))
    return next(each for each in (name, *numbered) if each not in taken)


def _clean_name(name: str) -> str:
    name = storable(" ".join(name.split()))
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise Refused(f"A connection needs a name of at most {MAX_NAME_LENGTH} characters.")
    return name
