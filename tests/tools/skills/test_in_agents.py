import pytest

from accounts.audit import OPERATOR
from accounts.change_impact import impact_of_deleting
from accounts.members import add_member
from accounts.models import Level
from accounts.sharing import share
from agents.gallery.copies import clone_template, duplicate_agent, publish_template
from pinkfish.access_preview.preview import build_previews
from tests.support import make
from tests.support.resources import resource


@pytest.fixture
def agent(builder):
    return make.agent(builder, resource(builder, "datastore", "Leads").key)


@pytest.fixture
def skill(builder, agent, make_skill):
    return make_skill(builder, shared=False, agents=[agent.key])


def test_the_editor_names_a_skill_and_who_lacks_it(builder, teammate, agent, skill, signed_in):
    tab = f"/agents/{agent.slug}/resources/"
    assert "Qualify" in signed_in(builder).get(f"/agents/{agent.slug}/").text
    section = signed_in(builder).get(tab).text.partition('aria-label="Skills"')[2]
    assert "Qualify" in section and "1 person who has this agent cannot use it" in section
    share(builder, agent, teammate, Level.MANAGE)
    page = signed_in(teammate).get(tab).text
    assert "1 skill that is not shared with you" in page and "Qualify" not in page


def test_the_access_preview_shows_who_gets_a_skill_or_a_resource(builder, teammate, agent, skill):
    def of_teammate():
        [preview] = build_previews(builder, agent)
        cells = dict(preview.rows)[teammate]
        return dict(zip(preview.columns, (cell.label for cell in cells), strict=True))

    assert of_teammate() == {"Leads (resource)": "No access", "Qualify (skill)": "No access"}
    share(builder, skill, teammate, Level.RUN)
    assert of_teammate()["Qualify (skill)"] == "Can use it"
    assert [each.name for each in impact_of_deleting(builder, skill)] == [agent.name]


@pytest.mark.postgres
def test_a_copy_has_the_skill_or_says_that_it_lacks_it(builder, teammate, outsider, agent, skill):
    template = publish_template(builder, agent)
    copies = [duplicate_agent(builder, agent, "Copy", builder), clone_template(builder, template)]
    skill.refresh_from_db()
    assert skill.agents == [agent.key, *(each.agent.key for each in copies)]
    assert "the skill “Qualify”" in clone_template(teammate, template).missing
    abroad = add_member(OPERATOR, outsider.organization, builder.email)
    assert "the skill “Qualify”" in duplicate_agent(builder, agent, "Copy", abroad).missing
    unseen = duplicate_agent(teammate, agent, "Copy", teammate).missing
    assert unseen == ("skills that are not shared with you",)
