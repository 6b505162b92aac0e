import json

import pytest
import yaml
from django.db import connection

from accounts.audit import OPERATOR
from accounts.members import add_member
from accounts.models import Level
from accounts.sharing import share, unshare
from tests.support import make
from tests.support.workflows import COMPANY, LEAD, WHOAMI, run, workflow
from workflows.editor import drafts
from workflows.editor.drafts import as_yaml, read_yaml
from workflows.models import Workflow

EDITOR = "/workflows/new-lead/"


@pytest.fixture
def made(builder, account):
    return workflow(builder, WHOAMI, output="{{ steps.who }}")


@pytest.fixture
def client(builder, signed_in, made):
    return signed_in(builder)


def save(client, change):
    return client.post(f"{EDITOR}save/", json.dumps(change), "application/json")


def save_steps(client, *steps, was=None, **definition):
    value = json.dumps({"steps": steps, **definition})
    return save(client, {"field": "json", "value": value, "was": was})


@pytest.mark.django_db(transaction=True)
def test_yaml_is_parsed_before_the_write_lock_is_taken(client, monkeypatch):
    in_transaction, read = [], drafts.read_document
    monkeypatch.setattr(
        drafts,
        "read_document",
        lambda text: in_transaction.append(connection.in_atomic_block) or read(text),
    )
    was = yaml.safe_dump({"steps": [WHOAMI], "output": "{{ steps.who }}"})
    assert save(client, {"field": "yaml", "value": "output: 1", "was": was}).status_code == 200
    assert in_transaction == [False, False]


def test_a_test_runs_the_draft_and_everyone_else_the_published_version(
    builder, made, client, upstream
):
    save_steps(client, LEAD, inputs=COMPANY)
    sent = {"input-company": "Acme", "writes": "on"}
    assert "<live-run" in client.post(f"{EDITOR}test/", sent).text
    make.work()
    run(builder, made)
    assert [each.tool for each in upstream.calls] == ["create_lead", "whoami"]


def test_an_unfinished_draft_is_kept_but_cannot_be_published_or_tested(made, client):
    [fault] = save_steps(client, LEAD).json()["faults"]
    assert fault["place"] == ["steps", 0, "arguments", "company"]
    for action in ("publish", "test"):
        refusal = client.post(f"{EDITOR}{action}/")
        assert refusal.status_code == 409
        assert "There is no input “company”." in refusal.text
    made.refresh_from_db()
    assert (made.content["steps"], made.published.number) == ([LEAD], 1)


def test_restoring_publishes_an_earlier_version_under_a_new_number(made, client):
    save_steps(client, LEAD, inputs=COMPANY)
    client.post(f"{EDITOR}publish/")
    client.post(f"{EDITOR}versions/1/restore/")
    made.refresh_from_db()
    assert (made.published.number, made.content["steps"]) == (3, [WHOAMI])
    assert "Changed inputs, steps, output and tools" in client.get(f"{EDITOR}versions/").text


def test_a_colleagues_change_is_not_overwritten_unseen(made, client):
    was = json.dumps(made.content)
    assert save_steps(client, LEAD, was=was).status_code == 200
    assert save_steps(client, WHOAMI, was=was).status_code == 412


def test_yaml_keeps_its_comments(client):
    save(client, {"field": "yaml", "value": "# Who is it?\nsteps: [{id: a, tool: crm_whoami}]\n"})
    assert "# Who is it?" in client.get(f"{EDITOR}yaml/").text
    save_steps(client, LEAD)
    assert "tool: crm_create_lead" in client.get(f"{EDITOR}yaml/").text


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("steps:\n  - id: a\n   tool: b", "Line 3: This is not YAML"),
        ("steps:\n  - id: a\n    tol: b", "Line 3, steps[0].tol: This key is not known here."),
        ("steps: []\nsteps: []", "Line 2: “steps” is written twice."),
        ("output: &a [*a]", "inside the value that it names"),
        ("output: .nan", "JSON cannot express"),
    ],
)
def test_a_mistake_in_yaml_is_named_and_leaves_the_draft(made, client, text, reason):
    refusal = save(client, {"field": "yaml", "value": text})
    assert refusal.status_code == 409
    assert reason in refusal.text
    assert Workflow.objects.get().content == made.content


