import json
import socket
import traceback
from dataclasses import replace

import pytest
from aiohttp import web

from agents.llm import providers, turn
from agents.llm.messages import (
    CallResult,
    ModelError,
    ModelSettings,
    Retrying,
    TextDelta,
    UserMessage,
)
from core.event_loop import run_on_loop, wait_for
from tests.agents.llm.conftest import Model
from tests.support.loopback import serving
from tests.support.model_server import Hold, ModelServer, call, calls, drop, fail, say
from tests.support.model_server.steps import SIGNATURE


def test_a_reply_streams_and_counts_its_tokens(model, server):
    server.script(say("Hello there, builder"))
    *deltas, reply = model.turn(UserMessage("Hi"))
    assert "".join(delta.text for delta in deltas) == "Hello there, builder"
    [request] = server.requests
    assert (reply.text, reply.calls) == ("Hello there, builder", ())
    assert (reply.input_tokens, reply.output_tokens) == (request.tokens, 3)
    assert (request.instructions, request.user_messages) == ("Be brief.", ["Hi"])


def test_an_agent_needs_neither_tools_nor_instructions(model, server):
    server.script(say("Hi"))
    assert model.reply(tools=[], instructions=" ").text == "Hi"
    assert (server.requests[0].tools, server.requests[0].instructions) == ([], "")


def test_calls_come_back_and_their_results_reach_the_model(model, server):
    server.script(calls(("crm_whoami", {"a": "é"}), ("crm_whoami", {}), text="Looking."), say("Ok"))
    reply = model.reply()
    assert reply.text == "Looking."
    assert [(c.name, c.arguments) for c in reply.calls] == [
        ("crm_whoami", {"a": "é"}),
        ("crm_whoami", {}),
    ]
    first, second = reply.calls
    results = CallResult(first, "builder"), CallResult(second, 'No "account"', is_error=True)
    assert model.reply(UserMessage("Hello"), reply, *results).text == "Ok"
    assert server.requests[1].tool_results == ["builder", 'No "account"']


def test_text_arrives_before_the_reply_ends_and_cancelling_hangs_up(model, server):
    hold = Hold()
    server.script(say("First second", hold=hold), say("Again"))
    stream = model.stream()

    async def read_first():
        async for event in stream:
            return event

    async def read_on():
        async for _ in model.stream():
            pass

    async def first_then_close():
        first = await read_first()
        await stream.aclose()
        return first

    assert wait_for(first_then_close()) == TextDelta("First")
    assert hold.abandoned.wait(10)

    server.reset()
    hold = Hold()
    server.script(say("First second", hold=hold), say("Again"))
    reading = run_on_loop(read_on())
    hold.wait()
    reading.cancel()
    assert hold.abandoned.wait(10)
    assert model.reply().text == "Again"


def test_rate_limits_and_server_errors_are_retried(model, server):
    server.script(fail(429, "Slow down"), fail(500), fail(503), say("Done"))
    *retries, _, reply = model.turn()
    assert retries[0] == Retrying("The model provider is limiting requests (HTTP 429): Slow down")
    assert [type(event) for event in retries] == [Retrying] * 3
    assert (reply.text, len(server.requests)) == ("Done", 4)


@pytest.mark.parametrize("how", ["abruptly", "quietly"])
def test_a_dropped_stream_starts_again(model, server, how):
    server.script(drop("Half", how), say("Whole"))
    *_, retry, delta, reply = model.turn()
    assert retry == Retrying("The model's reply broke off before its end.")
    assert (delta, reply.text) == (TextDelta("Whole"), "Whole")


def test_a_provider_that_keeps_failing_is_tried_five_times(model, server):
    server.respond_with(lambda request: fail(500, "Out of order"))
    with pytest.raises(ModelError, match=r"had an error \(HTTP 500\): Out of order"):
        model.turn()
    assert len(server.requests) == 5


def test_a_rate_limit_that_names_no_wait_gets_a_minute(compatible, server, monkeypatch, pauses):
    monkeypatch.setattr(turn, "BACKOFF_SECONDS", (0.5, 1, 2, 4))
    server.script(*[fail(429, retry_after=None)] * 4, say("Done"))
    assert compatible.reply().text == "Done"
    assert sum(pauses) == pytest.approx(60, rel=0.25)


