import asyncio
import json
import subprocess
import sys

import pytest

from agents.llm.messages import CallResult, ToolOffer, UserMessage
from agents.no_model.router import INTRODUCTION, MAX_OPTIONS, SHOW_ALL, route
from pinkfish.demo import crm
from tools.embedded.services.chat import ASK

ASKING = ToolOffer(ASK, "Ask", "Ask the person a question.", {"type": "object"})


@pytest.fixture(scope="module")
def tools():
    listed = asyncio.run(crm.server.list_tools())
    return [ASKING] + [
        ToolOffer(f"crm_{tool.name}", tool.title, tool.description, tool.input_schema)
        for tool in listed
    ]


class Chat:
    def __init__(self, tools, message, history=()):
        self.tools, self.history = tools, list(history)
        self.add(UserMessage(message))

    def add(self, message):
        self.reply = route([*self.history, message], self.tools)
        self.history += [message, self.reply]
        return self

    def answer(self, text, is_error=False):
        return self.add(CallResult(self.reply.calls[0], text, is_error))

    def choose_first(self):
        return self.answer(self.arguments["options"][0])

    @property
    def arguments(self):
        return self.reply.calls[0].arguments


@pytest.mark.parametrize(
    ("message", "best"),
    [
        ("Show my deals", "crm_list_deals"),
        ("what deals do we have?", "crm_list_deals"),
        ("Who am I?", "crm_whoami"),
        ("crm_whoami", "crm_whoami"),
        ("Which account am I signed in to?", "crm_whoami"),
        ("Add a lead for Acme", "crm_create_lead"),
        ("LIST LEADS", "crm_list_leads"),
        ("How is the pipeline?", "crm_pipeline_summary"),
        ("Mark deal 3 as won", "crm_update_deal_stage"),
        ("find contacts at Acme", "crm_search_contacts"),
        ("remove a contact", "crm_delete_contact"),
    ],
)
def test_the_best_match_is_offered_first_and_starts_out_chosen(tools, message, best):
    asked = Chat(tools, message).arguments
    options = asked["options"]
    assert asked["suggested"] == options[0]
    assert options[0].endswith(f"({best})")
    assert len(options) <= 5


def test_a_message_that_is_a_tools_title_offers_that_tool_alone(tools):
    assert Chat(tools, "list deals").arguments["options"] == [
        "List deals (crm_list_deals)",
        SHOW_ALL,
    ]


def test_a_tool_without_parameters_runs_as_soon_as_it_is_chosen(tools):
    chat = Chat(tools, "who am I").choose_first()
    assert (chat.reply.calls[0].name, chat.arguments) == ("crm_whoami", {})
    chat.answer('{"account": "West sales", "regions": ["West", "East"]}')
    assert chat.reply.calls == ()
    assert chat.reply.text == (
        "**Who am I** returned:\n\n- **Account**: West sales\n- **Regions**: West, East"
    )


def test_arguments_are_asked_for_in_a_form_made_from_the_schema(tools):
    chat = Chat(tools, "create a lead").choose_first()
    assert chat.arguments["question"] == "Create lead: fill in the details."
    assert list(chat.arguments["form"]["properties"]) == ["company", "note"]
    assert chat.arguments["form"]["required"] == ["company"]
    chat.answer(json.dumps({"company": "Acme"}))
    assert (chat.reply.calls[0].name, chat.arguments) == ("crm_create_lead", {"company": "Acme"})
    ids = [call.id for message in chat.history[1::2] for call in message.calls]
    assert len(set(ids)) == 3


@pytest.mark.parametrize(
    ("message", "defaults"),
    [
        ("Add a lead for Acme Tools today", {"company": "Acme Tools"}),
        ('add a lead "the corner shop"', {"company": "the corner shop"}),
        ("Mark deal 3 as Won.", {"deal_id": 3, "stage": "won"}),
        ("list won deals", {"stage": "won"}),
        ("list won and lost deals", {}),
    ],
)
def test_the_form_starts_with_what_the_message_names(tools, message, defaults):
    fields = Chat(tools, message).choose_first().arguments["form"]["properties"]
    assert {name: f["default"] for name, f in fields.items() if f.get("default")} == defaults


def test_the_router_says_once_that_it_is_not_a_language_model(tools):
    chat = Chat(tools, "deals")
    assert chat.reply.text.startswith(INTRODUCTION)
    chat.answer("The person declined.", is_error=True)
    assert INTRODUCTION not in Chat(tools, "leads", chat.history).reply.text


@pytest.mark.parametrize("message", ["Hello!", "", "ask a question", "你好"])
def test_when_nothing_fits_every_tool_is_offered_except_the_asking_one(tools, message):
    chat = Chat(tools, message)
    assert "No tool matches" in chat.reply.text
    assert "suggested" not in chat.arguments
    assert chat.arguments["options"] == [f"{tool.title} ({tool.name})" for tool in tools[1:]]


def test_a_tool_that_did_not_match_is_one_choice_away(tools):
    chat = Chat(tools, "pipeline").answer(SHOW_ALL).answer("List leads (crm_list_leads)")
    assert chat.reply.calls[0].name == "crm_list_leads"


def test_a_long_list_of_tools_is_cut_and_the_rest_are_reached_by_name():
    many = [ToolOffer(f"app_tool{number}", "", "", {}) for number in range(300)]
    chat = Chat(many, "Hello")
    assert len(chat.arguments["options"]) == MAX_OPTIONS
    assert "of its 300 tools" in chat.reply.text
    assert Chat(many, "tool299").choose_first().reply.calls[0].name == "app_tool299"


def test_two_servers_tools_of_one_title_stay_apart():
    twins = [ToolOffer(f"{slug}_list_issues", "List issues", "", {}) for slug in ("hub", "lab")]
    chat = Chat(twins, "issues")
    assert chat.answer(chat.arguments["options"][1]).reply.calls[0].name == "lab_list_issues"


def test_nothing_runs_after_a_skipped_question_or_an_unreadable_form(tools):
    for chat in (
        Chat(tools, "create a lead").answer("The person declined.", is_error=True),
        Chat(tools, "create a lead").choose_first().answer("The person declined.", is_error=True),
        Chat(tools, "create a lead").choose_first().answer('{"company": "Ac'),
    ):
        assert chat.reply.calls == ()
        assert chat.reply.text.startswith("I ran nothing")


def test_a_rejection_or_an_error_is_shown_with_its_reason(tools):
    chat = Chat(tools, "who am I").choose_first().answer("Rejected. Reason: *no*", is_error=True)
    assert chat.reply.text == "**Who am I** did not go through.\n\nRejected. Reason: \\*no\\*"
    assert chat.reply.calls == ()


def test_a_tool_that_was_taken_away_during_the_question_is_not_called(tools):
    chat = Chat(tools, "who am I")
    chat.tools = [tool for tool in tools if tool.name != "crm_whoami"]
    assert chat.choose_first().reply.calls == ()


def test_a_new_message_starts_afresh(tools):
    stopped = Chat(tools, "create a lead").choose_first()
    history = [*stopped.history, CallResult(stopped.reply.calls[0], "Stopped.", is_error=True)]
    assert Chat(tools, "who am I", history).choose_first().reply.calls[0].name == "crm_whoami"


def test_an_agent_without_tools_says_where_to_get_them():
    reply = Chat([ASKING], "deals").reply
    assert "Tools tab" in reply.text
    assert reply.calls == ()


def test_the_router_does_not_load_the_model_libraries():
    script = (
        "import sys, django; django.setup(); import agents.loop.program, agents.no_model.router;"
        "sys.exit('pydantic_ai' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
