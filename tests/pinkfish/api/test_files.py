from io import BytesIO

import pytest
from django.core.files.storage import default_storage
from django.db import connection
from django.test.client import MULTIPART_CONTENT

from agents.models import LanguageModel
from core.web.uploads import File
from runs.models import Conversation, Run
from tests.support import invoices, make, triggers, workflows
from tests.support.model_server import call, say
from tools.artifacts import save_artifact
from tools.models import Artifact
from triggers.firing.start import fire

BEARER = {"Authorization": f"Bearer {triggers.KEY}"}
WRITE = call("artifacts_write_artifact", {"name": "answer.txt", "content": "Paid."})
READ = {"id": "read", "tool": "artifacts_read_artifact"}


def file(name="note.txt", content=b"Total: 12"):
    made = BytesIO(content)
    made.name = name
    return made


def stored_files():
    folders = default_storage.listdir("artifacts")[0] if default_storage.exists("artifacts") else []
    return {name for each in folders for name in default_storage.listdir(f"artifacts/{each}")[1]}


@pytest.fixture
def reading(builder):
    step = READ | {"arguments": {"artifact": "{{ inputs.note.id }}"}}
    inputs = {"note": {"type": "file"}, "copies": {"type": "integer", "default": 1}}
    output = ["{{ inputs.note.name }}", "{{ steps.read.text }}", "{{ inputs.copies }}"]
    return workflows.workflow(builder, step, name="Reading", inputs=inputs, output=output)


def test_a_message_takes_files_and_only_its_member_gets_the_runs(
    api, builder, teammate, model, model_server
):
    agent, client = make.agent(builder), api(builder)
    model_server.script(call("artifacts_read_artifact", {"artifact": "b.txt"}), WRITE, say("Done."))
    body = {"message": "Check", "files": [file("a.txt"), file("b.txt", b"Total: 7")]}
    started = client.post(f"/api/agents/{agent.slug}/runs", body, MULTIPART_CONTENT)
    make.work()
    assert "Total: 7" in model_server.requests[1].tool_results[0]
    [made] = client.get(started["Location"]).json()["files"]
    assert client.get("/api/runs").json()["results"][0]["files"] == [made]
    assert (made["name"], client.get(made["url"]).getvalue()) == ("answer.txt", b"Paid.")
    assert api(teammate).get(made["url"]).status_code == 404


@pytest.mark.parametrize(
    "body, said",
    [
        ({"message": "Hi", "file": file()}, "Send each file as “files”"),
        ({"files": [file() for _ in range(11)]}, "at most 10 files"),
        ({"message": " " * 100_001, "files": file()}, "message"),
        ({"message": ["a", "b"]}, "Send this field once"),
        ({}, "message"),
    ],
)
def test_a_refused_message_leaves_nothing(api, builder, body, said):
    agent = make.agent(builder)
    answer = api(builder).post(f"/api/agents/{agent.slug}/runs", body, MULTIPART_CONTENT)
    assert said in answer.json()["detail"]
    assert not (Run.objects.exists() or Artifact.objects.exists() or Conversation.objects.exists())


def test_the_first_answer_names_the_pictures_that_cannot_be_read(api, builder, model, monkeypatch):
    monkeypatch.setattr("agents.loop.pictures.has_ocr", lambda: False)
    LanguageModel.objects.update(sees_images=False)
    model.script(say("No."))
    files = [file("a.jpg", invoices.photo()), file("b.pdf", invoices.text_pdf()), file()]
    path = f"/api/agents/{make.agent(builder).slug}/runs"
    [warning] = api(builder).post(path, {"files": files}, MULTIPART_CONTENT).json()["warnings"]
    assert warning.startswith("“a.jpg” is a picture")
    assert make.work(Run.objects.get()).warnings == [warning]


def test_no_writer_waits_while_a_messages_files_are_stored(api, builder, monkeypatch):
    path, depths = f"/api/agents/{make.agent(builder).slug}/runs", []

    def save(*arguments):
        depths.append(len(connection.atomic_blocks))
        return save_artifact(*arguments)

    monkeypatch.setattr("tools.artifacts.save_artifact", save)
    api(builder).post(path, {"files": file()}, MULTIPART_CONTENT)
    assert depths == [len(connection.atomic_blocks)]


