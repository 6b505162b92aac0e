import html
from datetime import timedelta

import pytest
from django.urls import reverse
from django.utils import timezone

from accounts.models import AuditEntry, Level, Member
from accounts.sharing import share
from approvals import pauses
from connections.models import Connection, Server
from connections.models.oauth import OAuthAttempt
from connections.oauth import flow, tokens
from connections.upstream import list_upstream_tools
from tests.support import make
from tests.support.calls import call_upstream
from tests.support.model_server import call, say
from tests.support.oauth import approve, connect, oauth_server, start
from tests.support.upstream import Upstream
from tools.servers.sync import sync_server


def whoami(connection):
    return call_upstream(connection.server, connection, "whoami", {})["content"][0]["text"]


def refusal(response):
    assert response.status_code == 409
    return html.unescape(response.text)


def test_each_member_connects_their_own_account(provider, server, builder, teammate, signed_in):
    own = connect(signed_in(builder), server, name="Work")
    provider.account = "teammate"
    theirs = connect(signed_in(teammate), server)
    assert (own.owner, own.name, whoami(own)) == (builder, "Work", "builder")
    assert (theirs.name, whoami(theirs)) == ("CRM (teammate@example.com)", "teammate")
    assert "echo" in [tool["name"] for tool in list_upstream_tools(server, own)]
    assert AuditEntry.objects.filter(action="connection.created").count() == 2


def test_tokens_are_stored_encrypted(provider, server, builder, signed_in):
    connect(signed_in(builder), server)
    [grant] = provider.grants.values()
    stored = str([*Connection.objects.values(), *AuditEntry.objects.values()])
    assert grant.access_tokens[0] not in stored
    assert grant.refresh_tokens[0] not in stored


def test_connecting_resumes_the_run_that_waits_for_it(
    provider, server, builder, teammate, model, signed_in
):
    sync_server(server, connect(signed_in(builder), server))
    model.script(call("crm_whoami"), say("Done."))
    run = make.chat(teammate, make.agent(builder, server))
    assert run.status == "waiting"
    provider.account = "teammate"
    connect(signed_in(teammate), server)
    assert make.work(run).status == "succeeded"
    assert [each.account for each in provider.upstream.calls] == ["teammate"]


def test_a_state_works_once_and_only_for_whoever_started(server, builder, teammate, signed_in):
    back = approve(start(signed_in(builder), server))
    assert "started by someone else" in refusal(signed_in(teammate).get(back))
    assert signed_in(builder).get(back).status_code == 302
    assert "used already" in refusal(signed_in(builder).get(back))
    assert Connection.objects.get().owner == builder


def test_an_abandoned_sign_in_expires(server, builder, signed_in, monkeypatch):
    monkeypatch.setattr(flow, "MAX_ATTEMPTS_PER_MEMBER", 2)
    browser = signed_in(builder)
    backs = [approve(start(browser, server)) for _ in range(3)]
    assert OAuthAttempt.objects.update(created_at=timezone.now() - timedelta(minutes=31)) == 2
    assert "has expired" in refusal(browser.get(backs[-1]))


@pytest.mark.parametrize(
    ("tamper", "words"),
    [
        (lambda back: back.replace("code=", "error=access_denied&x="), "Access was not granted"),
        (lambda back: back + "9", "iss is not"),
        (lambda back: back.replace("/oauth/", "/oauth/other"), "path must be"),
    ],
)
def test_a_refused_or_mixed_up_answer_makes_no_connection(
    server, builder, signed_in, tamper, words
):
    browser = signed_in(builder)
    assert words in refusal(browser.get(tamper(approve(start(browser, server)))))
    assert not Connection.objects.exists()


@pytest.mark.parametrize(
    ("asked", "reached"),
    [
        ("/chat/?tab=1", "/chat/?tab=1"),
        ("https://elsewhere.example/", "/connections/"),
        ("//elsewhere.example/", "/connections/"),
    ],
)
def test_the_member_returns_only_to_a_page_of_pinkfish(server, builder, signed_in, asked, reached):
    browser = signed_in(builder)
    assert browser.get(approve(start(browser, server, next=asked))).url == reached


@pytest.mark.parametrize("change", ["signed in again", "refreshed"])
def test_a_waiting_call_survives_a_refresh_but_not_a_new_sign_in(
    provider, server, builder, model, signed_in, change
):
    connection = connect(signed_in(builder), server)
    sync_server(server, connection)
    model.script(call("crm_delete_contact", {"id": "7"}), say("Noted."))
    run = make.chat(builder, make.agent(builder, server))
    [grant] = provider.grants.values()
    if change == "refreshed":
        tokens._renew(server, connection, rejected=grant.access_tokens[0])
        assert len(grant.access_tokens) == 2
    else:
        provider.account = "teammate"
        connect(signed_in(builder), server, connection=connection.pk)
    pauses.approve(builder, run.pauses().get())
    record = make.work(run).calls().get()
    assert record.status == ("succeeded" if change == "refreshed" else "refused")


