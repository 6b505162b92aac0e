import json
import re
from dataclasses import replace

import pytest

from agents.llm.messages import CallResult, Reply, RequestedCall, UserMessage
from tests.agents.llm.conftest import Model
from tests.support.model_server import call, calls, say
from tests.support.model_server.steps import SIGNATURE

ASKED = UserMessage("Hello")


def exchange(*requested, result="Ok"):
    made = tuple(RequestedCall(*each) for each in requested)
    return [Reply("", made), *(CallResult(each, result) for each in made)]


ROUGH_HISTORIES = {
    "failed run": [ASKED, ASKED, ASKED],
    "stopped run": [ASKED, *exchange(("a", "crm_whoami", {})), ASKED],
    "empty reply": [ASKED, Reply(""), ASKED, Reply(" \n"), ASKED],
    "empty message and result": [UserMessage(" "), *exchange(("a", "crm_whoami", {}), result="")],
    "repeated ids": [ASKED, *exchange(("a", "x", {}), ("a", "x", {})), *exchange(("a", "x", {}))],
    "odd ids": [ASKED, *exchange(("", "x", {}), ("functions.x:0", "x", {}), ("a" * 99, "x", {}))],
    "made-up tools": [ASKED, *exchange(("a", "no such.tool", {}), ("b", "", {}))],
    "broken arguments": [ASKED, *exchange(("a", "x", '{"a": '), ("b", "x", "[1]"), ("c", "x", ""))],
    "missing result": [ASKED, exchange(("a", "crm_whoami", {}))[0], ASKED],
    "unreadable state": [ASKED, Reply("Hi", provider_state={"origin": "gone"}), ASKED],
}


def test_providers_accept_the_history_that_any_mishap_leaves(model, server):
    server.respond_with(lambda request: say("Ok"))
    for name, history in ROUGH_HISTORIES.items():
        assert model.reply(*history).text == "Ok", name
    assert server.refusals == []


def test_the_model_is_told_that_an_earlier_message_got_no_reply(compatible, server):
    server.script(say("Ok"))
    compatible.turn(UserMessage("Delete it"), UserMessage("Never mind"))
    texts = [turn.text for turn in server.requests[0].turns]
    assert texts == ["Delete it", "[No reply was given.]", "Never mind"]


# Gemini sends arguments as an object, so they cannot be broken.
@pytest.mark.parametrize("provider", ["openai", "anthropic", "openai-compatible"])
def test_arguments_that_are_not_an_object_come_back_as_text(models, server, provider):
    sent = ['{"a": ', "[1, 2]", '{"a": NaN}', ""]
    server.script(calls(*(("crm_whoami", text) for text in sent)), say("Sorry"))
    reply = models[provider].reply()
    assert [each.arguments for each in reply.calls] == [*sent[:3], {}]
    results = [CallResult(each, "Invalid arguments", is_error=True) for each in reply.calls]
    assert models[provider].reply(ASKED, reply, *results).text == "Sorry"


def test_every_call_gets_an_id_of_its_own(model, server):
    server.script(calls(*(("crm_whoami", {}, id) for id in ("old", "twice", "twice", ""))))
    reply = model.reply(ASKED, *exchange(("old", "crm_whoami", {})))
    assert len({each.id for each in reply.calls} - {"old", ""}) == 4


def test_a_made_up_name_comes_back_as_it_is(model, server):
    server.script(call("crm.everything"))
    assert model.reply().calls[0].name == "crm.everything"


def sent_back(reader, server, step, **changes):
    """The assistant's message, as it goes back with the results of its calls."""
    server.script(step, say("Ok"))
    reply = reader.reply(**changes)
    stored = replace(reply, provider_state=json.loads(json.dumps(reply.provider_state)))
    reader.turn(ASKED, stored, *(CallResult(each, "Ok") for each in reply.calls), **changes)
    return next(each for each in server.requests[-1].body["messages"] if "tool_calls" in each)


