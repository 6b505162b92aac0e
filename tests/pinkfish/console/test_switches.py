"""An admin's off switch, tried from each place that can start a run or make a call."""

import pytest

from accounts.tokens import issue_token
from agents.conversations import send_message, start_conversation
from approvals.models import Pause
from approvals.pauses import approve
from core.errors import Refused
from pinkfish.console.base import admin_url
from tests.support import make, triggers, workflows
from tests.support.calls import call_tool
from tests.support.model_server import call, say
from triggers.firing.start import fire, fire_by_hand


@pytest.fixture(autouse=True)
def account(builder, crm):
    return make.connection(builder, crm)


def test_an_agent_that_is_off_runs_from_nowhere(console, client, builder, crm, model, upstream):
    agent = make.agent(builder, crm)
    chat, preview = (start_conversation(builder, agent, each) for each in ("chat", "preview"))
    channel, outer = triggers.trigger(builder, "agent_api", agent), make.agent(builder, agent)
    step = {"id": "ask", "agent": agent.slug, "message": "Go."}
    workflow = workflows.workflow(builder, step)
    model.script(call("crm_delete_contact", {"id": "1"}), say("Done."))
    waiting = make.chat(builder, agent)

    console.post(admin_url(agent, "off"))
    for conversation in (chat, preview):
        with pytest.raises(Refused, match="switched this agent off"):
            send_message(conversation, "Hello")
    with pytest.raises(Refused, match="switched this agent off"):
        fire(channel, {"message": "Hello"})
    with pytest.raises(Refused, match="not available"):
        workflows.run(builder, workflow)
    bearer = {"Authorization": f"Bearer {issue_token(builder, builder, 'API', 'api')[1]}"}
    path = f"/api/agents/{agent.slug}/runs"
    assert "off" in client.post(path, {"message": "Hi"}, "application/json", headers=bearer).text
    approve(builder, Pause.objects.get())
    assert make.work(waiting).status == "failed"
    model.reset()
    model.script(call(f"agent_{agent.slug}", {"message": "Go."}), say("Done."))
    assert make.chat(builder, outer).calls().get().status == "refused"
    assert upstream.calls == []


def test_a_tool_that_is_off_is_called_from_nowhere(console, builder, crm, model, upstream):
    workflow = workflows.workflow(builder, workflows.WHOAMI)
    hook = triggers.trigger(builder, "webhook", workflow)

    console.post(admin_url(crm.tools.get(name="whoami"), "off"))
    model.script(call("crm_whoami"), say("Done."))
    assert make.chat(builder, make.agent(builder, crm)).calls().get().status == "refused"
    assert call_tool(make.context(builder, surface="gateway"), "crm_whoami", {}).status == "refused"
    with pytest.raises(Refused, match="not available"):
        workflows.run(builder, workflow)
    assert make.work(fire(hook, {}).run).status == "failed"
    assert upstream.calls == []


@pytest.mark.parametrize("switched", ["trigger", "workflow"])
def test_a_trigger_starts_nothing_while_it_or_its_workflow_is_off(console, builder, switched):
    workflow = workflows.workflow(builder, workflows.WHOAMI)
    hook = triggers.trigger(builder, "webhook", workflow)
    target = hook if switched == "trigger" else workflow
    console.post(admin_url(target, "off"))
    for start in (lambda: fire(hook, {}), lambda: fire_by_hand(builder, hook, {})):
        with pytest.raises(Refused, match="off"):
            start()
    console.post(admin_url(target, "on"))
    assert make.work(fire(hook, {}).run).status == "succeeded"