def test_only_a_manager_can_reconnect(server, builder, teammate, outsider, signed_in):
    connection = connect(signed_in(builder), server)
    share(builder, connection, teammate, Level.RUN)
    assert start(signed_in(teammate), server, connection=connection.pk).status_code == 404
    assert start(signed_in(outsider), server).status_code == 404


def test_access_is_checked_again_on_the_way_back(server, builder, teammate, signed_in):
    connection = connect(signed_in(builder), server)
    share(builder, connection, teammate, Level.MANAGE)
    back = approve(start(signed_in(teammate), server, connection=connection.pk))
    connection.user_grants.all().delete()
    assert "no longer manage" in refusal(signed_in(teammate).get(back))
    assert Connection.objects.get().sealed_credentials == connection.sealed_credentials


def test_a_member_deactivated_meanwhile_gets_no_connection(server, teammate, signed_in):
    browser = signed_in(teammate)
    back = approve(start(browser, server))
    Member.objects.filter(pk=teammate.pk).update(is_active=False)
    assert browser.get(back).status_code == 403
    assert not Connection.objects.exists()


def test_a_server_that_moved_meanwhile_gets_no_token(server, builder, signed_in):
    back = approve(start(signed_in(builder), server))
    Server.objects.update(url=f"{server.url}/moved")
    assert "address changed" in refusal(signed_in(builder).get(back))


def test_a_private_server_names_the_setting_that_allows_it(server, builder, signed_in, settings):
    settings.PINKFISH_OUTBOUND_ALLOW = []
    assert "PINKFISH_OUTBOUND_ALLOW" in refusal(start(signed_in(builder), server))


def test_a_server_that_has_no_oauth_says_so(builder, signed_in):
    with Upstream() as keyless:
        started = start(signed_in(builder), oauth_server(builder, keyless.url))
    assert "publishes no OAuth metadata" in refusal(started)


def test_the_metadata_document_is_the_client_when_there_is_no_registration(
    provider, server, builder, signed_in, client, settings
):
    settings.PINKFISH_URL = "https://pinkfish.example"
    document = client.get(reverse("oauth:metadata")).json()
    provider.registers_clients, provider.reads_metadata_documents = False, True
    provider.clients[document["client_id"]] = None
    assert whoami(connect(signed_in(builder), server)) == "builder"
    [grant] = provider.grants.values()
    assert grant.request["client_id"] == "https://pinkfish.example/oauth/client-metadata.json"
    assert [grant.request["redirect_uri"]] == document["redirect_uris"]


class TestWithoutDynamicRegistration:
    @pytest.fixture
    def page(self, provider, server):
        provider.registers_clients = False
        provider.clients["company-app"] = "marked-secret"
        return reverse("oauth:client", args=[server.slug])

    @pytest.fixture
    def save(self, provider, page, admin, signed_in):
        app = {"issuer": provider.url, "client_id": " company-app ", "secret": "marked-secret\n"}
        return lambda **changes: signed_in(admin).post(page, app | changes)

    def test_an_admin_enters_the_app_once(
        self, provider, server, page, save, admin, teammate, signed_in
    ):
        assert "An admin must enter" in refusal(start(signed_in(teammate), server))
        assert page in refusal(start(signed_in(admin), server))
        assert save(scopes="read, write").status_code == 302
        assert whoami(connect(signed_in(teammate), server)) == "builder"
        [grant] = provider.grants.values()
        shown = signed_in(admin).get(page).text
        assert grant.request["scope"] == "read write"
        assert grant.request["redirect_uri"] in shown
        assert "marked-secret" not in shown + str(list(AuditEntry.objects.values()))

    def test_only_an_admin_of_the_organization_sees_the_page(
        self, page, builder, outsider, signed_in
    ):
        assert [signed_in(each).get(page).status_code for each in (builder, outsider)] == [404, 404]

    def test_an_empty_secret_keeps_the_stored_one(self, server, save, builder, signed_in):
        save()
        save(secret="", scopes="read")
        assert whoami(connect(signed_in(builder), server)) == "builder"

    def test_a_new_secret_serves_the_connections_that_exist(
        self, provider, server, save, builder, signed_in
    ):
        save()
        connection = connect(signed_in(builder), server)
        provider.clients["company-app"] = "new-secret"
        save(secret="new-secret")
        provider.upstream.keys.clear()
        assert (whoami(connection), provider.refreshes) == ("builder", 1)

    def test_a_wrong_secret_is_named(self, server, save, builder, signed_in):
        save(secret="mistyped")
        back = approve(start(signed_in(builder), server))
        assert "client ID or secret" in refusal(signed_in(builder).get(back))

    def test_the_secret_is_saved_only_for_the_provider_that_was_shown(self, save):
        assert "another provider" in refusal(save(issuer="https://elsewhere.example"))

    def test_the_app_does_not_follow_the_server_to_another_address(
        self, server, save, builder, signed_in
    ):
        save()
        Server.objects.update(url=f"{server.url}?moved")
        assert "An admin must enter" in refusal(start(signed_in(builder), server))

    def test_an_admin_removes_the_app(self, server, save, builder, signed_in):
        save()
        save(remove="1")
        assert "An admin must enter" in refusal(start(signed_in(builder), server))
