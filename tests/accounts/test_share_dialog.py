import pytest
from django.urls import reverse

from accounts.members import set_team_members
from accounts.models import Level, Team
from accounts.sharing import share
from tests.support import make


@pytest.fixture(params=["agent", "server", "connection"])
def target(request, builder, organization, crm):
    if request.param == "server":
        crm.group_grants.all().delete()
        return crm
    if request.param == "agent":
        return make.agent(builder, shared=False)
    return make.connection(builder, crm)


def url(route, target):
    return reverse(f"sharing:{route}", args=[target._meta.model_name, target.slug])


def test_dialog_shares_changes_the_level_and_warns_before_removing(
    target, builder, teammate, organization, signed_in
):
    team = Team.objects.create(organization=organization, slug="sales", name="Sales")
    set_team_members(builder, team, [teammate])
    client, audience = signed_in(builder), {"audience": f"team:{team.pk}"}

    client.post(url("shares", target), audience | {"level": "run"})
    assert target.allows(teammate)
    assert not target.allows(teammate, Level.MANAGE)
    client.post(url("change", target), audience | {"level": "manage"})
    assert target.allows(teammate, Level.MANAGE)

    assert "for teammate@example.com" in client.post(url("remove", target), audience).text
    assert target.allows(teammate)
    client.post(url("remove", target), audience | {"confirmed": "yes"})
    assert not target.allows(teammate)


def test_sharing_needs_manage_even_of_an_admin(target, builder, admin, outsider, signed_in):
    share(builder, target, admin, Level.RUN)
    form = {"audience": f"member:{admin.pk}", "level": "manage"}
    for member in (admin, outsider):
        client = signed_in(member)
        for route in ("dialog", "shares", "change", "remove"):
            assert client.post(url(route, target), form).status_code == 404


def test_someone_of_another_organization_cannot_be_chosen(crm, builder, outsider, signed_in):
    form = {"audience": f"member:{outsider.pk}", "level": "run"}
    shown = signed_in(builder).post(url("shares", crm), form).text
    assert "Select a valid choice" in shown
    assert outsider.email not in shown
    assert not crm.user_grants.exists()
