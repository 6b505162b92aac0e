"""A run is one trace, and no span holds content."""

import re

import pytest
from django.db.models.signals import post_save

from agents.loop.turns import turn_ended
from approvals.pauses import approve, pause_settled
from pinkfish.monitor.audit_feed import read_feed
from pinkfish.operations import traces
from runs.lifecycle import run_ended
from tests.support import make
from tests.support.calls import call_tool
from tests.support.install import Install, sales_secrets, sales_workspace
from tests.support.model_server import Tokens, call, say
from tests.support.otlp import TraceViewer, keeping_spans
from tests.support.ports import free_port
from tests.support.waiting import wait_until
from tests.support.workflows import COMPANY, LEAD, run, workflow
from tools.models import ToolCall

PRIVATE = "Wolfram-Lemon"


@pytest.fixture
def sent_spans(monkeypatch):
    """Does the work, and gives what the receiver got for it."""

    def send(work):
        with monkeypatch.context() as patch:
            # The test's transaction never commits.
            patch.setattr(traces, "_send_after_commit", traces.span_queue().on_end)
            work()
        traces.span_queue().shutdown()
        return spans

    with keeping_spans() as (address, spans):
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", address)
        traces.start_tracing()
        yield send
    run_ended.disconnect(traces.trace_run)
    turn_ended.disconnect(traces.trace_turn)
    pause_settled.disconnect(traces.trace_wait)
    post_save.disconnect(traces.trace_call, ToolCall)
    traces.span_queue.cache_clear()


def tree(spans, parent=b""):
    below = sorted(
        (each for each in spans if each.parent_span_id == parent),
        key=lambda each: each.start_time_unix_nano,
    )
    return [(each.name, *tree(spans, each.span_id)) for each in below]


def attributes(span):
    values = {each.key: each.value for each in span.attributes}
    return {key: getattr(value, value.WhichOneof("value")) for key, value in values.items()}


def test_a_run_is_one_trace_through_a_delegate_and_a_wait(builder, crm, model, sent_spans):
    make.connection(builder, crm)
    helper = make.agent(builder, crm, name="Cleaner", instructions=PRIVATE)
    agent = make.agent(builder, helper)
    model.script(
        call(f"agent_{helper.slug}", {"message": PRIVATE}),
        call("crm_delete_contact", {"id": PRIVATE}),
        say(PRIVATE),
        call(PRIVATE, {}),
        say(PRIVATE, tokens=Tokens(90, 10, 64)),
    )

    def work():
        waiting = make.chat(builder, agent, PRIVATE)
        approve(builder, waiting.pauses().get())
        assert make.work(waiting).status == "succeeded"

    spans, chat = sent_spans(work), ("chat stand-in",)
    delegate = (chat, ("wait approval",), ("execute_tool crm_delete_contact",), chat)
    refused = ("execute_tool (unavailable)",)
    assert tree(spans) == [
        (
            "invoke_agent Sales Assistant",
            *(chat, ("execute_tool agent_cleaner", *delegate), chat, refused, chat),
        )
    ]
    ended = builder.runs.get()
    assert {each.trace_id.hex() for each in spans} == {ended.pk.hex}
    turns = [attributes(each) for each in spans if each.name == "chat stand-in"]
    assert sum(each["gen_ai.usage.input_tokens"] for each in turns) == ended.input_tokens > 0
    assert turns[-1]["gen_ai.usage.cache_read.input_tokens"] == 64
    reasons = [each["gen_ai.response.finish_reasons"].values[0].string_value for each in turns]
    assert reasons == ["tool_calls", "tool_calls", "stop", "tool_calls", "stop"]
    assert attributes(spans[-1])["gen_ai.provider.name"] == "pinkfish"
    assert [each.name for each in spans if each.status.code == 2] == [*refused]
    assert not [each for each in spans if PRIVATE in str(each) or builder.email in str(each)]


def test_a_workflow_is_a_trace_and_so_is_a_call_outside_a_run(builder, crm, sent_spans):
    make.connection(builder, crm)
    made = workflow(builder, LEAD, inputs=COMPANY)

    def work():
        run(builder, made, {"company": PRIVATE})
        call_tool(make.context(builder), "crm_fail", {})
        read_feed(builder.organization, 0, 100)  # it stores each call's position

    spans = sent_spans(work)
    assert tree(spans) == [
        ("invoke_workflow New lead", ("execute_tool crm_create_lead",)),
        ("execute_tool crm_fail",),
    ]
    assert [attributes(each).get("error.type") for each in spans] == [None, None, "failed"]
    assert not [each for each in spans if PRIVATE in str(each)]


def test_a_receiver_that_is_down_holds_up_no_run(builder, model, sent_spans, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "0.1")
    model.script(say("Hello."))
    assert sent_spans(lambda: make.chat(builder, make.agent(builder))) == []
    assert builder.runs.get().output == "Hello."


@pytest.mark.peers
@pytest.mark.timeout(300)
def test_a_real_receiver_gets_one_trace_across_a_wait_and_a_restart(
    tmp_path, upstream, model_server
):
    model_server.script(call("crm_delete_contact", {"id": "7"}), say("Deleted."))
    with TraceViewer() as viewer, Install(tmp_path, **sales_secrets(model_server)) as install:
        install.apply(sales_workspace(upstream, model_server))
        api, decider = (install.token("builder@example.com", each) for each in ("api", "approve"))
        install.environment["OTEL_EXPORTER_OTLP_ENDPOINT"] = viewer.url
        web = install.serve().ready()
        run_id = web.request("POST", "/api/agents/sales/runs", api, {"message": "Go"})[1]["id"]

        def read():
            return web.request("GET", f"/api/runs/{run_id}", api)[1]

        [pause] = wait_until(lambda: read()["waiting_for"])
        web.stop()
        web.start()
        web.ready().request("POST", f"/api/approvals/{pause['id']}/approve", decider, {})
        wait_until(lambda: read()["status"] == "succeeded")
        web.stop()

        wait_until(lambda: run_id.replace("-", "") in viewer.text())
        viewer.press("\r")
        shown = [
            *(("▼", "invoke_agent"), ("└ ", "chat"), ("└ ", "wait")),
            *(("└ ", "execute_tool"), ("└ ", "chat")),
        ]
        wait_until(lambda: re.findall(r"^││(▼|└ )(\w+)", viewer.text(), re.MULTILINE) == shown)
        assert f"pinkfish.run.id: {run_id}" in viewer.text()
