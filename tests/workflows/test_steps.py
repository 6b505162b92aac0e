import re

import pytest
from django.db import connection as database
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from accounts.sharing import unshare
from approvals.pauses import approve, reject
from core.errors import Refused
from runs.models import Run
from tests.support import make
from tests.support.model_server import call, say
from tests.support.workflows import COMPANY, LEAD, WHOAMI, republish, run, workflow
from workflows.definition import BadInputs
from workflows.steps import MAX_ITEMS

pytestmark = pytest.mark.usefixtures("account")

NAMES = {"names": {"type": "array"}}
EACH = LEAD | {"for_each": "{{ inputs.names }}", "arguments": {"company": "{{ item }}"}}


def sent(upstream):
    return [each.arguments for each in upstream.calls]


def approve_next(member, waiting):
    approve(member, waiting.pauses().pending().get())
    return make.work(waiting)


def test_steps_pass_values_on_and_the_output_is_structured(builder, upstream):
    echo = {"id": "echo", "tool": "crm_echo", "arguments": {"text": "By {{ steps.who }}"}}
    made = workflow(builder, WHOAMI, echo, output={"said": "{{ steps.echo }}", "steps": 2})
    assert run(builder, made).output == {"said": "By builder", "steps": 2}


def test_a_workflow_runs_with_the_runners_account(builder, teammate, crm, upstream):
    make.connection(teammate, crm)
    run(teammate, workflow(builder, WHOAMI))
    assert [each.credential for each in upstream.calls] == ["teammate-key"]


def test_an_input_is_never_expanded(builder, upstream):
    made = workflow(builder, WHOAMI, LEAD, inputs=COMPANY)
    run(builder, made, {"company": "{{ steps.who }}"})
    assert sent(upstream)[1] == {"company": "{{ steps.who }}"}


def test_wrong_inputs_are_refused_by_name(builder):
    made = workflow(builder, LEAD, inputs=COMPANY | {"size": {"type": "integer", "default": 1}})
    with pytest.raises(BadInputs) as refusal:
        run(builder, made, {"PCID": "x", "_verified": {}, "size": "big"})
    assert refusal.value.fields == {
        "PCID": "This workflow has no such input.",
        "_verified": "This workflow has no such input.",
        "company": "This input is required.",
        "size": "'big' is not of type 'integer'.",
    }
    assert not Run.objects.exists()


def test_defaults_fill_in_and_an_argument_without_a_value_is_left_out(builder, upstream):
    inputs = {"company": {"default": "Acme"}, "note": {"type": "string", "default": None}}
    step = LEAD | {"arguments": LEAD["arguments"] | {"note": "{{ inputs.note }}"}}
    run(builder, workflow(builder, step, inputs=inputs))
    assert sent(upstream) == [{"company": "Acme"}]


def test_verified_claims_arrive_beside_the_inputs(builder):
    made = workflow(builder, WHOAMI, output="{{ inputs._verified.sub }}")
    assert run(builder, made, verified={"sub": "caller"}).output == "caller"
    assert run(builder, made).output is None


def test_a_step_whose_condition_is_false_is_skipped(builder, upstream):
    step = WHOAMI | {"if": "{{ inputs.amount > `100` }}"}
    made = workflow(builder, step, inputs={"amount": {"type": "number"}}, output="{{ steps }}")
    assert run(builder, made, {"amount": 100}).output == {"who": None}
    assert run(builder, made, {"amount": 101}).output == {"who": "builder"}


def test_for_each_calls_once_an_item_and_a_condition_filters_them(builder):
    step = {"id": "echo", "tool": "crm_echo", "arguments": {"text": "{{ index }}: {{ item }}"}}
    step |= {"for_each": "{{ inputs.names }}", "if": "{{ item != 'b' }}"}
    made = workflow(builder, step, inputs=NAMES, output="{{ steps.echo }}")
    assert run(builder, made, {"names": ["a", "b", "c"]}).output == ["0: a", "2: c"]


