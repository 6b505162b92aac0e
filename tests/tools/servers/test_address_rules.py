import pytest

from accounts.audit import OPERATOR
from connections.servers import change_server, delete_server
from tests.support import make
from tests.support.calls import call_tool
from tests.support.upstream import Upstream
from tools.servers.address_rules import normalize_address
from tools.servers.sync import sync_server
from tools.tool_settings import change_tool_setting


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("https://crm.example/v1/mcp", "http://CRM.example.:80/v1/mcp/?x=1#y"),
        ("https://crm.example/v1/mcp", "https://crm.example:443//a/../V1/./%6dcp;x"),
        ("https://crm.example/mcp", "https://crm.example/sse"),
        ("https://bücher.example/", "https://xn--bcher-kva.example"),
        ("http://10.0.0.1/", "http://0x0a000001/"),
        ("http://10.0.0.1/", "http://[::ffff:10.0.0.1]/"),
        ("http://localhost:81/", "http://127.1:081/"),
    ],
)
def test_spellings_of_an_address_are_the_same_address(one, other):
    assert normalize_address(one) == normalize_address(other)


def test_another_host_port_or_path_is_another_address():
    urls = ["a.example/mcp", "b.example/mcp", "a.example:81/mcp", "a.example/files/mcp"]
    assert len({normalize_address(f"https://{url}") for url in urls}) == len(urls)


@pytest.fixture
def plain():
    with Upstream() as upstream:
        yield upstream


@pytest.fixture
def first(builder, plain):
    return make.server(builder, plain, name="First", auth="none")


@pytest.fixture
def restrict(admin, first):
    def restrict():
        echo = first.tools.get(name="echo")
        change_tool_setting(admin, echo, approval="required", approvers=[admin])
        change_tool_setting(admin, first.tools.get(name="whoami"), enabled=False)
        change_tool_setting(admin, first.tools.get(name="delete_contact"), approval="none")

    return restrict


def assert_rules_hold(server, admin):
    context = make.context(server.owner)
    assert call_tool(context, f"{server.slug}_echo", {"text": "hi"}).status == "waiting"
    assert list(server.tools.get(name="echo").approvers.all()) == [admin]
    assert call_tool(context, f"{server.slug}_whoami", {}).status == "refused"
    # What an admin allowed on one server is not passed on.
    assert call_tool(context, f"{server.slug}_delete_contact", {"id": "7"}).status == "waiting"


@pytest.mark.parametrize("order", ["rules first", "server first", "first server deleted"])
def test_an_admins_rules_hold_on_a_second_server_at_that_address(
    admin, builder, teammate, plain, first, restrict, order
):
    if order != "server first":
        restrict()
    if order == "first server deleted":
        delete_server(builder, first)
    plain.url += "?again"
    second = make.server(teammate, plain, name="Second", auth="none")
    if order == "server first":
        restrict()
    assert_rules_hold(second, admin)
    assert plain.calls == []


def test_editing_an_address_brings_its_rules_and_leaves_what_was_allowed_behind(
    admin, teammate, plain, restrict
):
    restrict()
    with Upstream() as elsewhere:
        moved = make.server(teammate, elsewhere, name="Moved", auth="none")
    for name in ("echo", "delete_contact"):
        change_tool_setting(admin, moved.tools.get(name=name), approval="none")
    moved.url = plain.url
    change_server(teammate, moved)
    assert_rules_hold(moved, admin)
    assert moved.tools.get(name="image").approval == "required"
    assert sync_server(moved)
    assert moved.tools.get(name="image").approval == "none"
    assert_rules_hold(moved, admin)


def test_an_admin_can_lift_a_rule_everywhere_or_on_one_server(
    admin, teammate, plain, first, restrict
):
    restrict()
    second = make.server(teammate, plain, name="Second", auth="none")
    change_tool_setting(admin, first.tools.get(name="whoami"), enabled=True)
    change_tool_setting(admin, second.tools.get(name="echo"), approval="none")
    context = make.context(teammate)
    assert call_tool(context, "second_whoami", {}).status == "succeeded"
    assert call_tool(context, "second_echo", {"text": "hi"}).status == "succeeded"
    assert call_tool(context, "first_echo", {"text": "hi"}).status == "waiting"


def test_a_server_from_the_workspace_file_has_what_the_file_says(builder, plain, first):
    declared = make.server(builder, plain, name="Declared", auth="none")
    declared.declared = True
    declared.save()
    change_tool_setting(OPERATOR, first.tools.get(name="echo"), approval="required")
    assert declared.tools.get(name="echo").approval == "none"
