"""Who a caller is, by a token from an identity provider that the organization trusts."""

import logging
from typing import Any

import httpx2
import jwt
from django.core.cache import cache
from django.db import transaction

from accounts.audit import Actor, audit
from accounts.members import require_admin
from accounts.tokens import InvalidToken
from core.errors import Refused
from core.event_loop import wait_for
from core.json_values import digest
from core.outbound import http_client
from core.slugs import unique_slug
from triggers.kinds import Claims
from triggers.models import IdentityProvider, Trigger

logger = logging.getLogger(__name__)

# With a symmetric one, whoever can check a token can also make one.
ALGORITHMS = [
    "EdDSA",
    *(family + bits for family in ("RS", "PS", "ES") for bits in ("256", "384", "512")),
]
MAX_TOKEN_LENGTH = 16_000
# Room for the Bot Framework, whose keys each come with certificates and endorsements.
MAX_KEY_SET_BYTES = 5_000_000
CLOCK_SKEW_SECONDS = 30
KEEP_KEYS_SECONDS = 600
# Tokens that name unknown keys make Pinkfish ask the provider again, but no more often than this.
REFETCH_SECONDS = 30


class SigningKeysUnavailable(InvalidToken):
    """The provider's keys could not be read, so the caller may try again."""


def verify_caller(trigger: Trigger, token: str) -> Claims:
    """The token's claims. It may use the network, so never call it in a transaction."""
    provider = trigger.identity_provider
    if provider is None:
        raise InvalidToken("This trigger trusts no identity provider.")
    if not token:
        raise InvalidToken("This trigger needs an identity token.")
    if len(token) > MAX_TOKEN_LENGTH:
        raise InvalidToken("The identity token is too long.")
    try:
        header = jwt.get_unverified_header(token)
        if header.get("alg") not in ALGORITHMS:
            raise InvalidToken("The identity token must be signed with an asymmetric algorithm.")
        entry = signing_key(provider.jwks_url, header.get("kid"))
        # A key that names no algorithm serves any of its family.
        key = jwt.PyJWK(entry, entry.get("alg") or header["alg"])
        claims = jwt.decode(
            token,
            key,
            algorithms=ALGORITHMS,
            issuer=provider.issuer,
            audience=provider.audience,
            leeway=CLOCK_SKEW_SECONDS,
            options={"require": ["exp", "iss", "aud", "sub"]},
        )
    except (jwt.PyJWTError, ValueError) as error:
        raise InvalidToken(f"The identity token is not valid: {error}") from None
    if not claims["sub"]:
        raise InvalidToken("The identity token names no subject.")
    return claims


def signing_key(jwks_url: str, key_id: str | None) -> dict[str, Any]:
    name = f"jwks:{digest(jwks_url)}"
    keys = cache.get(name)
    if keys is None or (
        not _keys_with_id(keys, key_id) and cache.add(f"{name}:asked", 1, REFETCH_SECONDS)
    ):
        keys = fetch_keys(jwks_url)
        cache.set(name, keys, KEEP_KEYS_SECONDS)
    if len(found := _keys_with_id(keys, key_id)) != 1:
        raise InvalidToken("The identity token is not signed with a key of the trusted provider.")
    return found[0]


def _keys_with_id(keys: list[dict[str, Any]], key_id: str | None) -> list[dict[str, Any]]:
    return [each for each in keys if key_id in (None, each.get("kid"))]


def fetch_keys(jwks_url: str) -> list[dict[str, Any]]:
    async def fetch() -> Any:
        async with http_client(timeout=10, max_bytes=MAX_KEY_SET_BYTES) as client:
            return (await client.get(jwks_url)).raise_for_status().json()

    try:
        return [each for each in wait_for(fetch())["keys"] if each.get("use", "sig") == "sig"]
    except (
        httpx2.HTTPError,
        httpx2.InvalidURL,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
    ) as error:
        logger.warning("An identity provider's keys could not be read: %r", error)
        raise SigningKeysUnavailable("The identity provider’s keys could not be read.") from error


@transaction.atomic
def save_provider(actor: Actor, provider: IdentityProvider) -> None:
    require_admin(actor, provider.organization)
    verb = "changed" if provider.slug else "created"
    siblings = provider.organization.identity_providers.all()
    provider.slug = provider.slug or unique_slug(provider.name, siblings, frozenset())
    provider.save()
    audit(
        actor,
        verb,
        provider,
        issuer=provider.issuer,
        audience=provider.audience,
        jwks_url=provider.jwks_url,
    )


@transaction.atomic
def delete_provider(actor: Actor, provider: IdentityProvider) -> None:
    require_admin(actor, provider.organization)
    if names := ", ".join(f"“{each}”" for each in provider.triggers.all()):
        raise Refused(f"These triggers verify their callers with it: {names}.")
    audit(actor, "deleted", provider)
    provider.delete()
