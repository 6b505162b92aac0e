import base64
import json
from urllib.parse import urlsplit

import pytest

from approvals.models import Pause
from runs.models import Run
from tests.support import a2a, make
from tests.support.a2a import PATH, Bare, asked, message, state
from tests.support.model_server import call, calls, fail, say
from tests.support.resources import resource
from tools.models import Artifact
from tools.resources.files import save_file
from tools.resources.tasks import index_documents
from triggers.a2a import task_format
from triggers.callers.keys import rotate_key
from triggers.lifecycle.actions import pause

CARD = f"{PATH}/.well-known/agent-card.json"
FORM = {"properties": {"seats": {"type": "integer"}}, "required": ["seats"]}


@pytest.fixture(autouse=True)
def channel(builder, crm, account):
    agent = make.agent(builder, crm, description="Knows the pipeline.", instructions="Private.")
    return a2a.channel(builder, agent)


@pytest.fixture
def caller():
    return Bare()


@pytest.fixture
def verified(channel, issuer):
    channel.identity_provider = issuer.trusted_by(channel.organization)
    channel.save()
    return Bare(issuer.token("ada"))


def test_callers_who_are_not_verified_list_no_tasks(caller, model):
    model.script(say("One."))
    task = caller.send("Hi")
    for params in ({}, {"contextId": task["contextId"]}, {"status": "TASK_STATE_COMPLETED"}):
        listed = caller.call("ListTasks", **params)["result"]
        assert (listed["tasks"], listed["totalSize"]) == ([], 0)


def test_the_card_is_public_while_the_channel_is_on_and_serves_both_versions(
    client, builder, channel, settings
):
    answer = client.get(CARD)
    card = answer.json()
    assert (card["name"], card["description"]) == ("Sales Assistant", "Knows the pipeline.")
    assert [each["protocolVersion"] for each in card["supportedInterfaces"]] == ["1.0", "0.3"]
    assert card["url"] == settings.PINKFISH_URL + PATH
    assert not any(each in answer.text for each in ("Private.", "crm", builder.email))
    pause(builder, channel)
    assert client.get(CARD).status_code == 404


def test_a_reply_names_its_sources(builder, model):
    handbook = resource(builder, "knowledge_base", "Handbook")
    save_file(builder, handbook, "leave.md", b"# Parents\nLeave lasts twenty weeks.")
    index_documents()
    a2a.channel(builder, make.agent(builder, handbook, name="People"), slug="people")
    model.script(call("knowledge-base_search", {"query": "leave"}), say("Twenty weeks."))
    _, sources = Bare(path="/a2a/acme/people").send("How long?")["artifacts"]
    assert sources["parts"] == [
        {"text": "Sources: leave.md: Parents"},
        {"data": {"sources": [{"document": "leave.md", "page": None, "section": "Parents"}]}},
    ]


def test_a_context_is_a_conversation_whoever_chose_its_id(caller, model):
    model.script(*[say("Fine.")] * 4)
    given = caller.send("One")["contextId"]
    assert caller.send("Two", contextId=given)["contextId"] == given
    assert [caller.send(each, contextId="mine")["contextId"] for each in "34"] == ["mine"] * 2
    assert list(Run.objects.order_by("created_at").values_list("position", flat=True)) == [1, 2] * 2


def test_a_repeated_message_starts_no_second_run_and_answers_no_second_question(caller, model):
    model.script(*(call("chat_ask", {"question": each}) for each in ("Who?", "Why?")))
    task, again = (caller.send("Go", messageId="m1") for _ in range(2))
    assert (task["id"], Run.objects.count()) == (again["id"], 1)
    for _ in range(2):
        task = caller.send("Ada", messageId="m2", taskId=task["id"])
    assert (state(task), asked(task)["question"]) == ("input_required", "Why?")


def test_unverified_callers_who_choose_one_message_id_do_not_get_each_others_task(caller, model):
    model.script(say("Ada earns 91000."), say("Hello."))
    tasks = [caller.send(each, messageId="1") for each in ("What do I earn?", "Hi")]
    assert tasks[0]["id"] != tasks[1]["id"] and "91000" not in str(tasks[1])


def test_text_data_and_files_reach_the_agent(caller, model):
    model.script(say("Read."))
    file = {"raw": base64.b64encode(b"a,b").decode(), "filename": "t.csv", "mediaType": "text/csv"}
    caller.send("Look\x00", {"data": {"id": 7}}, file, {"url": "https://files.example/x"})
    told = Run.objects.get().input["message"]
    assert '{"id": 7}' in told and "https://files.example/x" in told
    assert (Artifact.objects.get().name, Artifact.objects.get().read()) == ("t.csv", b"a,b")


