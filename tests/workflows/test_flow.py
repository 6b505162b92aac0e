"""Retries, errors, branches, waits and loops."""

import asyncio
from collections import Counter
from datetime import timedelta

import pytest
from django.db import connection as database
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from agents.chat.actions import delete_conversation
from approvals.pauses import approve
from core.errors import Refused
from pinkfish.operations.retention import delete_older_than
from runs.display.layouts import lay_out_chat
from runs.models import Run
from runs.timeline import load_timelines
from tests.support import make
from tests.support.model_server import call, say
from tests.support.triggers import trigger
from tests.support.upstream import READ_ONLY, taking
from tests.support.workflows import WHOAMI, each, let_pass, post, republish, run, workflow
from tools.servers.sync import sync_server
from triggers.review.dependencies import published_dependencies
from triggers.review.unsafe_inputs import find_unsafe_inputs
from workflows.editor.report import draft_faults
from workflows.models import StepRecord
from workflows.progress import run_progress
from workflows.resuming import resume_run

pytestmark = pytest.mark.usefixtures("ledger")

NOW = {"attempts": 3, "seconds": 0}
PAUSE = {"id": "pause", "wait": "2d"}


def seconds_left(waiting):
    return round((waiting.waits_until - timezone.now()).total_seconds(), -1)


def states(steps):
    inner = {k: v for s in steps for k, v in states(s.steps + s.otherwise).items()}
    return {s.step.id: s.state for s in steps} | inner


@pytest.mark.parametrize(("step", "status"), [(WHOAMI, 503), (post("a"), 429)])
def test_a_passing_fault_is_retried_when_its_server_says(builder, upstream, step, status):
    upstream.turn_away = [(status, {"Retry-After": "600"})]
    waiting = run(builder, workflow(builder, step))
    assert (waiting.status, seconds_left(waiting)) == ("waiting", 600)
    assert let_pass(waiting, minutes=9).status == "waiting"
    assert (let_pass(waiting, minutes=1).status, len(upstream.calls)) == ("succeeded", 1)


def test_pauses_grow_and_the_last_failure_fails_the_run(builder, ledger):
    ledger.closed = {"a"}
    waiting = run(builder, workflow(builder, post("a", retry={"attempts": 3, "seconds": 100})))
    assert seconds_left(waiting) == 100
    assert seconds_left(let_pass(waiting, seconds=100)) == 200
    assert let_pass(waiting, seconds=200).error == (
        'Step "a" failed. It was tried 3 times. The ledger is closed.'
    )


def test_a_tools_own_error_is_not_retried_by_default(builder, ledger, upstream):
    ledger.closed = {"a"}
    assert (run(builder, workflow(builder, post("a"))).status, len(upstream.calls)) == ("failed", 1)


def test_a_retry_needs_no_second_approval(builder, ledger, upstream):
    upstream.turn_away = [(429, {})]
    waiting = run(builder, workflow(builder, post("a", retry=NOW, approval="required")))
    approve(builder, waiting.pauses().get())
    assert (make.work(waiting).status, ledger.posted) == ("succeeded", ["a"])


@pytest.mark.parametrize(
    "step",
    [post("a"), {"id": "a", "code": "call_tool('crm_post', {'name': 'a'})", "tools": ["crm_post"]}],
)
def test_an_unknown_outcome_is_neither_retried_nor_passed_over(builder, ledger, step):
    ledger.lost = {"a"}
    made = workflow(builder, step | {"retry": NOW, "on_error": "continue"}, post("b"))
    failed = run(builder, made)
    assert (failed.status, ledger.posted) == ("failed", ["a"])
    with pytest.raises(Refused, match="outcome is unknown"):
        resume_run(builder, failed)


def test_after_an_error_a_branch_can_take_over(builder, ledger):
    branch = {"id": "how", "if": "{{ errors.a }}", "steps": [post("tell", "{{ errors.a }}")]}
    output = ["{{ steps.a.id }}", "{{ steps.fine }}", "{{ keys(steps.how) }}"]
    made = workflow(
        builder, post("a", on_error="continue"), branch | {"else": [post("fine")]}, output=output
    )
    assert run(builder, made).output == ["A", {"id": "FINE"}, ["fine"]]
    ledger.closed = {"a"}
    done = run(builder, made)
    assert done.output == [None, None, ["tell"]]
    assert ledger.posted[-1] == 'Step "a" failed. The ledger is closed.'
    assert states(run_progress(done)) == {
        "a": "continued",
        "how": "succeeded",
        "tell": "succeeded",
        "fine": "skipped",
    }


def test_a_failed_item_that_may_continue_is_null(builder, ledger):
    ledger.closed = {"b"}
    step = post("all", "{{ item }}", on_error="continue", **each("a", "b", "c"))
    done = run(builder, workflow(builder, step, output=["{{ steps.all }}", "{{ errors.all }}"]))
    assert done.output == [
        [{"id": "A"}, None, {"id": "C"}],
        'Step "all", item 2, failed. The ledger is closed.',
    ]


