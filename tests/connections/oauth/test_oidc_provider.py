"""Signing in with Chromium at oidc-provider, a certified authorization server."""

import json

import httpx2
import pytest
from playwright.sync_api import expect

from connections.client import UpstreamUnauthorized
from core.secrets import unseal
from tests.support import node
from tests.support.calls import call_upstream
from tests.support.oauth import oauth_server
from tests.support.upstream import Upstream

pytestmark = pytest.mark.peers


class Introspection:
    """The MCP server's keys: it asks the provider whose each token is, and whom it is for."""

    def __init__(self, issuer, resource):
        self.http = httpx2.Client(
            base_url=issuer, auth=("mcp-server", "mcp-server"), trust_env=False
        )
        self.resource = resource
        self.refused = set()

    def get(self, token, default=None):
        claims = self.http.post("/token/introspection", data={"token": token}).json()
        is_good = claims.get("aud") == self.resource and token not in self.refused
        return claims["sub"] if is_good else default

    def __contains__(self, token):
        return self.get(token) is not None


@pytest.fixture
def guarded():
    command = (node.node(), str(node.TESTS / "support/oidc-provider.mjs"))
    with Upstream() as upstream, node.listening(command, RESOURCE=upstream.url) as issuer:
        upstream.authorization_server = issuer
        upstream.keys = Introspection(issuer, upstream.url)
        yield upstream


def consent(page):
    page.get_by_role("button", name="Continue").click()
    expect(page.get_by_text("is connected")).to_be_visible()


def test_a_member_connects_tokens_rotate_and_a_revoked_grant_is_reconnected(
    guarded, builder, open_page
):
    server = oauth_server(builder, guarded.url)

    def whoami():
        return call_upstream(server, server.connections.get(), "whoami", {})["content"][0]["text"]

    page = open_page(builder, "/connections/")
    page.locator("summary", has_text="Connect an account").click()
    page.get_by_role("button", name="CRM").click()
    page.get_by_role("button", name="Sign in to CRM").click()
    page.get_by_placeholder("Enter any login").fill("sales-account")
    page.get_by_placeholder("and password").fill("anything")
    page.get_by_role("button", name="Sign-in").click()
    consent(page)
    first = server.connections.get()

    for _ in range(3):
        assert whoami() == "sales-account"
        guarded.keys.refused.add(guarded.calls[-1].credential)
    assert len({call.credential for call in guarded.calls}) == 3

    tokens = json.loads(unseal(server.connections.get().sealed_credentials))["tokens"]
    revocation = {"token": tokens["refresh_token"], "client_id": tokens["client"]["client_id"]}
    guarded.keys.http.post("/token/revocation", data=revocation, auth=None).raise_for_status()
    with pytest.raises(UpstreamUnauthorized):
        whoami()

    page.reload()
    page.get_by_role("button", name="Reconnect").click()
    page.get_by_role("button", name="Sign in to CRM").click()
    consent(page)
    assert (server.connections.get().pk, whoami()) == (first.pk, "sales-account")
