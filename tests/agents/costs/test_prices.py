import socket
from decimal import Decimal

import httpx2
import pytest

from agents.conversations import send_message, start_conversation, stop_conversation
from agents.costs.prices import find_price
from agents.models import LanguageModel
from core.money import format_usd
from pinkfish.console.base import admin_url
from tests.support import make
from tests.support.model_server import Hold, Tokens, call, drop, fail, say
from tests.support.waiting import wait_until

TEN_CENTS = Tokens(80, 10)
pytestmark = pytest.mark.filterwarnings("ignore:Model .* is deprecated")


@pytest.mark.parametrize(
    ("provider", "name", "tokens", "cost"),
    [
        # $2.50 in, $1.25 from the cache, $10 out
        ("openai", "gpt-4o", Tokens(1000, 100, 400), "0.003"),
        # $3 in, $0.30 from the cache, $3.75 into it, $15 out
        ("anthropic", "claude-sonnet-4-5", Tokens(1000, 100, 400, 200), "0.00357"),
        # Twice as much, and $22.50 out, past 200,000 tokens
        ("anthropic", "claude-sonnet-4-5", Tokens(300_000, 100), "1.80225"),
        # $0.30 in, $0.03 from the cache, $2.50 out
        ("google", "gemini-2.5-flash", Tokens(1000, 100, 400), "0.000442"),
    ],
)
def test_a_run_costs_the_bundled_price_with_cached_tokens_at_their_own(
    builder, agent, model, provider, name, tokens, cost
):
    LanguageModel.objects.update(provider=provider, model=name, base_url=model.url_for(provider))
    model.script(say("Hello.", tokens=tokens))
    run = make.chat(builder, agent)
    assert (run.cost_usd, run.input_tokens) == (Decimal(cost), tokens.sent)


@pytest.mark.parametrize(
    ("told", "cost"),
    [
        ({"completion_tokens_details": {"reasoning_tokens": 5}}, "0.1"),
        ({"total_tokens": 140}, "0.2"),
        ({"prompt_cache_hit_tokens": 50}, "0.05"),
        ({"cached_tokens": 50}, "0.05"),
    ],
)
def test_reasoning_and_cached_tokens_count_once_wherever_a_server_reports_them(
    builder, agent, priced, told, cost
):
    LanguageModel.objects.update(cache_read_usd=0)
    priced.script(say("Hello.", tokens=TEN_CENTS, more_usage=told))
    assert make.chat(builder, agent).cost_usd == Decimal(cost)


def test_an_admins_price_comes_first_and_is_fixed_at_the_time_of_the_turn(builder, agent, model):
    own = {"input_usd": Decimal("0.1"), "output_usd": Decimal("0.2")}
    LanguageModel.objects.update(provider="openai", model="gpt-4o", **own)
    model.respond_with(lambda request: say("Hello.", tokens=Tokens(1_000_000, 1_000_000, 500_000)))
    first = make.chat(builder, agent)
    LanguageModel.objects.update(cache_read_usd=0)
    assert make.chat(builder, agent).cost_usd == Decimal("0.25")
    first.refresh_from_db()
    assert first.cost_usd == Decimal("0.3")


@pytest.mark.parametrize(
    ("provider", "name", "url", "is_known"),
    [
        ("openai-compatible", "gpt-4o", "https://llm.example.com/v1", False),
        ("openai-compatible", "gpt-4o", "https://api.openai.com.example.com/v1", False),
        ("openai-compatible", "gpt-4o", "https://api.openai.com/v1", True),
        ("openai-compatible", "mistral-large-latest", "https://api.mistral.ai", True),
        ("ollama", "deepseek-r1", "", False),
        ("openai", "no-such-model", "", False),
        ("openai", "text-embedding-3-small", "", False),
        ("moonshot", "moonshot-v1-8k", "", True),
        ("azure", "gpt-4o", "https://acme.openai.azure.com", True),
        ("azure", "claude-sonnet-4-5-or-mini", "https://acme.openai.azure.com", False),
    ],
)
def test_a_bundled_price_applies_only_to_its_own_sellers_model(provider, name, url, is_known):
    assert bool(find_price(LanguageModel(provider=provider, model=name, base_url=url))) is is_known


