from importlib import import_module

import pytest
from django.apps import apps
from hypothesis import given, settings
from hypothesis import strategies as st

from agents.llm.context_window import LEFT_OUT, fit_history, history_size
from agents.llm.messages import (
    CallResult,
    ModelError,
    Reply,
    RequestedCall,
    Retrying,
    ToolOffer,
    UserMessage,
)
from tests.support.model_server import fail, say


def step(number, result="Ok", arguments=None):
    call = RequestedCall(f"call_{number}", "crm_whoami", arguments or {})
    return [Reply("", (call,)), CallResult(call, result)]


def conversation(length):
    return [
        message
        for number in range(length)
        for message in (UserMessage(f"Question {number}"), *step(number), Reply("word " * 50))
    ]


def test_a_history_that_fits_is_left_alone():
    history = conversation(3)
    assert fit_history(history, history_size(history)) == history


def test_a_long_conversation_loses_its_oldest_part(model, server):
    server.context_tokens = 4_000
    server.script(say("Ok"))
    model.turn(*conversation(200), UserMessage("Latest"), context_tokens=4_000)
    [request] = server.requests
    assert request.user_messages[0] == LEFT_OUT.text
    assert request.user_messages[-3:] == ["Question 198", "Question 199", "Latest"]


def test_a_long_run_keeps_the_request_and_its_latest_result(model, server):
    server.context_tokens = 4_000
    server.script(say("Ok"))
    steps = [message for n in range(100) for message in step(n, f"{n} " + "x" * 2_000)]
    model.turn(UserMessage("The task"), *steps, context_tokens=4_000)
    [request] = server.requests
    assert "The task" in request.user_messages
    assert request.tool_results[-1] == steps[-1].text


def test_old_results_are_shortened_before_anything_is_dropped():
    history = [UserMessage("A"), *step(1, "x" * 5_000), *step(2, "y" * 5_000), *step(3, "z")]
    fitted = fit_history(history, 8_000)
    assert "shortened" in fitted[2].text
    assert fitted[:2] + fitted[3:] == history[:2] + history[3:]


def test_a_huge_message_keeps_both_ends_and_what_led_up_to_it(compatible, server):
    server.context_tokens = 8_000
    server.script(say("Ok"))
    huge = UserMessage("Read this: " + "漢字" * 1_000_000 + " What does it say?")
    compatible.turn(*conversation(1), huge, context_tokens=8_000)
    earlier, latest = server.requests[0].user_messages
    assert earlier == "Question 0"
    assert latest.startswith("Read this: 漢字")
    assert latest.endswith("漢字 What does it say?")


def test_a_provider_with_less_room_than_was_set_gets_a_shorter_history(model, server):
    server.context_tokens = 2_000
    server.script(say("Ok"))
    *retries, _, reply = model.turn(*conversation(40), UserMessage("Latest"))
    assert set(retries) == {Retrying("The conversation is too long for the model.")}
    assert (reply.text, server.requests[-1].user_messages[-1]) == ("Ok", "Latest")


def test_the_size_that_worked_is_kept_for_the_conversation_and_model(compatible, server):
    server.context_tokens = 2_000
    server.respond_with(lambda request: say("Ok"))
    history = [*conversation(40), UserMessage("Latest")]
    history += [compatible.reply(*history), UserMessage("More")]
    assert not any(isinstance(each, Retrying) for each in compatible.turn(*history))
    server.context_tokens = 128_000
    compatible.turn(*history, model="a-larger-model")
    assert len(server.requests[-1].user_messages) == 42


def test_shrinking_ends_when_nothing_is_left_to_shrink(compatible, server):
    server.respond_with(lambda request: fail(400, "the request exceeds the available context size"))
    with pytest.raises(ModelError, match="Select fewer tools"):
        compatible.turn(*conversation(5), UserMessage("Latest"))
    assert 1 < len(server.requests) < 6


