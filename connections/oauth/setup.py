"""How Pinkfish is known to a provider, and which of MCP's rules the provider may break."""

from typing import Any

from django.conf import settings
from django.db import transaction

from accounts.audit import Actor, audit
from connections.catalog import vendor_with_url
from connections.models import Server
from connections.models.oauth import OAuthClient, ProviderExceptions
from core.errors import Refused
from core.secrets import seal
from core.web.links import public_url

CLIENT_NAME = "Pinkfish"


def redirect_address(provider: str) -> str:
    """Each provider has its own, so that one cannot pass its answer off as another's."""
    return public_url("oauth:callback", "PROVIDER").replace("PROVIDER", provider)


def metadata_url() -> str | None:
    own = public_url("oauth:metadata")
    return settings.PINKFISH_OAUTH_METADATA_URL or (own if own.startswith("https://") else None)


def metadata_document() -> dict[str, Any]:
    return {
        "client_id": metadata_url() or public_url("oauth:metadata"),
        "client_name": CLIENT_NAME,
        "redirect_uris": [redirect_address("cimd")],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    }


def registered_client(server: Server) -> OAuthClient | None:
    return OAuthClient.objects.filter(server=server, address=server.address).first()


@transaction.atomic
def register_client(
    actor: Actor, server: Server, *, issuer: str, client_id: str, secret: str, scopes: str
) -> None:
    """An empty `secret` keeps the stored one, if the app and its provider are the same."""
    old = registered_client(server)
    kept = old.sealed_secret if old and (old.issuer, old.client_id) == (issuer, client_id) else ""
    OAuthClient.objects.update_or_create(
        server=server,
        defaults={
            "address": server.address,
            "issuer": issuer,
            "client_id": client_id,
            "sealed_secret": seal(secret) or kept,
            "scopes": scopes,
        },
    )
    audit(actor, "oauth_client_saved", server, issuer=issuer, client_id=client_id, scopes=scopes)


@transaction.atomic
def remove_client(actor: Actor, server: Server) -> None:
    if OAuthClient.objects.filter(server=server).delete()[0]:
        audit(actor, "oauth_client_removed", server)


class ProviderExemptionNeeded(Refused):
    """The provider breaks a rule from which an admin can exempt it."""


def saved_exceptions(server: Server) -> ProviderExceptions | None:
    """What an admin or the operator stated for the server at its present address."""
    return ProviderExceptions.objects.filter(server=server, address=server.address).first()


def exceptions_for(server: Server) -> ProviderExceptions:
    """Those that were stated, or else those of the catalog's entry for this URL."""
    if stated := saved_exceptions(server):
        return stated
    if vendor := vendor_with_url(server.url):
        return ProviderExceptions(issuer=vendor.issuer, assume_pkce=vendor.assume_pkce)
    return ProviderExceptions()


@transaction.atomic
def save_exceptions(actor: Actor, server: Server, *, issuer: str, assume_pkce: bool) -> None:
    if server.auth != Server.Auth.OAUTH:
        raise Refused(f"{server.name} does not sign in with OAuth.")
    stated = {"issuer": issuer, "assume_pkce": assume_pkce}
    ProviderExceptions(issuer=issuer).clean_fields(exclude=["server", "address"])
    if not ProviderExceptions.objects.filter(server=server, address=server.address, **stated):
        defaults = {"address": server.address, **stated}
        ProviderExceptions.objects.update_or_create(server=server, defaults=defaults)
        audit(actor, "oauth_exceptions_saved", server, **stated)