def test_files_that_the_agent_writes_come_back_inline_or_as_a_link(
    verified, model, client, monkeypatch
):
    caller = verified
    monkeypatch.setattr(task_format, "MAX_INLINE_BYTES", 6)
    files = [("artifacts_write_artifact", {"name": f"{e}.txt", "content": e * 5}) for e in "ab"]
    model.script(calls(*files), say("Written."))
    _, inline, linked = (each["parts"][0] for each in caller.send("Write")["artifacts"])
    assert base64.b64decode(inline["raw"]) == b"aaaaa"
    path = urlsplit(linked["url"]).path
    assert client.get(path).status_code == 401
    assert client.get(path, headers=caller.headers).getvalue() == b"bbbbb"
    [listed] = caller.call("ListTasks", includeArtifacts=True)["result"]["tasks"]
    assert ["url" in each["parts"][0] for each in listed["artifacts"]] == [False, True, True]


def test_tasks_are_listed_by_their_last_change_in_pages_and_by_context_state_or_time(
    verified, model
):
    caller = verified
    ask = call("chat_ask", {"question": "Who?"})
    model.script(ask, ask, call("crm_delete_contact", {"id": "7"}), say("Thanks."))
    done, asking, working = (caller.send("Go", contextId=each) for each in "abc")
    done = caller.send("Ada", taskId=done["id"])

    def listed(**params):
        return [each["contextId"] for each in caller.call("ListTasks", **params)["result"]["tasks"]]

    first = caller.call("ListTasks", pageSize=2)["result"]
    last = caller.call("ListTasks", pageSize=2, pageToken=first["nextPageToken"])["result"]
    del done["artifacts"]
    assert first["tasks"] + last["tasks"] == [done, working, asking]
    assert (last["totalSize"], last["nextPageToken"]) == (3, "")
    by_state = ("COMPLETED", "INPUT_REQUIRED", "WORKING", "FAILED")
    assert [listed(status=f"TASK_STATE_{each}") for each in by_state] == [["a"], ["b"], ["c"], []]
    assert (listed(contextId="b"), listed(contextId="\x00")) == (["b"], [])
    assert listed(statusTimestampAfter=working["status"]["timestamp"]) == ["a", "c"]


@pytest.mark.parametrize(
    ("question", "wrong", "right", "stored"),
    [
        ({"options": ["Red", "Blue"]}, "Green", {"data": {"answer": "Blue"}}, "Blue"),
        ({"form": FORM}, {"data": {"seats": "many"}}, {"data": {"seats": 3}}, {"seats": 3}),
        ({"form": FORM}, "three", '{"seats": 3}', {"seats": 3}),
    ],
)
def test_an_answer_that_does_not_fit_leaves_the_question_open(
    caller, model, question, wrong, right, stored
):
    model.script(call("chat_ask", {"question": "Well?"} | question), say("Thanks."))
    task = caller.send("Go")
    assert caller.refusal(wrong, taskId=task["id"])["code"] == -32602
    assert state(caller.send(right, taskId=task["id"])) == "completed"
    assert json.dumps(Pause.objects.get().answer) == json.dumps(stored)
    assert caller.refusal("More", taskId=task["id"])["code"] == -32004


def test_no_writer_waits_while_an_answers_file_is_stored(caller, model, saves):
    model.script(call("chat_ask", {"question": "Which?"}), say("Thanks."))
    file = {"raw": base64.b64encode(b"a,b").decode(), "filename": "t.csv"}
    assert state(caller.send("This", file, taskId=caller.send("Go")["id"])) == "completed"
    assert saves == {Artifact.objects.get().file.name: False}


def test_an_answer_beside_an_approval_answers_only_the_question(caller, model, upstream):
    model.script(calls(("crm_delete_contact", {"id": "7"}), ("chat_ask", {"question": "Sure?"})))
    task = caller.send("Go")
    for _ in range(2):
        task = caller.send("approve", taskId=task["id"])
    assert (state(task), Pause.objects.pending().get().kind) == ("working", "approval")
    assert upstream.calls == []


def test_a_key_gets_no_connect_link_and_the_owner_is_asked_instead(
    caller, builder, crm, account, channel, model, upstream
):
    account.delete()
    channel.picks = {}
    channel.save()
    model.script(call("crm_whoami"), say("Done."))
    task = caller.send("Go")
    channel.refresh_from_db()
    assert (state(task), "/connect/" in str(task)) == ("auth_required", False)
    assert "CRM" in channel.notice
    make.connection(builder, crm)
    assert state(caller.get(task)) == "completed"


def test_a_failed_run_is_a_failed_task_with_its_reason(caller, model):
    model.script(fail(401, "Bad key"))
    task = caller.send("Go")
    assert state(task) == "failed"
    assert task["status"]["message"]["parts"] == [{"text": Run.objects.get().error}]