@pytest.mark.parametrize("provider", ["openai-compatible", "openrouter"])
def test_openrouters_reasoning_details_go_back_whole_and_signed(server, provider):
    step = call("crm_whoami", thinking="Let me see", reasoning_field="reasoning_details")
    message = sent_back(Model(provider, server), server, step, model="anthropic/claude-sonnet-4.5")
    block = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
    assert message["reasoning_details"] == [block | {"text": "Let me see", "signature": SIGNATURE}]
    assert message["content"] is None


@pytest.mark.parametrize("provider", ["openai-compatible", "deepseek", "moonshot"])
def test_reasoning_content_goes_back_in_its_own_field(server, provider):
    step = call("crm_whoami", thinking="Let me see")
    message = sent_back(Model(provider, server), server, step, model="some-model")
    assert (message["reasoning_content"], message["content"]) == ("Let me see", None)


@pytest.mark.parametrize(
    ("provider", "name"), [("deepseek", "deepseek-reasoner"), ("moonshot", "kimi-k2.6")]
)
def test_a_thinking_model_gets_the_field_on_another_models_calls_too(server, provider, name):
    server.script(say("Ok"))
    Model(provider, server).turn(ASKED, *exchange(("a", "crm_whoami", {})), model=name)
    assert server.requests[0].body["messages"][2]["reasoning_content"] == ""


def test_a_provider_gets_its_own_call_ids_back_and_no_other_does(models, compatible, server):
    server.script(calls(("crm_whoami", {}, "functions.crm_whoami:0")), say("Ok"), say("Ok"))
    reply = compatible.reply()
    for reader in (compatible, models["anthropic"]):
        reader.turn(ASKED, reply, CallResult(reply.calls[0], "Ok"))
    own, other = (request.calls[0][0] for request in server.requests[1:])
    assert (own, other.isalnum()) == ("functions.crm_whoami:0", True)


def test_kimis_id_is_numbered_on_when_it_repeats_one(compatible, server):
    server.script(*[calls(("crm_whoami", {}, "functions.crm_whoami:0"))] * 2, say("Ok"))
    history = [ASKED]
    while (reply := compatible.reply(*history)).calls:
        history += [reply, CallResult(reply.calls[0], "Ok")]
    ids = [id for id, _, _ in server.requests[-1].calls]
    assert ids == ["functions.crm_whoami:0", "functions.crm_whoami:1"]


@pytest.mark.parametrize(
    ("name", "form"), [("kimi-k2", r"functions\.x:[01]"), ("mistral-large", r"[a-zA-Z0-9]{9}")]
)
def test_other_models_call_ids_take_the_form_that_the_reader_needs(compatible, server, name, form):
    server.script(say("Ok"))
    compatible.turn(ASKED, *exchange(("call_a", "x", {}), ("call_a", "x", {})), model=name)
    assert [bool(re.fullmatch(form, id)) for id, _, _ in server.requests[0].calls] == [True, True]


@pytest.mark.parametrize("numbering", ["zero", "none"])
@pytest.mark.parametrize("ids", [("a", "b"), ("", "")])
@pytest.mark.parametrize("second", ["crm_echo", "crm_whoami"])
def test_calls_that_share_an_index_stay_apart(compatible, server, numbering, ids, second):
    asked = ("crm_whoami", {"n": 1}), (second, {"n": 2})
    server.script(calls((*asked[0], ids[0]), (*asked[1], ids[1]), numbering=numbering))
    assert [(each.name, each.arguments) for each in compatible.reply().calls] == list(asked)


def test_a_reply_stored_as_reasoning_and_a_note_is_not_replayed_as_reasoning_alone(models, server):
    server.script(say("Hi", thinking="Let me see"), say("Ok"))
    reply = models["anthropic"].reply()
    del reply.provider_state["response"]["parts"][1:]
    models["anthropic"].turn(ASKED, replace(reply, text="[Cut off.]"), ASKED)
    assert server.requests[-1].body["messages"][1]["content"] == [
        {"type": "text", "text": "[Cut off.]"}
    ]
