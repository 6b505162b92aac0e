"""Signing in: sending a member to the provider, and making a connection of its answer."""

import hashlib
from datetime import timedelta

from django.db import transaction
from django.utils import timezone
from mcp.client.oauth import OAuthError, PreRegistrationRequiredError

from accounts.models import Level, Member
from connections.actions import store_credentials
from connections.models import Connection, Server
from connections.models.oauth import MissingScopes, OAuthAttempt
from connections.oauth.provider import describe_oauth_error, refusal_for, user_auth
from connections.oauth.stores import SignInStore
from core.errors import Refused
from core.event_loop import wait_for
from core.secrets import unseal

ATTEMPT_LIFETIME = timedelta(minutes=30)
MAX_ATTEMPTS_PER_MEMBER = 20


class OAuthClientMissing(Refused):
    def __init__(self, server: Server) -> None:
        super().__init__(
            f"{server.name} only accepts apps that are registered with it. "
            "An admin must enter its client ID and secret once; then everyone can connect."
        )


def start_sign_in(
    member: Member, server: Server, *, connection: Connection | None, name: str, next_url: str
) -> str:
    """Returns the provider's page. Nothing changes for `connection` until the member is back."""
    # Earlier tokens tell the SDK which scopes and which registered client to carry over.
    is_current = connection is not None and connection.address == server.address
    progress = SignInStore(
        unseal(connection.sealed_credentials) if connection and is_current else ""
    )
    missing = MissingScopes.objects.filter(connection=connection).first() if is_current else None
    starting = user_auth(server, progress).start_authorization(
        session_id=str(member.pk), additional_scopes=missing.scopes.split() if missing else ()
    )
    try:
        request = wait_for(starting)
    except PreRegistrationRequiredError:
        raise OAuthClientMissing(server) from None
    except OAuthError as error:
        raise refusal_for(error, f"{server.name} was not connected.") from None
    with transaction.atomic():
        own = OAuthAttempt.objects.filter(member=member).order_by("-created_at")
        surplus = list(own.values_list("pk", flat=True)[MAX_ATTEMPTS_PER_MEMBER - 1 :])
        OAuthAttempt.objects.filter(pk__in=surplus).delete()
        OAuthAttempt.objects.filter(created_at__lt=timezone.now() - ATTEMPT_LIFETIME).delete()
        OAuthAttempt.objects.create(
            state_digest=_digest(request.state),
            member=member,
            server=server,
            address=server.address,
            connection=connection,
            name=name,
            next_url=next_url,
            sealed_progress=progress.sealed(),
        )
    return request.url


def claim_attempt(user_id: int, state: str) -> OAuthAttempt | None:
    """The sign-in that this user began with `state`. It can be claimed once."""
    found = OAuthAttempt.objects.filter(
        state_digest=_digest(state),
        member__user=user_id,
        created_at__gte=timezone.now() - ATTEMPT_LIFETIME,
    )
    attempt = found.select_related("member", "server", "connection").first()
    return attempt if attempt and found.delete()[0] else None


def finish_sign_in(attempt: OAuthAttempt, callback_url: str) -> Connection:
    """Exchange the provider's code for tokens and store them. Raises `Refused`."""
    _check_still_allowed(attempt)
    progress = SignInStore.unsealed(attempt.sealed_progress)
    auth = user_auth(attempt.server, progress)
    try:
        wait_for(auth.finish_authorization(callback_url, session_id=str(attempt.member_id)))
    except OAuthError as error:
        raise _not_connected(attempt.server, describe_oauth_error(error)) from None
    with transaction.atomic():
        connection = _check_still_allowed(attempt)
        store_credentials(attempt.member, connection, progress.records["tokens"])
        MissingScopes.objects.filter(connection=connection).delete()
    return connection


def _check_still_allowed(attempt: OAuthAttempt) -> Connection:
    """The connection to fill, read afresh: much can change while someone signs in."""
    member = attempt.member
    server = Server.objects.restrict(member).filter(pk=attempt.server_id).first()
    if server is None:
        raise _not_connected(attempt.server, "It is no longer available to you.")
    if server.address != attempt.address:
        raise _not_connected(server, "Its address changed meanwhile. Try again.")
    if attempt.connection_id is None:
        return Connection(
            organization=server.organization, owner=member, server=server, name=attempt.name
        )
    managed = server.connections.restrict(member, Level.MANAGE)
    if connection := managed.filter(pk=attempt.connection_id).first():
        return connection
    raise _not_connected(server, "You no longer manage that connection.")


def _not_connected(server: Server, reason: str) -> Refused:
    return Refused(f"{server.name} was not connected. {reason}")


def _digest(state: str) -> str:
    return hashlib.sha256(state.encode()).hexdigest()
