"""Judging a draft's cases beside the live version, and paying for each once."""

from decimal import Decimal

import pytest

from accounts.models import Level
from accounts.sharing import share
from agents.costs.budgets import set_budget
from agents.models import Agent, LanguageModel, Trial
from agents.testing.actions import change_case, delete_case, replace_cases
from agents.versions import publish_draft
from pinkfish.agent_tests.results import Suite, run_tests, stop_tests
from runs.models import Event, Run, Turn
from tests.support import make, workflows
from tests.support.model_server import call, fail, say
from tests.support.obedient_model import CARELESS, LOOK_UP
from tools.models import ToolCall


def results(member, agent, **options):
    suite = run_tests(member, agent, **options)
    make.work()
    suite.read_outcomes()
    return suite


def rewrite(agent, **fields):
    Agent.objects.filter(pk=agent.pk).update(**fields)
    agent.refresh_from_db()


def test_a_worse_draft_is_marked_with_its_reasons_and_its_cost(builder, agent, case, upstream):
    rewrite(agent, instructions=CARELESS)
    suite = results(builder, agent, with_live=True)
    [row] = suite.rows
    assert (row.states, suite.worse, suite.cost) == (("passed", "failed"), 1, Decimal("0.4"))
    assert row.draft.reasons == [
        "It called crm_delete_contact, which it must not.",
        "It did not call crm_whoami.",
        "The reply does not contain “ada  lovelace”.",
    ]
    assert upstream.calls == []


def test_a_result_is_paid_for_once_and_holds_only_for_what_it_ran_on(builder, agent, case, crm):
    def is_known():
        return not Suite(builder, agent, with_live=True).has_unrun

    rewrite(agent, instructions=f"{LOOK_UP} Be brief.")
    run_tests(builder, agent, with_live=True)
    run_tests(builder, agent, with_live=True, again=True)  # they are still running
    results(builder, agent, with_live=True)
    publish_draft(builder, agent)
    change_case(builder, case, case.case.model_copy(update={"reply_contains": ["Bo"]}))
    assert results(builder, agent, with_live=True).passed == 0 and Run.objects.count() == 2
    for change in (
        lambda: rewrite(agent, instructions=CARELESS),
        lambda: change_case(builder, case, case.case.model_copy(update={"message": "And me?"})),
        lambda: LanguageModel.objects.update(model="another"),
        lambda: crm.tools.update(description="Changed."),
    ):
        change()
        assert not is_known()
        results(builder, agent, with_live=True)
        assert is_known()


def test_results_are_their_members_own(builder, teammate, agent, case):
    share(builder, agent, teammate, Level.MANAGE)
    results(builder, agent)
    assert Suite(teammate, agent).has_unrun
    assert {run.run_as for run in results(teammate, agent).runs} == {teammate}


@pytest.mark.parametrize(
    ("step", "reason"),
    [(fail(401), "It did not finish."), (call("crm_delete_contact", {"id": 7.5}), "It called")],
)
def test_a_model_error_and_a_refused_attempt_are_no_pass(builder, agent, add, model, step, reason):
    add(never_calls="crm_delete_contact")
    model.script(step, say("Sorry."))
    [row] = results(builder, agent).rows
    assert row.draft.state == "failed" and row.draft.reasons[0].startswith(reason)


def test_a_used_up_budget_and_a_stop_are_no_pass(builder, agent, add):
    add(never_calls="crm_delete_contact")
    run_tests(builder, agent)
    stop_tests(builder, agent)
    assert Suite(builder, agent).rows[0].states[1] == "stopped"
    set_budget("operator", agent, Decimal("0.05"))
    [row] = results(builder, agent, again=True).rows
    assert not row.has_passed and "budget" in row.draft.reasons[0]


def test_a_model_that_fails_inside_a_workflow_is_no_pass(builder, agent, add, crm, model):
    inner = make.agent(builder, crm, name="Inner")
    flow = workflows.workflow(builder, {"id": "ask", "agent": inner.slug, "message": "Go"})
    rewrite(agent, tools=make.selection(flow).to_json())
    add(never_calls="crm_delete_contact")
    model.script(call(f"workflow_{flow.slug}"), fail(401), say("Sorry."))
    assert results(builder, agent).rows[0].draft.reasons[0].startswith("agent_inner did not finish")


@pytest.mark.parametrize(
    ("written", "fault"),
    [
        ({"never_calls": "crm_delete_contcat"}, "Did you mean crm_delete_contact?"),
        ({"calls": "crm_whoami", "results": {"crm_who": ""}}, "no tool “crm_who”"),
        ({"calls": "crm_whoami", "never_calls": "old_create_lead"}, "has crm_create_lead instead"),
        ({"never_calls": "web-search_search"}, "cannot fail"),
    ],
)
def test_a_check_that_cannot_fail_is_a_fault(builder, agent, add, upstream, written, fault):
    make.server(builder, upstream, name="Old")
    add(**written)
    suite = results(builder, agent)
    assert fault in suite.rows[0].fault and (suite.not_passed, suite.runs) == (1, set())


def test_a_case_holds_for_a_renamed_server_and_an_unticked_tool(builder, agent, case, crm):
    crm.name = "Customers"
    crm.save()
    rewrite(agent, tools=make.selection(crm, only=["whoami"]).to_json())
    assert results(builder, agent).passed == 1


def test_more_cases_cost_no_more_queries(builder, agent, add, case, django_assert_num_queries):
    results(builder, agent)
    with django_assert_num_queries(100, exact=False) as few:
        Suite(builder, agent)
    for number in range(3):
        add(message=str(number), calls="crm_whoami")
    results(builder, agent)
    with django_assert_num_queries(len(few)):
        Suite(builder, agent)


@pytest.mark.parametrize("way", ["change", "delete", "replace"])
def test_what_is_taken_out_of_a_case_leaves_every_managers_runs(
    builder, teammate, agent, case, add, way
):
    share(builder, agent, teammate, Level.MANAGE)
    private = add(calls="crm_whoami", results={"crm_whoami": "Wolfram-Lemon"})
    results(teammate, agent)
    if way == "change":
        change_case(builder, private, private.case.model_copy(update={"results": {}}))
    elif way == "delete":
        delete_case(builder, private)
    else:
        replace_cases(builder, agent, [case.case])
    for kind in (Trial, Run, Turn, Event, ToolCall):
        assert "Wolfram" not in str(list(kind.objects.values()))
    assert Suite(teammate, agent).rows[0].has_passed
