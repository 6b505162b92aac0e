"""The SDK's OAuth client, set up for one server, and its errors in plain words."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from urllib.parse import parse_qs, urlsplit

import httpx2
from django.conf import settings
from mcp.client import oauth

from connections.models import Server
from connections.oauth import setup
from connections.oauth.setup import ProviderExemptionNeeded, exceptions_for
from connections.oauth.stores import SignInStore
from connections.servers import require_base_address
from core.errors import Refused
from core.event_loop import wait_for
from core.outbound import BlockedAddress, http_client
from core.secrets import unseal

# Google issues a refresh token only when it is asked in its own way.
EXTRA_PARAMETERS = {"https://accounts.google.com": {"access_type": "offline", "prompt": "consent"}}

# For the errors whose own text is addressed to a programmer.
REASONS = {
    "access_denied": "Access was not granted.",
    "expired": "The sign-in took too long. Try again.",
    "insecure_server_url": "OAuth needs https:// addresses, for the server and in PINKFISH_URL.",
    "issuer_not_listed": "It now uses another provider. An admin must enter its OAuth app again.",
    "pkce_not_advertised": "Its provider does not say that it supports PKCE with S256, which "
    "Pinkfish requires. If it does, an admin can add a sign-in exception.",
    "resource_mismatch": "Its sign-in details are for another address.",
    "scope_excluded": "The scopes of its OAuth app lack one that it needs.",
    "settings_changed": "Its OAuth app was changed meanwhile. Try again.",
}


@dataclass(frozen=True)
class Provider:
    issuer: str
    redirect_address: str
    registers_clients: bool


class _Steps(oauth.OAuthSteps):
    def __init__(self, stated_issuer: str) -> None:
        self.stated_issuer = stated_issuer

    async def discover(self, ctx: oauth.StepContext, /) -> oauth.Discovery:
        try:
            return await super().discover(ctx)
        except oauth.OAuthError as error:
            published = _published_issuer(error)
            if not published or published.rstrip("/") != self.stated_issuer.rstrip("/"):
                raise
        # The SDK goes on knowing the provider by its address, so it gets no other's credentials.
        lenient = replace(ctx.settings, skip_issuer_metadata_validation=True)
        return await super().discover(replace(ctx, settings=lenient))

    async def finish_authorization(
        self,
        ctx: oauth.StepContext,
        pending: oauth.PendingAuthorization,
        callback_url: str,
        /,
        **params: str | None,
    ) -> oauth.Tokens:
        # The provider signs its answer with the name that it gives itself.
        named = parse_qs(urlsplit(callback_url).query).get("iss", [""])[0]
        if self.stated_issuer and named.rstrip("/") == self.stated_issuer.rstrip("/"):
            known_as = pending.discovery.authorization_server.issuer
            callback_url = str(httpx2.URL(callback_url).copy_set_param("iss", known_as))
        return await super().finish_authorization(ctx, pending, callback_url, **params)

    async def get_client(
        self, ctx: oauth.StepContext, discovery: oauth.Discovery, scopes: Sequence[str], /
    ) -> oauth.RegisteredClient:
        # A provider cannot fetch our document from inside a company's network. Registration
        # works from anywhere, so it goes first unless the operator vouches for an address.
        can_register = discovery.authorization_server.registration_endpoint
        # All providers share the document's redirect address, so only `iss` tells them apart.
        if self.stated_issuer or (can_register and not settings.PINKFISH_OAUTH_METADATA_URL):
            ctx = replace(ctx, client_metadata_url=None)
        return await super().get_client(ctx, discovery, scopes)


class _StatedSteps(_Steps):
    """For a REST API, which publishes no metadata: its provider is what a person confirmed."""

    def __init__(self, discovery: oauth.Discovery) -> None:
        super().__init__("")
        self.discovery = discovery

    async def discover(self, ctx: oauth.StepContext, /) -> oauth.Discovery:
        return self.discovery

    async def finish_authorization(
        self,
        ctx: oauth.StepContext,
        pending: oauth.PendingAuthorization,
        callback_url: str,
        /,
        **params: str | None,
    ) -> oauth.Tokens:
        # A description gives no issuer to compare. The redirect address tells providers apart.
        unsigned = str(httpx2.URL(callback_url).copy_remove_param("iss"))
        return await super().finish_authorization(ctx, pending, unsigned, **params)


def stated_discovery(server: Server) -> oauth.Discovery:
    """A REST API's provider, which is known by its token URL. Raises `Refused`."""
    require_base_address(server)
    provider = oauth.AuthorizationServerMetadata(
        issuer=server.token_url,
        token_endpoint=server.token_url,
        authorization_endpoint=server.authorization_url or None,
        code_challenge_methods_supported=("S256",),
    )
    scopes = tuple(server.scopes.split())
    return oauth.Discovery(authorization_server=provider, resource=server.url, scopes=scopes)


