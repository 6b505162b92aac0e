"""Saving a conversation as a test, and editing tests."""

import pytest

from accounts.models import AuditEntry, Level
from accounts.sharing import share
from agents.conversations import send_message, send_with_files, start_conversation
from agents.gallery.copies import clone_template, duplicate_agent, publish_template
from agents.models import LanguageModel, StoredCase
from approvals.pauses import reject
from core.web.uploads import File
from runs.models import Run
from tests.support import make
from tests.support.model_server import call, calls, say
from tests.support.page_forms import form_of

TESTS, NEW = "/agents/sales/tests/", "/agents/sales/tests/new/"


@pytest.fixture
def client(builder, crm, signed_in):
    make.connection(builder, crm)
    return signed_in(builder)


def test_save_as_test_shows_what_happened_and_stores_only_what_is_left(
    builder, teammate, agent, model, client
):
    share(builder, agent, teammate, Level.MANAGE)
    echoes = [("crm_echo", {"text": text}) for text in ("Ada Lovelace", "Private")]
    model.script(calls(*echoes, ("crm_fail", {})), say("Found two."))
    model.script(call("crm_whoami"), say("**Ada Lovelace** belongs to builder."))
    talk = start_conversation(builder, agent, "preview")
    files = [File("list.csv", b"name\nAda"), File("old.doc", b"\0\1")]
    make.work(send_with_files(talk, "Find them", files))
    make.work(send_message(talk, "Whose?"))
    address = f"{TESTS}from/{talk.pk}/"
    assert address in client.get(f"/chat/{talk.pk}/").text
    page = client.get(address)
    assert "teammate@example.com" in page.text and "“old.doc” is left out" in page.text
    assert not StoredCase.objects.exists()

    form = form_of(page, NEW)
    shown = [each.replace("Private", "Public") for each in form.values()["sample_result"]]
    form.send(client, sample_result=shown, sample_arguments=['{"text": "Ada"}', "", "", ""])
    case = StoredCase.objects.get().case
    assert [each.strip() for each in case.messages] == ["Find them", "Whose?"]
    assert [(each.name, each.text.strip()) for each in case.files] == [("list.csv", "name\nAda")]
    assert case.calls == ["crm_echo", "crm_fail", "crm_whoami"]
    assert case.never_calls == ["crm_delete_contact", "crm_create_lead", "crm_hold"]
    assert case.reply_contains == ["Ada Lovelace", "builder"]
    assert [(each.tool, each.error) for each in case.results_by_call] == [
        ("crm_echo", False),
        ("crm_fail", True),
    ]
    assert "Private" not in str([case, *AuditEntry.objects.values()])


def test_a_rejected_call_is_forbidden_and_a_long_result_is_cut_with_a_note(
    builder, agent, model, client
):
    model.script(calls(("crm_big", {"size": 150_000}), ("crm_delete_contact", {"id": "7"})))
    model.script(say("Left alone."))
    run = make.chat(builder, agent)
    reject(builder, run.pauses().get())
    make.work(run)
    page = client.get(f"{TESTS}from/{run.conversation_id}/")
    assert "was cut to 100,000 of its 150,000 characters" in page.text
    values = form_of(page, NEW).values()
    assert values["calls"] == ["crm_big"] and "crm_delete_contact" in values["never_calls"][0]


def test_a_result_with_a_picture_is_saved_as_its_text(builder, agent, model, client):
    model.script(call("crm_image"), say("A picture."))
    run = make.chat(builder, agent)
    page = client.get(f"{TESTS}from/{run.conversation_id}/")
    [sample] = form_of(page, NEW).values()["sample_result"]
    assert sample.strip() == run.calls().get().result.as_text().strip() != ""


def test_those_who_only_run_an_agent_get_nothing_of_its_tests(
    builder, teammate, agent, case, signed_in
):
    theirs, client = make.chat(teammate, agent).conversation, signed_in(teammate)
    assert "Save as test" not in client.get(f"/chat/{theirs.pk}/").text
    for path in ("", f"{case.pk}/", "results/", f"from/{theirs.pk}/"):
        assert client.get(TESTS + path).status_code == 404
    assert signed_in(builder).get(f"{TESTS}from/{theirs.pk}/").status_code == 404
    clone_template(teammate, publish_template(builder, agent))
    duplicate_agent(builder, agent, "Copy", builder)
    assert StoredCase.objects.count() == 1


@pytest.mark.parametrize(
    ("typed", "told"),
    [
        ({}, "checks nothing"),
        ({"never_calls": "crm_delet_contact"}, "Did you mean crm_delete_contact?"),
        ({"reply_contains": "x" * 401}, "at most 400"),
    ],
)
def test_a_faulty_case_is_refused_and_what_was_typed_stays(agent, client, typed, told):
    answer = form_of(client.get(NEW)).send(client, message="Typed by hand", **typed)
    assert told in answer.text and "Typed by hand" in answer.text
    assert not StoredCase.objects.exists()


def test_a_case_is_edited_over_no_unseen_change_and_deleted(agent, case, client):
    address = f"{TESTS}{case.pk}/"
    stale = form_of(client.get(address))
    form_of(client.get(address)).send(client, name="Theirs")
    refused = form_of(stale.send(client, name="Mine", calls="crm_misspelt"))
    answer = refused.send(client, calls="crm_whoami")
    assert "Someone else changed the test" in answer.text
    form_of(answer).send(client)
    assert str(StoredCase.objects.get()) == "Mine"
    assert "No tests yet" in client.post(f"{address}delete/").text


def test_the_panel_says_why_tests_cannot_run_and_a_poll_gets_only_news(agent, case, client):
    shown = client.post(f"{TESTS}run/").context["shown"]
    assert client.get(f"{TESTS}results/?shown={shown}").status_code == 204
    make.work()
    assert "1 of 1 passed" in client.get(f"{TESTS}results/?shown={shown}").text
    LanguageModel.objects.all().delete()
    assert "Tests need a language model" in client.post(f"{TESTS}run/").text
    assert Run.objects.count() == 1


def test_a_first_version_with_tests_is_reviewed(agent, case, client):
    type(agent).objects.update(published=None)
    answer = client.post("/agents/sales/publish/", {"from": "editor"})
    assert f"{TESTS}run/?review" in answer.text and agent.versions.count() == 1


def test_a_test_that_came_after_the_review_holds_publishing_until_the_tick(agent, add, client):
    type(agent).objects.update(instructions="Changed.")
    review = form_of(client.get("/agents/sales/publish/"))
    add(calls="crm_whoami")
    refused = review.send(client)
    assert "Not every test has passed" in refused.text and agent.versions.count() == 1
    form_of(refused).send(client, despite_tests="on")
    assert agent.versions.count() == 2
