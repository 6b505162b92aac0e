import json

import pytest
from django.urls import reverse

from accounts.models import Level
from accounts.sharing import share
from runs.models import Run
from tests.support import make
from tests.support.model_server import call, say
from tests.support.workflows import WHOAMI, each, post, workflow
from workflows.editor.drafts import SetDefinition, set_definition

pytestmark = pytest.mark.usefixtures("ledger")


@pytest.fixture
def start(signed_in):
    def start_test(member, made, **form):
        signed_in(member).post(reverse("workflows:test", args=[made.slug]), form)
        return make.work(Run.objects.latest("created_at"))

    return start_test


@pytest.fixture
def decide(signed_in):
    def decide_write(waiting, choice, **form):
        url = reverse("workflows:decide_write", args=[waiting.pauses().pending().get().pk])
        response = signed_in(waiting.run_as).post(url, {"choice": choice, **form})
        make.work(waiting)
        return response

    return decide_write


def test_a_test_stops_before_each_write_to_run_skip_or_use_a_sample(builder, ledger, start, decide):
    made = workflow(builder, WHOAMI, post("a"), post("b"), post("c"), output="{{ steps }}")
    waiting = start(builder, made)
    assert ledger.posted == []
    decide(waiting, "run")
    decide(waiting, "skip")
    assert decide(waiting, "sample", sample='{"id": ').status_code == 409
    decide(waiting, "sample", sample='{"id": 7}')
    assert waiting.output == {"who": "builder", "a": {"id": "A"}, "b": None, "c": {"id": 7}}
    assert ledger.posted == ["a"]
    assert start(builder, made, writes="on").status == "succeeded"


def test_it_stops_inside_agents_scripts_and_workflows(builder, crm, ledger, model, start, decide):
    make.agent(builder, crm, slug="sales")
    model.script(call("crm_post", {"name": "agent"}), say("Done"))
    workflow(builder, post("nested"), name="Inner")
    made = workflow(
        builder,
        {"id": "ask", "agent": "sales", "message": "Hi"},
        {"id": "code", "code": "call_tool('crm_post', {'name': 'script'})", "tools": ["crm_post"]},
        {"id": "inner", "tool": "workflow_inner"},
    )
    waiting = start(builder, made)
    for name in ("agent", "script", "nested"):
        assert waiting.pauses().pending().get().details["arguments"] == {"name": name}
        decide(waiting, "skip")
    assert (waiting.status, ledger.posted) == ("succeeded", [])


def test_one_choice_can_hold_for_a_loop_and_a_long_wait_is_skipped(builder, ledger, start, decide):
    steps = {"id": "pause", "wait": "2d"}, post("all", "{{ item }}", **each(*"abcd")), post("z")
    waiting = start(builder, workflow(builder, *steps))
    decide(waiting, "skip")
    decide(waiting, "run", rest="on")
    assert (waiting.pauses().pending().get().key, ledger.posted) == ("z", ["b", "c", "d"])


def test_a_write_that_is_run_still_needs_its_approval(builder, ledger, start, decide):
    decide(waiting := start(builder, workflow(builder, post("a", approval="required"))), "run")
    assert (waiting.pauses().pending().get().kind, ledger.posted) == ("approval", [])


def test_a_sample_is_its_makers_own_until_it_is_in_the_draft(builder, teammate, crm, start, decide):
    made = workflow(builder, post("a"))
    share(builder, made, teammate, Level.MANAGE)
    make.connection(teammate, crm)
    opened = json.dumps(made.content)

    def offered(member):
        return start(member, made).pauses().get().details["sample"]

    decide(start(builder, made), "sample", sample="Mine")
    assert (offered(builder), offered(teammate)) == ("Mine", "")
    decide(start(builder, made), "sample", sample="Ours", keep="on")
    # The editor that was open meanwhile neither conflicts with it nor loses it.
    set_definition(builder, made, SetDefinition("json", json.dumps({"steps": [post("b")]}), opened))
    assert offered(teammate) == "Ours"
