import pytest

from accounts.sharing import unshare
from tests.support import make
from tests.support.calls import call_tool
from tests.support.catalog import listed_server
from tests.support.model_server import call, say
from tools.calls.context import Via
from tools.discovery.capabilities import details, discover
from tools.skills.actions import save_skill
from tools.skills.matching import MAX_LISTED_SKILLS, available_skills, describe_skills


@pytest.fixture
def sales(builder):
    return listed_server(builder, "Sales", ["create_lead", "delete_contact"])


@pytest.fixture
def agent(builder, sales):
    return make.agent(builder, sales, only=["create_lead"])


def inside(agent, member):
    version = agent.published
    return make.context(member, selection=version.selection, via=(Via(agent.key, str(version.pk)),))


def fitting(agent, member):
    return [skill.name for skill in available_skills(inside(agent, member))]


def test_an_agent_is_told_of_a_skill_and_loads_it(builder, teammate, agent, model, make_skill):
    make_skill(builder, tools=["sales_create_lead"])
    model.script(call("skills_load", {"name": "qualify"}), say("What is your budget?"))
    assert make.chat(teammate, agent).status == "succeeded"
    first, second = model.requests
    assert "- qualify: How to judge a prospect" in str(first.tools)
    assert "Ask for the budget." not in str(first.body)
    assert second.tool_results == ["Ask for the budget."]


def test_a_skill_that_the_run_as_member_may_not_run_is_neither_offered_nor_loaded(
    builder, teammate, agent, model, make_skill
):
    skill = make_skill(builder, agents=[agent.key])
    unshare(builder, skill, builder.organization)
    model.script(call("skills_load", {"name": "qualify"}), say("Sorry."))
    make.chat(teammate, agent)
    assert "skills_load" not in model.requests[0].tool_names
    assert "Ask for the budget." not in str(model.requests[1].body)


def test_a_skill_fits_by_agent_then_by_tool_then_by_having_no_tie(builder, agent, make_skill):
    make_skill(builder, "General")
    make_skill(builder, "Tool", tools=["sales_create_lead"])
    make_skill(builder, "Server", tools=["sales"])
    make_skill(builder, "Locked", tools=["code-execution_execute"])
    make_skill(builder, "This agent", agents=[agent.key])
    make_skill(builder, "Unchecked tools", tools=["sales_delete_contact", "web-search"])
    make_skill(builder, "Other agent", agents=[make.agent(builder, name="Other").key])
    make_skill(builder, "Workflows", contexts=["workflow-creation"])
    assert fitting(agent, builder) == ["This agent", "Locked", "Server", "Tool", "General"]


def test_a_colleague_cannot_instruct_an_agent_by_sharing_a_skill(
    admin, builder, teammate, agent, make_skill
):
    make_skill(admin, "Policy")
    theirs = make_skill(teammate, "Theirs", tools=["sales"])
    assert fitting(agent, builder) == ["Policy"]
    assert fitting(agent, teammate) == ["Theirs", "Policy"]
    theirs.agents = [agent.key]
    theirs.save()
    assert fitting(agent, builder) == ["Theirs", "Policy"]


def test_past_the_limit_an_agent_asks_for_the_other_names(builder, agent, make_skill):
    for number in range(MAX_LISTED_SKILLS + 1):
        make_skill(builder, f"Skill {number:02}", shared=False)
    context = inside(agent, builder)
    assert "skill-29" in describe_skills(context)
    assert "skill-30" not in describe_skills(context)
    assert "skill-30" in call_tool(context, "skills_load", {"name": "*"}).result.text


def test_a_skills_files_are_loaded_by_path(builder, make_skill):
    save_skill(builder, make_skill(builder), {"references/sizes.md": b"Small or large"})

    def load(**arguments):
        return call_tool(make.context(builder), "skills_load", {"name": "qualify"} | arguments)

    assert "references/sizes.md" in load().result.text
    assert load(file="./references/sizes.md").result.text == "Small or large"
    assert load(file="other.md").is_error


def test_skills_fill_discovery_under_the_context_filter(builder, teammate, sales, make_skill):
    make_skill(builder, tools=["sales_create_lead"], contexts=["agent-execution"])
    make_skill(builder, "Private", shared=False, tools=["sales"])
    context = make.context(teammate)

    def found(request, skill_context=None):
        answer = discover(context, request, skill_context=skill_context)
        with_skill = [tool["name"] for tool in answer["tools"] if tool["hasSkill"]]
        return with_skill, [skill["name"] for skill in answer["skills"]]

    assert found("sales") == found("sales", "agent-execution")
    assert found("sales") == (["sales_create_lead"], ["qualify"])
    assert found("sales", "workflow-creation") == ([], [])
    assert found("judge this prospect") == ([], ["qualify"])
    for item in ("qualify", "sales_create_lead"):
        answer = details(context, [item, "private"])
        assert [skill["instructions"] for skill in answer["skills"]] == ["Ask for the budget."]
        assert [each["name"] for each in answer["unknown"]] == ["private"]
