from importlib import import_module

import pytest
from django.apps import apps
from django.utils.timezone import now

from accounts.audit import audit
from accounts.models import Level
from accounts.sharing import share
from connections.models import Connection, Server
from connections.upstream import list_upstream_tools
from tests.support import make
from tests.support.upstream import DESTRUCTIVE, READ_ONLY, Upstream
from tests.support.waiting import wait_until
from tools.catalog import available_tools
from tools.models import ServerTool
from tools.servers import sync
from tools.servers.sync import store_tools, sync_server
from tools.tasks import sync_stale_servers, sync_tools
from tools.tool_settings import change_tool_setting

pytestmark = pytest.mark.postgres


@pytest.fixture
def paged():
    with Upstream(page_size=3) as upstream:
        yield upstream


@pytest.fixture
def server(builder, paged):
    """With its tools listed over the network, page by page."""
    made = make.server(builder, paged, name="Paged", auth="none")
    made.tools.all().delete()
    assert sync_server(made), made.sync_error
    return made


def offered(builder, server, **choice):
    context = make.context(builder, selection=make.selection(server, **choice))
    return {tool.own_name for tool in available_tools(context) if tool.server}


def test_a_whole_server_includes_tools_that_it_gains_later_and_a_subset_does_not(
    builder, server, paged
):
    paged.add_tool("gained")
    sync_tools(str(server.pk))
    assert {"whoami", "hold", "gained"} < offered(builder, server)
    assert offered(builder, server, only=["whoami"]) == {"whoami"}


def test_a_tool_that_leaves_and_returns_keeps_its_approval(builder, server, paged):
    change_tool_setting("operator", server.tools.get(name="echo"), approval="required")
    paged.remove_tool("echo")
    sync_server(server)
    assert "echo" not in offered(builder, server)
    paged.add_tool("echo")
    sync_server(server)
    assert server.tools.get(name="echo", listed=True).approval == "required"


@pytest.mark.parametrize(
    ("default", "asking"),
    [("destructive", {"drop"}), ("always", {"drop", "add"}), ("never", set())],
)
def test_new_tools_get_the_servers_default_approval(server, paged, default, asking):
    server.new_tool_approval = default
    paged.add_tool("drop", annotations={"destructiveHint": True})
    paged.add_tool("add", annotations={"destructiveHint": False})
    sync_server(server)
    new = server.tools.filter(name__in=["drop", "add"], approval="required")
    assert {tool.name for tool in new} == asking


def test_a_server_that_fails_to_list_keeps_its_tools_and_says_why(builder, server, upstream):
    server.url = upstream.url
    assert not sync_server(server)
    assert "Paged" in Server.objects.get().sync_error
    assert "whoami" in offered(builder, server)


def test_the_clock_lists_a_server_that_is_due(server, paged, worker):
    paged.add_tool("gained")
    Server.objects.update(synced_at=None)
    sync_stale_servers()
    assert wait_until(server.tools.filter(name="gained").exists)


def test_a_title_that_is_not_text_loses_no_tool(server):
    store_tools(server, [{"name": "odd", "annotations": {"title": 7}}, {"name": "plain"}])
    listed = server.tools.filter(listed=True).values_list("name", "title")
    assert list(listed) == [("odd", ""), ("plain", "")]


@pytest.mark.parametrize(
    ("hints", "approval"),
    [
        (None, "required"),
        ({"readOnlyHint": False}, "required"),
        ({"idempotentHint": True}, "required"),
        ({"readOnlyHint": True, "destructiveHint": True}, "required"),
        ({"readOnlyHint": True}, "none"),
        ({"readOnlyHint": False, "destructiveHint": False}, "none"),
    ],
)
def test_a_tool_asks_unless_its_server_says_that_it_is_harmless(server, paged, hints, approval):
    paged.add_tool("merge", annotations=hints)
    sync_server(server)
    assert server.tools.get(name="merge").approval == approval


