import sys

import pytest
from django.urls import reverse

from accounts.audit import OPERATOR
from accounts.models import AuditEntry, Level
from accounts.sharing import share
from connections import catalog
from connections.models import Server
from connections.servers import add_server, change_server
from core.errors import Refused
from tests.support import make
from tools.tasks import sync_tools


def page(client, name, *args, **query):
    return client.get(reverse(f"tools:{name}", args=args), query).text


@pytest.fixture
def command_server(builder):
    command = [sys.executable, "/opt/private-program.py"]
    server = Server(
        organization=builder.organization,
        owner=builder,
        name="Local",
        command=command,
        auth="api_key",
    )
    return add_server(OPERATOR, server, for_everyone=True)


def test_server_added_by_url_lists_its_tools_once_connected(builder, signed_in, upstream):
    client = signed_in(builder)
    form = {"name": "Our CRM", "url": f" {upstream.url}\n", "auth": "api_key", "for_everyone": "on"}
    assert client.post(reverse("tools:add_server"), form).url == "/tools/servers/our-crm/"
    server = Server.objects.get()
    sync_tools(server.pk)
    assert "Connect an account to list its tools." in page(client, "server", "our-crm")

    client.post(reverse("connections:connect", args=["our-crm"]), {"key": "builder-key"})
    assert "Listing the tools…" in page(client, "server", "our-crm")
    sync_tools(server.pk)

    shown = page(client, "server", "our-crm")
    assert "delete_contact" in shown
    assert shown.count("Needs approval") == 1
    assert "8 tools" in page(client, "servers")


def test_server_kept_private_is_not_found_by_others(builder, teammate, signed_in, upstream):
    form = {"name": "Mine", "url": upstream.url, "auth": "none"}
    signed_in(builder).post(reverse("tools:add_server"), form)
    assert "Mine" not in page(signed_in(teammate), "servers")
    assert signed_in(teammate).get(reverse("tools:server", args=["mine"])).status_code == 404


@pytest.mark.parametrize("url", ["", "ftp://127.0.0.1/", "http://me:secret@127.0.0.1/", "a b"])
def test_bad_address_gets_an_error_and_keeps_what_was_typed(builder, signed_in, url):
    form = {"name": "Typed with care", "url": url, "auth": "none"}
    shown = signed_in(builder).post(reverse("tools:add_server"), form).text
    assert "errorlist" in shown
    assert "Typed with care" in shown
    assert not Server.objects.exists()


def test_vendor_is_shown_with_steps_and_source_and_added_once(
    builder, signed_in, upstream, monkeypatch
):
    source = f"{upstream.url}/manual"
    vendor = catalog.Vendor("notes", "Notes", "", upstream.url, "api_key", ("Get a key.",), source)
    monkeypatch.setattr(catalog, "vendors", lambda: [vendor])
    client = signed_in(builder)
    shown = page(client, "add_vendor", "notes")
    assert "Get a key." in shown
    assert source in shown
    for _ in range(2):
        assert client.post(reverse("tools:add_vendor", args=["notes"])).url.endswith("/notes/")
    assert list(Server.objects.values_list("url", "auth")) == [(upstream.url, "api_key")]


def test_search_matches_name_or_description_in_any_case(builder, signed_in, crm):
    assert "/servers/crm/" in page(signed_in(builder), "servers", q="cRm")
    assert "No server matches" in page(signed_in(builder), "servers", q="mail")


def test_command_is_shown_only_to_admins(command_server, builder, admin, signed_in):
    client = signed_in(builder)
    dialog = client.get(reverse("connections:connect", args=["local"])).text
    for shown in (page(client, "server", "local"), page(client, "edit_server", "local"), dialog):
        assert "private-program" not in shown
    assert "private-program" in page(signed_in(admin), "server", "local")


def test_browser_can_neither_set_nor_change_a_command(command_server, admin, signed_in, upstream):
    form = {"url": upstream.url, "auth": "none", "command": '["true"]', "api_key_name": "PATH"}
    client = signed_in(admin)
    client.post(reverse("tools:edit_server", args=["local"]), form | {"name": "Renamed"})
    client.post(reverse("tools:add_server"), form | {"name": "Other"})
    stored = Server.objects.get(slug="local")
    assert (stored.name, stored.address) == ("Renamed", command_server.address)
    assert Server.objects.get(slug="other").command == []


