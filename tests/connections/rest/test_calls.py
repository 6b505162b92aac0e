import base64
import json

import pytest
from aiohttp import web

from connections.actions import connect_with_key
from connections.client import UpstreamError
from connections.models import Connection
from connections.oauth.setup import register_client
from connections.upstream import list_upstream_tools
from core.errors import Refused
from tests.support import make, oauth, workflows
from tests.support.ports import free_port
from tests.support.rest_apis import api_server, described, recording
from tools.calls.summaries import result_value

KEY = "k3y/0f+the-builder"
PAGE = {"name": "page", "in": "query", "schema": {"type": "integer"}}
THINGS = described(
    {
        "/things": {"get": {"operationId": "list", "parameters": [PAGE]}},
        "/things/{id}": {"get": {"operationId": "read"}, "delete": {"operationId": "erase"}},
        "/things/{id}/secrets": {"get": {"operationId": "secrets"}},
    }
)
IN_QUERY = {"api_key_name": "key", "api_key_in": "query"}


@pytest.fixture
def connect(builder, api):
    def connected(key=KEY, **fields):
        server = api_server(builder, THINGS, **{"url": f"{api.url}/v1", "auth": "api_key"} | fields)
        return make.connection(builder, server, key)

    return connected


def redirect(status, to):
    return web.Response(status=status, headers={"Location": to})


@pytest.mark.parametrize("status", [200, 400])
@pytest.mark.parametrize(
    "key, fields, sent",
    [
        (KEY, {}, f"Bearer {KEY}"),
        (KEY, {"api_key_name": "X-Key"}, f"'x-key': '{KEY}"),
        (KEY, IN_QUERY, "?key=k3y%2F0f%2Bthe-builder"),
        (f"me:{KEY}", {"auth": "basic"}, base64.b64encode(f"me:{KEY}".encode()).decode()),
    ],
)
def test_credentials_are_sent_and_never_come_back(connect, api, call, key, fields, sent, status):
    connect(key, **fields)
    api.answers.append(
        lambda got: web.json_response([got.raw_path, *got.headers.values()], status=status)
    )
    record = call("list")
    assert sent in f"{api.requests[0].to} {api.requests[0].headers}"
    shown = json.dumps([record.wire_result, record.summary])
    assert "[hidden]" in shown and "the-builder" not in shown and sent not in shown


def test_credentials_follow_a_redirect_only_under_the_base_address(connect, api, call):
    connect(**IN_QUERY)
    with recording() as other:
        api.answers += [
            redirect(301, "/v1/moved"),
            lambda got: redirect(302, f"/v1-other?{got.rel_url.raw_query_string}"),
            redirect(302, f"{other.url}/file"),
        ]
        assert call("list").status == "succeeded"
        assert ["key=" in each.to for each in api.requests + other.requests] == [1, 1, 0, 0]
        api.answers.append(redirect(307, f"{other.url}/erase"))
        assert call("erase", id="1").status == "failed" and len(other.requests) == 1


def test_a_slash_in_an_argument_cannot_reach_another_operation(connect, api, call):
    connect()
    assert "/things/{id}/secrets" in call("read", id="1/secrets").summary
    assert call("read", id="docs/a.md").status == "succeeded"
    assert [each.to for each in api.requests] == ["/v1/things/docs%2Fa.md"]


def test_the_next_page_is_told_beside_the_data(connect, api, call):
    connect(**IN_QUERY)
    link = {"Link": f'<{api.url}/v1/things?page=2&key={KEY}>; rel="next"'}
    api.answers.append(web.json_response(["x" * 30_000], headers=link))
    record = call("list")
    assert '{"page": 2}' in record.summary and KEY not in json.dumps(record.wire_result)
    assert result_value(record) == ["x" * 30_000]


def test_a_step_or_script_can_turn_pages_that_only_a_header_tells_of(connect, api, call):
    connect(**IN_QUERY)
    told = {"Link": f'<{api.url}/v1/things?page=2&key={KEY}>; rel="next"', "X-Total-Count": "2"}
    api.answers += [web.json_response(["a"], headers=told), web.json_response(["b"])]
    first = result_value(call("list", with_paging=True))
    assert (first["body"], first["headers"]) == (["a"], {"x-total-count": "2"})
    assert KEY not in json.dumps(first)
    last = result_value(call("list", **first["next_arguments"]))
    assert last == {"body": ["b"], "next_arguments": None, "next_url": None, "headers": {}}
    assert api.requests[1].to.startswith("/v1/things?page=2&key=")