def test_the_pause_grows_unless_the_provider_names_one(model, server, monkeypatch, pauses):
    monkeypatch.setattr(turn, "BACKOFF_SECONDS", (1, 2, 4))
    unnamed = fail(503, retry_after=None)
    server.script(unnamed, fail(429, retry_after=7), unnamed, say("Done"))
    model.turn()
    assert pauses == [pytest.approx(1, rel=0.25), 7, pytest.approx(4, rel=0.25)]


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (fail(429, retry_after=3600), "Try again in 3600 seconds"),
        (fail(429, "No credit", code="insufficient_quota"), "out of credit or quota"),
        (fail(404, "No such model"), "“some-model” or its base URL was not found"),
        (fail(400, "Tools are off"), r"refused the request \(HTTP 400\): Tools are off"),
    ],
)
def test_a_failure_that_waiting_will_not_cure_is_shown_at_once(compatible, server, step, words):
    server.script(step)
    with pytest.raises(ModelError, match=words):
        compatible.turn()
    assert len(server.requests) == 1


def test_an_error_never_holds_the_key(model, server):
    wrong = "sk-wrong-" + "0123456789"
    server.script(fail(400, f"Bad header: {server.key}"))
    for key, words in ((wrong, "did not accept the API key"), (server.key, r"header: \[key\]")):
        with pytest.raises(ModelError, match=words) as raised:
            model.turn(api_key=key)
        assert raised.value.__context__ is None
        assert key not in "".join(traceback.format_exception(raised.value))


def test_a_key_pasted_with_a_newline_works(compatible, server):
    server.script(say("Hi"))
    assert compatible.reply(api_key=f" {server.key}\n").text == "Hi"
    with pytest.raises(ModelError, match="Enter it again"):
        compatible.turn(api_key="sk-…abc")


def test_a_private_address_is_refused_unless_the_operator_lists_it(model, server, settings):
    settings.PINKFISH_OUTBOUND_ALLOW = []
    with pytest.raises(ModelError, match=r"127\.0\.0\.1.*is private.*PINKFISH_OUTBOUND_ALLOW"):
        model.turn()
    assert server.requests == []


def test_a_provider_that_is_not_running_is_named(model):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        with pytest.raises(ModelError, match=r"could not be reached\. 127\.0\.0\.1"):
            model.turn(base_url=f"http://127.0.0.1:{unlistening.getsockname()[1]}")


def test_a_redirect_does_not_carry_the_key_elsewhere(model, server):
    with ModelServer() as elsewhere:
        moved = fail(307, headers={"Location": f"{elsewhere.url}/chat/completions"})
        server.respond_with(lambda request: moved)
        with pytest.raises(ModelError):
            model.turn()
        assert elsewhere.requests == []


def test_nothing_in_the_environment_reaches_a_provider(model, monkeypatch):
    with ModelServer(key="") as keyless:
        for name in (
            *("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"),
            *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OLLAMA_API_KEY", "GOOGLE_API_KEY"),
            *("GEMINI_API_KEY", "GOOGLE_GENAI_API_VERSION"),
        ):
            monkeypatch.setenv(name, "from-the-environment")
        for sdk in ("OPENAI", "ANTHROPIC"):
            headers = "Authorization: from-the-environment\nX-Team: from-the-environment"
            monkeypatch.setenv(f"{sdk}_CUSTOM_HEADERS", headers)
        for sdk in ("OPENAI", "ANTHROPIC", "OLLAMA", "GOOGLE_GEMINI"):
            monkeypatch.setenv(f"{sdk}_BASE_URL", f"{keyless.origin}/from-the-environment")
        monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "true")
        keyless.script(say("Hi"))
        model.turn(base_url=keyless.url, api_key="")
        headers = keyless.requests[0].headers
        assert "from-the-environment" not in json.dumps(headers)
        assert [name for name in headers if name.startswith(("x-", "authorization"))] == []
        if model.provider in providers.DEFAULT_URLS:
            built = providers.model_for(model.settings(base_url=""))
            assert built.base_url.rstrip("/") == providers.DEFAULT_URLS[model.provider]


def test_openai_is_asked_not_to_store_the_conversation(models, server):
    server.script(say("Hi"))
    models["openai"].turn()
    assert server.requests[0].body["store"] is False


