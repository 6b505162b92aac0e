"""Reaching a server with a connection: the one place where credentials join a request."""

from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any, TypeVar

from cryptography.fernet import InvalidToken
from django.conf import settings
from django.db import transaction
from django.db.models.signals import pre_delete
from django.dispatch import receiver
from django.utils import timezone

from accounts.audit import Actor, audit
from accounts.members import member_deactivated
from accounts.models import Member
from connections import client
from connections.client.exchange import NO_LISTENER, Listener
from connections.models import Connection, Server
from connections.redaction import redact_answer
from core.event_loop import import_off_loop, run_on_loop
from core.secrets import unseal
from core.stages import in_stage, run_blocking

T = TypeVar("T")

DEFAULT_KEY_VARIABLE = "API_KEY"
# "Last used" is written at most this often.
USE_PRECISION = timedelta(minutes=1)
TOKEN_MODULES: dict[str, str] = {
    Server.Auth.OAUTH: "connections.oauth.tokens",
    Server.Auth.CLIENT_CREDENTIALS: "connections.oauth.client_credentials",
}


def list_upstream_tools(server: Server, connection: Connection | None) -> list[dict[str, Any]]:
    return run_blocking(_request(server, connection, lambda to, _: client.list_tools(to)))


async def upstream_capabilities(server: Server, connection: Connection | None) -> dict[str, Any]:
    return await _request(server, connection, lambda to, _: client.capabilities(to))


async def ask_upstream(
    server: Server,
    connection: Connection | None,
    method: str,
    params: dict[str, Any],
    listener: Listener,
) -> dict[str, Any]:
    """Like `call_upstream`, for a request that changes nothing, such as resources/read."""
    seconds = settings.PINKFISH_TOOL_SECONDS
    return await _request(
        server,
        connection,
        lambda to, heard: client.request(to, method, params, timeout=seconds, listener=heard),
        listener,
    )


async def call_upstream(
    server: Server,
    connection: Connection | None,
    tool: str,
    arguments: dict[str, Any],
    listener: Listener = NO_LISTENER,
) -> dict[str, Any]:
    """Call `tool` and return its wire-format result, with secrets removed.

    Raises `UpstreamError`; after `UpstreamUnauthorized` the connection needs reconnecting.
    It makes no query unless credentials must be renewed or are refused.
    """
    seconds = settings.PINKFISH_TOOL_SECONDS
    return await _request(
        server,
        connection,
        lambda to, heard: client.call_tool(to, tool, arguments, timeout=seconds, listener=heard),
        listener,
    )


def note_use(connection: Connection) -> None:
    now = timezone.now()
    if not connection.last_used_at or now - connection.last_used_at > USE_PRECISION:
        Connection.objects.filter(pk=connection.pk).update(last_used_at=now)


@receiver(pre_delete, sender=Connection)
def release_connection(instance: Connection, **_: Any) -> None:
    """After the commit, close its session and have its OAuth tokens revoked."""
    server = instance.server
    key = _session_key(server, instance)
    transaction.on_commit(lambda: run_on_loop(client.close_session(key)))
    if server.auth == Server.Auth.OAUTH and instance.address == server.address:
        from connections.oauth.tokens import prepare_revocation  # slow to import

        transaction.on_commit(prepare_revocation(instance), robust=True)


@receiver(member_deactivated)
def erase_credentials_of_leaver(actor: Actor, member: Member, **_: Any) -> None:
    """Their connections keep their shares and pins, and need reconnecting if they come back."""
    for connection in Connection.objects.filter(owner=member).exclude(sealed_credentials=""):
        # One whose encryption key is lost must not stand in the way of a deactivation.
        with suppress(InvalidToken):
            release_connection(connection)
        Connection.objects.filter(pk=connection.pk).update(sealed_credentials="")
        audit(actor, "disconnected", connection, member=member.email)


async def _request(
    server: Server,
    connection: Connection | None,
    send: Callable[[client.Endpoint, Listener], Coroutine[Any, Any, T]],
    listener: Listener = NO_LISTENER,
) -> T:
    async def send_with(secret: str | None) -> T:
        answer = await send(_endpoint(server, connection, secret), _redacting(listener, secret))
        return redact_answer(answer, secret, server.command or [server.url])

    return await with_secret(server, connection, send_with)


async def with_secret(
    server: Server,
    connection: Connection | None,
    send_with: Callable[[str | None], Coroutine[Any, Any, T]],
) -> T:
    """Return `send_with(key or token)`, and mark the connection if that is refused."""
    if connection is None:
        return await send_with(None)
    if connection.server_id != server.pk or connection.address != server.address:
        raise client.UpstreamUnauthorized(f'"{connection.name}" needs reconnecting.')
    try:
        if module := TOKEN_MODULES.get(server.auth):
            tokens = await import_off_loop(module)
            return await tokens.with_access_token(server, connection, send_with)
        return await send_with(unseal(connection.sealed_credentials))
    except client.UpstreamUnauthorized:
        # Unless someone reconnected it meanwhile.
        unchanged = Connection.objects.filter(
            pk=connection.pk, sealed_credentials=connection.sealed_credentials
        )
        await in_stage(unchanged.update, was_refused=True)
        raise


def _redacting(listener: Listener, secret: str | None) -> Listener:
    if not (secret and (ask := listener.ask)):
        return listener

    async def ask_without_secret(questions: dict[str, Any]) -> dict[str, Any]:
        return await ask({key: redact_answer(each, secret, []) for key, each in questions.items()})

    return replace(listener, ask=ask_without_secret)


def _session_key(server: Server, connection: Connection | None) -> str:
    return f"{server.pk}:{connection.pk if connection else ''}"


def _endpoint(server: Server, connection: Connection | None, secret: str | None) -> client.Endpoint:
    if server.openapi:
        message = f"{server.name} is a REST API, and has only tools."
        raise client.UpstreamError(message, maybe_ran=False)
    headers: dict[str, str] = {}
    env: dict[str, str] = {}
    if secret is None:
        pass
    elif server.command:
        env = {server.api_key_name or DEFAULT_KEY_VARIABLE: secret}
    elif server.api_key_name and server.auth == Server.Auth.API_KEY:
        headers = {server.api_key_name: secret}
    else:
        headers = {"Authorization": f"Bearer {secret}"}
    return client.Endpoint(
        key=_session_key(server, connection),
        name=server.name,
        url=server.url,
        command=tuple(server.command),
        headers=headers,
        env=env,
    )