def test_an_agent_whose_model_fails_fails_its_step(builder, model):
    make.agent(builder, slug="sales")
    model.script(say("It began", at_output_limit=True))
    step = {"id": "ask", "agent": "sales", "message": "Hi", "on_error": "continue"}
    done = run(builder, workflow(builder, step, output="{{ errors.ask }}"))
    assert "cut off" in done.output
    assert done.calls().get().status == "failed"


def test_loops_nest_and_give_their_steps_values(builder):
    inner = post("line", "{{ items.order }}{{ item }}{{ index }}", **each("x", "y"))
    loop = {"id": "order", "steps": [inner], **each("a", "b")}
    made = workflow(builder, loop, output="{{ steps.order[].line[].id }}")
    assert run(builder, made).output == ["AX0", "AY1", "BX0", "BY1"]


def test_a_blank_optional_list_has_no_items(builder):
    step = post("all", "{{ item }}", for_each="{{ inputs.names }}")
    inputs = {"names": {"type": "array", "default": None}}
    assert (
        run(builder, workflow(builder, step, inputs=inputs, output="{{ steps.all }}")).output == []
    )


def test_a_typo_fails_the_step_but_a_declared_field_may_be_absent(builder, ledger, crm):
    crm.tools.filter(name="post").update(output_schema={"properties": {"note": {}}})
    loop = {"for_each": "{{ [steps.a] }}", "if": "{{ item.note }}"}
    made = workflow(builder, post("a"), post("b", **loop), post("c", **{"if": "{{ steps.a.ide }}"}))
    assert run(builder, made).error.startswith('Step "c" failed. {{ steps.a.ide }}: There is no “')
    assert ledger.posted == ["a"]


def test_a_wait_is_only_a_row_that_outlasts_retention_and_the_time_limit(builder, ledger):
    waiting = run(builder, workflow(builder, post("a"), PAUSE, post("b", "{{ steps.a.id }}")))
    assert (waiting.status, waiting.lease, seconds_left(waiting)) == ("waiting", None, 2 * 86_400)
    assert states(run_progress(waiting)) == {"a": "succeeded", "pause": "waiting", "b": "pending"}
    delete_older_than(timezone.now())
    assert (let_pass(waiting, days=2).status, ledger.posted) == ("succeeded", ["a", "A"])


def test_a_wait_may_end_at_a_time_up_to_90_days_away(builder):
    made = workflow(builder, PAUSE | {"wait": "{{ inputs.at }}"}, inputs={"at": {}})
    past, near, far = (str(timezone.now() + timedelta(days=n)) for n in (-1, 89, 91))
    assert run(builder, made, {"at": past}).status == "succeeded"
    assert seconds_left(run(builder, made, {"at": near})) == 89 * 86_400
    assert "at most 90 days" in run(builder, made, {"at": far}).error


def test_items_run_at_once_and_their_results_keep_their_order(builder, account, upstream):
    together = asyncio.Barrier(3)

    async def meet(call):
        await together.wait()
        await asyncio.sleep(0.02 if call.arguments["name"] in "ad" else 0)
        return call.arguments["name"]

    upstream.add_tool("meet", schema=taking(name="string"), annotations=READ_ONLY, handler=meet)
    sync_server(account.server, account)
    step = post("all", "{{ item }}", at_once=3, **each(*"abcdef")) | {"tool": "crm_meet"}
    assert run(builder, workflow(builder, step, output="{{ steps.all }}")).output == list("abcdef")


def test_going_on_after_a_wait_reads_no_more_in_a_longer_loop(builder, monkeypatch):
    loop = {"id": "all", "for_each": "{{ inputs.names }}", "steps": [PAUSE]}
    made, costs, read = workflow(builder, loop, inputs={"names": {}}), [], []
    from_db = StepRecord.from_db.__func__
    monkeypatch.setattr(
        StepRecord, "from_db", classmethod(lambda *a: read.append(1) or from_db(*a))
    )
    for count in (100, 1000):
        Run.objects.all().delete()
        waiting = run(builder, made, {"names": ["a"] * count})
        read.clear()
        with CaptureQueriesContext(database) as queries:
            let_pass(waiting, days=2)
        costs.append((len(queries), len(read)))
    assert costs[0] == costs[1]


@pytest.mark.parametrize("first", [[], [post("never", **{"if": "{{ `false` }}"})]])
def test_a_later_item_costs_the_database_no_more_though_it_nests_retries_and_fails(
    builder, ledger, first
):
    ledger.closed = {"b"}
    workflow(builder, *first, post("b"), name="Inner")
    inner = {"id": "inner", "tool": "workflow_inner", "retry": {"attempts": 2, "seconds": 0}}
    loop = {"id": "all", "on_error": "continue", "steps": [post("a"), inner], **each(*range(8))}
    made, costs = workflow(builder, loop), Counter()
    # SQLite calls this at each step of a statement.
    database.connection.set_progress_handler(lambda: costs.update([len(ledger.posted)]), 1)
    try:
        assert run(builder, made).status == "succeeded"
    finally:
        database.connection.set_progress_handler(None, 1)
    assert 0 < costs[7] <= costs[2] * 1.01


