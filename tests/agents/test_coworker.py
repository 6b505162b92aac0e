import pytest

from agents.conversations import send_message
from agents.coworker import coworker_of, mentionable
from agents.models import Agent
from tests.support import make
from tests.support.catalog import many_servers
from tests.support.model_server import call, say


@pytest.fixture
def coworker(builder):
    return coworker_of(builder.organization_id)


def test_a_member_who_has_built_nothing_gets_a_tool_called_in_the_first_turn(
    builder, coworker, crm, model, upstream
):
    make.connection(builder, crm)
    many_servers(builder, 2, 30)
    model.script(call("crm_create_lead", {"company": "Acme"}), say("Done."), say("Again."))
    run = make.chat(builder, coworker, "Create a lead for Acme")
    assert (run.status, run.output, run.title) == ("succeeded", "Done.", "Coworker")
    assert [each.tool for each in upstream.calls] == ["create_lead"]
    make.work(send_message(run.conversation, "Do it again"))
    first, second, later = model.requests
    assert {"crm_create_lead", "capabilities_discover"} <= set(first.tool_names)
    assert len(first.tool_names) < 20
    assert set(first.tool_names) <= set(second.tool_names) == set(later.tool_names)


def test_coworker_is_in_no_list_of_agents_and_takes_no_slug(builder, coworker, model):
    own = make.agent(builder, name="Coworker")
    model.script(say("Hello."))
    assert make.chat(builder, coworker).agent.is_coworker
    assert own.slug == "coworker"
    assert list(Agent.objects.restrict(builder)) == [own]


def test_with_no_model_it_offers_the_tools_that_fit(builder, coworker, crm):
    run = make.chat(builder, coworker, "Create a lead for Acme")
    assert "crm_create_lead" in run.pauses().get().details["options"][0]


def test_what_can_be_named_is_found_by_any_part_of_its_name(builder, coworker, crm):
    make.agent(builder, name="Lead Scout")
    found = mentionable(builder, coworker.published, "LEAD")
    assert [each.token for each in found][:2] == ["agent_lead-scout", "crm_create_lead"]
    assert mentionable(builder, coworker.published, "")[0].token == "crm"
