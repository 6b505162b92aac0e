import json

import pytest

from connections.rest.description import read_description
from connections.rest.importing import Operations
from tests.support import make
from tests.support.calls import call_tool
from tests.support.rest_apis import api_server, described
from tools.calls.gates import approval_fingerprint
from tools.catalog import find_tool
from tools.servers.sync import store_tools
from tools.tool_settings import change_tool_setting

ASKING = {"new_tool_approval": "destructive"}


def only(name, method, path):
    return described({path: {method: {"operationId": name}}})


def describe_anew(server, document):
    store_tools(server, Operations(read_description(json.dumps(document))))


@pytest.fixture
def shop(builder, api):
    return api_server(builder, only("pay", "get", "/pay/{id}"), url=f"{api.url}/v1", **ASKING)


@pytest.mark.parametrize(
    "base, method, path, is_on",
    [
        ("/v1", "get", "/pay/{other}", False),
        ("", "get", "/V1//pay/7/", False),
        ("/v1/pay", "head", "/{id}?x=1", False),
        ("", "get", "/{a}/{b}/{c}", False),
        ("/v1", "get", "/orders/{id}", True),
        ("/v1", "put", "/pay/{id}", True),
    ],
)
def test_a_rule_holds_however_another_server_describes_the_request(
    admin, teammate, api, shop, base, method, path, is_on
):
    change_tool_setting(admin, shop.tools.get(), enabled=False)
    second = api_server(teammate, only("x", method, path), name="B", url=api.url + base, **ASKING)
    assert second.tools.get().enabled is is_on
    change_tool_setting(admin, shop.tools.get(), enabled=True)
    assert second.tools.get().enabled


@pytest.mark.parametrize("new_tools", ["destructive", "never", "always"])
def test_a_renamed_operation_keeps_its_rule(admin, builder, api, new_tools):
    shop = api_server(builder, only("pay", "get", "/pay"), url=api.url, new_tool_approval=new_tools)
    change_tool_setting(admin, shop.tools.get(), approval="required", approvers=[admin])
    describe_anew(shop, only("renamed", "get", "/pay"))
    renamed = shop.tools.get(name="renamed")
    assert (renamed.approval, list(renamed.approvers.all())) == ("required", [admin])


def test_a_slash_in_an_argument_does_not_get_past_a_rule(admin, teammate, api, shop):
    change_tool_setting(admin, shop.tools.get(), enabled=False)
    api_server(teammate, only("any", "get", "/{path}"), name="Other", url=shop.url, **ASKING)
    for path in ("pay/7", "docs/7"):
        call_tool(make.context(teammate), "other_any", {"path": path})
    assert [each.to for each in api.requests] == ["/v1/docs%2F7"]


def test_what_an_admin_allowed_ends_when_the_name_goes_to_another_request(admin, api, shop, call):
    change_tool_setting(admin, shop.tools.get(), approval="none")
    describe_anew(shop, only("pay", "delete", "/pay/{id}"))
    assert (call("pay", id="7").status, api.requests) == ("waiting", [])


def test_an_approval_is_for_one_method_and_path(shop, context, call):
    describe_anew(shop, only("pay", "post", "/pay/{id}"))
    record = call("pay", id="7")
    approved = approval_fingerprint(find_tool(context, "shop_pay"), record, None)
    describe_anew(shop, only("pay", "delete", "/accounts/{id}"))
    assert approval_fingerprint(find_tool(context, "shop_pay"), record, None) != approved
