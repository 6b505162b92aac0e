"""A write that got no answer is listed until a person says whether it happened."""

import asyncio

import pytest
from django.urls import reverse

from accounts.models import AuditEntry
from approvals.inbox import count_approvals
from runs.lifecycle import stop_run
from runs.models import Run
from tests.support import make, triggers, workflows
from tests.support.model_server import call, say
from tools.models import ToolCall
from triggers.firing.start import fire
from triggers.tasks import send_deliveries

POST = {"id": "post", "tool": "crm_post"}


@pytest.fixture(autouse=True)
def silent_once(builder, upstream, settings):
    """The tool `post`, whose first call gets no answer in time."""

    async def post(_call):
        if len(upstream.calls) == 1:
            await asyncio.sleep(60)
        settings.PINKFISH_TOOL_SECONDS = 30
        return "Posted"

    upstream.add_tool("post", handler=post)
    server = make.server(builder, upstream, slug="crm", name="CRM")
    make.connection(builder, server)
    return server


@pytest.fixture
def in_doubt(settings, builder, upstream):
    """Runs `start` with a short time for tools, after a call that opens the session."""

    def run(start):
        workflows.run(builder, workflows.workflow(builder, workflows.WHOAMI, name="Warm"))
        upstream.calls.clear()
        settings.PINKFISH_TOOL_SECONDS = 1
        started = start()
        settings.PINKFISH_TOOL_SECONDS = 30
        return started, ToolCall.objects.get(status="unknown")

    return run


def settle(browser, record, happened):
    address = reverse("monitor:settle", args=[record.pk])
    return browser.post(address, {"happened": happened}, follow=True)


@pytest.mark.parametrize(("happened", "sent"), [("yes", 1), ("no", 2)])
def test_a_workflow_goes_on_once_however_often_it_is_settled(
    in_doubt, builder, teammate, signed_in, upstream, happened, sent
):
    flow, browser = workflows.workflow(builder, POST, workflows.WHOAMI), signed_in(builder)
    run, record = in_doubt(lambda: workflows.run(builder, flow))
    assert "It did not, try again" in browser.get("/approvals/").text
    assert (run.status, count_approvals(builder, {})) == ("failed", 1)
    assert settle(signed_in(teammate), record, happened).status_code == 404
    assert "The run goes on." in settle(browser, record, happened).text
    assert "settled already" in settle(browser, record, "no").text
    assert (make.work(run).status, count_approvals(builder, {})) == ("succeeded", 0)
    assert [each.tool for each in upstream.calls] == ["post"] * sent + ["whoami"]
    entry = AuditEntry.objects.get(action="tool_call.settled")
    assert (entry.actor, entry.details["happened"]) == (builder.email, happened == "yes")


def test_a_chat_shows_the_doubt_and_its_agent_hears_the_answer(
    in_doubt, builder, silent_once, model, signed_in
):
    model.script(call("crm_post"), say("I am not sure."), call("crm_post"), say("Posted."))
    browser = signed_in(builder)
    run, record = in_doubt(lambda: make.chat(builder, make.agent(builder, silent_once)))
    listed = browser.get("/monitor/", {"status": "unknown"})
    assert listed.context["page"].rows == [run] and "badge succeeded" not in listed.text
    assert "badge succeeded" not in browser.get(f"/monitor/{run.pk}/").text
    assert (
        "It happened" in browser.get(reverse("chat:conversation", args=[run.conversation_id])).text
    )
    settle(browser, record, "no")
    assert make.work(run.conversation.runs.latest("position")).output == "Posted."
    assert "did not happen" in model.requests[-1].tool_results[0]
    assert browser.get("/monitor/", {"status": "unknown"}).context["page"].rows == []


def test_a_triggers_agent_goes_on_as_the_trigger(in_doubt, builder, silent_once, model, signed_in):
    model.script(call("crm_post"), say("I am not sure."), say("Done."))
    hook = triggers.trigger(builder, "webhook", make.agent(builder, silent_once))
    run, record = in_doubt(lambda: make.work(fire(hook, {"message": "Post it."}).run))
    send_deliveries()
    hook.refresh_from_db()
    assert "outcome is unknown" in hook.notice
    settle(signed_in(builder), record, "yes")
    following = make.work(hook.firings.first().run)
    send_deliveries()
    hook.refresh_from_db()
    assert (following.output, following.versions, hook.failures) == ("Done.", run.versions, {})


def test_a_run_that_a_person_stopped_stays_stopped(in_doubt, builder, signed_in):
    run, record = in_doubt(lambda: workflows.run(builder, workflows.workflow(builder, POST)))
    Run.objects.filter(pk=run.pk).update(status="running")
    stop_run(builder, run)
    assert "It did not happen" in signed_in(builder).get("/approvals/").text
    settle(signed_in(builder), record, "no")
    assert make.work(run).status == "cancelled"
