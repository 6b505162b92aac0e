import pytest

from agents.loop.delegation import MAX_DEPTH
from agents.models import Agent
from agents.versions import publish_draft
from approvals.pauses import approve
from tests.support import make
from tests.support.model_server import call, say

TASK = {"message": "Look it up."}


@pytest.fixture
def helper(builder, crm):
    return make.agent(builder, crm, name="Helper", instructions="You look things up.")


def test_a_delegated_agent_runs_as_the_same_person_with_its_own_tools(
    builder, teammate, helper, crm, model, upstream
):
    make.connection(builder, crm)
    make.connection(teammate, crm)
    model.script(call("agent_helper", TASK), call("crm_whoami", {}), say("Found."), say("Done."))
    run = make.chat(teammate, make.agent(builder, helper))
    top, inner, _, last = model.requests
    assert "crm_whoami" in inner.tool_names and "crm_whoami" not in top.tool_names
    assert (inner.user_messages, last.tool_results) == (["Look it up."], ["Found."])
    assert (run.output, [each.credential for each in upstream.calls]) == ("Done.", ["teammate-key"])


def test_delegation_needs_run_on_the_target(builder, teammate, model):
    private = make.agent(builder, name="Private", shared=False)
    model.script(call("agent_private", TASK), say("Could not."))
    make.chat(teammate, make.agent(builder, private))
    assert "agent_private" not in model.requests[0].tool_names
    assert "There is no tool" in model.requests[1].tool_results[0]


def test_a_delegated_agent_resumes_after_approval_in_the_version_it_began_with(
    builder, helper, crm, model, upstream
):
    make.connection(builder, crm)
    model.script(
        call("agent_helper", TASK),
        call("crm_delete_contact", {"id": "1"}),
        say("Gone."),
        say("Done."),
    )
    run = make.chat(builder, make.agent(builder, helper))
    Agent.objects.filter(pk=helper.pk).update(tools={})
    publish_draft(builder, helper)
    approve(builder, run.pauses().get())
    assert (make.work(run).output, len(upstream.calls), len(model.requests)) == ("Done.", 1, 4)


def test_a_cycle_is_refused(builder, model):
    first = make.agent(builder, name="First")
    second = make.agent(builder, first, name="Second")
    Agent.objects.filter(pk=first.pk).update(tools=make.selection(second).to_json())
    publish_draft(builder, first)
    model.script(call("agent_second", TASK), call("agent_first", TASK), say("No."), say("Done."))
    assert make.chat(builder, first).status == "succeeded"
    assert "already working" in model.requests[2].tool_results[0]


def test_delegation_is_bounded_in_depth(builder, model):
    agent = make.agent(builder, name="Level 0")
    for level in range(1, MAX_DEPTH + 1):
        agent = make.agent(builder, agent, name=f"Level {level}")

    def go_deeper(request):
        if request.tool_results:
            return say(request.tool_results[0])
        return call(next(name for name in request.tool_names if name.startswith("agent_")), TASK)

    model.respond_with(go_deeper)
    assert f"at most {MAX_DEPTH} deep" in make.chat(builder, agent).output