def test_another_sellers_address_comes_before_the_provider_and_a_proxys_does_not():
    def listed(provider, name, url):
        price = find_price(LanguageModel(provider=provider, model=name, base_url=url))
        return price and price.listed_as.partition(" at ")[2]

    assert listed("anthropic", "claude-sonnet-4-5", "https://api.deepseek.com/anthropic") is None
    assert listed("anthropic", "deepseek-chat", "https://api.deepseek.com/anthropic") == "Deepseek"
    assert listed("openai", "gpt-4o", "https://acme.openai.azure.com/v1") == "Microsoft Azure"
    assert listed("openai", "gpt-4o", "https://proxy.example.com/v1") == "OpenAI"


def test_delegated_turns_and_discarded_tries_count_and_refusals_are_free(builder, agent, priced):
    lead = make.agent(builder, agent, name="Lead")
    priced.script(
        fail(429),
        say("", tokens=TEN_CENTS),
        call(f"agent_{agent.slug}", {"message": "Help"}, tokens=TEN_CENTS),
        say("Helped.", tokens=TEN_CENTS, usage_chunks=3),
        say("No.", tokens=TEN_CENTS, filtered=True),
    )
    run = make.chat(builder, lead)
    assert (run.status, run.cost_usd, run.input_tokens) == ("failed", Decimal("0.4"), 320)


@pytest.mark.parametrize("doubt", [call("none", usage_chunks=0), drop("Half a")])
def test_one_turn_without_usage_makes_the_runs_cost_unknown(
    builder, agent, priced, doubt, signed_in, monkeypatch
):
    monkeypatch.setattr("agents.llm.turn.BACKOFF_SECONDS", (0,))
    priced.script(call("none", tokens=TEN_CENTS), doubt, say("Done.", tokens=TEN_CENTS))
    run = make.chat(builder, agent)
    assert (run.status, run.cost_usd, run.input_tokens) == ("succeeded", None, 160)
    assert '"number">Unknown<' in signed_in(builder).get("/monitor/").text


def test_a_run_costs_nothing_without_a_model_or_on_a_free_one(builder, agent, model_server):
    assert make.chat(builder, agent).cost_usd == 0
    make.language_model(builder.organization, model_server)
    model_server.respond_with(lambda request: say("Hello.", usage_chunks=0))
    assert make.chat(builder, agent).cost_usd is None
    LanguageModel.objects.update(input_usd=0, output_usd=0)
    assert make.chat(builder, agent).cost_usd == 0


def test_a_stopped_turn_is_not_shown_as_free(builder, agent, priced, worker):
    priced.script(say("", tokens=TEN_CENTS), say("One two three.", hold=(hold := Hold())))
    run = send_message(start_conversation(builder, agent, "chat"), "Hello")
    hold.wait()
    stop_conversation(run.conversation)
    wait_until(lambda: run.refresh_from_db() or run.cost_usd is None)
    assert run.input_tokens == 80


def test_a_request_that_was_never_answered_is_not_shown_as_free(
    builder, agent, priced, monkeypatch
):
    monkeypatch.setattr("agents.llm.providers._TIMEOUT", httpx2.Timeout(0.05, connect=10))
    monkeypatch.setattr("agents.llm.turn.BACKOFF_SECONDS", ())
    with socket.create_server(("127.0.0.1", 0)) as silent:
        LanguageModel.objects.update(base_url=f"http://127.0.0.1:{silent.getsockname()[1]}/v1")
        run = make.chat(builder, agent)
    assert "did not answer in time" in run.error and run.cost_usd is None


def test_a_models_page_says_which_price_applies(admin, model, signed_in):
    def page():
        return signed_in(admin).get(admin_url(LanguageModel.objects.get())).text

    assert "Enter a price" in page()
    LanguageModel.objects.update(provider="openai", model="gpt-4o")
    assert "$2.5 input, $10 output, $1.25 cached input, per million tokens" in page()
    LanguageModel.objects.update(input_usd=Decimal("0.075"), output_usd=100)
    assert "$0.075 input, $100 output, per million tokens<small>Your own" in page()


def test_only_a_true_zero_is_shown_as_zero():
    shown = {"0E-9": "$0.00", "0.1": "$0.10", "0.00004567": "$0.0000457", "1234.565": "$1,234.57"}
    assert {amount: format_usd(Decimal(amount)) for amount in shown} == shown