def test_a_key_reaches_neither_the_owners_chats_nor_another_channels_tasks(
    caller, builder, channel, model
):
    model.script(say("One."), say("Two."))
    a2a.channel(builder, channel.agent, slug="other")
    Bare(path="/a2a/acme/other/").send("Hi")
    make.chat(builder, channel.agent)
    for task_id in [*map(str, Run.objects.values_list("pk", flat=True)), "nonsense\x00"]:
        assert caller.call("GetTask", id=task_id)["error"]["code"] == -32001
    assert caller.post({"jsonrpc": "2.0", "id": 1, "method": "ListTasks"}).json()["result"] == {
        "tasks": [],
        "nextPageToken": "",
        "pageSize": 50,
        "totalSize": 0,
    }


def rpc(method="SendMessage", **params):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


def nested(depth):
    return json.loads('{"a":' * depth + "1" + "}" * depth)


def old(*parts):
    return rpc("message/send", message={"messageId": "m", "role": "user", "parts": parts})


BAD = {
    "not JSON": ("{", -32700),
    "not UTF-8": (b'{"id": "\xff"}', -32700),
    "endless nesting": ("[" * 100_000, -32700),
    "a lone surrogate": (rpc(message=message("\ud800")), -32700),
    "a batch": ("[]", -32600),
    "no id": ('{"jsonrpc": "2.0", "method": "GetTask"}', -32600),
    "no method": ('{"jsonrpc": "2.0", "id": 1, "method": 5}', -32600),
    "an unknown method": (rpc("Explode"), -32601),
    "params as a list": ('{"jsonrpc": "2.0", "id": 1, "method": "GetTask", "params": []}', -32602),
    "no message": (rpc(), -32602),
    "a message as text": (rpc(message="Hello"), -32602),
    "no parts": (rpc(message=message()), -32602),
    "an empty part": (rpc(message=message({})), -32602),
    "a blank text": (rpc(message=message(" ")), -32602),
    "too many parts": (rpc(message=message(*"a" * 101)), -32602),
    "too long a text": (rpc(message=message("a" * 100_001)), -32602),
    "deep data": (rpc(message=message({"data": nested(60)})), -32602),
    "a huge number": (rpc(message=message({"data": 10**400})), -32602),
    "the agent's role": (rpc(message=message("Hi", role="ROLE_AGENT")), -32602),
    "too long a context": (rpc(message=message("Hi", contextId="c" * 201)), -32602),
    "too long an id": (rpc(message=message("Hi", messageId="a" * 201)), -32602),
    "NUL in a context": (rpc(message=message("Hi", contextId="\x00")), -32602),
    "a negative history": (rpc("GetTask", id="x", historyLength=-1), -32602),
    "0.3 without a message": (rpc("message/send"), -32602),
    "0.3 with bad base64": (old({"kind": "file", "file": {"bytes": "a"}}), -32602),
    "0.3 with a huge number": (old({"kind": "data", "data": {"a": 10**400}}), -32602),
    "push notifications": (rpc("tasks/pushNotificationConfig/set"), -32003),
    "the extended card": (rpc("GetExtendedAgentCard"), -32004),
    "too large a page": (rpc("ListTasks", pageSize=101), -32602),
    "a made-up page": (rpc("ListTasks", pageToken="\x00_x"), -32602),
    "a made-up time": (rpc("ListTasks", statusTimestampAfter="soon"), -32602),
}


def test_bad_json_rpc_gets_a_json_rpc_error_and_starts_nothing(caller):
    codes = {name: caller.post(body).json()["error"]["code"] for name, (body, _) in BAD.items()}
    assert codes == {name: code for name, (_, code) in BAD.items()}
    future = caller.post(rpc(message=message("Hi")), **{"A2A-Version": "2.0"})
    assert (future.json()["error"]["code"], Run.objects.count()) == (-32009, 0)


def test_the_limits_of_webhooks_apply(caller, builder, channel, settings):
    settings.PINKFISH_RATE_LIMIT = "2/m"
    hello = rpc(message=message("Hi"))
    answers = [caller.post("a" * 1_000_001)]
    pause(builder, channel)
    answers += [caller.post(hello), caller.post(hello)]
    rotate_key(builder, channel)
    answers.append(caller.post(hello))
    assert [each.status_code for each in answers] == [413, 409, 429, 401]
    assert all(each.json()["error"]["message"] for each in answers)
    assert "Retry-After" in answers[2] and not Run.objects.exists()


def test_the_example_on_the_channels_page_works(builder, caller, signed_in, model):
    model.script(say("Hello."))
    page = signed_in(builder).get("/triggers/partners/").text
    assert CARD in page
    body = page.partition("-d '")[2].partition("'</pre>")[0]
    assert state(caller.get(caller.post(body).json()["result"]["task"])) == "completed"


def test_a_typed_answer_is_data_and_text(caller, model, channel):
    channel.agent.versions.update(output_schema=FORM | {"type": "object"})
    model.script(say('{"seats": 3}'))
    text, data = caller.send("Go")["artifacts"][0]["parts"]
    assert (text["text"], data["data"]) == ('{"seats": 3}', {"seats": 3})
