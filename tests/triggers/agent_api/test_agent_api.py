import json

import httpx2
import pytest

from accounts.members import change_member
from runs.models import Run
from tests.support import make, triggers
from tests.support.model_server import call, say
from tests.support.model_server.steps import Hold
from tests.support.triggers import KEY

API = "/hooks/acme/app"
BEARER = {"Authorization": f"Bearer {KEY}"}


@pytest.fixture
def channel(builder, crm, account):
    return triggers.trigger(builder, "agent_api", make.agent(builder, crm), slug="app")


def send(client, path=API, headers=BEARER, **body):
    return client.post(
        f"{path}/messages", {"message": "Hi"} | body, "application/json", headers=headers
    )


def test_a_conversation_goes_on_and_can_be_read_back(channel, model, client):
    model.script(say("One."), say("Two."))
    conversation = send(client).json()["conversation"]
    make.work()
    send(client, message="Again", conversation=conversation)
    make.work()
    read = client.get(f"{API}/conversations/{conversation}", headers=BEARER).json()["messages"]
    assert [(each["message"], each["output"]) for each in read] == [
        ("Hi", "One."),
        ("Again", "Two."),
    ]


def test_a_key_reaches_neither_the_owners_chats_nor_another_channels(channel, builder, client):
    triggers.trigger(builder, "agent_api", channel.agent, slug="other")
    send(client, "/hooks/acme/other")
    make.chat(builder, channel.agent)
    for run in Run.objects.all():
        paths = [
            f"messages/{run.pk}",
            f"messages/{run.pk}/events",
            f"conversations/{run.conversation_id}",
        ]
        answers = [client.get(f"{API}/{each}", headers=BEARER) for each in paths]
        answers.append(client.post(f"{API}/messages/{run.pk}/cancel", headers=BEARER))
        answers.append(send(client, conversation=str(run.conversation_id)))
        assert [each.status_code for each in answers] == [404] * 5


def test_a_verified_caller_has_conversations_and_memory_of_their_own(channel, issuer, client):
    channel.identity_provider = issuer.trusted_by(channel.organization)
    channel.save()
    first, second = (BEARER | {"X-Identity-Token": issuer.token(each)} for each in "ab")
    conversation = send(client, headers=first).json()["conversation"]
    assert send(client, headers=second, conversation=conversation).status_code == 404
    assert send(client, headers=first, conversation=conversation).status_code == 202
    send(client, headers=second)
    assert len({run.conversation.participant for run in Run.objects.all()}) == 2


def test_a_caller_can_cancel_but_reads_nothing_once_the_owner_has_left(
    channel, admin, builder, client
):
    address = send(client)["Location"]
    assert client.post(f"{address}/cancel", headers=BEARER).json()["status"] == "cancelled"
    change_member(admin, builder, role="member", is_active=False)
    assert client.get(address, headers=BEARER).status_code == 401


def test_the_reply_streams_while_it_is_written_with_the_owners_account(
    site, channel, model, upstream
):
    hold, events, name = Hold(), [], ""
    model.script(call("crm_whoami"), say("You are the builder.", hold=hold))
    body = {"message": "Who am I?", "stream": True}
    with httpx2.stream(
        "POST", f"{site}{API}/messages", json=body, headers=BEARER, timeout=90
    ) as answer:
        for line in answer.iter_lines():
            if line.startswith("event: "):
                name = line.removeprefix("event: ")
            elif line.startswith("data: "):
                events.append((name, json.loads(line.removeprefix("data: "))))
                if name == "text":
                    hold.release()
    pieces = [data["text"] for name, data in events if name == "text"]
    assert len(pieces) > 1 and "".join(pieces) == events[-1][1]["output"] == "You are the builder."
    assert {key for name, data in events if name == "call" for key in data} == {
        "part",
        "tool",
        "status",
    }
    assert [each.credential for each in upstream.calls] == ["builder-key"]
