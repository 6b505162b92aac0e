from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from unittest.mock import Mock
from uuid import uuid4

import pytest
from django.db import connection, transaction
from django.utils import timezone

from agents.conversations import send_message, start_conversation, stop_conversation
from approvals.models import Pause
from approvals.pauses import PauseAlreadySettled, approve, pause_settling
from core import grouped_stages
from core.background import send_after_commit
from core.errors import LeaseLost
from runs import heartbeat
from runs.lifecycle import MAX_LAPSES, claim_run, park_run, run_ended, sweep_runs, wake_run
from runs.models import Run
from runs.supervisor import RunSupervisor
from tests.support import make
from tests.support.calls import call_tool
from tests.support.model_server import Hold, call, say
from tests.support.waiting import wait_for_status, wait_until
from tools.models import ToolCall

pytestmark = pytest.mark.postgres


@pytest.fixture
def conversation(builder, crm):
    make.connection(builder, crm)
    return start_conversation(builder, make.agent(builder, crm), "chat")


def make_overdue():
    Run.objects.unfinished().update(due_at=timezone.now() - timedelta(seconds=1))


def test_a_run_is_claimed_once(conversation):
    run = send_message(conversation, "Hello")
    assert claim_run(run.pk) is not None
    assert claim_run(run.pk) is None


def test_a_worker_whose_lease_lapsed_can_write_nothing_more(conversation, model):
    run = send_message(conversation, "Hello")
    slow = RunSupervisor(claim_run(run.pk))
    sweep_runs()
    slow.emit("text", turn="1", text="Hel")
    make_overdue()
    sweep_runs()
    with pytest.raises(LeaseLost):
        slow.emit("text", turn="1", text="lo")
    model.script(say("Hello."))
    assert make.work(run).output == "Hello."
    assert [event.kind for event in run.events.exclude(kind="status")] == [
        "text",
        "restart",
        "text",
    ]


def test_the_sweep_leaves_a_run_that_its_own_process_still_works_on(conversation):
    busy = RunSupervisor(claim_run(send_message(conversation, "Hello").pk))
    make_overdue()
    sweep_runs(known_held=[busy.run.lease])
    assert Run.objects.get().status == "running"
    sweep_runs(known_held=[uuid4()])
    assert Run.objects.get().status == "queued"


def test_a_run_that_keeps_losing_its_worker_fails(conversation):
    run = claim_run(send_message(conversation, "Hello").pk)
    Run.objects.update(lapses=MAX_LAPSES)
    make_overdue()
    sweep_runs()
    assert make.work(run).status == "failed"


def test_a_decision_made_before_the_worker_lets_go_is_not_missed(conversation):
    run = claim_run(send_message(conversation, "Hello").pk)
    wake_run(run)
    park_run(run)
    assert Run.objects.get().status == "queued"


def test_messages_of_one_conversation_are_answered_in_order(conversation, model):
    send_message(conversation, "First")
    second = send_message(conversation, "Second")
    assert claim_run(second.pk) is None
    model.script(say("One."), say("Two."))
    assert make.work(second).output == "Two."


def test_the_sweep_sends_a_lost_message_again(conversation, model, worker, monkeypatch):
    model.script(say("Found."))
    with monkeypatch.context() as losing:
        losing.setattr("core.background.app.send_task", lambda *args, **options: None)
        run = send_message(conversation, "Hello")
    make_overdue()
    sweep_runs()
    assert wait_for_status(run, "succeeded").output == "Found."


def test_messages_under_a_name_of_the_past_are_dropped_and_lose_no_run(
    conversation, model, worker, monkeypatch, caplog
):
    model.script(say("Found."))
    with monkeypatch.context() as release:
        release.setattr(
            "runs.lifecycle.send_after_commit",
            lambda name, run_id, *_: send_after_commit(f"agents.{name}", run_id),
        )
        run = send_message(conversation, "Hello")
    wait_until(lambda: "Received unregistered task" in caplog.text)
    make_overdue()
    sweep_runs()
    assert wait_for_status(run, "succeeded").output == "Found."


def test_stop_hangs_up_on_the_model(conversation, model, worker):
    hold = Hold()
    model.script(say("A long answer", hold=hold))
    run = send_message(conversation, "Hello")
    hold.wait()
    stop_conversation(conversation)
    assert hold.abandoned.wait(30)
    wait_for_status(run, "cancelled")


def test_stop_cancels_the_upstream_call_and_leaves_a_history_that_is_accepted(
    conversation, model, upstream, worker
):
    model.script(call("crm_hold", {}), say("Next."))
    run = send_message(conversation, "Hello")
    upstream.wait_until_held()
    stop_conversation(conversation)
    assert run.calls().get().status == "unknown"
    upstream.wait_until_cancelled()
    assert wait_for_status(send_message(conversation, "And now?"), "succeeded").output == "Next."
    assert "may or may not have taken effect" in model.requests[-1].tool_results[0]


