import uuid

from cryptography.fernet import InvalidToken
from django.db import transaction
from django.dispatch import Signal

from accounts.audit import Actor, audit
from connections.models import Connection
from core.errors import Refused
from core.secrets import seal, unseal

MAX_KEY_LENGTH = 8000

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