@pytest.mark.parametrize("change", [{"command": ["true"]}, {"api_key_name": "PATH"}])
def test_action_refuses_a_member_who_changes_how_a_command_runs(command_server, admin, change):
    vars(command_server).update(change)
    with pytest.raises(Refused, match="Only the operator"):
        change_server(admin, command_server)


def test_query_of_a_url_reaches_no_page_or_audit_row(builder, teammate, signed_in, crm):
    crm.url += "?token=hush-hush"
    change_server(builder, crm)
    assert "hush-hush" not in page(signed_in(teammate), "server", "crm")
    assert "hush-hush" not in str(list(AuditEntry.objects.values()))


@pytest.mark.parametrize("field", ["url", "api_key_name", "auth"])
def test_new_address_or_header_warns_and_then_needs_reconnecting(builder, signed_in, crm, field):
    connection = make.connection(builder, crm)
    make.agent(builder, crm)
    form = {"name": "CRM", "url": crm.url, "auth": "api_key"}
    form[field] = {"url": f"{crm.url}/v2", "api_key_name": "X-API-Key", "auth": "oauth"}[field]
    edit = reverse("tools:edit_server", args=["crm"])

    assert "Sales Assistant" in signed_in(builder).post(edit, form).text
    connection.refresh_from_db()
    assert not connection.needs_reconnect

    signed_in(builder).post(edit, form | {"confirmed": "yes"})
    connection.refresh_from_db()
    assert connection.needs_reconnect


@pytest.mark.parametrize("route", ["edit_server", "delete_server", "organization_account"])
def test_run_on_a_server_does_not_allow_changing_it(teammate, signed_in, crm, route):
    assert signed_in(teammate).post(reverse(f"tools:{route}", args=["crm"])).status_code == 404


def test_deleting_a_server_first_lists_what_goes_with_it(builder, teammate, signed_in, crm):
    share(teammate, make.connection(teammate, crm), builder, Level.RUN)
    make.connection(teammate, crm, name="Private one")
    client = signed_in(builder)
    shown = page(client, "delete_server", "crm")
    assert "teammate account" in shown
    assert "Private one" not in shown
    assert crm.connections.count() == 2

    client.post(reverse("tools:delete_server", args=["crm"]))
    assert not Server.objects.exists()
    assert AuditEntry.objects.filter(action="connection.deleted").count() == 2


def test_a_server_added_in_the_browser_is_its_owners_until_shared(
    admin, teammate, signed_in, upstream, monkeypatch
):
    vendor = catalog.Vendor("notes", "Notes", "", upstream.url, "none", (), upstream.url)
    monkeypatch.setattr(catalog, "vendors", lambda: [vendor])
    client = signed_in(admin)
    assert not client.get(reverse("tools:add_server")).context["form"]["for_everyone"].value()
    form = {"name": "Console", "url": upstream.url, "auth": "none", "new_tool_approval": "always"}
    for added in (
        client.post(reverse("tools:add_vendor", args=["notes"]), follow=True),
        client.post(reverse("admin:connections_server_add"), form, follow=True),
    ):
        assert "Only you can use this server" in added.text
    assert not Server.objects.restrict(teammate).exists()


def test_only_an_admin_changes_which_tools_ask_and_never_over_an_unseen_change(
    admin, builder, signed_in, crm
):
    url = reverse("tools:set_approvals", args=["crm"])
    seen = signed_in(admin).get(reverse("tools:server", args=["crm"])).context["seen"]
    form = {"tool": ["echo", "whoami"], "approval": "required", "_seen": seen}
    asking = crm.tools.filter(approval="required").values_list("name", flat=True)
    assert signed_in(builder).post(url, form).status_code == 404
    signed_in(admin).post(url, form)
    assert set(asking.all()) == {"echo", "whoami", "delete_contact"}
    signed_in(admin).post(url, form | {"approval": "none"})
    assert set(asking.all()) == {"echo", "whoami", "delete_contact"}


def test_the_list_of_servers_is_searched_by_a_tools_name_too(builder, crm, signed_in):
    def found(words):
        return list(signed_in(builder).get("/tools/", {"q": words}).context["servers"])

    assert (found("create lead"), found("create nothing")) == ([crm], [])
