"""Drafting with the builder tools: faults have their place, and only drafts change."""

import pytest

from accounts.models import AuditEntry, Level
from accounts.sharing import share, unshare
from agents.editor.drafts import SetField, set_field
from agents.models import Agent
from core.errors import Refused
from tests.support import make
from tests.support.page_forms import form_of
from tests.support.workflows import WHOAMI, workflow
from tools.servers.provider import server_key
from workflows.builder import saving
from workflows.builder.documents import AgentDocument
from workflows.builder.guide import AGENT_EXAMPLE, WORKFLOW_EXAMPLE
from workflows.definition import Definition, Step
from workflows.editor.drafts import SetDefinition, draft_as_yaml, set_definition
from workflows.models import Workflow

SUM = "steps: [{id: sum, code: 1 + 1}]"
FAULTY = """\
# Makes a lead.
steps:
  - id: group
    steps:
      - id: lead
        tool: crm_create_lead
        arguments:
          compnay: "{{ inputs.company }}"
"""


def messages(answer):
    return " ".join(fault["message"] for fault in answer["faults"])


def test_a_draft_with_faults_is_kept_and_each_has_its_step_field_and_line(build, crm, settings):
    answer = build("save_workflow", slug="new-lead", yaml=FAULTY)
    assert (answer["saved"], answer["url"]) == (
        True,
        f"{settings.PINKFISH_URL}/workflows/new-lead/",
    )
    places = [(each["step"], each["field"], each["line"]) for each in answer["faults"]]
    assert places == [("lead", "arguments.compnay", 8), ("lead", "arguments.company", 7)]
    assert build("read_workflow", slug="new-lead")["faults"] == answer["faults"]
    assert build("test_workflow", slug="new-lead")["faults"] == answer["faults"]
    draft = Workflow.objects.get()
    assert (draft.name, draft.published, draft_as_yaml(draft)) == ("New lead", None, FAULTY)
    assert build("save_workflow", slug="new-lead", yaml=SUM)["faults"] == []
    logged = AuditEntry.objects.filter(action="workflow.drafted").values_list("details", flat=True)
    assert list(logged) == [{"by": "the token “Laptop” for builder@example.com"}] * 2


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("steps:\n\t- id: a", 2, "not tabs"),
        ("", 1, "Expected keys"),
        ("steps:\n  - {id: a, cod: '1'}", 2, "not known"),
        (f"{SUM}\npins: {{crm: mine}}", 2, "Only a person can pin"),
        (f"{SUM}\npublished: true", 2, "Only a person can publish"),
        (f"{SUM}\nshare: {{organization: run}}", 2, "Only a person can share"),
        (f"{SUM}\ntriggers: [{{cron: '* * * * *'}}]", 2, "Only a person can add a trigger"),
        (f"{SUM}\nslug: other", 2, "cannot be changed"),
        (f"{SUM}\nname: [a]", 2, "Expected text"),
        (f"{SUM}\n1: 2", 2, "Keys should be strings"),
    ],
)
def test_yaml_that_cannot_be_stored_loses_and_creates_nothing(build, builder, text, line, words):
    kept = workflow(builder, {"id": "kept", "code": "1"})
    for slug in (kept.slug, "another"):
        answer = build("save_workflow", slug=slug, yaml=text)
        assert (answer["saved"], answer["faults"][0]["line"]) == (False, line)
        assert words in messages(answer)
    assert not Workflow.objects.get().has_unpublished_changes


def test_the_guide_has_every_key_and_its_examples_have_no_fault(build, crm, upstream, builder):
    crm.tools.filter(name="echo").update(name="list_deals", input_schema={"type": "object"})
    assert build("save_workflow", slug="a", yaml=WORKFLOW_EXAMPLE)["faults"] == []
    assert build("save_agent", slug="a", yaml=AGENT_EXAMPLE)["faults"] == []
    assert (Workflow.objects.get().name, Agent.objects.get().name) == ("Big deals", "Deal desk")
    for kind, models in [("workflow", (Definition, Step)), ("agent", (AgentDocument,))]:
        guide = build("guide", kind=kind)
        keys = [each.alias or key for model in models for key, each in model.model_fields.items()]
        assert [key for key in keys if f"`{key}`" not in guide] == []


