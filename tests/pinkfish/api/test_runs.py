import uuid

from runs.models import Run
from tests.support import make
from tests.support.model_server import call, say

RUNS = "/api/agents/sales-assistant/runs"


def start(client, **more):
    """Start a run, let the worker at it, and read it back."""
    answer = client.post(RUNS, {"message": "Hello"} | more)
    assert (answer.status_code, answer.json()["status"]) == (202, "queued")
    make.work()
    return client.get(answer["Location"]).json()


def test_a_run_runs_as_the_tokens_member(api, builder, teammate, crm, model, upstream):
    make.connection(builder, crm), make.connection(teammate, crm), make.agent(builder, crm)
    model.script(call("crm_whoami", {}), say("You are the teammate."))
    answer, run = start(api(teammate)), Run.objects.get()
    assert answer == {
        "files": [],
        "sources": [],
        "warnings": [],
        "cost_usd": None,
        "id": str(run.pk),
        "status": "succeeded",
        "run_as": "teammate@example.com",
        "conversation": str(run.conversation_id),
        "output": "You are the teammate.",
        "error": None,
        "waiting_for": [],
    }
    assert (run.surface, upstream.calls[0].credential) == ("api", "teammate-key")


def test_only_its_member_goes_on_with_a_conversation(api, builder, teammate, model):
    make.agent(builder)
    model.script(say("One"), say("Two"))
    conversation = start(api(builder))["conversation"]
    assert start(api(builder), conversation=conversation)["conversation"] == conversation
    again = {"message": "Hello", "conversation": conversation}
    assert api(teammate).post(RUNS, again).status_code == 404


def test_forbidden_and_missing_give_the_same_answer(api, admin, builder, outsider, model):
    make.agent(builder, shared=False)
    model.script(say("Private"))
    run = start(api(builder))["id"]
    for client in (api(admin), api(outsider)):
        answers = [
            client.get(f"/api/runs/{run}"),
            client.post(f"/api/runs/{run}/cancel"),
            client.get(f"/api/runs/{uuid.uuid4()}"),
            client.get("/api/runs/nonsense"),
            client.get("/api/agents/sales-assistant"),
            client.post(RUNS, {"message": "Hello"}),
            client.post("/api/agents/nothing/runs", {"message": "Hello"}),
        ]
        assert {(each.status_code, each.text) for each in answers} == {(404, answers[0].text)}
        assert client.get("/api/runs").json()["count"] == 0
        assert client.get("/api/agents").json()["count"] == 0


def test_only_an_approve_token_decides(api, admin, builder, crm, model, upstream):
    make.connection(builder, crm), make.agent(builder, crm)
    model.script(call("crm_delete_contact", {"id": "1"}), say("Done."))
    asker, decider = api(builder), api(builder, "approve")
    (wait,) = start(asker)["waiting_for"]
    (listed,) = decider.get("/api/approvals").json()["results"]
    assert (wait["kind"], listed["id"], listed["arguments"]) == (
        "approval",
        wait["id"],
        {"id": "1"},
    )
    approval = f"/api/approvals/{wait['id']}"
    assert asker.post(f"{approval}/approve").status_code == 403
    assert asker.post(f"{approval}/reject").status_code == 403
    assert asker.post(f"/api/questions/{wait['id']}/answer", {"answer": "y"}).status_code == 404
    assert api(admin, "approve").post(f"{approval}/approve").status_code == 404
    assert decider.post(RUNS, {"message": "Hello"}).status_code == 403
    assert upstream.calls == []
    assert decider.post(f"{approval}/approve").json()["status"] == "APPROVED"
    assert decider.post(f"{approval}/reject").status_code == 409
    assert (make.work(Run.objects.get()).status, len(upstream.calls)) == ("succeeded", 1)


def test_an_approval_says_why_a_destination_is_in_doubt(api, builder, crm, model):
    make.connection(builder, crm), make.agent(builder, crm)
    sending = call("crm_delete_contact", {"id": "1", "notify": "x@evil.example"})
    model.script(call("crm_whoami"), sending)
    start(api(builder))
    (listed,) = api(builder, "approve").get("/api/approvals").json()["results"]
    assert listed["why"].startswith("“x@evil.example” is not in a person’s message")


def test_a_rejection_carries_its_reason(api, builder, crm, model, upstream):
    make.connection(builder, crm), make.agent(builder, crm)
    model.script(call("crm_delete_contact", {"id": "1"}), say("Left alone."))
    (wait,) = start(api(builder))["waiting_for"]
    api(builder, "approve").post(f"/api/approvals/{wait['id']}/reject", {"reason": "Keep it"})
    assert "Keep it" in make.work(Run.objects.get()).calls().get().summary
    assert upstream.calls == []


def test_a_question_takes_one_of_its_options(api, builder, model):
    make.agent(builder)
    model.script(call("chat_ask", {"question": "Where?", "options": ["East", "West"]}), say("Ok."))
    client = api(builder)
    (wait,) = start(client)["waiting_for"]
    question = f"/api/questions/{wait['id']}"
    assert client.get(question).json()["options"] == ["East", "West"]
    assert client.post(f"{question}/answer", {"answer": "North"}).status_code == 400
    assert client.post(f"{question}/answer", {"answer": "West"}).json()["status"] == "ANSWERED"
    assert "West" in make.work(Run.objects.get()).calls().get().summary


def test_a_run_that_needs_a_connection_goes_on_once_it_is_made(api, builder, crm, model):
    make.agent(builder, crm)
    model.script(call("crm_whoami", {}), say("Connected."))
    client = api(builder)
    assert [each["kind"] for each in start(client)["waiting_for"]] == ["connection"]
    client.post("/api/connections", {"server": "crm", "api_key": "builder-key"})
    assert make.work(Run.objects.get()).output == "Connected."


def test_a_run_is_cancelled_once_and_found_by_its_status(api, builder):
    make.agent(builder)
    client = api(builder)
    run = client.post(RUNS, {"message": "Hello"})["Location"]
    assert client.post(f"{run}/cancel").json()["status"] == "cancelled"
    assert client.post(f"{run}/cancel").status_code == 409
    found = [client.get(f"/api/runs?status={each}").json() for each in ("cancelled", "queued")]
    assert [each["count"] for each in found] == [1, 0]
