"""Calls that take longer than their clients wait."""

import http.client
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta

import httpx2
import pytest
from django.db import connection
from django.utils import timezone
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from approvals.models import Pause
from approvals.pauses import approve
from core.event_loop import wait_for
from gateway import abandoned_writes, asgi
from gateway.models import SlowWrite
from gateway.tasks import sweep
from tests.support import make
from tests.support.gateway import Caller, data, text
from tests.support.waiting import wait_until

BOTH = "application/json, text/event-stream"
HOLD = {"name": "crm_hold", "arguments": {}}


@pytest.fixture(autouse=True)
def impatient(monkeypatch, connected):
    monkeypatch.setattr(abandoned_writes, "SLOW_SECONDS", 0.05)
    monkeypatch.setattr(asgi, "KEEP_ALIVE_SECONDS", 0.05)


@contextmanager
def waiting(caller, params=HOLD, path="/crm", accept=BOTH):
    """A response that has begun. Its client hangs up at the end of the block."""
    message = {"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": params}
    headers = {"Authorization": f"Bearer {caller.jwt}", "Accept": accept}
    with closing(http.client.HTTPConnection(caller.site.removeprefix("http://"))) as client:
        client.request("POST", path, json.dumps(message), headers)
        with client.getresponse() as response:
            yield response


def result_in(stream):
    return json.loads(stream.read().decode().rpartition("data: ")[2])["result"]


def until_a_write_is(**state):
    wait_until(SlowWrite.objects.filter(**state).exists)


def abandon(caller, upstream, **request):
    with waiting(caller, **request):
        upstream.wait_until_held()
    until_a_write_is(abandoned=True)


def test_a_slow_answer_streams_with_keep_alives(caller, upstream):
    with waiting(caller) as stream, waiting(caller, accept="application/json") as plain:
        assert (stream.readline(), plain.readline()) == (b": working\n", b"\n")
        assert stream.headers["content-type"] == "text/event-stream"
        upstream.wait_until_held(2)
        upstream.release()
        assert text(result_in(stream)) == text(json.load(plain)["result"]) == "released"
    assert not SlowWrite.objects.exists()


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_official_client_hears_of_progress_and_gets_the_result(caller, upstream, mode):
    async def heard(*_):
        upstream.release()

    async def call():
        async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {caller.jwt}"}) as http:
            transport = streamable_http_client(f"{caller.site}/crm", http_client=http)
            async with Client(transport, mode=mode) as client:
                return await client.call_tool("crm_hold", {}, progress_callback=heard)

    assert wait_for(call()).content[0].text == "released"


def test_a_repeat_of_an_abandoned_write_gets_its_result_once(caller, upstream, teammate, crm):
    abandon(caller, upstream)
    upstream.release()
    until_a_write_is(status="succeeded")
    make.connection(teammate, crm)
    Caller(caller.site, teammate).call("/crm", "crm_hold")
    assert text(caller.invoke("crm", "hold")) == "released"
    assert [call.account for call in upstream.calls] == ["builder", "teammate"]
    caller.call("/crm", "crm_hold")
    assert len(upstream.calls) == 3


def test_repeats_wait_for_the_write_however_often_they_give_up(caller, upstream):
    abandon(caller, upstream)
    with waiting(caller):
        until_a_write_is(abandoned=False)
    until_a_write_is(abandoned=True)
    with waiting(caller) as last:
        until_a_write_is(abandoned=False)
        assert data(caller.call("/crm", "crm_hold"))["status"] == "running"
        upstream.release()
        assert text(result_in(last)) == "released"
    assert len(upstream.calls) == 1 and not SlowWrite.objects.exists()


def test_a_client_that_cancels_and_stays_connected_has_given_up_too(caller, upstream):
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}}
    with waiting(caller), ThreadPoolExecutor() as pool:
        upstream.wait_until_held()
        until_a_write_is(abandoned=False)
        assert caller.send("/crm", cancel).status == 202
        repeat = pool.submit(caller.call, "/crm", "crm_hold")
        upstream.release()
        assert text(repeat.result()) == "released"
    assert len(upstream.calls) == 1


def test_an_abandoned_script_does_not_run_again(caller, upstream):
    script = {"name": "code-execution_execute", "arguments": {"code": "crm_hold()"}}
    abandon(caller, upstream, params=script, path="/gateway")
    upstream.release()
    again = caller.call("/gateway", script["name"], **script["arguments"])
    assert (data(again)["result"], len(upstream.calls)) == ("released", 1)


def test_an_approved_call_that_was_abandoned_needs_no_second_approval(
    caller, upstream, crm, builder
):
    crm.tools.update(approval="required")
    caller.call("/crm", "crm_hold")
    approve(builder, Pause.objects.get())
    abandon(caller, upstream)
    upstream.release()
    assert text(caller.call("/crm", "crm_hold")) == "released"
    assert (len(upstream.calls), Pause.objects.count()) == (1, 1)


@pytest.mark.parametrize(("minutes", "told", "calls"), [(1, "unknown", 1), (16, "released", 2)])
def test_a_write_whose_process_died_is_unknown_to_its_repeat_until_it_is_forgotten(
    caller, upstream, minutes, told, calls
):
    abandon(caller, upstream)
    upstream.release()
    until_a_write_is(status="succeeded")
    died = timezone.now() - timedelta(minutes=minutes)
    SlowWrite.objects.update(status="", wire_result=None, abandoned=False, leased_until=died)
    sweep()
    assert told in text(caller.call("/crm", "crm_hold"))
    assert len(upstream.calls) == calls


@contextmanager
def one_free_database_connection():
    """On PostgreSQL, take all the others from the pool. SQLite has none to run out of."""
    connection.close()
    pool = getattr(connection, "pool", None)
    with ExitStack() as taken:
        for _ in range(pool.max_size - 1 if pool else 0):
            taken.callback(pool.putconn, pool.getconn())
        yield


def test_slow_writes_hold_no_thread_and_no_database_connection(caller, upstream, monkeypatch):
    def all_are_noted():
        with closing(connection):
            return SlowWrite.objects.count() == 40

    monkeypatch.setattr(abandoned_writes, "SLOW_SECONDS", 0)
    threads = threading.active_count()
    with one_free_database_connection(), ExitStack() as clients:
        streams = [
            clients.enter_context(waiting(caller, HOLD | {"arguments": {"number": number}}))
            for number in range(40)
        ]
        upstream.wait_until_held(40)
        wait_until(all_are_noted)
        assert threading.active_count() < threads + 20
        upstream.release()
        assert {text(result_in(each)) for each in streams} == {"released"}