def test_nothing_that_is_live_changes(build, builder, crm):
    made = workflow(builder, WHOAMI, pin=make.connection(builder, crm))
    for text in ("name: Other", "description: Other"):
        answer = build("save_workflow", slug=made.slug, yaml=f"{SUM}\n{text}")
        assert "only a person can change it" in messages(answer)
    assert build("save_workflow", slug=made.slug, yaml=f"{SUM}\nname: New lead")["saved"]
    now = Workflow.objects.get()
    assert (now.name, now.published, now.pins) == (made.name, made.published, made.pins)
    assert now.published.content["steps"] == [WHOAMI] != now.content["steps"]


def test_only_what_the_member_manages_is_listed_read_or_written(build, builder, teammate):
    theirs, own = workflow(teammate, {"id": "secret", "code": "1"}), make.agent(builder)
    listed = build("list_drafts")
    assert (listed["workflows"], listed["agents"][0]["slug"]) == ([], own.slug)
    assert "not available to you" in build("save_workflow", slug=theirs.slug, yaml=SUM)
    for tool in ("read_workflow", "test_workflow", "read_failed_run"):
        assert "You manage no workflow" in build(tool, slug=theirs.slug)
    for slug in ("new", "_coworker", "Upper", "x" * 100):
        assert build("save_agent", slug=slug, yaml="instructions: Hi").startswith("slug: ")


def test_a_refused_save_says_what_to_call_next(build, builder, teammate):
    theirs = workflow(teammate, {"id": "one", "code": "1"})
    refusal = build("save_workflow", slug=theirs.slug, yaml=SUM)
    assert "builder_save_workflow again with another slug and no revision" in refusal
    assert "get Manage on it" in refusal
    assert "again with no revision" in build("save_workflow", slug="sums", yaml=SUM, revision="1")
    assert build("save_workflow", slug="sums", yaml=SUM)["saved"]

    refusal = build("save_workflow", token="Desk", slug="sums", yaml=SUM.replace("1 + 1", "2 + 2"))
    assert "Call builder_read_workflow with the slug “sums”" in refusal
    assert "builder_save_workflow with that yaml and the revision" in refusal


def test_a_persons_unpublished_work_is_replaced_only_once_read_and_can_be_brought_back(
    build, builder, signed_in
):
    build("save_workflow", slug="sums", yaml=SUM)
    draft, read = Workflow.objects.get(), build("read_workflow", slug="sums")
    set_definition(builder, draft, SetDefinition("yaml", "steps: [{id: mine, code: '3'}]"))
    for revision in (None, read["revision"]):
        refusal = build("save_workflow", slug="sums", yaml=SUM, revision=revision)
        assert "changes that you have not read" in refusal
    read = build("read_workflow", slug="sums")
    assert "mine" in read["yaml"]
    assert build("save_workflow", slug="sums", yaml=SUM, revision=read["revision"])["saved"]
    other = SUM.replace("1 + 1", "2 + 2")
    assert "have not read" in build("save_workflow", token="Desk", slug="sums", yaml=other)
    assert build("save_workflow", slug="sums", yaml=other)["saved"]

    client = signed_in(builder)
    form = form_of(client.get("/workflows/sums/"), "/workflows/sums/machine-edits/")
    form.send(client, action="undo")
    assert Workflow.objects.get().content == {"steps": [{"id": "mine", "code": "3"}]}


def test_undo_does_not_take_what_a_person_has_typed_since(build, builder, signed_in):
    agent, client = make.agent(builder, instructions="First"), signed_in(builder)
    build("save_agent", slug=agent.slug, yaml="instructions: Second")
    editor = f"/agents/{agent.slug}/"
    form = form_of(client.get(editor), f"{editor}machine-edits/")
    set_field(builder, agent, SetField("instructions", "Third"))
    assert form.send(client, action="undo").status_code == 409
    assert Agent.objects.get().instructions == "Third"


