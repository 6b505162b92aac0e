import asyncio

from agents.conversations import send_message, start_conversation
from core.stages import run_blocking
from tests.support import make
from tests.support.model_server import call, say
from tests.support.waiting import wait_for_status, wait_until
from tools.calls import pacing
from tools.calls.call_path import call_tool
from tools.models import ToolCall


def start_held_writes(count, member, agent, model):
    model.respond_with(lambda asked: say("Done.") if asked.tool_results else call("crm_hold", {}))
    return [send_message(start_conversation(member, agent, "chat"), "Hi") for _ in range(count)]


def test_a_burst_has_few_writes_in_doubt_and_delays_no_colleagues(
    builder, teammate, crm, upstream, model, worker, monkeypatch
):
    monkeypatch.setattr(pacing, "SENT_SECONDS", 600)
    monkeypatch.setattr(pacing, "LONGEST_TURN_SECONDS", 600)
    make.connection(builder, crm), make.connection(teammate, crm)
    agent = make.agent(builder, crm)
    runs = start_held_writes(pacing.TURNS_AT_ONCE + 2, builder, agent, model)
    wait_until(lambda: len(model.requests) == len(runs))
    runs += start_held_writes(1, teammate, agent, model)
    wait_until(lambda: len(upstream.calls) > pacing.TURNS_AT_ONCE)
    assert ToolCall.objects.filter(member=builder).count() == pacing.TURNS_AT_ONCE
    upstream.release()
    for run in runs:
        wait_for_status(run, "succeeded")


def test_writes_that_hang_do_not_keep_their_turn(
    builder, crm, upstream, model, worker, monkeypatch
):
    monkeypatch.setattr(pacing, "LONGEST_TURN_SECONDS", 600)
    make.connection(builder, crm)
    runs = start_held_writes(pacing.TURNS_AT_ONCE + 1, builder, make.agent(builder, crm), model)
    wait_until(lambda: len(upstream.calls) == len(runs))
    upstream.release()
    for run in runs:
        wait_for_status(run, "succeeded")


def test_a_write_that_is_cancelled_while_it_waits_for_its_turn_is_not_sent(
    builder, crm, upstream, monkeypatch
):
    async def cancel_in_line():
        async with pacing.wait_for_turn((builder.pk, context.surface)):
            write = asyncio.create_task(call_tool(context, "crm_create_lead", {"company": "A"}))
            await asyncio.sleep(0)
            write.cancel()
        await asyncio.wait([write])
        return write.cancelled()

    monkeypatch.setattr(pacing, "TURNS_AT_ONCE", 1)
    make.connection(builder, crm)
    context = make.context(builder)
    assert run_blocking(cancel_in_line())
    assert upstream.calls == [] and not ToolCall.objects.exists()
