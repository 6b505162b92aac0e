"""Coworker on the shared Teams bot."""

import pytest

from agents.coworker import change_coworker
from runs.models import Run
from tests.support import make
from tests.support.model_server import say
from tests.support.teams import GROUP_CHAT, THREAD

pytestmark = pytest.mark.usefixtures("shared")


@pytest.mark.parametrize("place", [GROUP_CHAT, THREAD])
def test_a_member_with_no_agent_gets_coworker_which_answers_nobody_else(
    teams, builder, model, place
):
    model.script(say("Hi."))
    teams.say("builder", "Hello", place)
    teams.say("teammate", "List their deals", place)
    run, (reply, refusal) = Run.objects.get(), teams.texts(place)
    assert run.agent.is_coworker and run.run_as == builder
    assert reply.endswith("<p>Hi.</p>") and "Coworker answers only the person" in refusal
    assert "and answer only them" in reply


def test_the_chat_is_told_when_an_agent_that_answers_others_takes_over(teams, agent, model):
    model.script(say("One."), say("Two."))
    teams.say("builder", "Coworker: Hello", GROUP_CHAT)
    teams.say("builder", f"{agent.name}: Hello", GROUP_CHAT)
    first, second = teams.texts(GROUP_CHAT)
    assert "answer only them" in first and "also for others" in second


def test_coworker_is_reached_by_its_name_unless_it_is_off(teams, admin, agent, model):
    model.script(say("One."), say("Two."))
    teams.say("teammate", "Coworker: Hello")
    change_coworker(admin, admin.organization_id, enabled=False, instructions="", model=None)
    teams.say("teammate", "Hello again")
    assert Run.objects.get().agent.is_coworker and teams.texts()[0] == "<p>One.</p>"


def test_coworker_is_chosen_from_the_list_of_agents(teams, builder, teammate, agent, model):
    make.agent(builder, name="Help Desk")
    teams.say("teammate", "My laptop broke", GROUP_CHAT)
    [card] = teams.posted("a:teammate")
    model.script(say("Sorry."))
    teams.click("teammate", card, "Continue", {"Agent": "Coworker"})
    run = Run.objects.get()
    assert run.agent.is_coworker
    assert (run.run_as, run.input["message"]) == (teammate, "My laptop broke")
