import asyncio
import queue
import subprocess
import sys
from dataclasses import replace

import pytest

from connections import client
from connections.client import Endpoint, UpstreamError, UpstreamUnauthorized, pool
from core.event_loop import run_on_loop, wait_for
from tests.support.upstream import PIXEL_PNG, Upstream

KEYS = {"builder-key": "builder", "teammate-key": "teammate"}
KINDS = {"current": {}, "stateful": {"stateful": True}, "sse": {"sse": True}}


@pytest.fixture(params=KINDS)
def upstream(request):
    with Upstream(KEYS, page_size=3, **KINDS[request.param]) as server:
        yield server
        wait_for(client.close_all())


@pytest.fixture
def stateful():
    with Upstream(KEYS, stateful=True) as server:
        yield server
        wait_for(client.close_all())


def endpoint(upstream, key="builder-key"):
    return Endpoint("crm", "CRM", upstream.url, headers={"Authorization": f"Bearer {key}"})


def text_of(target, tool, **arguments):
    return wait_for(client.call_tool(target, tool, arguments))["content"][0]["text"]


def sessions_used(upstream):
    return {call.headers["mcp-session-id"] for call in upstream.calls}


def test_every_page_of_tools_is_listed(upstream):
    tools = wait_for(client.list_tools(endpoint(upstream)))
    assert [tool["name"] for tool in tools] == list(upstream.tools)
    assert tools[1]["annotations"] == {"readOnlyHint": True}
    assert tools[1]["inputSchema"]["required"] == ["text"]


def test_results_pass_through_whole(upstream):
    upstream.add_tool("größe & more")
    crm = endpoint(upstream)
    assert wait_for(client.call_tool(crm, "image", {})) == {
        "content": [{"type": "image", "data": PIXEL_PNG, "mimeType": "image/png"}],
        "isError": False,
    }
    assert wait_for(client.call_tool(crm, "fail", {}))["isError"] is True
    described = wait_for(client.call_tool(crm, "größe & more", {"a": None}))["structuredContent"]
    assert described == {"tool": "größe & more", "arguments": {"a": None}}
    assert len(text_of(crm, "big", size=5_000_000)) == 5_000_000


def test_changed_credentials_never_reuse_the_old_session(upstream):
    assert text_of(endpoint(upstream), "whoami") == "builder"
    assert text_of(endpoint(upstream, "teammate-key"), "whoami") == "teammate"
    with pytest.raises(UpstreamUnauthorized, match="CRM did not accept") as refusal:
        text_of(endpoint(upstream, "wrong-key"), "whoami")
    assert not refusal.value.maybe_ran
    assert [call.credential for call in upstream.calls] == ["builder-key", "teammate-key"]


def test_a_changed_address_never_reuses_the_old_session(stateful):
    text_of(endpoint(stateful), "whoami")
    with Upstream(KEYS) as moved:
        text_of(endpoint(moved), "whoami")
    assert (len(stateful.calls), len(moved.calls)) == (1, 1)


def test_after_a_restart_a_new_session_is_opened_and_the_call_is_made_once(upstream):
    text_of(endpoint(upstream), "whoami")
    upstream.restart()
    assert text_of(endpoint(upstream), "create_lead", company="Acme") == "Created a lead for Acme"
    assert [call.tool for call in upstream.calls] == ["whoami", "create_lead"]


def test_cancelling_a_call_cancels_it_upstream(upstream):
    call = run_on_loop(client.call_tool(endpoint(upstream), "hold", {}))
    upstream.wait_until_held()
    call.cancel()
    upstream.wait_until_cancelled()
    assert text_of(endpoint(upstream), "whoami") == "builder"


def test_a_slow_call_ends_at_its_time_limit(upstream):
    text_of(endpoint(upstream), "whoami")
    with pytest.raises(UpstreamError, match="CRM did not answer within") as failure:
        wait_for(client.call_tool(endpoint(upstream), "hold", {}, timeout=0.3))
    assert failure.value.maybe_ran


def test_a_server_that_dies_mid_call_may_have_run_it(upstream):
    call = run_on_loop(client.call_tool(endpoint(upstream), "hold", {}))
    upstream.wait_until_held()
    upstream.__exit__()
    with pytest.raises(UpstreamError, match="CRM") as failure:
        call.result()
    assert failure.value.maybe_ran
    with pytest.raises(UpstreamError, match="CRM could not be reached") as failure:
        text_of(endpoint(upstream), "whoami")
    assert not failure.value.maybe_ran


def test_a_change_of_tools_is_announced_with_the_key(upstream, monkeypatch):
    changed = queue.SimpleQueue()
    monkeypatch.setattr(pool, "_listeners", [])
    client.on_tools_changed(changed.put)
    wait_for(client.list_tools(endpoint(upstream)))
    # The stream for notifications opens in the background, so the first may be missed.
    for _ in range(500):
        upstream.add_tool("fresh")
        text_of(endpoint(upstream), "whoami")
        if not changed.empty():
            break
    assert changed.get_nowait() == "crm"


def test_simultaneous_calls_open_one_session(stateful):
    async def crowd():
        calls = (client.call_tool(endpoint(stateful), "echo", {"text": str(n)}) for n in range(20))
        return [result["content"][0]["text"] for result in await asyncio.gather(*calls)]

    assert wait_for(crowd()) == [str(n) for n in range(20)]
    assert len(sessions_used(stateful)) == 1


def test_two_keys_never_share_a_session(stateful):
    text_of(endpoint(stateful), "whoami")
    text_of(replace(endpoint(stateful), key="other"), "whoami")
    assert len(sessions_used(stateful)) == 2


def test_an_idle_session_is_closed(stateful, monkeypatch):
    monkeypatch.setattr(pool, "IDLE_SECONDS", 0)
    text_of(endpoint(stateful), "whoami")
    wait_for(asyncio.sleep(0.001))
    text_of(endpoint(stateful), "whoami")
    assert len(sessions_used(stateful)) == 2


def test_closing_a_session_lets_the_call_under_way_finish(stateful):
    call = run_on_loop(client.call_tool(endpoint(stateful), "hold", {}))
    stateful.wait_until_held()
    wait_for(client.close_session("crm"))
    text_of(endpoint(stateful), "whoami")
    stateful.release()
    assert call.result()["content"][0]["text"] == "released"
    assert len(sessions_used(stateful)) == 2


def test_arguments_are_mirrored_in_headers_when_the_schema_asks():
    region = {"type": "string", "x-mcp-header": "Region"}
    with Upstream() as upstream:
        upstream.add_tool("query", schema={"type": "object", "properties": {"region": region}})
        text_of(endpoint(upstream), "query", region="west")
        wait_for(client.close_all())
    assert [call.headers["mcp-param-region"] for call in upstream.calls] == ["west"]


def test_importing_the_client_does_not_import_the_sdk():
    script = "import sys, connections.client; sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