@pytest.mark.parametrize("text", ["no", "1.0", "2026-01-01", " a\n\tb \n\n", "a\x85b", "{{ é }}"])
def test_text_survives_the_yaml_view(text):
    assert read_yaml(as_yaml({"output": text})).output == text


def test_a_builder_adds_only_tools_that_they_may_use_and_keeps_a_colleagues(
    builder, teammate, crm, made, signed_in
):
    unshare(builder, crm, builder.organization)
    share(builder, made, teammate, Level.MANAGE)
    client = signed_in(teammate)
    faults = save_steps(client, WHOAMI, LEAD, inputs=COMPANY).json()["faults"]
    assert [each["place"] for each in faults] == [["steps", 1, "tool"]]
    assert "create_lead" not in client.get(f"{EDITOR}pick/?kind=tool").text


def test_a_builder_pins_only_a_connection_that_they_can_use(teammate, crm, account, client):
    key, theirs = f"server:{crm.pk}", make.connection(teammate, crm)
    assert save(client, [{"key": key, "pin": str(theirs.pk)}]).status_code == 409
    [server] = save(client, [{"key": key, "pin": str(account.pk)}]).json()["servers"]
    assert server["pin"] == str(account.pk)


def test_a_copy_in_another_organization_matches_tools_by_name_and_leaves_pins(
    builder, crm, account, outsider, client, upstream
):
    theirs = make.server(outsider, upstream, slug="crm", name="Their CRM")
    add_member(OPERATOR, outsider.organization, builder.email)
    save(client, [{"key": f"server:{crm.pk}", "pin": str(account.pk)}])
    client.post(f"{EDITOR}duplicate/", {"name": "Here"})
    client.post(f"{EDITOR}duplicate/", {"name": "There", "organization": "elsewhere"})
    here, there = Workflow.objects.filter(published=None)
    assert here.pins == {f"server:{crm.pk}": str(account.pk)}
    assert (there.bindings, there.pins) == ({"crm_whoami": f"server:{theirs.pk}"}, {})


def test_deleting_a_workflow_stops_its_runs(builder, account, signed_in):
    waiting = run(builder, workflow(builder, WHOAMI | {"approval": "required"}))
    signed_in(builder).post(f"{EDITOR}delete/")
    assert make.work(waiting).status == "cancelled"
    assert not waiting.pauses().pending().exists()


def test_run_does_not_open_the_editor(teammate, made, signed_in):
    client = signed_in(teammate)
    for page in ("", "yaml/", "versions/1/", "outlines/", "pick/", "duplicate/"):
        assert client.get(EDITOR + page).status_code == 404
    for action in ("save/", "publish/", "test/", "test/fields/", "delete/"):
        assert client.post(EDITOR + action).status_code == 404
    assert f"{EDITOR}run/" in client.get("/workflows/").text


def test_the_test_form_follows_the_draft_and_keeps_what_was_typed(client):
    save_steps(client, LEAD, inputs=COMPANY | {"size": {"type": "integer", "default": 12}})
    form = client.post(f"{EDITOR}test/fields/", {"input-company": "Acme"})
    assert 'value="Acme"' in form.text
    assert 'value="12"' in form.text
    unchanged = {"signature": form.context["form"].signature}
    assert client.post(f"{EDITOR}test/fields/", unchanged).status_code == 204


def test_a_step_that_lacks_a_required_argument_cannot_be_published(made, client):
    save_steps(client, {"id": "lead", "tool": "crm_create_lead"})
    refusal = client.post(f"{EDITOR}publish/")
    assert "Step 1 (lead), company: Type a value, or insert one." in refusal.text
    assert made.versions.count() == 1