def test_the_default_follows_a_change_of_hint_and_a_choice_stays(admin, server, paged):
    change_tool_setting(admin, server.tools.get(name="whoami"), approval="none")
    change_tool_setting(admin, server.tools.get(name="delete_contact"), approval="required")
    for name in ("whoami", "echo"):
        paged.add_tool(name, annotations=DESTRUCTIVE)
    paged.add_tool("delete_contact", annotations=READ_ONLY)
    sync_server(server)
    asking = server.tools.filter(approval="required").values_list("name", flat=True)
    assert set(asking) == {"echo", "delete_contact"}
    paged.add_tool("echo", annotations=READ_ONLY)
    sync_server(server)
    assert set(asking.all()) == {"delete_contact"}


def test_an_upgrade_works_out_again_the_settings_that_nobody_chose(admin, builder, server, paged):
    second = make.server(builder, paged, name="Second", auth="none")
    released = {  # name: its hints, its approval, and who last changed that
        "unmarked": ({}, "none", None),
        "marked_later": (DESTRUCTIVE, "none", None),
        "put_back_by_file": ({}, "none", "operator"),
        "allowed": ({}, "none", admin),
        "allowed_by_file": (DESTRUCTIVE, "none", "operator"),
        "guarded": (READ_ONLY, "required", admin),
        "harmless": (READ_ONLY, "none", None),
    }
    ServerTool.objects.all().delete()
    for name, (hints, approval, chooser) in released.items():
        tool = server.tools.create(name=name, annotations=hints, approval=approval)
        if chooser:
            audit(chooser, "changed", tool, approval=approval)
    second.tools.create(name="guarded", annotations=READ_ONLY)
    import_module("tools.migrations.0003_approval_defaults").work_out_settings(apps, None)
    assert {tool.name: (tool.approval, tool.set_by) for tool in server.tools.all()} == {
        "unmarked": ("required", "default"),
        "marked_later": ("required", "default"),
        "put_back_by_file": ("required", "default"),
        "allowed": ("none", "person"),
        "allowed_by_file": ("none", "person"),
        "guarded": ("required", "person"),
        "harmless": ("none", "default"),
    }
    assert second.tools.get().approval == "required"


@pytest.fixture
def by_account(monkeypatch, upstream):
    """Makes the server add a tool of the account's own to its list."""

    def list_with_own_tool(server, connection):
        own = [{"name": f"only_for_{connection.slug}"}] if connection else []
        return list_upstream_tools(server, connection) + own

    monkeypatch.setattr(sync, "list_upstream_tools", list_with_own_tool)


def own_tools(server):
    sync_server(server)
    return [each.name for each in server.tools.filter(listed=True, name__startswith="only_for")]


def test_a_colleagues_private_connection_does_not_list_the_tools(teammate, crm, by_account):
    private = make.connection(teammate, crm)
    assert own_tools(crm) == []
    assert "It must be builder@example.com’s, or one shared with everyone." in crm.sync_error
    share(teammate, private, teammate.organization, Level.RUN)
    assert own_tools(crm) == ["only_for_teammate-account"]


def test_a_server_with_no_owner_lists_with_no_account_or_else_the_first(
    builder, teammate, crm, upstream, by_account, monkeypatch
):
    crm.owner = None
    make.connection(builder, crm)
    Connection.objects.filter(pk=make.connection(teammate, crm).pk).update(last_used_at=now())
    assert own_tools(crm) == ["only_for_builder-account"]
    monkeypatch.setitem(upstream.keys, None, "anyone")
    assert (own_tools(crm), crm.sync_error) == ([], "")


def test_the_servers_of_other_tests_have_the_tools_that_a_real_listing_gives(builder, crm):
    stored = list(crm.tools.values())
    assert sync_server(crm, make.connection(builder, crm))
    assert stored and list(crm.tools.values()) == stored