def test_too_many_items_fail_before_the_first(builder, upstream):
    failed = run(builder, workflow(builder, EACH, inputs=NAMES), {"names": ["a"] * (MAX_ITEMS + 1)})
    assert failed.error == 'Step "lead" failed. It has 10,001 items, and may have at most 10,000.'
    assert not upstream.calls


def test_resuming_a_loop_costs_the_same_at_every_item(builder, upstream):
    names = list("abcdefghijkl")
    made = workflow(builder, EACH | {"approval": "required"}, inputs=NAMES)
    waiting, costs = run(builder, made, {"names": names}), []
    for _ in names:
        with CaptureQueriesContext(database) as queries:
            approve_next(builder, waiting)
        costs.append(len(queries))
    assert waiting.status == "succeeded"
    assert sent(upstream) == [{"company": name} for name in names]
    assert costs[-2] == costs[1]


def test_an_approval_holds_its_step_and_earlier_steps_are_not_repeated(builder, upstream):
    made = workflow(builder, WHOAMI, LEAD | {"approval": "public"}, inputs=COMPANY)
    waiting = run(builder, made, {"company": "Acme"})
    assert (waiting.status, waiting.pauses().get().allow_public_access) == ("waiting", True)
    republish(builder, made, WHOAMI)
    assert approve_next(builder, waiting).status == "succeeded"
    assert [each.tool for each in upstream.calls] == ["whoami", "create_lead"]


def test_a_rejected_step_fails_the_run(builder, upstream):
    waiting = run(builder, workflow(builder, WHOAMI | {"approval": "required"}))
    reject(builder, waiting.pauses().get(), "Not today")
    assert make.work(waiting).error == (
        'Step "who" was rejected. The person rejected this call. Reason: Not today'
    )
    assert not upstream.calls


def test_a_failed_step_fails_the_run_and_later_steps_do_not_run(builder, upstream):
    failed = run(builder, workflow(builder, {"id": "bad", "tool": "crm_fail"}, WHOAMI))
    assert failed.status == "failed"
    assert failed.error.startswith('Step "bad" failed. ')
    assert [each.tool for each in upstream.calls] == ["fail"]


def test_unsharing_stops_a_run_that_waits(builder, teammate, crm, upstream):
    make.connection(teammate, crm)
    made = workflow(builder, WHOAMI | {"approval": "required"})
    waiting = run(teammate, made)
    unshare(builder, made, builder.organization)
    assert approve_next(teammate, waiting).error == "This workflow is no longer available to you."
    assert not upstream.calls


def test_a_reused_slug_does_not_redirect_a_published_step(builder, crm, upstream):
    waiting = run(
        builder, workflow(builder, LEAD | {"approval": "required", "arguments": {"company": "A"}})
    )
    made = workflow(builder, WHOAMI, name="Who")
    crm.slug = "old-crm"
    crm.save()
    make.connection(builder, make.server(builder, upstream, slug="crm", name="Another"))
    assert 'There is no tool "crm_create_lead"' in approve_next(builder, waiting).error
    with pytest.raises(Refused, match="not available to you: crm_whoami"):
        run(builder, made)
    assert not upstream.calls


def test_a_script_gets_values_as_data(builder):
    step = {
        "id": "shout",
        "code": "name.upper() + '{{ x }}'",
        "values": {"name": "{{ inputs.company }}"},
    }
    made = workflow(builder, step, inputs=COMPANY, output="{{ steps.shout }}")
    assert run(builder, made, {"company": "a'\"\nb"}).output == "A'\"\nB{{ x }}"


@pytest.mark.parametrize("undeclared", ["crm_whoami", "artifacts_list_artifacts"])
def test_a_script_reaches_only_the_tools_that_it_declares(builder, upstream, undeclared):
    code = f"call_tool('crm_echo', {{'text': 'hi'}})\ncall_tool('{undeclared}', {{}})"
    failed = run(
        builder, workflow(builder, WHOAMI, {"id": "s", "code": code, "tools": ["crm_echo"]})
    )
    assert f'There is no tool "{undeclared}"' in failed.error
    assert [each.tool for each in upstream.calls] == ["whoami", "echo"]


