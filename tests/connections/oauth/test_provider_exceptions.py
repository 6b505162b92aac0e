"""Providers that depart from MCP's rules."""

import html
from dataclasses import replace

import pytest
import yaml
from django.urls import reverse
from playwright.sync_api import expect

from accounts.models import AuditEntry, Organization
from connections.catalog import vendors
from connections.models import Server
from core.yaml_files import YamlError
from pinkfish.workspace.apply import apply_workspace
from pinkfish.workspace.document import export_workspace, parse_workspace
from tests.support.calls import call_upstream
from tests.support.oauth import approve, connect, start

ISSUER = "https://login.example"


def refusal(response):
    assert response.status_code == 409
    return html.unescape(response.text)


def whoami(connection):
    return call_upstream(connection.server, connection, "whoami", {})["content"][0]["text"]


@pytest.fixture
def page(server):
    return reverse("oauth:exceptions", args=[server.slug])


@pytest.fixture
def state(page, admin, signed_in):
    return lambda **fields: signed_in(admin).post(page, fields)


@pytest.mark.parametrize("has_app", [False, True])
def test_a_provider_with_another_issuer_connects_once_an_admin_states_it(
    provider, server, page, state, admin, builder, signed_in, has_app
):
    provider.issuer, app_page = ISSUER, reverse("oauth:client", args=[server.slug])
    told = refusal(start(signed_in(builder), server))
    assert f"calls itself {ISSUER}" in told and page not in told
    assert page in refusal(start(signed_in(admin), server))
    assert page in refusal(signed_in(admin).get(app_page))
    state(issuer=ISSUER)
    if has_app:
        provider.registers_clients, provider.clients["app"] = False, "secret"
        app = {"issuer": provider.url, "client_id": "app", "secret": "secret"}
        signed_in(admin).post(app_page, app)
    connection = connect(signed_in(builder), server)
    provider.upstream.keys.clear()
    assert (whoami(connection), provider.refreshes) == ("builder", 1)
    assert AuditEntry.objects.filter(action="server.oauth_exceptions_saved").count() == 1


def test_the_exception_is_for_one_issuer_and_one_address(
    provider, server, state, builder, signed_in
):
    provider.issuer = ISSUER
    state(issuer=ISSUER)
    started = start(signed_in(builder), server)
    provider.issuer = "https://other.example"
    assert "iss is not" in refusal(signed_in(builder).get(approve(started)))
    assert "calls itself https://other.example" in refusal(start(signed_in(builder), server))
    provider.issuer = ISSUER
    Server.objects.update(url=f"{server.url}?moved")
    assert f"calls itself {ISSUER}" in refusal(start(signed_in(builder), server))


def test_pkce_is_assumed_only_when_stated_and_is_still_sent(
    provider, server, page, state, admin, builder, signed_in
):
    provider.pkce_methods = []
    assert page in refusal(start(signed_in(admin), server))
    assert signed_in(builder).post(page, {"assume_pkce": "on"}).status_code == 404
    state(assume_pkce="on")
    assert whoami(connect(signed_in(builder), server)) == "builder"
    assert [each.request["code_challenge_method"] for each in provider.grants.values()] == ["S256"]
    provider.pkce_methods = ["plain"]
    assert "PKCE" in refusal(start(signed_in(builder), server))


def test_a_catalog_entry_states_them_until_an_admin_says_otherwise(
    provider, server, state, builder, signed_in, monkeypatch
):
    [salesforce] = [each for each in vendors() if each.slug == "salesforce"]
    entry = replace(salesforce, url=server.url, assume_pkce=True)
    monkeypatch.setattr("connections.catalog.vendors", lambda: [entry])
    provider.issuer, provider.pkce_methods = "https://login.salesforce.com", []
    assert whoami(connect(signed_in(builder), server)) == "builder"
    state(issuer="")
    assert "calls itself" in refusal(start(signed_in(builder), server))


def test_a_workspace_file_states_them_and_an_export_keeps_them(provider, db):
    def apply(**exceptions):
        entry = {"slug": "crm", "url": provider.upstream.url, "auth": "oauth"}
        servers = [entry | {"oauth_exceptions": exceptions}]
        written = {"organization": {"slug": "acme"}, "servers": servers}
        return apply_workspace(parse_workspace(written)).changes

    stated = {"issuer": ISSUER, "assume_pkce": True}
    assert apply(**stated) and not apply(**stated)
    exported = yaml.safe_load(export_workspace(Organization.objects.get()))
    assert exported["servers"][0]["oauth_exceptions"] == stated
    with pytest.raises(YamlError, match="whole address"):
        apply(issuer="login.example")


@pytest.mark.peers
def test_an_admin_goes_from_the_refusal_to_a_connection(provider, server, admin, open_page):
    provider.issuer = ISSUER
    page = open_page(admin, reverse("oauth:client", args=[server.slug]))
    page.get_by_role("link", name="Add an exception").click()
    page.get_by_label("Issuer").fill(ISSUER)
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("are saved")).to_be_visible()
    page.screenshot(path="/tmp/servers_tab.png")
    page.get_by_role("button", name="Connect my account").click()
    expect(page.get_by_text("is connected")).to_be_visible()
