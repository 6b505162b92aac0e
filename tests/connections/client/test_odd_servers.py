"""Servers that are broken, or unlike the SDK's, written by hand on the wire."""

import asyncio
import contextlib
import json

import pytest
from aiohttp import web

from connections import client
from connections.client import Endpoint, UpstreamError, http_transports, session
from core.event_loop import run_on_loop, wait_for
from tests.support.loopback import serving
from tests.support.upstream import Upstream

HEADERS = {"Authorization": "Bearer header-secret"}


@contextlib.contextmanager
def site(handler):
    with serving(handler) as origin:
        yield Endpoint("odd", "Odd", f"{origin}/mcp?key=query-secret", headers=HEADERS)
        wait_for(client.close_all())


def old_server(answer, revision="2025-03-26"):
    """Does the handshake, then gives `answer(message)`: a result, or a whole HTTP response."""

    async def handler(request):
        if request.method == "GET" and "Last-Event-ID" not in request.headers:
            return web.Response(status=405)
        message = await request.json() if request.method == "POST" else {"method": request.method}
        if message["method"] in ("server/discover", "DELETE"):
            return web.Response(status=400)
        if message["method"].startswith("notifications/"):
            return web.Response(status=202)
        greeting = {"protocolVersion": revision, "capabilities": {}}
        result = greeting if message["method"] == "initialize" else answer(message)
        if isinstance(result, web.Response):
            return result
        reply = {"jsonrpc": "2.0", "id": message["id"], "result": result}
        return web.json_response(reply, headers={"Mcp-Session-Id": "one"})

    return site(handler)


def events(text):
    return web.Response(text=text, content_type="text/event-stream")


def rpc_error(code, message, status=200):
    error = {"code": code, "message": message}
    return web.json_response({"jsonrpc": "2.0", "id": None, "error": error}, status=status)


def failure_of(work):
    with pytest.raises(UpstreamError) as failure:
        wait_for(work)
    assert "Odd" in str(failure.value)
    assert "secret" not in str(failure.value)
    return failure.value


