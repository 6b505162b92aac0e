"""The limits of a process: its threads, its last seconds and its queue to a server."""

import asyncio
import logging
import os
import sys
import threading
from types import SimpleNamespace

import pytest

from agents.conversations import send_message, start_conversation
from connections.client import Endpoint, transport
from core.event_loop import wait_for
from gateway.leases import active_calls
from pinkfish.operations import workers
from runs import heartbeat
from runs.lifecycle import claim_run
from runs.supervisor import RunSupervisor, shutting_down
from tests.support import make


class Pairs:
    """Work that ends only once two threads are at it, and notes the threads that did it."""

    def __init__(self):
        self.both, self.threads = threading.Barrier(2, timeout=30), []

    def work(self, *_):
        self.threads.append(threading.current_thread())
        self.both.wait()


def test_tasks_past_the_number_of_worker_threads_queue(db, monkeypatch):
    monkeypatch.setattr(workers, "WORKER_THREADS", 2)
    # Unstarted, so that it takes no other test's messages.
    made = []
    monkeypatch.setattr(workers, "_start_vital_thread", lambda _, run: made.append(run.__self__))
    workers.start_worker()
    pool, pairs = made[0].pool, Pairs()
    for task in [pool.apply_async(pairs.work, callback=id) for _ in range(6)]:
        task.get()
    pool.stop()
    assert (len(pairs.threads), len(set(pairs.threads))) == (6, 2)


@pytest.fixture
def shut_down(transactional_db, monkeypatch, caplog):
    """Shuts down all but the test's own process and worker. Says whether a call was cut off."""

    def cuts_a_call_off():
        with pytest.raises(SystemExit):
            workers.shut_down()
        return "outcome will be unknown" in caplog.text

    monkeypatch.setattr(workers, "state", SimpleNamespace())
    monkeypatch.setattr(os, "_exit", sys.exit)
    monkeypatch.setattr(logging, "shutdown", lambda: None)
    monkeypatch.setattr(heartbeat, "BEAT_SECONDS", 0.01)
    yield cuts_a_call_off
    shutting_down.clear()


@pytest.fixture(params=["run", "gateway"])
def in_progress(request, builder):
    if request.param == "gateway":
        return active_calls.holding("gateway.call")
    run = send_message(start_conversation(builder, make.agent(builder), "chat"), "Hello")
    return heartbeat.active_runs.holding(RunSupervisor(claim_run(run.pk)))


def test_a_shutdown_waits_for_a_call_in_progress(shut_down, in_progress):
    in_progress.__enter__()
    threading.Timer(0.1, in_progress.__exit__, [None] * 3).start()
    assert not shut_down()
    assert not heartbeat.active_runs.held() and not active_calls.held()


def test_a_shutdown_leaves_a_call_that_outlasts_the_grace(shut_down, in_progress, monkeypatch):
    monkeypatch.setattr(workers, "GRACE_SECONDS", 0.02)
    with in_progress:
        assert shut_down()


def test_replies_to_a_server_are_dropped_while_too_many_are_unsent(monkeypatch):
    class Recording(transport.StreamTransport):
        async def send(self, message):
            answered.append(message["id"])

    async def ping_in_bursts():
        line = Recording(Endpoint("odd", "Odd", ""), lambda: None)
        for burst in ([1, 2, 3], [4]):
            for number in burst:
                line.receive({"id": number, "method": "ping"})
            await asyncio.gather(*line._posts)

    answered = []
    monkeypatch.setattr(transport, "MAX_BACKGROUND_TASKS", 2)
    wait_for(ping_in_bursts())
    assert answered == [1, 2, 4]