def test_a_run_that_the_sweep_cannot_end_holds_up_no_other(builder, conversation, monkeypatch):
    broken = claim_run(send_message(conversation, "Hello").pk)
    other = start_conversation(builder, conversation.agent, "chat")
    sound = claim_run(send_message(other, "Hello").pk)
    Run.objects.filter(pk=broken.pk).update(lapses=MAX_LAPSES)
    make_overdue()
    monkeypatch.setattr(run_ended, "send", Mock(side_effect=ValueError))
    sweep_runs()
    statuses = dict(Run.objects.values_list("pk", "status"))
    assert statuses == {broken.pk: "running", sound.pk: "queued"}


def test_a_beat_renews_the_leases_in_hand_and_notices_a_lost_one(builder, conversation):
    kept, stopped = (
        RunSupervisor(claim_run(send_message(each, "Hello").pk))
        for each in (conversation, start_conversation(builder, conversation.agent, "chat"))
    )
    stop_conversation(stopped.run.conversation)
    make_overdue()
    heartbeat._beat([kept, stopped])
    sweep_runs()
    assert (kept.lost.is_set(), stopped.lost.is_set()) == (False, True)
    assert Run.objects.get(pk=kept.run.pk).status == "running"


@pytest.mark.parametrize("act", [lambda _: sweep_runs(), heartbeat._beat], ids=["sweep", "beat"])
def test_a_locked_run_holds_up_neither_the_sweep_nor_a_beat(transactional_db, builder, act):
    agent = make.agent(builder)
    runs = [send_message(start_conversation(builder, agent, "chat"), "Hello") for _ in range(2)]
    held = [RunSupervisor(claim_run(run.pk)) for run in runs]
    make_overdue()
    overdue = Run.objects.filter(due_at__lt=timezone.now())

    def act_and_disconnect():
        with closing(connection):
            act(held)

    with ThreadPoolExecutor(1) as elsewhere, transaction.atomic():
        locked = Run.objects.select_for_update().get(pk=runs[0].pk)
        acting = elsewhere.submit(act_and_disconnect)
        # SQLite has one lock for all rows, so there the other thread waits its turn.
        if connection.vendor == "postgresql":
            acting.result(timeout=20)
            assert list(overdue.all()) == [locked]
    acting.result()
    assert set(overdue.all()) <= {locked}
    act(held)
    assert not overdue.exists()


def test_a_decision_that_waited_for_the_lock_past_the_deadline_is_too_late(
    builder, conversation, model, monkeypatch
):
    model.script(call("crm_delete_contact", {"id": "1"}))
    pause = make.work(send_message(conversation, "Hello")).pauses().get()

    def wait_for_the_lock(*_, **__):
        monkeypatch.setattr(timezone, "now", lambda: pause.expires_at)

    monkeypatch.setattr(pause_settling, "send", wait_for_the_lock)
    with pytest.raises(PauseAlreadySettled, match="expired"):
        approve(builder, pause)


def test_a_cut_off_call_is_not_repeated_once_its_tool_is_no_longer_safe_to_repeat(
    builder, conversation, upstream
):
    context = make.context(builder)
    call_tool(context, "crm_delete_contact", {"id": "1"}, "1")
    approve(builder, Pause.objects.get())
    ToolCall.objects.update(status="started", repeatable=True)
    assert call_tool(context, "crm_delete_contact", {}, "1").status == "unknown"
    assert upstream.calls == []


def test_the_intent_of_a_write_is_flushed_to_disk(
    transactional_db, builder, conversation, upstream, monkeypatch
):
    def note_flush():
        flushed.append((ToolCall.objects.get(key="1").status, len(upstream.calls)))

    flushed, context = [], make.context(builder)
    monkeypatch.setattr(grouped_stages, "flush_commits", note_flush)
    call_tool(context, "crm_delete_contact", {"id": "1"}, "1")
    approve(builder, Pause.objects.get())
    call_tool(context, "crm_delete_contact", {}, "1")
    call_tool(context, "crm_whoami", {}, "2")
    assert flushed == [("started", 0)]


@pytest.mark.parametrize(
    "waits", [call("chat_ask", {"question": "Which?"}), call("crm_delete_contact", {"id": "1"})]
)
def test_a_message_that_is_queued_withdraws_what_the_run_before_it_comes_to_ask(
    conversation, model, waits
):
    model.script(waits, say("The second."))
    first, second = send_message(conversation, "Hello"), send_message(conversation, "The second")
    assert make.work(second).output == "The second."
    assert make.work(first).error == "The person sent a new message instead."
    assert not first.pauses().pending()
