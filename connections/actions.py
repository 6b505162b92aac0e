"""Actions on connections. Those that ask the server must not run inside a transaction."""

import uuid
from copy import copy
from urllib.parse import quote

from cryptography.fernet import InvalidToken
from django.db import transaction
from django.dispatch import Signal

from accounts.audit import Actor, audit
from accounts.models import Member
from accounts.sharing import is_admin_or_manager, require_manage
from connections.client import UpstreamError, UpstreamUnauthorized
from connections.models import Connection, Server
from connections.servers import require_base_address
from connections.upstream import list_upstream_tools, with_secret
from core.db.fields import storable
from core.errors import Refused
from core.secrets import seal, unseal
from core.stages import run_blocking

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


def join_credentials(server: Server, user: str, secret: str) -> str:
    """The one text that stands for what a person entered, wherever a key is taken."""
    if server.auth == Server.Auth.CLIENT_CREDENTIALS:
        return f"{quote(user.strip(), safe='')}:{secret.strip()}"
    if server.auth != Server.Auth.BASIC:
        return secret
    if ":" in user:
        raise Refused("A user name cannot have a colon.")
    return f"{user.strip()}:{secret}"


def _clean_credentials(server: Server, key: str) -> str:
    user_label, secret_label = server.credential_labels
    if not user_label:
        return clean_api_key(key)
    if ":" not in key or key == ":" or len(key) > MAX_KEY_LENGTH or not key.isprintable():
        raise Refused(f"{server.name} takes “{user_label}:{secret_label}”, on one line.")
    return key


def holds_api_key(connection: Connection, key: str) -> bool:
    server = connection.server
    is_current = connection.address == server.address
    return is_current and unseal(connection.sealed_credentials) == _clean_credentials(server, key)


def store_api_key(actor: Actor, connection: Connection, key: str) -> None:
    store_credentials(actor, connection, _clean_credentials(connection.server, key))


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
    if connection.server.openapi:
        raise Refused("A REST API has no request for testing an account. Call one of its tools.")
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
    if server.auth in (Server.Auth.NONE, Server.Auth.OAUTH):
        raise Refused(f'"{server.name}" does not take an API key.')
    require_base_address(server)
    trial = copy(connection)
    trial.sealed_credentials, trial.address = seal(_clean_credentials(server, key)), server.address

    async def send_nothing(_secret: str | None) -> None:
        """Of a REST API's credentials only a client can be tried, by asking for its token."""

    try:
        if server.openapi:
            run_blocking(with_secret(server, trial, send_nothing))
        else:
            list_upstream_tools(server, trial)
    except UpstreamUnauthorized:
        what = "client" if server.auth == Server.Auth.CLIENT_CREDENTIALS else "key"
        raise Refused(f"{server.name} did not accept this {what}.") from None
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
