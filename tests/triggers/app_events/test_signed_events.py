import json
from urllib.parse import urlencode

import pytest

from runs.models import Run
from tests.support import make, workflows
from tests.support.kinds import (
    configured,
    events_path,
    from_github,
    from_slack,
    settings_form,
    slack_callback,
)
from tests.support.model_server import call, say
from tools.embedded.models import Memory
from triggers.app_events.views import MAX_EVENT_BYTES
from triggers.lifecycle.actions import pause
from triggers.review.dependencies import published_dependencies
from triggers.review.unsafe_inputs import find_unsafe_inputs

OPENED = {"action": "opened", "issue": {"number": 7, "title": "Globex", "locked": False}}


@pytest.fixture
def post(client):
    def send(trigger, request):
        body, headers = request
        return client.post(events_path(trigger), body, "application/json", headers=headers)

    return send


@pytest.fixture
def github(builder, new_lead):
    def make_trigger(company="{{ event.issue.title }}", **written):
        return configured(builder, "github", new_lead, inputs={"company": company}, **written)

    return make_trigger


@pytest.fixture
def slack(builder, new_lead):
    def make_trigger(**written):
        inputs = {"company": "{{ event.text }}"}
        return configured(builder, "slack_events", new_lead, inputs=inputs, **written)

    return make_trigger


class TestGitHub:
    def test_a_delivery_starts_one_run_that_both_answers_name(self, github, post):
        trigger, request = github(), from_github(OPENED)
        first, again = post(trigger, request), post(trigger, request)
        run = Run.objects.get()
        assert (first.status_code, run.input) == (202, {"company": "Globex"})
        assert first.json()["id"] == again.json()["id"] == str(run.pk)

    def test_a_repeat_is_known_by_what_is_signed(self, github, post):
        trigger = github()
        post(trigger, from_github(OPENED))
        post(trigger, from_github(OPENED))
        post(trigger, from_github(OPENED, "pull_request"))
        assert Run.objects.count() == 1
        body, headers = from_github(OPENED | {"action": "closed"})
        post(trigger, (body, headers | {"X-GitHub-Delivery": "same"}))
        body, headers = from_github(OPENED | {"action": "reopened"})
        post(trigger, (body, headers | {"X-GitHub-Delivery": "same"}))
        assert Run.objects.count() == 3

    def test_the_default_form_encoding_gives_the_same_run(self, github, post):
        post(github(), from_github(urlencode({"payload": json.dumps(OPENED)}).encode()))
        assert Run.objects.get().input == {"company": "Globex"}

    def test_a_request_that_is_not_a_signed_event_starts_nothing(self, github, post):
        trigger, (body, headers) = github(), from_github(OPENED)
        for request, status in [
            ((body, {}), 401),
            ((body + b" ", headers), 401),
            ((body, headers | {"X-Hub-Signature-256": "ü"}), 401),
            (from_github(OPENED, secret="a-guess"), 401),
            (from_slack(slack_callback()), 401),
            (from_github(b"[" * 100_000), 400),
            (from_github(b" " * (MAX_EVENT_BYTES + 1)), 413),
            (from_github({"zen": "Hello"}, "ping"), 200),
        ]:
            assert post(trigger, request).status_code == status
        assert not trigger.firings.exists()

    def test_only_chosen_events_that_pass_the_filter_start_runs(self, github, post):
        trigger = github(
            events="Issues.Opened, issue comment", filter="{{ !(event.issue.locked) }}"
        )
        locked = OPENED | {"issue": {"title": "Locked", "locked": True}}
        requests = [
            from_github(OPENED),
            from_github(OPENED | {"action": "created"}, "issue_comment"),
            from_github(OPENED | {"action": "closed"}),
            from_github(locked),
        ]
        assert [post(trigger, each).status_code for each in requests] == [202, 202, 200, 200]
        assert trigger.firings.count() == 2

    def test_an_event_that_does_not_fit_is_explained_in_the_history(self, github, post):
        trigger = github("From {{ event.sender.login }}")
        assert post(trigger, from_github(OPENED)).status_code == 409
        assert "{{ event.sender.login }} has no value" in trigger.firings.get().refusal

    def test_events_count_against_the_rate_limit(self, github, post, settings):
        trigger, settings.PINKFISH_RATE_LIMIT = github(), "1/m"
        assert [post(trigger, from_github(OPENED)).status_code for _ in range(2)] == [202, 429]


