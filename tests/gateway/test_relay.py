"""Progress, cancellation, questions, prompts and resources, between real clients and servers."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx2
import mcp_types as types
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from approvals.models import Pause
from approvals.pauses import approve, reject
from core.event_loop import wait_for
from gateway import asgi, server_content
from gateway.models import RelayedQuestion
from runs.models import Run
from tests.gateway.test_slow_calls import result_in, waiting
from tests.support import make
from tests.support.gateway import Caller, data, text
from tests.support.model_server import call, say
from tests.support.talking_upstream import LINK, TalkingUpstream
from tests.support.waiting import wait_until
from tools.models import ToolCall

KEYS = {"builder-key": "builder", "teammate-key": "teammate"}
ADA = {"action": "accept", "content": {"name": "Ada"}}
both_servers = pytest.mark.parametrize("upstream", ["modern", "stateful"], indirect=True)
both_clients = pytest.mark.parametrize("mode", ["legacy", "auto"])


@pytest.fixture
def upstream(request):
    with TalkingUpstream(KEYS, stateful=getattr(request, "param", "") == "stateful") as server:
        yield server


def as_client(caller, mode, work, **options):
    async def use():
        async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {caller.jwt}"}) as http:
            transport = streamable_http_client(f"{caller.site}/crm", http_client=http)
            async with Client(transport, mode=mode, **options) as client:
                return await work(client)

    return wait_for(use())


def modern_call(caller, name, **more):
    meta = {
        types.PROTOCOL_VERSION_META_KEY: "2026-07-28",
        types.CLIENT_CAPABILITIES_META_KEY: {"elicitation": {}},
    }
    params = {"name": name, "_meta": meta, **more}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    routing = {"Mcp_Protocol_Version": "2026-07-28", "Mcp_Method": "tools/call", "Mcp_Name": name}
    return caller.send("/crm", message, **routing).json


@both_servers
@both_clients
def test_progress_and_questions_pass_between_any_two_revisions(caller, connected, upstream, mode):
    heard, asked = [], []

    async def hear(*told):
        heard.append(told)

    async def answer(_context, params):
        asked.append(getattr(params, "url", params.message))
        return types.ElicitResult(**(ADA if "name" in params.message else {"action": "decline"}))

    async def work(client):
        await client.call_tool("crm_tool_with_progress", {}, progress_callback=hear)
        await client.call_tool("crm_pay", {})
        return await client.call_tool("crm_sign", {})

    signed = as_client(caller, mode, work, elicitation_callback=answer)
    assert heard[-1] == (100, 100, "100 by [hidden]") and (50, 100, "50 by [hidden]") in heard
    assert asked == [LINK, "What is your name?", "Are you sure?"]
    assert upstream.finished[1:] == [{"name": ADA, "sure": {"action": "decline"}}]
    assert [each.text[:8] for each in signed.content] == ["state-ok"]
    assert [each.status for each in ToolCall.objects.all()] == ["succeeded"] * 3


@both_servers
def test_a_question_is_declined_if_the_caller_cannot_answer(caller, connected, upstream):
    told = caller.call("/crm", "crm_elicitation")["content"][-1]["text"]
    assert told == 'CRM asked "What is your name?", which was declined. Nobody is there to answer.'
    assert upstream.finished == [{"name": {"action": "decline"}}]


@pytest.mark.parametrize("upstream", ["stateful"], indirect=True)
def test_an_answer_counts_once_and_only_from_who_was_asked(caller, connected, upstream, teammate):
    asked = modern_call(caller, "crm_elicitation")["result"]
    state = {"requestState": asked["requestState"]}
    answer = state | {"inputResponses": dict.fromkeys(asked["inputRequests"], ADA)}
    assert "error" in modern_call(Caller(caller.site, teammate), "crm_elicitation", **answer)
    assert "error" in modern_call(caller, "crm_sign", **answer)
    unanswered = modern_call(caller, "crm_elicitation", **state)["result"]
    assert unanswered["inputRequests"] == asked["inputRequests"]
    first, again = (modern_call(caller, "crm_elicitation", **answer) for _ in range(2))
    assert first == again and "Ada" in text(first["result"])
    assert len(upstream.calls) == RelayedQuestion.objects.count() == 1


def test_an_answer_is_not_passed_on_once_the_tool_is_switched_off(caller, connected, upstream, crm):
    asked = modern_call(caller, "crm_elicitation")["result"]
    crm.tools.update(enabled=False)
    answer = {"requestState": asked["requestState"], "inputResponses": {"name": ADA}}
    told = modern_call(caller, "crm_elicitation", **answer)["result"]["content"][-1]["text"]
    assert "no longer available" in told
    assert upstream.finished == [{"name": {"action": "decline"}}]


@both_servers
@pytest.mark.parametrize("how", ["hang up", "notify"])
def test_a_read_is_cancelled_at_its_server(caller, connected, upstream, monkeypatch, how):
    monkeypatch.setattr(asgi, "KEEP_ALIVE_SECONDS", 0.05)
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}}
    with waiting(caller, {"name": "crm_watch"}) as stream:
        upstream.wait_until(lambda: upstream.calls)
        if how == "notify":
            caller.send("/crm", cancel)
            assert data(result_in(stream))["status"] == "cancelled"
    upstream.wait_until_cancelled()
    wait_until(ToolCall.objects.filter(status="cancelled").exists)


@pytest.fixture
def patient(settings, connected):
    settings.PINKFISH_APPROVAL_WAIT_SECONDS = 30
    return {"name": "crm_delete_contact", "arguments": {"id": "1"}, "_meta": {"progressToken": 1}}


@pytest.mark.parametrize(("decide", "told"), [(approve, "Deleted"), (reject, "rejected")])
def test_a_quick_decision_needs_no_second_call(caller, patient, builder, decide, told):
    with waiting(caller, patient) as stream:
        pause, url = Pause.objects.get(), stream.headers["approval-url"]
        assert str(pause.pk) in url and url in (stream.readline() + stream.readline()).decode()
        decide(builder, pause)
        assert told in text(result_in(stream))


def test_an_agents_run_goes_on_after_a_quick_yes(caller, patient, builder, crm, model, worker):
    model.script(call("crm_delete_contact", {"id": "1"}), say("It is gone."))
    asked = {"name": f"agent_{make.agent(builder, crm).slug}", "arguments": {"message": "Delete"}}
    with waiting(caller, asked | {"_meta": patient["_meta"]}, "/agent") as stream:
        assert any(b"needs approval" in line for line in stream)
        approve(builder, Pause.objects.get())
        assert text(result_in(stream)) == "It is gone."
    assert Run.objects.count() == 1


def test_two_callers_who_wait_for_one_approval_make_one_call(caller, patient, builder, upstream):
    with waiting(caller, patient) as first, waiting(caller, patient) as second:
        approve(builder, Pause.objects.get())
        with ThreadPoolExecutor() as pool:
            told = sorted(map(text, pool.map(result_in, (first, second))))
    assert told[0] == "Deleted contact 1" and json.loads(told[1])["status"] == "running"
    assert len(upstream.calls) == Pause.objects.count() == 1


def test_a_token_that_is_revoked_during_the_wait_makes_no_call(caller, patient, builder, upstream):
    with waiting(caller, patient) as stream:
        caller.token.delete()
        approve(builder, Pause.objects.get())
        assert b'"error"' in stream.read()
    assert upstream.calls == []


def test_without_a_decision_the_wait_ends_in_waiting(caller, patient, settings):
    settings.PINKFISH_APPROVAL_WAIT_SECONDS = 1
    assert data(caller.call("/crm", "crm_delete_contact", id="1"))["status"] == "waiting"


@both_servers
@both_clients
def test_prompts_and_resources_pass_through_on_the_callers_connection(caller, connected, mode):
    async def work(client):
        assert client.server_capabilities.prompts and client.server_capabilities.resources
        prompt = (await client.list_prompts()).prompts[0]
        [template] = (await client.list_resource_templates()).resource_templates
        [resource] = (await client.list_resources()).resources
        reference = types.PromptReference(name=prompt.name)
        return (
            template.name,
            (await client.get_prompt(prompt.name, {"a": "b"})).messages[0].content.text,
            (await client.read_resource(resource.uri)).contents[0].text,
            (await client.complete(reference, {"name": "a", "value": "par"})).completion.values,
        )

    read = "test://static-text for builder by [hidden]"
    assert as_client(caller, mode, work) == ("Data", "A prompt about {'a': 'b'}", read, ["paris"])
    titles = {each.title for each in ToolCall.objects.filter(status="succeeded")}
    assert titles == {"CRM: Get a prompt", "CRM: Read a resource"}


def test_a_resource_needs_the_server_a_connection_and_a_modest_size(
    caller, connected, crm, teammate, outsider, monkeypatch
):
    def error(who, path="/crm", **more):
        asked = {"uri": "test://a"} | more
        return who.request(path, "resources/read", **asked).json["error"]["message"]

    other = Caller(caller.site, teammate)
    assert "no server" in error(Caller(caller.site, outsider))
    assert "Connection Required" in error(other)
    make.connection(teammate, crm)
    assert "connection" in error(other, PCID=str(connected.pk))
    assert "no method" in error(caller, "/gateway")
    assert "as a string" in error(caller, uri=1)
    assert "not found" in error(caller, uri="test://nonexistent")
    monkeypatch.setattr(server_content, "MAX_ANSWER_BYTES", 10)
    assert "limit of 10 bytes" in error(caller)
