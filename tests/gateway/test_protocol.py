import asyncio
import gzip
import json

import httpx2
import pytest
from django.urls import get_resolver
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS

from accounts.tokens import revoke_token
from core.event_loop import wait_for
from gateway.asgi import PAGE_SLUGS
from gateway.json_rpc import MAX_BODY_BYTES
from tests.support.gateway import Caller

PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


def nested(depth):
    arguments = '{"a":' * depth + "1" + "}" * depth
    call = json.dumps(PING | {"method": "tools/call", "params": {"name": "x", "arguments": "@"}})
    return call.replace('"@"', arguments).encode()


def test_bad_requests_get_a_json_rpc_error(caller):
    for body, status, code in [
        (b"", 400, -32700),
        (b'{"jsonrpc": "2.0", ', 400, -32700),
        (b"\xff\xfe", 400, -32700),
        (gzip.compress(b"{}"), 415, -32600),
        (b'{"jsonrpc": "2.0", "id": NaN, "method": "ping"}', 400, -32700),
        (nested(100_000), 400, -32700),
        (nested(50), 400, -32600),
        ([PING], 400, -32600),
        (PING | {"id": {}}, 400, -32600),
        (PING | {"jsonrpc": "1.0"}, 400, -32600),
        (PING | {"params": [1]}, 400, -32600),
        ({"jsonrpc": "2.0", "method": "tools/call"}, 400, -32600),
        (PING | {"params": {"padding": "x" * MAX_BODY_BYTES}}, 413, -32600),
        (PING | {"method": "resources/list"}, 200, -32601),
        (PING | {"method": "tools/call"}, 200, -32602),
        (PING | {"method": "tools/call", "params": {"name": "\0"}}, 200, -32602),
        (PING | {"method": "tools/call", "params": {"name": "x", "arguments": []}}, 200, -32602),
    ]:
        for path in ("/gateway", "/web-search"):
            response = caller.send(path, body)
            assert (response.status, response.json["error"]["code"]) == (status, code), body


def test_only_a_live_gateway_token_gets_in(caller, builder, signed_in):
    assert caller.send("/gateway", PING).json == {"jsonrpc": "2.0", "id": 1, "result": {}}
    cookie = f"sessionid={signed_in(builder).cookies['sessionid'].value}"
    without = caller.send("/gateway", PING, Authorization="", Cookie=cookie)
    assert without.status == 401
    assert without.headers["WWW-Authenticate"].startswith("Bearer resource_metadata=")
    assert Caller(caller.site, builder, "api").send("/gateway", PING).status == 403
    assert caller.send("/gateway", PING, Host="elsewhere.example").status == 403
    revoke_token(builder, caller.token)
    assert caller.send("/gateway", PING).status == 401


def test_each_token_has_its_own_rate_limit(caller, builder, settings):
    settings.PINKFISH_RATE_LIMIT = "2/h"
    *allowed, refused = [caller.send("/gateway", PING) for _ in range(3)]
    assert [each.status for each in (*allowed, refused)] == [200, 200, 429]
    assert 0 < int(refused.headers["Retry-After"]) <= 3600
    assert Caller(caller.site, builder).send("/gateway", PING).status == 200


def test_pages_still_reach_django(caller):
    for path in ("/tools", "/tokens/", "/nothing-here", "/artifacts"):
        page = caller.send(path, method="GET", Accept="text/html")
        assert page.headers.get_content_type() == "text/html", path
    assert caller.send("/tools/", PING).headers.get_content_type() == "text/html"
    assert caller.send("/artifacts", method="GET", Accept="text/event-stream").status == 405


def test_every_page_at_the_root_has_a_reserved_slug():
    def first_segments(patterns):
        for each in patterns:
            if segment := str(each.pattern).lstrip("^").partition("/")[0]:
                yield segment
            else:
                yield from first_segments(getattr(each, "url_patterns", []))

    slugs = {each for each in first_segments(get_resolver().url_patterns) if "." not in each}
    assert slugs - PAGE_SLUGS == {"artifacts"}


def test_the_handshake_agrees_on_each_revision(caller):
    for offered in (*HANDSHAKE_PROTOCOL_VERSIONS, "1999-01-01"):
        agreed = caller.request("/gateway", "initialize", protocolVersion=offered).json["result"]
        assert agreed["protocolVersion"] == offered.replace("1999-01-01", "2025-11-25")


@pytest.mark.parametrize(("mode", "revision"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_the_official_python_client_lists_and_calls(caller, connected, mode, revision):
    async def use(path, tool, arguments):
        async with httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {caller.jwt}"}, trust_env=False, timeout=60
        ) as http:
            transport = streamable_http_client(caller.site + path, http_client=http)
            async with Client(transport, mode=mode) as client:
                assert client.protocol_version == revision
                assert tool in [each.name for each in (await client.list_tools()).tools]
                return (await client.call_tool(tool, arguments)).content[0].text

    async def use_both():
        invoke = {"server": "crm", "tool": "crm_whoami"}
        return await asyncio.gather(
            use("/crm", "crm_whoami", {}), use("/gateway", "gateway_invoke", invoke)
        )

    assert wait_for(use_both()) == ["builder", "builder"]
