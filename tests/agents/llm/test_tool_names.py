import re

from hypothesis import given, settings
from hypothesis import strategies as st

from agents.llm.messages import CallResult, ToolOffer, UserMessage
from agents.llm.tool_names import tool_aliases
from tests.support.model_server import calls, say

AWKWARD = ["crm_" + "x" * 72, "crm_" + "x" * 71 + "y", "a_b.c", "a_b/c", "a_b&c", "a_b c", "a_b_c"]


def test_awkward_names_reach_the_model_legal_and_come_back_public(model, server):
    names = [*AWKWARD, "365_mail", "crm_顧客"]
    tools = [ToolOffer(name, name, "", {}) for name in names]
    server.respond_with(lambda request: calls(*((name, {}) for name in request.tool_names)))
    reply = model.reply(tools=tools)
    assert [call.name for call in reply.calls] == names

    server.script(say("Done"))
    results = [CallResult(call, "Ok") for call in reply.calls]
    model.turn(UserMessage("Hello"), reply, *results, tools=tools[:1])
    assert [name for _, name, _ in server.requests[1].calls] == server.requests[0].tool_names


def test_a_model_sees_the_public_name_wherever_its_provider_allows():
    names = ["code-execution_execute", "365_mail", "x" * 64]
    assert list(tool_aliases(names, "openai").values()) == sorted(names)
    assert tool_aliases(names, "google")["365_mail"].startswith("_365_mail_")


def test_an_alias_stays_the_same_as_other_tools_come_and_go():
    together = tool_aliases(AWKWARD, "openai")
    assert together == {name: tool_aliases([name], "openai")[name] for name in AWKWARD}


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text(max_size=80), max_size=5))
def test_aliases_are_legal_and_unique_even_beside_a_tool_named_like_one(names):
    names += tool_aliases(names, "google").values()
    chosen = tool_aliases(names, "google")
    assert len(set(chosen.values())) == len(set(names))
    assert all(re.fullmatch(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}", name) for name in chosen.values())
