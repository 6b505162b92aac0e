"""The limits of runs, models and workflows that no test of a feature reaches."""

import json

import httpx2
import pytest

from agents.conversations import send_message, start_conversation
from agents.llm import providers, turn
from agents.llm.context_window import reply_tokens
from agents.llm.messages import ModelError, ToolOffer, UserMessage
from agents.llm.schemas import acceptable_schema, described_schema
from agents.loop import history
from agents.models import LanguageModel
from agents.no_model.matching import best_matches
from agents.no_model.result_markdown import result_as_markdown
from agents.no_model.router import route
from core.errors import Refused
from core.event_loop import wait_for
from pinkfish.access_preview import preview
from tests.agents.llm.test_schemas import nested
from tests.support import make
from tests.support.model_server import Hold, calls, fail, say
from tests.support.workflows import WHOAMI, workflow
from tools.servers.sync import store_tools
from workflows.definition import BadDefinition, parse_definition
from workflows.editor.drafts import read_yaml
from workflows.editor.palette import find_tools
from workflows.references import expand
from workflows.values import BadReference


def test_a_conversation_queues_twenty_messages(builder):
    conversation = start_conversation(builder, make.agent(builder), "chat")
    for _ in range(20):
        send_message(conversation, "Hello")
    with pytest.raises(Refused, match="Too many messages"):
        send_message(conversation, "Hello")


def test_a_model_sees_only_the_latest_earlier_messages(builder, model, monkeypatch):
    monkeypatch.setattr(history, "MAX_EARLIER_RUNS", 1)
    conversation = start_conversation(builder, make.agent(builder), "chat")
    model.script(*[say("Ok.")] * 3)
    for text in ("Alpha", "Bravo", "Charlie"):
        make.work(send_message(conversation, text))
    sent = json.dumps(model.requests[-1].body)
    assert "Bravo" in sent and "Alpha" not in sent


def test_too_many_calls_in_one_turn_fail_the_run_before_the_first(builder, crm, model, upstream):
    make.connection(builder, crm)
    model.script(calls(*[("crm_whoami", {})] * 101))
    assert "more than 100 calls" in make.chat(builder, make.agent(builder, crm)).error
    assert upstream.calls == []


def test_a_model_gets_the_start_of_a_long_description(builder, crm, model):
    store_tools(crm, [{"name": "wordy", "description": "§" * 8_001}])
    model.script(say("Ok."))
    make.chat(builder, make.agent(builder, crm))
    assert 7_900 < json.dumps(model.requests[-1].body, ensure_ascii=False).count("§") <= 8_000


def test_the_room_for_a_reply_stops_growing_with_the_context():
    assert [reply_tokens(each) for each in (8_000, 1_000_000)] == [2_000, 16_000]


def test_a_provider_that_asks_for_a_long_wait_fails_the_run(builder, model):
    model.script(fail(429, retry_after=61))
    assert "Try again in 61 seconds" in make.chat(builder, make.agent(builder)).error


def test_a_silent_provider_fails_the_run(builder, model, monkeypatch):
    monkeypatch.setattr(providers, "_TIMEOUT", httpx2.Timeout(0.05))
    monkeypatch.setattr(turn, "BACKOFF_SECONDS", ())
    LanguageModel.objects.update(model="silent")  # a client of its own, with this timeout
    model.script(say("Two words", hold=Hold()))
    assert make.chat(builder, make.agent(builder)).status == "failed"


def test_testing_a_model_gives_up_in_time(model, monkeypatch):
    monkeypatch.setattr(turn, "CHECK_SECONDS", 0)
    model.script(say("Two words", hold=Hold()))
    with pytest.raises(ModelError, match="within 0 seconds"):
        wait_for(turn.check_model(LanguageModel.objects.get().settings()))


def test_the_router_reads_the_start_of_a_message_and_offers_a_few_short_matches():
    tools = [ToolOffer(f"app_invoice{n}", f"Invoice {n}", "§" * 161, {}) for n in range(6)]
    assert best_matches("invoice", tools) and not best_matches(" " * 2_000 + "invoice", tools)
    reply = route([UserMessage("invoice")], tools)
    offered = [each for each in reply.calls[0].arguments["options"] if "Invoice" in each]
    assert len(offered) == 4
    assert "§" * 160 + "…" in str(reply) and "§" * 161 not in str(reply)


def test_the_router_cuts_long_cells_and_shows_wide_or_deep_results_as_json():
    assert "x" * 200 + "…" in result_as_markdown(json.dumps([{"a": "x" * 201}]))
    assert "```" not in result_as_markdown(json.dumps([dict.fromkeys("abcdefghijkl", 1)]))
    assert "```" in result_as_markdown(json.dumps([dict.fromkeys("abcdefghijklm", 1)]))
    assert "```" in result_as_markdown(json.dumps({"a": {"b": {"c": {"d": {"e": 1}}}}}))


def test_a_workflow_past_a_limit_is_refused():
    for written, told in [
        ({"steps": [WHOAMI | {"id": f"s{n}"} for n in range(101)]}, "at most 100"),
        ({"inputs": {f"i{n}": {} for n in range(51)}}, "at most 50"),
        ({"output": "x" * 500_001}, "too large"),
    ]:
        with pytest.raises(BadDefinition, match=told):
            parse_definition(written)
    with pytest.raises(Refused, match="at most 500,000 characters"):
        read_yaml("#" * 500_001)


def test_a_long_or_deep_reference_is_refused():
    for expression, told in [("a" * 501, "within 500 characters"), ("!" * 41 + "a", "nested")]:
        with pytest.raises(BadReference, match=told):
            expand(f"{{{{ {expression} }}}}", {})


def test_the_workflow_editors_search_counts_what_it_leaves_out(builder, crm):
    made = workflow(builder, WHOAMI)
    store_tools(crm, [{"name": f"zebra_{n}"} for n in range(42)])
    shown, left_out = find_tools(builder, made, "tool", "zebra")
    assert (len(shown), left_out) == (40, 2)


def test_a_schema_is_sent_as_it_is_down_to_32_levels():
    assert acceptable_schema(nested(32), "openai") == nested(32)
    assert acceptable_schema(nested(33), "openai")["properties"] == {}


def test_a_huge_schema_is_quoted_only_in_part():
    assert 3_900 < described_schema({"title": "§" * 5_000})["description"].count("§") <= 4_000


def test_an_access_preview_counts_the_people_that_it_leaves_out(
    builder, teammate, crm, monkeypatch
):
    monkeypatch.setattr(preview, "MAX_PEOPLE_SHOWN", 1)
    shown = preview.build_previews(builder, make.agent(builder, crm))[0]
    assert (len(shown.rows), shown.left_out) == (1, 1)