def test_a_file_that_breaks_off_is_refused(api, builder):
    body = b'--b\r\nContent-Disposition: form-data; name="files"; filename="a.txt"\r\n\r\nTot'
    path, kind = f"/api/agents/{make.agent(builder).slug}/runs", "multipart/form-data; boundary=b"
    assert "ends before" in api(builder).generic("POST", path, body, kind).json()["detail"]


def test_the_agent_api_takes_files_and_gives_the_written_ones_to_its_key(
    client, builder, model, model_server
):
    agent = make.agent(builder)
    for slug in ("app", "other"):
        triggers.trigger(builder, "agent_api", agent, slug=slug)
    model_server.script(WRITE, say("Done."))
    started = client.post("/hooks/acme/app/messages", {"files": file()}, headers=BEARER)
    make.work()
    assert 'artifact "note.txt"' in model_server.requests[0].user_messages[0]
    [made] = client.get(started["Location"], headers=BEARER).json()["files"]
    assert client.get(made["url"], headers=BEARER).getvalue() == b"Paid."
    assert client.get(made["url"]).status_code == 401
    assert client.get(made["url"].replace("/app/", "/other/"), headers=BEARER).status_code == 404


def test_a_file_input_is_filled_by_the_api_the_run_form_and_a_webhook(
    api, builder, reading, client, signed_in
):
    triggers.trigger(builder, "webhook", reading, slug="form")
    body = {"note": file(), "inputs": '{"copies": 2}'}
    api(builder).post("/api/workflows/reading/runs", body, MULTIPART_CONTENT)
    signed_in(builder).post("/workflows/reading/run/", {"input-note": file(), "input-copies": 2})
    client.post("/hooks/acme/form", {"note": file(), "copies": "2"}, headers=BEARER)
    make.work()
    assert [run.output for run in Run.objects.all()] == [["note.txt", "Total: 12", 2]] * 3


def test_files_that_name_no_input_go_to_the_first_file_input(builder, reading):
    mailbox = triggers.trigger(builder, "email", reading)
    run = fire(mailbox, {}, files=[File("mail.txt", b"Hello")]).run
    assert make.work(run).output == ["mail.txt", "Hello", 1]


@pytest.mark.parametrize(
    "body, said",
    [
        ({}, "note: This input is required."),
        ({"note": [file(), file()]}, "note: This input takes one file, and 2 came."),
        ({"copies": file()}, "copies: This is not a file input."),
        ({"note": file(), "inputs": '{"copies": "x"}'}, "copies: "),
        ({"note": file(), "inputs": "{"}, "“inputs” is not valid JSON"),
    ],
)
def test_wrong_files_are_refused_by_name_and_none_is_kept(api, builder, reading, body, said):
    before = stored_files()
    answer = api(builder).post("/api/workflows/reading/runs", body, MULTIPART_CONTENT)
    assert (answer.status_code, answer.json()["detail"][: len(said)]) == (400, said)
    assert stored_files() == before


def test_a_file_of_another_run_cannot_be_an_input(api, builder, reading):
    other = save_artifact(builder, "run.other", "secret.txt", b"x")
    answer = api(builder).post("/api/workflows/reading/runs", {"inputs": {"note": str(other.pk)}})
    assert answer.json()["detail"].startswith("note: Attach a file")


def test_opening_a_form_that_needs_no_input_starts_nothing(builder, signed_in):
    step = READ | {"arguments": {"artifact": "a"}}
    made = workflows.workflow(builder, step, inputs={"note": {"type": "file", "default": None}})
    hook = triggers.trigger(builder, "webhook", made)
    for path in (f"/workflows/{made.slug}/run/", f"/triggers/{hook.slug}/fire/"):
        assert signed_in(builder).get(path).status_code == 200
    assert not Run.objects.exists()


def test_coworker_takes_a_message_with_files_and_goes_on_in_its_conversation(api, builder, model):
    client = api(builder)
    model.script(call("artifacts_read_artifact", {"artifact": "note.txt"}), say("12."), say("Yes."))
    started = client.post("/api/coworker/runs", {"files": [file()]}, MULTIPART_CONTENT)
    make.work()
    again = {"message": "Sure?", "conversation": started.json()["conversation"]}
    followed = client.post("/api/coworker/runs", again)
    make.work()
    assert "Total: 12" in model.requests[-1].tool_results[0]
    assert client.get(followed["Location"]).json()["output"] == "Yes."
    assert client.get("/api/agents").json()["results"] == []
