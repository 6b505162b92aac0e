"""Platform tokens: JWTs that name a row, so that revoking one holds from the next request."""

import time
from collections.abc import Collection
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any
from uuid import UUID

import jwt as pyjwt
from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.crypto import salted_hmac

from accounts.audit import Actor, audit
from accounts.models import Member, Shareable
from accounts.models.tokens import Scope, Token
from core.db.fields import storable
from core.db.prepared import prepared
from core.errors import Refused

DEFAULT_DAYS = 90
MAX_DAYS = 366
MAX_JWT_LENGTH = 2000
LAST_USE_PRECISION = timedelta(minutes=5)
ALGORITHM = "HS256"


class InvalidToken(Refused):
    """A bearer token is missing, forged, expired or revoked. Callers answer 401."""


class WrongScope(Refused):
    """The token is valid, but not for this. Callers answer 403."""


@transaction.atomic
def issue_token(
    actor: Actor,
    member: Member,
    name: str,
    scope: str = Scope.GATEWAY,
    days: int = DEFAULT_DAYS,
    tool_set: Shareable | None = None,
) -> tuple[Token, str]:
    """The token and its JWT, which cannot be had again. With `tool_set`, it reaches only that."""
    if isinstance(actor, Member) and actor != member:
        raise Refused("A token can be made only for yourself.")
    if not Member.objects.active().filter(pk=member.pk).exists():
        raise Refused(f"{member.email} has been deactivated.")
    if scope not in Scope.values:
        raise Refused(f"A token's scope is one of: {', '.join(Scope.values)}.")
    if scope == Scope.AUDIT and not member.is_admin:
        raise Refused("Only an admin can have a token for the audit feed.")
    if not 1 <= days <= MAX_DAYS:
        raise Refused(f"A token lasts from 1 to {MAX_DAYS} days.")
    if not 1 <= len(name := storable(name).strip()) <= 100:
        raise Refused("Give the token a name of at most 100 characters.")
    if tool_set and scope != Scope.GATEWAY:
        raise Refused("Only a token for the MCP gateway can be limited to a tool set.")
    if tool_set and not tool_set.allows(member):
        raise Refused(f"That tool set is not available to {member.email}.")
    token = Token.objects.create(
        member=member,
        name=name,
        scope=scope,
        tool_set_id=tool_set.pk if tool_set else None,
        expires_at=timezone.now() + timedelta(days=days),
    )
    limit = {"tool_set": tool_set.slug} if tool_set else {}
    audit(actor, "issued", token, member=member.email, scope=str(scope), days=days, **limit)
    claims = {"jti": str(token.pk), "sub": member.email, "scope": scope, "exp": token.expires_at}
    return token, pyjwt.encode(claims, _signing_key(settings.SECRET_KEY), ALGORITHM)


def sign_access_token(token: Token, resource: str, expires_at: datetime) -> str:
    """A JWT for `token` that works only at the URL `resource`, and only until then."""
    claims = {"jti": str(token.pk), "aud": resource, "scope": token.scope, "exp": expires_at}
    return pyjwt.encode(claims, _signing_key(settings.SECRET_KEY), ALGORITHM)


@transaction.atomic
def revoke_token(actor: Actor, token: Token) -> None:
    """Its holder may revoke a token, and so may the admins of its organization."""
    if isinstance(actor, Member) and actor.pk != token.member_id:
        is_admin = actor.is_admin and actor.organization_id == token.organization_id
        if not is_admin:
            raise Refused("Only its holder or an admin can revoke a token.")
    if Token.objects.filter(pk=token.pk, revoked_at=None).update(revoked_at=timezone.now()):
        audit(actor, "revoked", token, member=token.member.email)
    token.refresh_from_db(fields=["revoked_at"])


def parse_bearer(authorization: str) -> str:
    """The credential in an Authorization header, or "" if it is not a Bearer token."""
    scheme, _, credential = authorization.strip().partition(" ")
    return credential.strip() if scheme.lower() == "bearer" else ""


def authenticate(jwt: str, scopes: Collection[str], address: str | None = None) -> Token:
    """The token that `jwt` names, with its member. Raises `InvalidToken` or `WrongScope`.

    `address` is the path at which the gateway was called. An access token works nowhere else.
    """
    token_id, claims = _read_jwt(jwt)
    if resource := claims.get("aud"):
        site = settings.PINKFISH_URL
        if address is None or resource not in (site, site + address):
            raise InvalidToken(f"This token works only for MCP at {resource}.")
    token = next(iter(_token_with_holder(token_id)), None)
    now = timezone.now()
    if token and not (token.member.is_active and token.member.user.is_active):
        raise InvalidToken("This token's member has been deactivated.")
    if token is None or token.revoked_at:
        raise InvalidToken("This token has been revoked.")
    if token.expires_at <= now:
        raise InvalidToken("This token has expired.")
    if token.scope not in scopes:
        needed = " or ".join(scopes)
        raise WrongScope(f"This needs a token of scope {needed}. Yours has scope {token.scope}.")
    if token.last_used_at is None or now - token.last_used_at > LAST_USE_PRECISION:
        Token.objects.filter(pk=token.pk).update(last_used_at=now)
        token.last_used_at = now
    return token


@prepared
def _token_with_holder(token_id: UUID) -> QuerySet[Token]:
    tokens = Token.objects.select_related("member__user", "member__organization")
    return tokens.filter(pk=token_id).order_by()


def token_id_of(jwt: str) -> UUID:
    """Raises `InvalidToken` if it is forged or expired."""
    return _read_jwt(jwt)[0]


def _read_jwt(jwt: str) -> tuple[UUID, dict[str, Any]]:
    if not jwt:
        raise InvalidToken("Send a platform token in the header “Authorization: Bearer <token>”.")
    if len(jwt) > MAX_JWT_LENGTH or not jwt.isascii():
        raise InvalidToken("This is not a valid token.")
    try:
        token_id, claims = _check_signature(jwt, settings.SECRET_KEY)
    except pyjwt.InvalidTokenError:
        raise InvalidToken("This is not a valid token.") from None
    if claims["exp"] <= time.time():
        raise InvalidToken("This token has expired.")
    return token_id, claims


@lru_cache(maxsize=1024)
def _check_signature(jwt: str, secret_key: str) -> tuple[UUID, dict[str, Any]]:
    """Only this check is kept. Expiry, audience and revocation are looked at each time."""
    claims = pyjwt.decode(
        jwt,
        _signing_key(secret_key),
        [ALGORITHM],
        options={"verify_exp": False, "verify_aud": False, "require": ["exp"]},
    )
    return UUID(claims["jti"]), claims


@lru_cache(maxsize=1)
def _signing_key(secret_key: str) -> bytes:
    return salted_hmac("pinkfish.tokens", "", secret_key, algorithm="sha256").digest()
