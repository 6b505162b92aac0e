import pytest
from django.http import Http404

from accounts.access import access
from accounts.audit import OPERATOR
from accounts.members import add_member, change_member, delete_team, set_team_members
from accounts.models import Level, Team
from accounts.sharing import share, shares_of, unshare
from agents.models import Agent
from connections.models import Server
from core.errors import Refused
from tests.support import make
from tests.support.catalog import listed_server
from tests.support.database_work import database_work

pytestmark = pytest.mark.postgres


@pytest.fixture
def agent(builder):
    return make.agent(builder, shared=False)


@pytest.fixture
def team(organization, teammate):
    team = Team.objects.create(organization=organization, slug="sales", name="Sales")
    set_team_members(OPERATOR, team, [teammate])
    return team


def levels(agent, member):
    return [level for level in Level if agent.allows(member, level)]


def test_only_the_owner_has_access_until_something_is_shared(agent, builder, teammate, admin):
    admin.user.is_superuser = True
    admin.user.save()
    assert levels(agent, builder) == ["run", "manage"]
    assert levels(agent, teammate) == levels(agent, admin) == []


@pytest.mark.parametrize("audience", ["teammate", "team", "organization"])
def test_a_share_gives_its_level_until_it_is_revoked(agent, builder, teammate, audience, request):
    audience = request.getfixturevalue(audience)
    share(builder, agent, audience, Level.MANAGE)
    assert levels(agent, teammate) == ["run", "manage"]
    share(builder, agent, audience, Level.RUN)
    assert levels(agent, teammate) == ["run"]
    assert [(each.audience, each.level) for each in shares_of(agent)] == [(audience, "run")]
    unshare(builder, agent, audience)
    assert levels(agent, teammate) == []


def test_leaving_or_deleting_a_team_ends_its_shares(agent, builder, teammate, team):
    share(builder, agent, team, Level.RUN)
    set_team_members(OPERATOR, team, [])
    assert levels(agent, teammate) == []
    set_team_members(OPERATOR, team, [teammate])
    delete_team(OPERATOR, team)
    assert (levels(agent, teammate), shares_of(agent)) == ([], [])


def test_a_deactivated_member_loses_even_what_they_own(agent, builder):
    stale = type(builder).objects.get(pk=builder.pk)
    change_member(OPERATOR, builder, role="member", is_active=False)
    assert levels(agent, stale) == []


def test_a_share_does_not_follow_a_person_into_another_organization(
    agent, builder, teammate, outsider
):
    share(builder, agent, teammate, Level.MANAGE)
    same_person = add_member(OPERATOR, outsider.organization, teammate.email)
    assert levels(agent, same_person) == []
    with pytest.raises(Refused):
        share(builder, agent, same_person, Level.RUN)


def test_sharing_needs_manage_and_an_admin_can_only_revoke(agent, builder, teammate, admin):
    share(builder, agent, teammate, Level.RUN)
    for actor in (teammate, admin):
        with pytest.raises(Refused):
            share(actor, agent, actor, Level.MANAGE)
    unshare(admin, agent, teammate)
    assert shares_of(agent) == []


def test_forbidden_and_missing_give_the_same_answer(agent, teammate):
    answers = set()
    for slug in (agent.slug, "missing"):
        with pytest.raises(Http404) as raised:
            access(Agent, teammate, slug=slug)
        answers.add(str(raised.value))
    assert len(answers) == 1


def test_deleting_an_object_leaves_no_share_behind(agent, builder, teammate):
    share(builder, agent, teammate, Level.RUN)
    share(builder, agent, builder.organization, Level.RUN)
    agent.delete()
    assert [model.objects.count() for model in Agent.grant_models()] == [0, 0]


def test_the_last_admin_cannot_step_down(admin):
    with pytest.raises(Refused):
        change_member(admin, admin, role="member", is_active=True)


@pytest.mark.parametrize("with_whom", ["teammate", "organization"])
def test_the_work_of_a_list_grows_no_faster_than_the_shares(builder, teammate, with_whom, request):
    def cost_with_more(count):
        for _ in range(count):
            server = listed_server(builder, "App", tools=(), shared=False)
            share(builder, server, request.getfixturevalue(with_whom), Level.RUN)
        return database_work(lambda: list(Server.objects.restrict(teammate)))

    (_, steps_with_15), (queries, steps_with_90) = cost_with_more(15), cost_with_more(75)
    assert queries == 1
    assert steps_with_90 <= 6 * steps_with_15