@pytest.mark.parametrize(
    ("provider", "path"),
    [
        ("openai-compatible", "/v1/"),
        ("openai-compatible", "/v1/chat/completions"),
        ("ollama", ""),
        ("anthropic", "/v1/messages"),
        ("google", "/v1beta/"),
    ],
)
def test_a_base_url_works_as_people_type_it(models, server, provider, path):
    server.script(say("Hi"))
    assert models[provider].reply(base_url=f" {server.origin}{path}").text == "Hi"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (ModelSettings("openai-compatible", "m"), "needs a base URL"),
        (ModelSettings("openai-compatible", "m", "http://[oops"), "needs a base URL"),
        (ModelSettings("other", "m"), "must be one of openai, anthropic"),
    ],
)
def test_incomplete_settings_are_explained(settings, words):
    with pytest.raises(ModelError, match=words):
        wait_for(turn.check_model(settings))


def test_a_reply_cut_off_at_the_output_limit_says_so(model, server):
    server.script(say("It began", at_output_limit=True))
    *deltas, reply = model.turn()
    assert reply.text == "".join(d.text for d in deltas) == "It began" + turn.AT_OUTPUT_LIMIT


def test_the_test_button_makes_a_whole_round_trip(model, server):
    server.script(call("get_test_word"), say("OK"))
    assert wait_for(turn.check_model(model.settings())) == "OK"
    assert server.requests[1].tool_results == ["OK"]


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ([fail(500, "Out of order")], "Out of order"),
        ([say("I have no tools.")], "did not call the tool.*I have no tools"),
        ([call("get_test_word"), fail(400, "Bad role")], "after a tool's result.*Bad role"),
        ([call("get_test_word"), say("")], "after a tool's result.*empty reply"),
        ([call("get_test_word"), call("get_test_word")], "called the tool again"),
    ],
)
def test_the_test_button_names_the_step_that_fails_and_does_not_retry(
    compatible, server, steps, words
):
    server.script(*steps)
    with pytest.raises(ModelError, match=words):
        wait_for(turn.check_model(compatible.settings()))
    assert len(server.requests) == len(steps)


def test_a_call_that_was_cut_off_is_dropped_and_the_model_is_told(model, server):
    cut = calls(("crm_whoami", {"whole": 1}), ("crm_whoami", {}), at_output_limit=True)
    server.script(cut, call("crm_whoami", {"short": 1}))
    assert [each.arguments for each in model.reply().calls] == [{"short": 1}]
    asked, told = server.requests[1].user_messages
    assert (asked, server.requests[1].calls) == ("Hello", [])
    assert "output limit inside a tool call" in told


@pytest.mark.parametrize(
    ("provider", "step"),
    [
        ("openai", call("crm_whoami", '{"a": "lo', at_output_limit=True)),
        ("anthropic", call("crm_whoami", "", at_output_limit=True)),
        ("openai-compatible", call("crm_whoami", "", finish_reason="model_length")),
        ("openai-compatible", say("I will send it now.", finish_reason="tool_calls")),
        ("google", say("", finish_reason="MALFORMED_FUNCTION_CALL")),
    ],
)
def test_a_model_whose_call_never_arrives_whole_is_told_twice(models, server, provider, step):
    server.respond_with(lambda request: step)
    with pytest.raises(ModelError, match="the call was not made"):
        models[provider].turn()
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    "empty",
    [say(""), say(" \n"), say("", thinking="Hm"), say("", thinking="Hm", at_output_limit=True)],
    ids=["nothing", "blank", "reasoning", "reasoning to the limit"],
)
def test_an_empty_reply_is_asked_for_once_more_and_then_fails(model, server, empty):
    server.script(empty, say("Hi"), empty, empty)
    assert model.reply().text == "Hi"
    with pytest.raises(ModelError, match=r"empty reply|before it began to answer"):
        model.turn()
    assert len(server.requests) == 4


def test_a_reply_that_the_content_filter_stops_makes_no_call(model, server):
    server.script(call("crm_whoami", text="Well", filtered=True))
    with pytest.raises(ModelError, match="content filter"):
        model.turn()
    assert len(server.requests) == 1


def test_a_servers_own_word_for_the_end_of_a_reply_is_understood(compatible, server):
    server.script(say("Hi", finish_reason="eos"))
    assert compatible.reply().text == "Hi"


