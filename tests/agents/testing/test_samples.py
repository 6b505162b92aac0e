"""An agent on samples: the model is real, and nothing else is reached."""

import json

import pytest

from agents.testing.cases import Case, Script
from agents.testing.samples import NO_SAMPLE, SELF_CONTAINED
from agents.testing.trials import start_trial
from approvals.models import Pause
from core.errors import Refused
from runs.models import Conversation
from tests.support import make, workflows
from tests.support.catalog import many_servers
from tests.support.model_server import call, calls, say
from tests.support.resources import resource
from tools.discovery.provider import discovery_tools
from tools.embedded.models import Memory
from tools.embedded.provider import embedded_tool_settings, embedded_tools
from tools.resources.datastore.records import put_records


def try_out(member, agent, message="Hello", **script):
    runs = start_trial(member, agent.published, Script(message=message, **script))
    return make.work(runs[-1])


def test_a_call_gets_its_sample_and_needs_no_connection_or_approval(builder, crm, upstream, model):
    model.script(calls(("crm_whoami", {}), ("crm_delete_contact", {"id": "7"})), say("Done."))
    run = try_out(builder, make.agent(builder, crm), results={"crm_whoami": {"name": "Ada"}})
    assert model.requests[-1].tool_results == ['{"name": "Ada"}', NO_SAMPLE]
    assert (run.status, run.surface, run.run_as) == ("succeeded", "test", builder)
    assert (upstream.calls, Pause.objects.count()) == ([], 0)


def test_no_embedded_tool_reaches_beyond_the_conversation(builder, model, upstream):
    table = resource(builder, "datastore", "Leads")
    put_records(builder, table, {"ada": {"city": "Oslo"}})
    services = ("service:agent-memory", "service:datastore", "service:web-search")
    model.script(
        calls(
            ("agent-memory_remember", {"key": "city", "text": "Rome"}),
            ("datastore_delete", {"key": "ada"}),
            ("datastore_get", {"key": "ada"}),
            ("artifacts_write_artifact_from_url", {"url": upstream.url}),
            ("chat_ask", {"question": "Which?"}),
            ("data-analysis_query", {"sql": "FROM t", "tables": {"t": "datastore:leads"}}),
        ),
        say("Done."),
    )
    assert try_out(builder, make.agent(builder, table, *services)).status == "succeeded"
    *others, queried = model.requests[-1].tool_results
    assert others == [NO_SAMPLE] * 5 and "reads no datastore" in queried
    assert (Memory.objects.count(), table.records.count(), Pause.objects.count()) == (0, 1, 0)
    assert (embedded_tools() | discovery_tools()).keys() >= SELF_CONTAINED


def test_scripts_agents_and_workflows_run_but_their_calls_get_samples(
    builder, crm, upstream, model
):
    make.connection(builder, crm)
    embedded_tool_settings(builder.organization).update(approval="required")
    inner = make.agent(builder, crm, name="Inner")
    flow = workflows.workflow(
        builder,
        {"id": "pause", "wait": "30s"},
        {"id": "who", "tool": "crm_whoami", "retry": {"seconds": 60}, "on_error": "continue"},
        {"id": "lead", "tool": "crm_create_lead", "arguments": {"company": "Acme"}},
        output={"made": "{{ steps.lead.id }}"},
    )
    lead = {"company": "Acme"}
    model.script(
        call("code-execution_execute", {"code": f"call_tool('crm_create_lead', {lead})['id']"}),
        call(f"workflow_{flow.slug}", {}),
        call("agent_inner", {"message": "Make a lead."}),
        call("crm_create_lead", lead),
        say("Made."),
        say("Done."),
    )
    agent = make.agent(builder, crm, inner, flow)
    down = [{"tool": "crm_whoami", "result": "Down", "error": True}]
    run = try_out(builder, agent, results={"crm_create_lead": {"id": 41}}, results_by_call=down)
    script, made, delegated = model.requests[-1].tool_results
    assert (json.loads(script)["result"], made, delegated) == (41, '{"made": 41}', "Made.")
    assert run.calls().filter(name="crm_create_lead", started_at=None).count() == 3
    assert (run.status, upstream.calls, Pause.objects.count()) == ("succeeded", [], 0)


