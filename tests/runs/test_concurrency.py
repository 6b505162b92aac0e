"""Runs are coroutines: many wait at once, and so do the reads of one."""

import asyncio
import threading

import pytest

from agents.chat.actions import delete_conversation
from agents.conversations import send_message, start_conversation, stop_conversation
from agents.loop import turns
from approvals.pauses import answer, approve
from core.background import SCHEDULE, app
from core.stages import SLOW_WORK_THREADS, SLOW_WORK_THREADS_EACH
from core.turn_taking import STAGE_THREADS
from pinkfish.operations.workers import Lanes
from runs import streaming
from runs.heartbeat import active_runs
from runs.models import Run
from runs.timeline import Error, Text, load_timelines
from tests.support import make
from tests.support.model_server import Hold, calls, say
from tests.support.waiting import wait_for_status, wait_until

READ, WRITE = ("crm_whoami", {}), ("crm_create_lead", {"company": "A"})


@pytest.fixture
def agent(builder, crm):
    make.connection(builder, crm)
    return make.agent(builder, crm)


def handle(upstream, tool, handler):
    upstream.tools[tool] = upstream.tools[tool][0], handler


def test_threads_do_not_grow_with_the_runs_that_wait_for_a_server(
    worker, builder, agent, model, upstream
):
    def own_threads():
        return {each for each in threading.enumerate() if "process_request" not in each.name}

    model.respond_with(
        lambda asked: say("Done.") if asked.tool_results else calls(("crm_hold", {}))
    )
    before = own_threads()
    for _ in range(50):
        send_message(start_conversation(builder, agent, "chat"), "Hello")
    upstream.wait_until_held(50)
    # Each pool may have filled up.
    assert len(own_threads() - before) <= 6 * STAGE_THREADS
    upstream.release()
    wait_until(lambda: Run.objects.filter(status="succeeded").count() == 50)


def test_one_members_slow_work_leaves_threads_for_a_colleague(
    worker, builder, teammate, monkeypatch
):
    def route(history, *rest):
        if history[-1].text == "Slow":
            release.wait(120)
        return real_route(history, *rest)

    release, real_route = threading.Event(), turns.route
    monkeypatch.setattr(turns, "route", route)
    agent = make.agent(builder)
    chats = [start_conversation(builder, agent, "chat") for _ in range(SLOW_WORK_THREADS)]
    try:
        for chat in chats:
            send_message(chat, "Slow")
        wait_until(lambda: len(active_runs.held()) == len(chats))
        wait_for_status(send_message(start_conversation(teammate, agent, "chat"), "Hi"), "waiting")
        for chat in chats:
            stop_conversation(chat)
        wait_until(lambda: len(active_runs.held()) <= SLOW_WORK_THREADS_EACH)
    finally:
        release.set()
    wait_until(lambda: not active_runs.held())


def test_neighbouring_reads_run_together_and_a_write_runs_alone(builder, agent, model, upstream):
    together, log = asyncio.Barrier(2), []

    async def read(_):
        log.append("read")
        await asyncio.wait_for(together.wait(), 20)
        log.append("has read")
        return "Read."

    handle(upstream, "whoami", read)
    handle(upstream, "create_lead", lambda _: log.append("write") or "Written.")
    model.script(calls(READ, READ, WRITE, READ, READ), say("Done."))
    make.chat(builder, agent)
    two_reads = ["read", "read", "has read", "has read"]
    assert log == [*two_reads, "write", *two_reads]
    assert model.requests[-1].tool_results == ["Read.", "Read.", "Written.", "Read.", "Read."]


def test_nothing_starts_after_a_call_that_waits_but_later_ones_ask_at_once(
    builder, agent, model, upstream
):
    first, second = (("crm_delete_contact", {"id": each}) for each in "12")
    question = ("chat_ask", {"question": "Sure?"})
    model.script(calls(READ, first, WRITE, second, READ, question), say("Done."))
    run = make.chat(builder, agent)
    earlier, later, asked = run.pauses().order_by("key")
    answer(builder, asked, "Yes")
    approve(builder, later)
    assert make.work(run).status == "waiting"
    assert [each.tool for each in upstream.calls] == ["whoami"]
    approve(builder, earlier)
    assert make.work(run).status == "succeeded"
    made = " ".join(each.tool for each in upstream.calls)
    assert made == "whoami delete_contact create_lead delete_contact whoami"


@pytest.fixture
def live_text(monkeypatch):
    """What viewers were last sent."""
    sent = [""]
    monkeypatch.setattr(streaming, "CHECKPOINT_SECONDS", 600)
    monkeypatch.setattr(streaming, "publish", lambda *update: sent.append(update[2].text))
    return lambda: sent[-1]


@pytest.mark.parametrize("erased", [False, True])
def test_words_that_were_only_sent_live_are_stored_on_stop_unless_the_chat_is_erased(
    worker, builder, agent, model, live_text, erased
):
    model.script(say("word " * 10 + "seen unseen", pace=0.02, hold=Hold(after_words=11)))
    conversation = start_conversation(builder, agent, "chat")
    run = send_message(conversation, "Hello")
    wait_until(lambda: "seen" in live_text() or "seen" in str(run.events.last().data))
    assert run.events.filter(kind="text").count() == 1
    (delete_conversation if erased else stop_conversation)(conversation)
    wait_until(lambda: not active_runs.held())
    [timeline] = load_timelines([wait_for_status(run, "cancelled")])
    texts = [item.text.strip() for item in timeline.items if isinstance(item, Text)]
    assert texts == ([] if erased else ["word " * 10 + "seen"])
    assert isinstance(timeline.items[-1], Error)


def test_words_that_were_sent_live_are_stored_if_stop_comes_just_after_the_last(
    builder, agent, model, live_text, monkeypatch
):
    def stop_then_store(*arguments):
        stop_conversation(conversation)
        store(*arguments)

    store, conversation = turns._store_turn, start_conversation(builder, agent, "chat")
    monkeypatch.setattr(turns, "_store_turn", stop_then_store)
    model.script(say("word " * 20 + "end", pace=0.02))
    [timeline] = load_timelines([make.work(send_message(conversation, "Hello"))])
    assert [each.text for each in timeline.items if isinstance(each, Text)] == [
        "word " * 20 + "end"
    ]


def test_a_periodic_task_runs_while_every_other_thread_of_the_worker_is_busy():
    app.loader.import_default_modules()
    lanes, release = Lanes(limit=1, app=app), threading.Event()
    hanging = ["tools.tasks.sync_tools", "approvals.tasks.email_deciders"] * 5
    for name in hanging:
        lanes.on_apply(lambda _: release.wait(30), (name,), callback=id)
    ran = []
    for name in ("triggers.schedule.tasks.fire_schedules", "runs.tasks.advance"):
        lanes.on_apply(ran.append, (name,), callback=id).f.result(20)
    release.set()
    assert len(ran) == 2 and {hanging[1], ran[0]} <= SCHEDULE.keys()
