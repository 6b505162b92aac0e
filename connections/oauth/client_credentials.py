"""OAuth's client credentials grant. The connection holds the client; its tokens stay in memory."""

import hashlib
from collections.abc import Awaitable, Callable
from typing import TypeVar
from urllib.parse import unquote

from mcp.client import oauth

from connections.client import UpstreamError, UpstreamUnauthorized
from connections.models import Connection, Server
from connections.oauth.provider import describe_oauth_error, stated_discovery
from core.outbound import http_client
from core.secrets import unseal

T = TypeVar("T")

TOKENS_KEPT = 1_000

# By the client's digest and what it was used for, the oldest first.
_tokens: dict[tuple[bytes, str, str], oauth.Tokens] = {}


async def with_access_token(
    server: Server, connection: Connection, send: Callable[[str], Awaitable[T]]
) -> T:
    """Return `send(token)`. Raises `UpstreamUnauthorized` if only another client can help."""
    credentials = unseal(connection.sealed_credentials)
    key = (hashlib.sha256(credentials.encode()).digest(), server.address, server.scopes)
    if (kept := _tokens.get(key)) and not kept.expires_soon:
        try:
            return await send(kept.access_token)
        except UpstreamUnauthorized:
            _tokens.pop(key, None)
    _tokens[key] = tokens = await _request_tokens(server, credentials)
    if len(_tokens) > TOKENS_KEPT:
        del _tokens[next(iter(_tokens))]
    return await send(tokens.access_token)


async def _request_tokens(server: Server, credentials: str) -> oauth.Tokens:
    client_id, _, secret = credentials.partition(":")
    try:
        discovery = stated_discovery(server)
        client = oauth.RegisteredClient(
            issuer=server.token_url, client_id=unquote(client_id), client_secret=secret
        )
        context = oauth.StepContext(
            server_url=server.url,
            settings=oauth.ServerSettings(client=client, token_params={"resource": None}),
            http_client_factory=http_client,
        )
        return await oauth.OAuthSteps().request_tokens(
            context, discovery, client, discovery.scopes, grant_type="client_credentials"
        )
    except oauth.OAuthError as error:
        if error.reason == "client_rejected":
            raise UpstreamUnauthorized(f"{server.name} did not accept the client.") from None
        message = f"{server.name} gave no token. {describe_oauth_error(error)}"
        raise UpstreamError(message, maybe_ran=False) from None
