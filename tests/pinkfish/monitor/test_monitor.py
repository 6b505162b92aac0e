import re
from dataclasses import replace
from datetime import timedelta
from html import unescape

import pytest
from django.urls import reverse
from django.utils import timezone

from accounts.models import AuditEntry, Member
from approvals.pauses import answer, reject
from runs.display.feed import RunFeed
from runs.events import append_event
from runs.lifecycle import end_run, submit_run
from runs.models import Run
from runs.search import find_runs
from tests.support import make, triggers, workflows
from tests.support.calls import call_tool
from tests.support.database_work import database_work
from tests.support.model_server import calls, fail
from triggers.firing.start import fire

pytestmark = pytest.mark.postgres

LIST, GATEWAY = reverse("monitor:list"), reverse("monitor:gateway")


def page_url(run):
    return reverse("monitor:run", args=[run.pk])


def stored_runs(member, agent, count, **fields):
    fields = {"surface": "chat", "status": "succeeded", "title": "Stored"} | fields
    return Run.objects.bulk_create(
        Run(organization=member.organization, run_as=member, agent=agent, **fields)
        for _ in range(count)
    )


def listed(response):
    return [run.pk for run in response.context["page"].rows]


def test_managers_and_admins_see_the_outline_and_no_content(
    admin, builder, teammate, crm, model, signed_in
):
    make.connection(teammate, crm, name="secret account")
    model.script(
        calls(
            ("secret_tool", {}),
            ("crm_delete_contact", {"id": "secret id"}),
            ("chat_ask", {"question": "secret question"}),
            ("artifacts_write_artifact", {"name": "secret.txt", "content": "x"}),
            text="secret reply",
        ),
        fail(429, "secret retry"),
        fail(400, "secret error"),
    )
    run = make.chat(teammate, make.agent(builder, crm), "secret message")
    reject(teammate, run.pauses().get(kind="approval"), "secret reason")
    answer(teammate, run.pauses().get(kind="question"), "secret answer")
    make.work()
    own = signed_in(teammate).get(page_url(run)).text
    for word in ("account", "id", "question", "reply", "error", "message", "reason", "answer"):
        assert f"secret {word}" in own
    for viewer in (builder, admin):
        page = signed_in(viewer).get(page_url(run)).text
        live = str(RunFeed(Member.objects.filter(pk=viewer.pk), run.pk).next_message())
        for shown in (page, live):
            assert "secret" not in shown
            assert all(each in shown for each in ("Write Artifact", "Rejected", "The run failed"))
        assert "secret" not in signed_in(viewer).get(LIST).text


def test_text_that_is_streaming_is_sent_only_to_the_run_as_member(builder, teammate):
    [run] = stored_runs(teammate, make.agent(builder), 1, status="running")
    feeds = [RunFeed(Member.objects.filter(pk=each.pk), run.pk) for each in (teammate, builder)]
    for _ in range(2):
        append_event(run, "text", turn="1", text="secret")
        assert ["secret" in str(feed.next_message()) for feed in feeds] == [True, False]


def test_others_can_neither_find_nor_stop_a_run(builder, teammate, outsider, signed_in):
    [run] = stored_runs(builder, make.agent(builder), 1, status="waiting")
    for other in map(signed_in, (teammate, outsider)):
        assert listed(other.get(LIST)) == listed(other.get(LIST, {"run_as": builder.email})) == []
        assert listed(other.get(LIST, {"agent": run.agent.slug})) == []
        assert other.get(page_url(run)).status_code == 404
        assert other.post(reverse("monitor:stop", args=[run.pk])).status_code == 404


def test_a_manager_stops_a_run_and_is_named(builder, teammate, signed_in):
    [run] = stored_runs(teammate, make.agent(builder), 1, status="waiting")
    signed_in(builder).post(reverse("monitor:stop", args=[run.pk]))
    run.refresh_from_db()
    assert (run.status, run.error) == ("cancelled", "The run was stopped by builder@example.com.")
    assert AuditEntry.objects.get(action="run.stopped").actor == builder.email


def test_a_run_needs_no_agent_and_no_conversation(admin, builder, signed_in):
    run = Run(organization=builder.organization, run_as=builder, program="other", surface="api")
    run.input = {"q": "secret in"}
    end_run(submit_run(run), "succeeded", output=["secret out"])
    own = signed_in(builder).get(page_url(run)).text
    assert "secret in" in own
    assert "secret out" in own
    assert "secret" not in signed_in(admin).get(page_url(run)).text