def test_a_chat_says_until_when_its_workflow_waits(builder, model):
    model.script(call("workflow_new-lead"), say("Done"))
    waiting = make.chat(builder, make.agent(builder, workflow(builder, PAUSE)))

    def page():
        return lay_out_chat(load_timelines([waiting])[0], builder).render_tree()

    assert f'waits until <time data-local datetime="{waiting.due_at.isoformat()}"' in page()
    assert let_pass(waiting, days=2).output == "Done"
    assert "waits until" not in page()


def test_at_the_time_limit_a_loop_stops_between_items_and_names_the_item(
    builder, ledger, upstream, settings
):
    definition, handler = upstream.tools["post"]

    def use_up_the_time(call):
        if call.arguments["name"] == "b":
            settings.PINKFISH_RUN_SECONDS = 0
        return handler(call)

    upstream.tools["post"] = definition, use_up_the_time
    failed = run(builder, workflow(builder, post("all", "{{ item }}", **each(*"abcd"))))
    assert (
        failed.error == 'The run reached its limit of 0 seconds. Step "all" stopped at item 3 of 4.'
    )
    settings.PINKFISH_RUN_SECONDS = 60
    assert make.work(resume_run(builder, failed)).status == "succeeded"
    assert ledger.posted == list("abcd")


def test_a_run_that_waited_before_steps_had_records_repeats_no_call(builder, ledger):
    loop = post("all", "{{ item }}", approval="required", **each("b", "c"))
    made = workflow(
        builder, post("a"), post("no", **{"if": "{{ `0` }}"}), loop, output="{{ steps }}"
    )
    waiting = run(builder, made)
    for _ in "bc":
        StepRecord.objects.all().delete()
        approve(builder, waiting.pauses().pending().get())
        make.work(waiting)
    assert ledger.posted == ["a", "b", "c"]
    assert waiting.output == {"a": {"id": "A"}, "no": None, "all": [{"id": "B"}, {"id": "C"}]}
    assert waiting.events.filter(kind="skip").count() == 1


def test_deleting_a_conversation_erases_what_its_workflows_held(builder, model):
    model.script(call("workflow_new-lead"), say("Done"))
    done = make.chat(builder, make.agent(builder, workflow(builder, post("a"))))
    assert done.step_records.get().value == {"id": "A"}
    delete_conversation(done.conversation)
    assert not done.step_records.exists()


def test_a_step_can_name_its_approvers(builder, teammate):
    waiting = run(builder, workflow(builder, post("a", approvers=["Teammate@example.com"])))
    assert waiting.pauses().get().deciders() == [teammate]


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ({"arguments": {}}, "arguments.size: Type a value, or insert one."),
        ({"arguments": {"size": "1,200"}}, "arguments.size: '1,200' is not of type 'integer'."),
        (
            {"arguments": {"size": "12", "sise": 1}},
            "arguments.sise: The tool has no argument “sise”. It has “size”.",
        ),
        ({"approvers": ["nobody@example.com"]}, "approvers: nobody@example.com is not a member."),
    ],
)
def test_what_a_call_would_refuse_is_a_fault_beforehand(builder, keys, fault):
    step = {"id": "big", "tool": "crm_big", "arguments": {"size": "{{ `1` }}"}} | keys
    made = workflow(builder, {"id": "group", "steps": [step]})
    assert [str(each) for each in draft_faults(builder, made)] == [f"steps[0].steps[0].{fault}"]


def test_an_agent_step_behind_a_trigger_needs_a_model(builder):
    make.agent(builder, slug="sales")
    ask = {"id": "ask", "agent": "sales", "message": "Hi"}
    with pytest.raises(Refused, match="has no language model"):
        trigger(builder, "webhook", workflow(builder, ask, name="Asks"))
    trigger(builder, "webhook", made := workflow(builder, WHOAMI))
    with pytest.raises(Refused, match="has no language model"):
        republish(builder, made, ask)
    assert made.versions.count() == 1


def test_an_input_is_followed_through_groups_items_and_errors(builder):
    inner = [post("a", "{{ item }}", on_error="continue"), post("b", "See {{ errors.a }}")]
    inner.append(post("c", "For {{ items.all }}"))
    loop = {"id": "all", "for_each": "{{ inputs.names }}", "steps": inner}
    hook = trigger(builder, "webhook", workflow(builder, loop, inputs={"names": {}}))
    found = find_unsafe_inputs(hook, published_dependencies(hook))
    assert [each.excerpt for each in found] == ["See {{ errors.a }}", "For {{ items.all }}"]