def test_an_agent_step_gives_the_agents_reply(builder, crm, model):
    make.agent(builder, crm, name="Sales")
    model.script(call("crm_whoami"), say("All is well"))
    step = {"id": "ask", "agent": "sales", "message": "Check {{ inputs.company }}"}
    made = workflow(builder, step, inputs=COMPANY, output="{{ steps.ask }}")
    done = run(builder, made, {"company": "Acme"})
    assert done.output == "All is well"
    assert done.calls().get(key="ask").arguments == {"message": "Check Acme"}


def test_an_agents_reply_that_was_cut_off_reaches_no_later_step(builder, model, upstream):
    make.agent(builder, slug="sales")
    model.script(say("It began", at_output_limit=True))
    done = run(builder, workflow(builder, {"id": "ask", "agent": "sales", "message": "Hi"}, WHOAMI))
    assert (done.status, upstream.calls) == ("failed", [])
    assert "cut off" in done.error


def test_an_agent_calls_a_workflow_and_its_approval_is_in_the_same_run(builder, model, upstream):
    step = LEAD | {"approval": "required"}
    made = workflow(builder, step, inputs=COMPANY, output={"for": "{{ inputs.company }}"})
    model.script(call("workflow_new-lead", {"company": "Acme"}), say("Done"))
    waiting = make.chat(builder, make.agent(builder, made))
    republish(builder, made, WHOAMI)
    assert approve_next(builder, waiting).output == "Done"
    result = waiting.calls().get(name="workflow_new-lead").result
    assert result.wire["structuredContent"] == {"for": "Acme"}
    assert sent(upstream) == [{"company": "Acme"}]


def test_a_nested_workflow_runs_in_the_accepted_version_with_its_schema(builder, upstream):
    inner = workflow(builder, LEAD, inputs=COMPANY, output="{{ inputs.company }}")
    accepted = {inner.key: str(inner.published_id)}
    step = {"id": "inner", "tool": "workflow_new-lead", "arguments": {"company": "Acme"}}
    outer = workflow(builder, step, name="Outer", output="{{ steps.inner }}")
    assert "has not accepted" in run(builder, outer, versions={}).error
    republish(builder, inner, WHOAMI)
    assert run(builder, outer, versions=accepted).output == {"result": "Acme"}
    assert sent(upstream) == [{"company": "Acme"}]


def test_a_workflow_cannot_call_itself(builder):
    made = workflow(builder, WHOAMI)
    republish(builder, made, {"id": "again", "tool": "workflow_new-lead"})
    assert "is already working on this request" in run(builder, made).error


def test_a_write_that_a_crash_cut_off_is_not_repeated(builder, upstream):
    made = workflow(builder, LEAD | {"approval": "required"}, WHOAMI, inputs=COMPANY)
    waiting = run(builder, made, {"company": "Acme"})
    waiting.calls().update(status="started")
    assert approve_next(builder, waiting).error.startswith('Step "lead" failed. Outcome unknown.')
    assert not upstream.calls


@pytest.mark.parametrize("named", ["{{ inputs.company }}", "leads-{{ inputs.company }}"])
def test_no_input_can_choose_a_resource(builder, named):
    step = {"id": "read", "tool": "datastore_get", "arguments": {"key": "a", "resource": named}}
    with pytest.raises(Refused, match="A reference cannot choose it"):
        workflow(builder, step, inputs=COMPANY)


def test_a_run_shows_each_skipped_step_once_and_why(builder, signed_in):
    never = WHOAMI | {"id": "never", "if": "{{ inputs.names }}"}
    made = workflow(builder, never, EACH, WHOAMI | {"approval": "required"}, inputs=NAMES)
    done = approve_next(builder, run(builder, made, {"names": []}))
    page = signed_in(builder).get(reverse("monitor:run", args=[done.pk])).text
    assert re.findall(r'(\w+) <span class="muted">· (its .*|there .*?)</span></span>', page) == [
        ("never", "its condition was not met"),
        ("lead", "there was no item to run it for"),
    ]
