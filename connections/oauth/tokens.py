"""Using a connection's tokens: refreshed before they expire, and once after a 401."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import httpx2
from mcp.client import oauth

from connections.client import InsufficientScope, UpstreamError, UpstreamUnauthorized
from connections.models import Connection, Server
from connections.models.oauth import MissingScopes
from connections.oauth.provider import describe_oauth_error, user_auth
from connections.oauth.stores import ConnectionStore, SignInStore
from core.db.fields import storable
from core.event_loop import run_on_loop
from core.secrets import unseal
from core.stages import in_stage, in_thread

T = TypeVar("T")

MAX_SCOPES_LENGTH = 4000


async def with_access_token(
    server: Server, connection: Connection, send: Callable[[str], Awaitable[T]]
) -> T:
    """Return `send(token)`. Raises `UpstreamUnauthorized` if only a new sign-in can help."""
    tokens = _stored_tokens(connection)
    fresh = tokens and not tokens.expires_soon
    token = tokens.access_token if tokens and fresh else await in_thread(_renew, server, connection)
    try:
        try:
            return await send(token)
        except UpstreamUnauthorized:
            return await send(await in_thread(_renew, server, connection, rejected=token))
    except InsufficientScope as error:
        if not await in_stage(_note_missing_scopes, server, connection, error.challenge):
            raise
        message = f'{error} Reconnect "{connection.name}" to grant them.'
        raise InsufficientScope(message, challenge=error.challenge) from None


def prepare_revocation(connection: Connection) -> Callable[[], object]:
    """A function that asks the provider, in the background, to revoke these tokens."""
    auth = user_auth(connection.server, SignInStore(unseal(connection.sealed_credentials)))
    return lambda: run_on_loop(auth.delete_tokens())


def _stored_tokens(connection: Connection) -> oauth.Tokens | None:
    try:
        return oauth.StoredTokens.model_validate_json(unseal(connection.sealed_credentials)).tokens
    except ValueError:
        return None


def _renew(server: Server, connection: Connection, rejected: str | None = None) -> str:
    store = ConnectionStore(connection)
    try:
        return store.run(user_auth(server, store).get_access_token(rejected_token=rejected))
    except oauth.OAuthError as error:
        # The SDK takes minutes of HTTP 500 for a refusal; to us that is still an outage.
        is_outage = error.reason == "refresh_keeps_failing"
        if isinstance(error, oauth.AuthorizationRequiredError) and not is_outage:
            message = f'{server.name} no longer accepts "{connection.name}". Reconnect it.'
            raise UpstreamUnauthorized(message) from None
        why = describe_oauth_error(error)
        message = f"The sign-in to {server.name} could not be renewed just now. {why}"
        raise UpstreamError(message, maybe_ran=False) from None


def _note_missing_scopes(server: Server, connection: Connection, header: str) -> bool:
    """Whether the server wants scopes that were never asked for, so that reconnecting helps."""
    response = httpx2.Response(403, headers={b"WWW-Authenticate": header.encode()})
    challenge = oauth.Challenge.from_response(response, server.url)
    tokens = _stored_tokens(connection)
    if not (challenge and tokens) or set(challenge.scopes) <= set(tokens.requested_scopes):
        return False
    if not Connection.objects.filter(pk=connection.pk).exists():
        return False
    missing, _ = MissingScopes.objects.get_or_create(connection=connection)
    wanted = " ".join(dict.fromkeys([*challenge.scopes, *missing.scopes.split()]))
    missing.scopes = storable(wanted[:MAX_SCOPES_LENGTH])
    missing.save()
    return True
