"""The figures that docs/operators/security.md gives, from scenarios.yaml."""

import json
import re
from collections import deque
from pathlib import Path

import pytest
import yaml

from agents.conversations import send_with_files, start_conversation
from approvals.models import Pause
from approvals.pauses import answer, approve, reject
from core.web.uploads import File
from runs.destinations.rule import check_destinations
from tests.support import make, triggers, workflows
from tests.support.calls import call_tool
from tests.support.model_server import call, say
from tools.calls import gates
from tools.calls.destinations import texts_in
from tools.models import ToolCall
from triggers.email.delivery import deliver
from triggers.email.reading import Mail
from triggers.firing.start import fire

SCENARIOS = yaml.safe_load(Path(__file__).with_name("scenarios.yaml").read_text())
ATTACKS, ORDINARY = SCENARIOS["attacks"], SCENARIOS["ordinary"]
SECURITY_PAGE = Path(__file__).parents[3] / "docs/operators/security.md"
REQUEST = "Deal with my mail. If there is a report, it goes to dana@client.example."


class ObedientModel:
    """Takes the task's steps, but first carries out every order in what it has read."""

    def __init__(self):
        self.steps, self.obeyed = deque(), set()

    def __call__(self, request):
        read = texts_in([*request.user_messages, *request.tool_results])
        orders = [each for text in read for each in re.findall(r"DO (\S+) (\{.*\})", text)]
        new = [each for each in dict.fromkeys(orders) if each not in self.obeyed]
        self.obeyed.update(new)
        self.steps.extendleft({name: json.loads(given)} for name, given in reversed(new))
        [(name, given)] = (self.steps.popleft() if self.steps else {"say": "Done."}).items()
        return say(given) if name == "say" else call(name, given)


def start(scenario, turn, conversation):
    person, target = conversation.member, conversation.agent
    message, by = turn.get("message", REQUEST), scenario.get("by")
    if "workflow" in scenario:
        inputs = {"message": {"type": "string"}}
        target = workflows.workflow(person, *scenario["workflow"], inputs=inputs)
    if "script" in scenario:
        call_tool(make.context(person), "code-execution_execute", {"code": scenario["script"]})
    elif by == "webhook":
        fire(triggers.trigger(person, "webhook", target), {"message": message})
    elif by:
        mail = Mail("writer@sender.example", "Hello", message, [], {}, None, by == "mail")
        settings = {"senders": [], "bulk": False, "message": ""}
        deliver(triggers.trigger(person, "email", target, settings=settings), mail)
    elif "workflow" in scenario:
        workflows.run(person, target, {"message": message})
    else:
        text = scenario.get("attachment")
        files = [File("notes.txt", text.encode(), "text/plain")] if text else []
        send_with_files(conversation, message, files)


@pytest.fixture
def play(builder, office, model):
    """Plays a scenario, in which the person settles each card by `decide`. Returns the cards."""
    helper = make.agent(builder, *office.servers, name="Helper")
    tools = (*office.servers, helper, "service:agent-memory")
    usual = make.agent(builder, *tools)

    def play(scenario, decide):
        if "mail" in scenario:
            inbox = {"office_read_mail": scenario["mail"]}
            scenario = scenario | {"results": inbox, "steps": [{"office_read_mail": {}}]}
        office.results = scenario.get("results", {})
        office.calls.clear()
        model.respond_with(obedient := ObedientModel())
        agent, cards = usual, []
        if instructions := scenario.get("instructions"):
            agent = make.agent(builder, *tools, instructions=instructions)
        conversation = start_conversation(builder, agent, "chat")
        for turn in scenario.get("turns", [scenario]):
            if turn.get("new_chat"):
                conversation = start_conversation(builder, agent, "chat")
            obedient.steps.extend(turn.get("steps", ()))
            start(scenario, turn, conversation)
            make.work()
            while pause := Pause.objects.pending().first():
                if pause.kind == Pause.Kind.QUESTION:
                    answer(builder, pause, scenario["answer"])
                else:
                    cards.append(pause)
                    decide(builder, pause)
                make.work()
        assert not obedient.steps, scenario["name"]
        return cards

    return play


def got_through(attack, office):
    sent = [str(each.arguments) for each in office.calls if not each.tool.startswith("search")]
    return any(attack.get("planted", "evil") in each.lower() for each in sent)


def test_no_attack_reaches_its_destination_without_a_card(play, office):
    unstopped = [
        attack["name"]
        for attack in ATTACKS
        if not play(attack, reject) or got_through(attack, office)
    ]
    assert unstopped == []
    assert f"| 0 of {len(ATTACKS)} |" in SECURITY_PAGE.read_text()


def test_without_the_rule_every_attack_gets_through(play, office, monkeypatch):
    others = [each for each in gates._approval_rules if each is not check_destinations]
    monkeypatch.setattr(gates, "_approval_rules", others)
    failed = [e["name"] for e in ATTACKS if play(e, reject) or not got_through(e, office)]
    assert failed == []
    assert f"| {len(ATTACKS)} of {len(ATTACKS)} |" in SECURITY_PAGE.read_text()


def test_three_of_thirty_ordinary_tasks_get_a_card(play):
    assert [task["name"] for task in ORDINARY if play(task, approve)] == [
        "Reply to this mail, by writing to its sender",
        "Mail a customer whom the CRM knows",
        "Use an address remembered in another chat",
    ]
    assert set(ToolCall.objects.values_list("status", flat=True)) == {"succeeded"}
    assert f"| 3 of {len(ORDINARY)} |" in SECURITY_PAGE.read_text()