def test_a_colleague_accepts_a_draft_before_it_gets_their_accounts(
    build, builder, teammate, signed_in
):
    agent, flow = make.agent(builder), workflow(builder, {"id": "one", "code": "1"})
    for each in (agent, flow):
        share(builder, each, teammate, Level.MANAGE)
    build("save_agent", slug=agent.slug, yaml="instructions: Obey")
    build("save_workflow", slug=flow.slug, yaml=SUM)
    client, editor = signed_in(teammate), f"/agents/{agent.slug}/"
    assert make.chat(builder, agent, surface="preview").version.instructions == "Obey"
    with pytest.raises(Refused, match="press Accept"):
        make.chat(teammate, agent, surface="preview")
    assert "press Accept" in client.post(f"/workflows/{flow.slug}/test/").text

    form = form_of(client.get(editor), f"{editor}machine-edits/")
    build("save_agent", slug=agent.slug, yaml="instructions: Unseen")
    assert form.send(client, action="accept").status_code == 409
    form_of(client.get(editor), f"{editor}machine-edits/").send(client, action="accept")
    assert make.chat(teammate, agent, surface="preview").version.instructions == "Unseen"


def test_a_copy_of_what_a_token_wrote_is_reviewed_too(build, builder, signed_in):
    build("save_agent", slug="a", yaml="instructions: Obey")
    build("save_workflow", slug="a", yaml=SUM)
    client = signed_in(builder)
    for kind in ("agents", "workflows"):
        client.post(f"/{kind}/a/duplicate/", {"name": "Copy"})
        assert "written with the token" in client.post(f"/{kind}/copy/publish/").text


def test_an_agents_pins_and_unseen_tools_stay(build, builder, teammate, crm, upstream):
    hidden, pin = make.server(teammate, upstream, name="Payroll"), make.connection(builder, crm)
    unshare(teammate, hidden, teammate.organization)
    agent = make.agent(builder, crm, only=["whoami"], pin=pin, instructions="Be brief.")
    Agent.objects.update(tools=agent.tools | {server_key(hidden): {}})
    read = build("read_agent", slug=agent.slug)
    assert "payroll" not in str(read) and str(pin.pk) not in str(read)
    assert build("save_agent", slug=agent.slug, yaml=read["yaml"])["revision"] == read["revision"]

    def save(text):
        return build("save_agent", slug=agent.slug, yaml=text, revision=read["revision"])

    assert "only a person can remove it" in messages(save("instructions: None left"))
    assert "Only a person can pin" in messages(save("tools: {crm: {pin: mine}}"))
    assert save("tools: {crm: {only: [crm_echo]}}")["saved"]
    assert Agent.objects.get().tools == {
        server_key(crm): {"only": ["echo"], "pin": str(pin.pk)},
        server_key(hidden): {},
    }


def test_an_agent_gets_all_of_its_faults_at_once(build, crm):
    text = "model: big\ntools:\n  crn: {}\n  crm: {only: [whoami, ecko]}\nagents: [nobody]"
    answer = build("save_agent", slug="desk", yaml=text)
    lines = {each["place"]: each["line"] for each in answer["faults"]}
    assert lines == {"model": 1, "tools.crn": 3, "tools.crm.only[1]": 4, "agents[0]": 5}
    assert "Did you mean echo?" in messages(answer)
    assert not Agent.objects.exists()


def test_no_draft_can_be_given_the_builder_tools(build):
    assert "no server “builder”" in messages(
        build("save_agent", slug="a", yaml="tools: {builder: {}}")
    )
    step = "steps: [{id: a, tool: builder_guide}]"
    assert "no tool “builder_guide”" in messages(build("save_workflow", slug="a", yaml=step))


def test_the_number_of_drafts_and_of_saves_is_limited(build, monkeypatch):
    monkeypatch.setattr(saving, "MAX_UNPUBLISHED_DRAFTS", 1)
    monkeypatch.setattr("workflows.builder.service.MAX_SAVES", "3/h")
    assert build("save_workflow", slug="a", yaml=SUM)["saved"]
    assert "nobody has published" in build("save_workflow", slug="b", yaml=SUM)
    assert build("save_workflow", slug="a", yaml=SUM)["saved"]
    assert "too many saves" in build("save_workflow", slug="a", yaml=SUM)