@pytest.mark.parametrize(
    "status, headers, outcome, retry_after",
    [
        (422, {}, "failed", None),
        (429, {"Retry-After": "7"}, "failed", 7),
        (503, {"Retry-After": "9"}, "failed", 9),
        (503, {}, "unknown", None),
        (500, {}, "unknown", None),
    ],
)
def test_an_error_keeps_its_status_and_body(
    connect, api, call, status, headers, outcome, retry_after
):
    connect()
    api.answers.append(web.json_response({"why": "closed"}, status=status, headers=headers))
    record = call("erase", id="1")
    assert (record.status, record.retry_after) == (outcome, retry_after)
    assert f"HTTP {status}" in record.summary and '{"why": "closed"}' in record.summary


def test_a_write_whose_answer_is_lost_is_not_sent_again(connect, api, call):
    connect()
    call("list")
    api.answers.append(lambda got: got.transport.close() or web.Response())
    assert call("erase", id="1").status == "unknown" and len(api.requests) == 2


def test_a_write_that_never_reached_the_server_may_be_retried(connect, call):
    connect(url=f"http://127.0.0.1:{free_port()}", **IN_QUERY)
    record = call("erase", id="1")
    assert (record.status, record.retry_after) == ("failed", 0) and "k3y" not in record.summary


def test_a_workflow_retries_a_write_after_the_time_that_the_api_asks_for(connect, api, builder):
    connect()
    api.answers.append(web.Response(status=429, headers={"Retry-After": "600"}))
    step = {"id": "a", "tool": "shop_erase", "arguments": {"id": "1"}, "retry": {"attempts": 2}}
    run = workflows.run(builder, workflows.workflow(builder, step))
    assert run.status == "waiting" and len(api.requests) == 1
    assert workflows.let_pass(run, minutes=11).status == "succeeded"


def test_a_refused_key_needs_reconnecting(connect, api, call):
    connect()
    api.answers.append(web.Response(status=401))
    assert call("list").problem == "connection" and Connection.objects.get().needs_reconnect


def test_no_mcp_request_is_sent_to_an_api(connect, api):
    connection = connect()
    with pytest.raises(UpstreamError, match="is a REST API"):
        list_upstream_tools(connection.server, connection)
    assert api.requests == []


def token(name, **more):
    return web.json_response({"access_token": name, "token_type": "Bearer", **more})


def test_a_client_gets_a_token_keeps_it_and_renews_it(builder, api, call):
    with recording() as provider:
        fields = {"auth": "client_credentials", "token_url": provider.url, "scopes": "read"}
        server = api_server(builder, THINGS, url=api.url, **fields)
        refusal = [web.json_response({"error": "invalid_client"}, status=401) for _ in range(3)]
        provider.answers += [*refusal, token("first"), token("second")]
        with pytest.raises(Refused, match="did not accept this client"):
            connect_with_key(builder, server, "id:wrong")
        connect_with_key(builder, server, "id:right")
        api.answers += [web.json_response({}), web.Response(status=401)]
        assert [call("list").status for _ in range(2)] == ["succeeded"] * 2
    assert [e.headers["Authorization"][7:] for e in api.requests] == ["first", "first", "second"]
    asked = provider.requests[-1]
    assert asked.body == b"scope=read&grant_type=client_credentials"
    assert asked.headers["Authorization"] == f"Basic {base64.b64encode(b'id:right').decode()}"


def test_a_member_signs_in_at_the_confirmed_provider(builder, admin, api, call, signed_in):
    def approve(got):
        assert "resource" not in got.query and got.query["scope"] == "read"
        return redirect(302, f"{got.query['redirect_uri']}?code=c&iss=x&state={got.query['state']}")

    with recording() as provider:
        urls = {"authorization_url": f"{provider.url}/ask", "token_url": f"{provider.url}/token"}
        server = api_server(builder, THINGS, url=api.url, auth="oauth", scopes="read", **urls)
        assert "An admin must enter" in oauth.start(signed_in(builder), server).text
        assert urls["token_url"] in signed_in(admin).get("/oauth/servers/shop/client/").text
        register_client(
            admin, server, issuer=urls["token_url"], client_id="a", secret="b", scopes=""
        )
        provider.answers += [approve, token("first", refresh_token="again"), token("second")]
        oauth.connect(signed_in(builder), server)
        api.answers.append(web.Response(status=401))
        assert call("list").status == "succeeded"
    assert [each.headers["Authorization"][7:] for each in api.requests] == ["first", "second"]
    assert b"code_verifier" in provider.requests[1].body
    assert b"resource" not in provider.requests[1].body + provider.requests[2].body