@pytest.mark.parametrize(
    "refusal",
    [
        fail(400, "Input length 9000 exceeds the maximum length 8192"),
        fail(422, "输入内容过长"),
        fail(429, "Request too large for gpt on tokens per min (TPM): Limit 3000, Requested 9000."),
        fail(429, "This would exceed your 3,000 input tokens per minute."),
        fail(500, "An internal error has occurred."),
    ],
    ids=lambda refusal: refusal.status,
)
def test_a_history_is_shortened_in_whatever_words_it_is_refused(model, server, refusal):
    server.respond_with(lambda request: refusal if request.tokens > 3_000 else say("Ok"))
    assert model.reply(*conversation(40), UserMessage("Latest")).text == "Ok"
    first, *_, latest = server.requests[-1].user_messages
    assert (first, latest) == (LEFT_OUT.text, "Latest")


def test_a_passing_rate_limit_costs_none_of_the_history(compatible, server):
    server.script(fail(429), fail(429), say("Ok"))
    compatible.turn(*conversation(40), UserMessage("Latest"))
    assert len(server.requests[-1].user_messages) == 41


def test_a_refusal_that_size_does_not_explain_is_shown_in_its_own_words(compatible, server):
    server.respond_with(lambda request: fail(400, "Tools are off"))
    with pytest.raises(ModelError, match=r"refused the request \(HTTP 400\): Tools are off"):
        compatible.turn(*conversation(40), UserMessage("Latest"))
    assert len(server.requests) < 8


@pytest.mark.parametrize(
    ("reported", "stated", "used"),
    [
        (4_096, None, 4_096),
        (4_096, 128_000, 4_096),
        (32_768, None, 32_768),
        (32_768, 8_000, 8_000),
        (None, None, 4_096),
        (None, 16_000, 16_000),
    ],
)
def test_ollama_gets_no_more_than_it_runs_the_model_with(models, server, reported, stated, used):
    server.ollama_tokens = reported
    server.script(say("Ok"))
    models["ollama"].turn(*conversation(300), UserMessage("Latest"), context_tokens=stated)
    [request] = server.requests
    assert used / 3 < request.tokens < used


def test_digits_count_as_a_token_each():
    assert history_size([UserMessage("1" * 100)]) == history_size([UserMessage("a" * 300)])


def test_tools_that_alone_fill_the_context_are_named_as_the_cause(compatible, server):
    tools = [ToolOffer(f"tool{n}", "", "word " * 200, {}) for n in range(20)]
    with pytest.raises(ModelError, match=r"20 tools leave no room.*4,000 tokens"):
        compatible.turn(tools=tools, context_tokens=4_000)
    assert server.requests == []


texts = st.builds(str.__mul__, st.sampled_from("aé漢"), st.sampled_from([0, 9, 700, 20_000]))
steps = st.one_of(
    st.builds(lambda text: [UserMessage(text)], texts),
    st.builds(lambda text: [Reply(text, provider_state={"signed": text * 2})], texts),
    st.builds(lambda result, text: step(0, result, {"text": text}), texts, texts),
)


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(st.lists(steps, max_size=6), st.lists(steps, max_size=4), st.integers(1_000, 30_000))
def test_any_history_is_made_to_fit_with_its_calls_and_results_together(before, after, room):
    after = [each for each in after if isinstance(each[0], Reply)]
    history = [message for each in [*before, [UserMessage("Latest")], *after] for message in each]
    fitted = fit_history(history, room)
    assert history_size(fitted) <= room
    assert UserMessage("Latest") in fitted
    for message, following in zip(fitted, [*fitted[1:], None], strict=True):
        assert bool(getattr(message, "calls", ())) == isinstance(following, CallResult)


def test_an_upgrade_forgets_the_size_that_nobody_chose(organization):
    migration = import_module("agents.migrations.0002_model_headers_and_context")
    for slug, size in (("default", 128_000), ("chosen", 32_000)):
        organization.language_models.create(slug=slug, provider="ollama", context_tokens=size)
    migration.forget_default_size(apps, None)
    sizes = dict(organization.language_models.values_list("slug", "context_tokens"))
    assert sizes == {"default": None, "chosen": 32_000}
