"""Where a server's provider may depart from MCP's rules, as an admin or the catalog states."""

from django.db import transaction

from accounts.audit import Actor, audit
from connections.catalog import vendor_with_url
from connections.models import Server
from connections.models.oauth import ProviderExceptions
from core.errors import Refused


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
