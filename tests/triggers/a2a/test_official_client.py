"""The SDK's own client, over HTTP, in both protocol versions."""

import pytest
from a2a.utils.errors import TaskNotCancelableError

from approvals.models import Pause
from approvals.pauses import approve
from approvals.public_links import PREFIX
from tests.support import a2a, make
from tests.support.a2a import Official, asked, state
from tests.support.model_server import call, say
from tests.support.model_server.steps import Hold

both_versions = pytest.mark.parametrize("version", ["1.0", "0.3"])


@pytest.fixture(autouse=True)
def channel(site, builder, crm, account):
    return a2a.channel(builder, make.agent(builder, crm))


def reply_in(events):
    text = ""
    for update in (each["artifactUpdate"] for each in events if "artifactUpdate" in each):
        text = (text if update.get("append") else "") + update["artifact"]["parts"][0]["text"]
    return text


@both_versions
def test_a_task_with_a_question_and_an_approval_completes(
    site, version, builder, crm, model, upstream
):
    crm.tools.filter(name="delete_contact").update(approval="public")
    question = {"question": "Which one?", "options": ["Ada", "Bo"]}
    model.script(call("chat_ask", question), call("crm_delete_contact", {"id": "7"}), say("Gone."))
    client = Official(site, version=version)

    task = client.send("Delete a contact.")
    assert (state(task), asked(task)["options"]) == ("input_required", ["Ada", "Bo"])
    task = client.send("bo", taskId=task["id"])
    assert (state(task), asked(task)["waiting_for"][0]["kind"]) == ("working", "approval")
    task = client.send("Yes, I approve.", taskId=task["id"])
    assert (state(task), upstream.calls) == ("working", [])
    assert PREFIX not in str(task) and "/approve/" not in str(task)

    def decide(event):
        if "task" in event:
            approve(builder, Pause.objects.pending().get())

    events = Official(site, version=version, streaming=True).subscribe(task, decide)
    assert (reply_in(events), state(events[-1]["statusUpdate"])) == ("Gone.", "completed")
    task = client.get(task)
    assert task["artifacts"][0]["parts"] == [{"text": "Gone."}]
    said = [each["parts"][0]["text"] for each in task["history"]]
    assert said == ["Delete a contact.", "Which one?", "bo"]
    assert Pause.objects.get(kind="question").answer == "Bo"
    assert [each.credential for each in upstream.calls] == ["builder-key"]


@both_versions
def test_a_stream_ends_at_a_question_and_then_brings_the_reply_as_it_is_written(
    site, version, model
):
    hold, client = Hold(), Official(site, version=version, streaming=True)
    model.script(
        call(
            "chat_ask",
            {"question": "Who?"},
        ),
        say("Hello to you, Ada.", hold=hold),
    )
    first = client.stream("Greet someone.")
    assert state(first[-1]["statusUpdate"]) == "input_required"

    def release(event):
        if "artifactUpdate" in event:
            hold.release()

    events = client.stream("Ada", taskId=first[0]["task"]["id"], on_event=release)
    assert sum("artifactUpdate" in each for each in events) > 1
    assert reply_in(events) == "Hello to you, Ada."
    assert state(events[-1]["statusUpdate"]) == "completed"


def test_a_verified_caller_lists_their_tasks(site, channel, issuer, model):
    channel.identity_provider = issuer.trusted_by(channel.organization)
    channel.save()
    model.script(call("crm_delete_contact", {"id": "7"}))
    client = Official(site, issuer.token("ada"))
    task = client.cancel(client.send("Delete it."))
    assert client.list()["tasks"] == [client.get(task)]


@both_versions
def test_cancelling_withdraws_the_approval_and_works_once(site, version, model, upstream):
    model.script(call("crm_delete_contact", {"id": "7"}))
    client = Official(site, version=version)
    task = client.send("Delete it.")
    assert state(client.cancel(task)) == "canceled"
    assert (Pause.objects.get().outcome, upstream.calls) == ("Cancelled", [])
    with pytest.raises(TaskNotCancelableError):
        client.cancel(task)