@pytest.mark.parametrize("revision", ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"])
def test_content_of_unknown_kinds_passes_through_on_every_older_revision(revision):
    result = {"content": [{"type": "hologram", "depth": 3}], "_meta": {"vendor/trace": "1"}}
    with old_server(lambda _: result, revision) as odd:
        assert wait_for(client.call_tool(odd, "show", {})) == result


def test_one_malformed_tool_does_not_lose_the_others():
    good = {"name": "good", "inputSchema": {"type": "object"}}
    broken = [7, {"name": None}, {"name": "bad", "inputSchema": "text"}, {"name": "good"}]
    tools = [good, *broken, {"name": "bare", "description": None, "annotations": []}]
    with old_server(lambda _: {"tools": tools}) as odd:
        assert wait_for(client.list_tools(odd)) == [good, good | {"name": "bare"}]


def test_a_list_that_never_ends_is_refused(monkeypatch):
    monkeypatch.setattr(session, "MAX_PAGES", 5)
    with old_server(lambda message: {"tools": [], "nextCursor": str(message["id"])}) as odd:
        assert "more than the limit" in str(failure_of(client.list_tools(odd)))


@pytest.mark.parametrize(
    "pages",
    [
        [("a", "again"), ("a", "again")],
        [("a", "1"), ("b", "2"), ("c", "1"), ("b", "2")],
        [("a", "next"), ("b", "next"), ("c", None)],
    ],
)
def test_a_listing_ends_with_its_tools_when_a_cursor_repeats(pages):
    unread = [{"tools": [{"name": name}], "nextCursor": cursor} for name, cursor in pages]
    with old_server(lambda _: unread.pop(0)) as odd:
        listed = wait_for(client.list_tools(odd))
    assert [tool["name"] for tool in listed] == sorted({name for name, _ in pages})
    assert unread == []


@pytest.mark.parametrize(
    ("answer", "words", "maybe_ran"),
    [
        (lambda: web.Response(text="<h1>Hi</h1>", content_type="text/html"), "a web page", True),
        (lambda: web.Response(status=502, text="<html>"), "HTTP 502 Bad Gateway", True),
        (lambda: web.Response(status=429), "HTTP 429", False),
        (lambda: web.json_response(text="[" * 100_000), "instead of MCP", True),
        (lambda: {"content": "text"}, "not valid MCP", True),
        (lambda: {"content": [{"type": "text"}]}, "not valid MCP", True),
        (lambda: {"content": [{"type": "text", "text": {"a": 1}}]}, "not valid MCP", True),
        (lambda: events(": nothing\n\n"), "before it answered", True),
        (lambda: rpc_error(-32603, "header-secret, query-secret"), "[hidden], [hidden]", True),
        (lambda: rpc_error(-32602, "No such tool"), "No such tool", False),
        (lambda: {"resultType": "input_required", "inputRequests": {"a": {}}}, "for input", True),
    ],
)
def test_a_bad_answer_is_a_plain_error_and_the_call_is_not_repeated(answer, words, maybe_ran):
    seen = []
    with old_server(lambda message: seen.append(message) or answer()) as odd:
        error = failure_of(client.call_tool(odd, "write", {}))
    assert words in str(error)
    assert (error.maybe_ran, len(seen)) == (maybe_ran, 1)


def test_a_question_in_the_middle_of_a_call_is_declined():
    questions = {"sure": {"method": "elicitation/create"}}
    pause = {"resultType": "input_required", "inputRequests": questions, "requestState": "half"}

    def answer(message):
        params = message["params"]
        return {"structuredContent": params} if "requestState" in params else pause

    with old_server(answer) as odd:
        continued = wait_for(client.call_tool(odd, "write", {}))["structuredContent"]
    assert continued["requestState"] == "half"
    assert continued["inputResponses"] == {"sure": {"action": "decline"}}


def test_a_server_that_drops_every_session_is_tried_twice():
    seen = []
    with old_server(lambda m: seen.append(m) or rpc_error(-32000, "No session", 400)) as odd:
        assert not failure_of(client.call_tool(odd, "write", {})).maybe_ran
    assert len(seen) == 2


@pytest.mark.parametrize("session_survives", [True, False])
def test_a_broken_off_stream_is_resumed_without_repeating_the_call(session_survives):
    seen = []
    reply = json.dumps({"jsonrpc": "2.0", "id": 3, "result": {"content": []}})

    def answer(message):
        seen.append(message["method"])
        if message["method"] == "tools/call":
            return events("id: 1\nretry: 1\ndata:\n\n")
        return events(f"data: {reply}\n\n") if session_survives else web.Response(status=404)

    with old_server(answer) as odd:
        if session_survives:
            assert wait_for(client.call_tool(odd, "write", {})) == {"content": []}
        else:
            assert failure_of(client.call_tool(odd, "write", {})).maybe_ran
    assert seen == ["tools/call", "GET"]


def test_an_answer_past_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(http_transports, "MAX_MESSAGE_BYTES", 1000)
    with old_server(lambda _: {"content": [{"type": "text", "text": "x" * 1000}]}) as odd:
        assert "limit of 1,000 bytes" in str(failure_of(client.call_tool(odd, "big", {})))


def test_a_silent_server_ends_at_the_time_limit_and_holds_up_no_other():
    with site(lambda _: asyncio.Event().wait()) as odd, Upstream() as healthy:
        stuck = run_on_loop(client.list_tools(odd))
        assert wait_for(client.list_tools(Endpoint("healthy", "Healthy", healthy.url)))
        assert not failure_of(client.call_tool(odd, "write", {}, timeout=0.05)).maybe_ran
        assert stuck.cancel()


def test_the_key_is_never_sent_to_a_site_that_the_server_points_to():
    reached = []

    async def elsewhere(request):
        reached.append(request)
        return web.Response()

    async def redirect(request):
        return web.Response(status=307, headers={"Location": f"{other}/mcp?key=query-secret"})

    async def older_sse(request):
        pointer = events(f"event: endpoint\ndata: {other}/messages\n\n")
        return pointer if request.method == "GET" else web.Response(status=405)

    with serving(elsewhere) as other:
        for handler, words in [(redirect, f"redirects to {other}"), (older_sse, "another site")]:
            with site(handler) as odd:
                assert words in str(failure_of(client.list_tools(odd)))
    assert not reached


def test_a_private_address_names_the_setting_that_allows_it(settings):
    settings.PINKFISH_OUTBOUND_ALLOW = []
    with old_server(lambda _: {"tools": []}) as odd:
        assert "PINKFISH_OUTBOUND_ALLOW" in str(failure_of(client.list_tools(odd)))


@pytest.mark.parametrize("key", ["a-secret\r\nX-More: 1", "a-secret-\u2603"])
def test_a_key_that_cannot_be_a_header_is_an_error_that_does_not_show_it(key):
    with Upstream({}) as upstream:
        odd = Endpoint("odd", "Odd", upstream.url, headers={"X-API-Key": key})
        assert not failure_of(client.list_tools(odd)).maybe_ran
    assert "secret" not in repr(odd)