def find_provider(server: Server) -> Provider:
    """Ask the server which provider signs its users in. Raises `Refused`."""
    try:
        found = wait_for(user_auth(server, SignInStore(), with_app=False).discover())
    except oauth.OAuthError as error:
        raise refusal_for(error, f"The sign-in of {server.name} was not found.") from None
    metadata = found.authorization_server
    address = setup.redirect_address(oauth.issuer_hash(metadata.issuer))
    return Provider(metadata.issuer, address, bool(metadata.registration_endpoint))


def refusal_for(error: oauth.OAuthError, opening: str) -> Refused:
    can_be_excepted = _published_issuer(error) or error.reason == "pkce_not_advertised"
    return (ProviderExemptionNeeded if can_be_excepted else Refused)(
        f"{opening} {describe_oauth_error(error)}"
    )


def _published_issuer(error: oauth.OAuthError) -> str | None:
    """The name that a provider gives itself, if that is the fault. The SDK has it only as text."""
    found = re.search(r"has a different issuer, '([^']*)'\Z", str(error))
    return found[1] if found and error.reason == "issuer_mismatch" else None


def describe_oauth_error(error: oauth.OAuthError) -> str:
    cause: BaseException | None = error
    while cause := cause and cause.__cause__:
        if isinstance(cause, BlockedAddress):
            return str(cause)
    if published := _published_issuer(error):
        return (
            f"Its provider calls itself {published}, which is not its address. "
            "If that name is right, an admin can enter it as the issuer."
        )
    if error.error_code == "invalid_client":
        return "The provider does not accept Pinkfish's client ID or secret."
    return REASONS.get(error.reason) or f"{str(error).rstrip('.')}."


def user_auth(server: Server, store: oauth.OAuthStore, *, with_app: bool = True) -> oauth.UserAuth:
    """`with_app`: as the OAuth app that an admin entered, if there is one."""
    server_settings = _server_settings(server) if with_app else oauth.ServerSettings()
    exceptions = exceptions_for(server)
    server_settings = replace(server_settings, assume_pkce_support=exceptions.assume_pkce)
    steps = _Steps(exceptions.issuer)
    if server.openapi:
        steps = _StatedSteps(stated_discovery(server))
        # MCP asks for `resource`, and other providers may refuse it.
        asked = {**server_settings.authorization_params, "resource": None}
        server_settings = replace(
            server_settings, authorization_params=asked, token_params={"resource": None}
        )
    app = oauth.OAuthApp(
        setup.CLIENT_NAME,
        store=store,
        redirect_uri=setup.redirect_address("{issuer_hash}"),
        client_metadata_url=setup.metadata_url(),
        server_settings={server.url: server_settings},
        steps=steps,
        http_client_factory=http_client,
    )
    # A store holds one connection, which can change hands, so the SDK need not tell users apart.
    return app.auth(server.url, user_id="connection")


def _server_settings(server: Server) -> oauth.ServerSettings:
    registered = setup.registered_client(server)
    if registered is None:
        return oauth.ServerSettings()
    # A REST API's provider is known by its token URL, so its sign-in page tells whose it is.
    page = urlsplit(server.authorization_url)
    provider = f"{page.scheme}://{page.netloc}" if server.openapi else registered.issuer
    return oauth.ServerSettings(
        client=oauth.RegisteredClient(
            issuer=registered.issuer,
            client_id=registered.client_id,
            client_secret=unseal(registered.sealed_secret) or None,
        ),
        scopes=registered.scopes.split() or None,
        authorization_params=EXTRA_PARAMETERS.get(provider.rstrip("/"), {}),
    )