def test_each_filter_narrows_the_list(admin, builder, teammate, signed_in):
    agent, other, client = make.agent(builder), make.agent(builder, name="Other"), signed_in(admin)
    [old] = stored_runs(builder, agent, 1)
    Run.objects.update(created_at="2020-05-01T23:59:59Z")
    [odd] = stored_runs(teammate, other, 1, status="failed", surface="api")
    for query in (
        "agent=other",
        "status=failed",
        "surface=api",
        "run_as=+TeamMate@example.com",
        "since=2020-05-02",
    ):
        assert listed(client.get(f"{LIST}?{query}")) == [odd.pk]
    assert listed(client.get(f"{LIST}?until=2020-05-01")) == [old.pk]
    assert listed(client.get(f"{LIST}?run_as=nobody@example.com")) == []
    assert "Enter a valid date" in client.get(f"{LIST}?since=soon").text
    assert client.get(f"{LIST}?before=nonsense").status_code == 400


def test_pages_hold_each_visible_run_once_even_among_equal_times(
    admin, builder, teammate, signed_in
):
    own, second, foreign = (make.agent(each) for each in (builder, builder, admin))
    stored_runs(teammate, own, 60)
    stored_runs(builder, foreign, 10)
    Run.objects.update(created_at=timezone.now() - timedelta(days=1))
    stored_runs(teammate, second, 55)
    stored_runs(teammate, foreign, 5)
    for viewer, count in ((builder, 125), (admin, 130)):
        client, seen, query = signed_in(viewer), [], [None, ""]
        while query:
            response = client.get(LIST + unescape(query[1]))
            seen += listed(response)
            query = re.search(r'href="([^"]+)">Older', response.text)
        expected = Run.objects.visible_to(viewer).order_by("-created_at", "-pk")
        assert (len(seen), seen) == (count, [run.pk for run in expected])


def test_a_page_costs_the_same_with_ten_times_the_runs(admin, builder, teammate):
    busy, quiet = make.agent(builder), make.agent(teammate)
    stored_runs(teammate, quiet, 1)
    stored_runs(admin, busy, 120)

    def costs():
        older = find_runs(admin).older
        return [
            database_work(lambda: find_runs(viewer, cursor, **filters))  # noqa: B023
            for viewer in (admin, builder, teammate)
            for cursor in ("", older)
            for filters in ({}, {"agent": busy}, {"agent": quiet})
        ]

    before = costs()
    stored_runs(admin, busy, 1080)
    for (queries, steps), (queries_then, steps_then) in zip(costs(), before, strict=True):
        assert queries == queries_then
        assert steps <= steps_then * 1.5 + 5


@pytest.fixture
def gateway_call(teammate, crm):
    make.connection(teammate, crm)
    context = make.context(teammate, surface="gateway")
    call_tool(context, "secret_tool", {})
    call_tool(replace(context, surface="chat"), "artifacts_list_artifacts", {})
    return call_tool(context, "crm_delete_contact", {"id": "secret id"})


def test_gateway_calls_follow_the_same_privacy_rule(
    gateway_call, admin, builder, teammate, outsider, signed_in
):
    details = reverse("monitor:gateway_call", args=[gateway_call.pk])
    assert "secret id" in signed_in(teammate).get(details).text
    page = signed_in(admin).get(GATEWAY, {"run_as": teammate.email}).text
    assert gateway_call.title in page
    assert not re.search("secret|List Artifacts", page)
    assert signed_in(admin).get(details).status_code == 404
    for other in (builder, outsider):
        assert "No gateway calls yet" in signed_in(other).get(GATEWAY).text


def test_runs_are_found_by_workflow_and_trigger_and_show_their_version(builder, crm, signed_in):
    make.connection(builder, crm)
    flow, browser = workflows.workflow(builder, workflows.WHOAMI), signed_in(builder)
    hook = triggers.trigger(builder, "webhook", flow)
    stored_runs(builder, make.agent(builder), 1)
    by_hand = workflows.run(builder, flow)
    workflows.republish(builder, flow, workflows.WHOAMI, output="Done")
    fired = make.work(fire(hook, {}).run)
    assert listed(browser.get(LIST, {"workflow": flow.slug})) == [fired.pk, by_hand.pk]
    page = browser.get(LIST, {"trigger": hook.slug})
    assert listed(page) == [fired.pk] and "Version 2" in page.text
    assert "Version 1" in browser.get(page_url(by_hand)).text


@pytest.mark.parametrize("caller", ["workflow", "agent"])
def test_an_owner_sees_where_a_teammates_run_failed_and_no_content(
    builder, teammate, model, signed_in, caller
):
    helper = make.agent(builder, name="Helper")
    failure = fail(401, message="secret words")
    if caller == "workflow":
        model.script(failure)
        step = {"id": "draft", "agent": helper.slug, "message": "secret message"}
        run, told = workflows.run(teammate, workflows.workflow(builder, step)), "draft"
    else:
        model.script(calls(("agent_helper", {"message": "secret message"})), failure)
        run, told = make.chat(teammate, make.agent(builder, helper)), "The model failed."
    page = signed_in(builder).get(page_url(run)).text
    assert [each.status for each in run.calls()] == ["failed"]
    assert told in page and "model" in page and "secret" not in page and "Cancelled" not in page