def test_a_tool_gives_each_call_its_own_sample_across_messages(builder, crm, model):
    samples = [
        {"tool": "crm_echo", "arguments": {"text": "Ada"}, "result": "Oslo"},
        {"tool": "crm_echo", "arguments": {"text": "Bo"}, "result": "Unknown", "error": True},
        {"tool": "crm_whoami", "result": "first"},
        {"tool": "crm_whoami", "result": "second"},
    ]
    who = ("crm_whoami", {})
    model.script(
        calls(("crm_echo", {"text": "bo"}), ("crm_echo", {"text": "Ada"}), who),
        say("One."),
        calls(who, who, ("crm_echo", {"text": "Cy"})),
        say("Two."),
    )
    script = {"results_by_call": samples, "results": {"crm_echo": "Anywhere"}}
    run = try_out(builder, make.agent(builder, crm), follow_ups=["And now?"], **script)
    results = ["Unknown", "Oslo", "first", "second", "second", "Anywhere"]
    assert model.requests[-1].tool_results == results
    assert model.requests[-1].user_messages == ["Hello", "And now?"]
    first = run.conversation.runs.get(position=1)
    assert first.calls().get(key="1.0").status == "failed"


def test_a_file_is_attached_and_a_long_sample_is_cut_as_a_real_result_is(builder, crm, model):
    model.script(
        calls(("artifacts_read_artifact", {"artifact": "bill.pdf.txt"}), ("crm_whoami", {})),
        say("Done."),
    )
    files = [{"name": "bill.pdf", "text": "Total: 12"}]
    try_out(builder, make.agent(builder, crm), files=files, results={"crm_whoami": "x" * 50_000})
    read, long = model.requests[-1].tool_results
    assert "Total: 12" in read and "first 4,000 of 50,000" in long


def test_an_agent_with_many_tools_still_discovers_them(builder, model):
    servers = many_servers(builder, 3, 10)
    name = str(servers[0].tools.first())
    model.script(call("capability_details", {"items": [name]}), say("Found."))
    try_out(builder, make.agent(builder, *servers))
    assert [name in each.tool_names for each in model.requests] == [False, True]


def test_a_trial_is_a_managers_own_and_stays_out_of_chat_lists(builder, teammate, model, signed_in):
    agent = make.agent(
        builder, resource(builder, "knowledge_base", "Book"), "service:knowledge-base"
    )
    with pytest.raises(Refused, match="no longer available"):
        try_out(teammate, agent)
    model.script(call("knowledge-base_search", {"query": "leave"}), say("Ten days."))
    run = try_out(builder, agent, "Marked", results={"knowledge-base_search": "Ten days"})
    client, talk = signed_in(builder), Conversation.objects.get()
    assert all("Marked" not in client.get(path).text for path in ("/", "/chat/"))
    assert "Ten days." in client.get(f"/monitor/{run.pk}/").text
    assert client.post(f"/chat/{talk.pk}/send/", {"message": "More"}).status_code == 404


@pytest.mark.parametrize(
    ("written", "fault"),
    [
        ({}, "checks nothing"),
        ({"reply_contains": ["**"]}, "cannot be empty"),
        ({"reply_contains": 1.10}, "in quotes"),
        ({"calls": "a_b", "never_calls": ["a_b"]}, "both called and never"),
        ({"calls": "a_b", "message": " "}, "Message 1 is empty"),
        ({"calls": "a_b", "results": {"a_b": "x" * 100_001}}, "at most 100,000"),
        ({"calls": "a_b", "results": dict.fromkeys("abcde", "x" * 90_000)}, "at most 400,000"),
        ({"calls": "a_b", "results": {"capabilities_discover": ""}}, "takes no sample"),
        ({"calls": "a_b", "files": [{"name": "a", "text": "", "with_message": 2}]}, "not have"),
    ],
)
def test_a_case_that_makes_no_sense_is_refused(written, fault):
    with pytest.raises(Refused, match=fault):
        Case.read({"message": "Hello"} | written)