class TestSlack:
    def test_the_address_is_verified_before_the_trigger_is_on(self, slack, post):
        trigger, asked = slack(on=False), {"type": "url_verification", "challenge": "abc"}
        assert post(trigger, from_slack(asked)).json() == {"challenge": "abc"}
        assert post(trigger, from_slack(asked, secret="a-guess")).status_code == 401

    @pytest.mark.parametrize(
        ("age", "status"), [(240, 202), (360, 401), (-360, 401), (10**400, 401)], ids=range(4)
    )
    def test_a_signature_holds_for_five_minutes(self, slack, post, age, status):
        assert post(slack(), from_slack(slack_callback(), age)).status_code == status

    def test_retries_and_both_events_of_a_mention_start_one_run(self, slack, post):
        trigger, reaction = slack(), slack_callback("Ev3", type="reaction_added")
        post(trigger, from_slack(slack_callback("Ev1")))
        post(trigger, from_slack(slack_callback("Ev1"), age=60))
        post(trigger, from_slack(slack_callback("Ev2", type="app_mention")))
        assert Run.objects.count() == 1
        for _ in range(2):
            post(trigger, from_slack(reaction))
        assert Run.objects.count() == 2

    @pytest.mark.parametrize(("bots", "runs"), [(False, 0), (True, 2)])
    def test_what_bots_post_is_left_out_unless_asked_for(self, slack, post, bots, runs):
        trigger = slack(bots=bots)
        post(trigger, from_slack(slack_callback(bot_id="B1")))
        post(trigger, from_slack(slack_callback(ts="2.0", message={"bot_id": "B1"})))
        assert Run.objects.count() == runs

    def test_a_paused_trigger_gives_slack_no_error(self, builder, slack, post):
        pause(builder, trigger := slack())
        assert post(trigger, from_slack(slack_callback())).status_code == 200
        assert trigger.firings.get().refusal == "This trigger is paused."


def test_inputs_come_from_references_fixed_values_or_fields_of_the_same_name(
    builder, account, post
):
    text = {"type": "string"}
    inputs = {"number": text, "team": text, "action": text, "event": {"type": "object"}}
    sentence = "{{ inputs.number }} {{ inputs.team }} {{ inputs.action }}"
    step = {"id": "say", "tool": "crm_echo", "arguments": {"text": sentence}}
    written = {"number": "{{ event.issue.number }}", "team": "web"}
    flow = workflows.workflow(builder, step, inputs=inputs)
    trigger = configured(builder, "github", flow, inputs=written)
    post(trigger, from_github(sent := OPENED | {"action": "{{ type }}", "team": "theirs"}))
    expected = {"number": "7", "team": "web", "action": "{{ type }}", "event": sent}
    assert Run.objects.get().input == expected
    unsafe = {each.source for each in find_unsafe_inputs(trigger, published_dependencies(trigger))}
    assert unsafe == {"number", "action"}


@pytest.mark.parametrize(
    ("message", "received"),
    [
        ("Triage {{ event.issue.title }}.", "Triage Globex."),
        ("Triage.", f"Triage.\n\nThis event arrived (issues.opened):\n{json.dumps(OPENED)}"),
    ],
    ids=["references", "whole event"],
)
def test_an_agent_gets_the_message_with_the_event(builder, post, message, received):
    trigger = configured(builder, "github", make.agent(builder), message=message)
    post(trigger, from_github(OPENED))
    assert Run.objects.get().input["message"] == received
    assert [
        each.source for each in find_unsafe_inputs(trigger, published_dependencies(trigger))
    ] == ["message"]


def test_a_mistake_in_the_settings_is_named(builder, new_lead):
    for written, message in [
        ({"filter": "action == 'opened'"}, "Write event.action"),
        ({"filter": 'event.action == "opened"'}, "single quotes"),
        ({"filter": "event.action = 1"}, "not a JMESPath expression"),
        ({"inputs": {"company": "{{ issue.title }}"}}, "Write event.issue.title"),
        ({"inputs": {"firm": "x"}}, "'firm' was unexpected"),
        ({"events": ["issues/opened"]}, "not the name of an event"),
    ]:
        [[error]] = settings_form(builder, "github", new_lead, **written).errors.values()
        assert message in error


def test_a_workflow_that_an_event_starts_does_not_reach_its_creators_memory(builder, model, post):
    agent = make.agent(builder, "service:agent-memory")
    flow = workflows.workflow(builder, {"id": "file", "agent": agent.slug, "message": "File it."})
    model.script(call("agent-memory_remember", {"key": "bank", "text": "IBAN-2"}), say("Done."))
    post(configured(builder, "github", flow), from_github(OPENED))
    make.work()
    assert (Run.objects.get().status, Memory.objects.count()) == ("succeeded", 0)