@pytest.fixture
def pauses(monkeypatch):
    taken, real_pause = [], turn._seconds_to_wait
    monkeypatch.setattr(
        turn, "_seconds_to_wait", lambda *given: taken.append(real_pause(*given)) or 0
    )
    return taken


def test_a_rate_limit_inside_a_stream_is_waited_out(model, server, pauses):
    limited = fail(429, "Limit 30000. Please try again in 11.054s.", code="rate_limit_exceeded")
    server.script(say("Half", then=limited), say("Whole"))
    assert (model.reply().text, pauses) == ("Whole", [11.054])


@pytest.mark.parametrize(
    ("words", "seconds"),
    [
        ("Please try again in 250ms.", 0.25),
        ("Try again in 0m31.5s. Visit our page.", 31.5),
        ("Please retry after 20 seconds.", 20),
        ("Please wait 1 minute before trying again.", 60),
        ("Try again with 5 messages or fewer.", 0),
    ],
)
def test_a_wait_that_is_named_in_words_is_kept(compatible, server, pauses, words, seconds):
    server.script(fail(429, words, retry_after=None), say("Done"))
    compatible.turn()
    assert pauses == [seconds]


def test_extra_headers_are_sent_and_no_error_holds_them(model, server):
    headers = (("anthropic-workspace-id", "wrkspc_01"), ("x-gateway", "Bearer gw-secret"))
    server.script(fail(403, "wrkspc_01 may not use gw-secret"))
    with pytest.raises(ModelError, match=r"\[header\] may not use \[header\]"):
        model.turn(headers=headers)
    assert set(headers) < set(server.requests[0].headers.items())
    assert "gw-secret" not in repr(model.settings(headers=headers))


@pytest.mark.parametrize(
    "path", ["", "/openai/v1/", "/openai/deployments/mine/chat/completions?api-version=2024-10-21"]
)
def test_azure_takes_its_endpoint_as_the_portal_shows_it(server, path):
    server.script(say("Hi"))
    assert Model("azure", server).reply(model="mine", base_url=server.origin + path).text == "Hi"
    assert server.requests[0].path == "/openai/v1/chat/completions"


@pytest.mark.parametrize(
    ("url", "system"),
    [
        ("https://openrouter.ai/api/v1", "openrouter"),
        ("https://api.deepseek.com/v1/chat/completions", "deepseek"),
        ("https://API.moonshot.cn:443/v1", "moonshotai"),
        ("https://mine.openai.azure.com/openai/v1", "azure"),
        ("http://gpu.example.com:11434/v1", "ollama"),
        ("https://openrouter.ai.example.com/v1", "openai"),
    ],
)
def test_a_compatible_model_is_known_by_its_vendors_address(url, system):
    assert providers.model_for(ModelSettings("openai-compatible", "a/b", url)).system == system


def test_signed_reasoning_goes_back_to_the_model_that_signed_it(models, server):
    signers = [models[provider] for provider in ("openai", "anthropic", "google")]
    for signer in signers:
        server.script(call("crm_whoami", thinking="Let me see"))
        reply = signer.reply()
        assert reply.text == ""
        stored = replace(reply, provider_state=json.loads(json.dumps(reply.provider_state)))
        for reader in models.values():
            server.script(say("Ok"))
            reader.turn(UserMessage("Hello"), stored, CallResult(reply.calls[0], "builder"))
            sent = json.dumps(server.requests[-1].body)
            assert (SIGNATURE in sent) == (reader is signer), (signer.provider, reader.provider)


def test_reasoning_that_the_provider_no_longer_accepts_is_left_out(models, server):
    refusal = fail(400, "The encrypted content could not be verified.")
    server.script(say("Hi", thinking="Let me see"), refusal, say("Ok"))
    first = models["openai"].reply()
    assert models["openai"].reply(UserMessage("Hello"), first, UserMessage("More")).text == "Ok"
    assert [SIGNATURE in json.dumps(sent.body) for sent in server.requests[1:]] == [True, False]


def test_a_web_page_at_the_base_url_is_not_taken_for_a_reply(model):
    async def page(request):
        return web.Response(text="<html>\n<p>Sign in</p>\n</html>", content_type="text/html")

    with serving(page) as url, pytest.raises(ModelError, match="Check the base URL"):
        wait_for(turn.check_model(model.settings(base_url=url)))
