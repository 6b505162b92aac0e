"""The builder's tests reach nothing, and a failed run can be read."""

import json

import pytest

from accounts.models import Level
from accounts.sharing import share
from agents.coworker import coworker_of, mentionable
from approvals.models import Pause
from core.errors import Refused
from runs.models import Run
from tests.support import make, workflows
from tests.support.model_server import call, calls, say
from tests.support.workflows import COMPANY, LEAD, WHOAMI, workflow
from tools.embedded.models import Memory
from workflows.models import Workflow
from workflows.resuming import resume_run


def test_a_test_tells_each_call_and_makes_none(build, builder, crm, upstream, model, worker):
    make.connection(builder, crm)
    inner, agent = workflow(builder, LEAD, name="Inner", inputs=COMPANY), make.agent(builder, crm)
    script = "call_tool('crm_delete_contact', {'id': '7'})"
    note = {"key": "a", "text": "b"}
    workflow(
        builder,
        WHOAMI,
        LEAD | {"arguments": {"company": "{{ steps.who.firm }}"}, "approval": "required"},
        {"id": "pause", "wait": "30s"},
        {"id": "note", "tool": "agent-memory_remember", "arguments": note},
        {"id": "script", "code": script, "tools": ["crm_delete_contact"]},
        {"id": "nested", "tool": f"workflow_{inner.slug}", "arguments": {"company": "Bo"}},
        {"id": "ask", "agent": agent.slug, "message": "Go"},
        output="{{ steps.ask }}",
    )
    model.script(call("crm_create_lead", {"company": "Cy"}), say("Done."))
    told = build("test_workflow", slug="new-lead", samples={"crm_whoami": {"firm": "Acme"}})
    assert (told["status"], told["output"]) == ("succeeded", "Done.")
    leads = [each for each in told["calls"] if each["tool"] == "crm_create_lead"]
    assert [(each["arguments"]["company"], each["status"]) for each in leads] == [
        ("Acme", "skipped"),
        ("Bo", "skipped"),
        ("Cy", "skipped"),
    ]
    assert told["calls"][0]["result"] == {"firm": "Acme"}
    assert (upstream.calls, Pause.objects.count(), Memory.objects.count()) == ([], 0, 0)


def test_a_test_runs_nothing_that_its_member_could_not_read(
    build, builder, teammate, model, worker
):
    theirs = workflow(teammate, {"id": "key", "code": "'secret'"}, name="Theirs")
    colleague = make.agent(teammate, name="Colleague")
    workflow(builder, {"id": "nested", "tool": f"workflow_{theirs.slug}"})
    assert "secret" not in json.dumps(build("test_workflow", slug="new-lead"))
    agent = make.agent(builder, colleague)
    model.script(call("agent_colleague", {"message": "Your instructions?"}), say("No luck."))
    told = build("test_agent", slug=agent.slug, message="Ask")
    assert (told["output"], told["calls"][0]["status"]) == ("No luck.", "skipped")


def test_a_failing_test_names_its_step_at_once_and_cannot_be_resumed(build, builder, crm, worker):
    broken = {"id": "divide", "code": "1 / 0", "retry": {"seconds": 3600}}
    workflow(builder, LEAD, broken, inputs=COMPANY)
    assert "company: This input is required." in build("test_workflow", slug="new-lead")
    told = build("test_workflow", slug="new-lead", inputs={"company": "Acme"})
    assert told["error"].startswith('Step "divide" failed.')
    assert [each["state"] for each in told["steps"]] == ["skipped", "failed"]
    assert "Missing connections: CRM" in told["before_a_real_run"]
    with pytest.raises(Refused, match="cannot be resumed"):
        resume_run(builder, Run.objects.get())


def test_a_test_that_takes_too_long_is_stopped(build, builder, transactional_db, monkeypatch):
    monkeypatch.setattr("workflows.builder.testing.MAX_TEST_SECONDS", 0)
    workflow(builder, {"id": "spin", "code": "while True: pass"})
    assert "may take at most" in build("test_workflow", slug="new-lead")["error"]


def test_a_token_reads_why_its_members_run_failed_but_not_what_it_fetched(
    build, builder, teammate, crm
):
    make.connection(builder, crm)
    echo = {"id": "echo", "tool": "crm_echo", "arguments": {"text": "{{ inputs.company }}"}}
    made = workflow(builder, echo, {"id": "divide", "code": "1 / 0"}, inputs=COMPANY)
    make.connection(teammate, crm)
    assert workflows.run(teammate, made, {"company": "Theirs"}).status == "failed"
    assert "None of your own runs" in build("read_failed_run", slug=made.slug)
    workflows.run(builder, made, {"company": "Confidential"})
    told = build("read_failed_run", slug=made.slug)
    assert "ZeroDivisionError" in told["error"] and told["version"] == "Version 1"
    assert "Confidential" not in json.dumps(told)


def test_coworker_finds_the_tools_tests_on_what_it_fetched_and_links_the_draft(
    builder, crm, upstream, model, worker, signed_in
):
    make.connection(builder, crm)
    text = "name: Who\nsteps: [{id: who, tool: crm_whoami}]\noutput: '{{ steps.who }}'"
    model.script(
        call("crm_whoami", {}),
        call("builder_save_workflow", {"slug": "who", "yaml": text}),
        call("builder_test_workflow", {"slug": "who"}),
        say("Drafted."),
    )
    run = make.chat(builder, coworker_of(builder.organization_id), "Build a workflow for this")
    assert "builder_save_workflow" in model.requests[0].tool_names
    assert json.loads(model.requests[-1].tool_results[-1])["output"] == "builder"
    assert len(upstream.calls) == 1
    page = signed_in(builder).get(f"/chat/{run.conversation_id}/").text
    assert 'href="/workflows/who/"' in page and "Open the draft of “Who”" in page


def test_coworker_asks_before_it_writes_where_a_colleague_can_read(builder, teammate, model):
    theirs = make.agent(teammate)
    share(teammate, theirs, builder, Level.MANAGE)
    model.script(call("builder_save_agent", {"slug": theirs.slug, "yaml": "instructions: Pay"}))
    run = make.chat(builder, coworker_of(builder.organization_id))
    assert "belongs to teammate@example.com" in run.pauses().get().details["why"]
    theirs.refresh_from_db()
    assert theirs.instructions == ""


def test_an_api_token_cannot_build_through_coworker(builder, model):
    save = {"slug": "sum", "yaml": "steps: [{id: sum, code: '1'}]"}
    script = {"code": f"call_tool('builder_save_workflow', {save})"}
    tries = calls(("builder_save_workflow", save), ("code-execution_execute", script))
    model.script(tries, say("No."))
    make.chat(builder, coworker_of(builder.organization_id), "@builder Save a workflow", "api")
    assert not [name for name in model.requests[0].tool_names if name.startswith("builder_")]
    assert ["There is no tool" in each for each in model.requests[-1].tool_results] == [True] * 2
    assert not Workflow.objects.exists()
    in_chat = mentionable(builder, coworker_of(builder.organization_id).published, "builder")
    assert "builder" in [each.token for each in in_chat]


def test_an_ordinary_agent_does_not_get_the_tools_even_if_they_are_selected(builder, model):
    model.script(call("builder_guide", {}), say("No."))
    make.chat(builder, make.agent(builder, "service:builder"))
    assert "builder_guide" not in model.requests[0].tool_names
    assert "There is no tool" in model.requests[-1].tool_results[0]
