import pytest

from accounts.hand_over import hand_over, handed_over
from accounts.members import change_member
from accounts.models import AuditEntry, Level
from core.errors import Refused
from pinkfish.console.base import admin_url
from tests.support import make, triggers


def test_an_admin_sets_a_role_but_never_an_address(console, builder):
    console.post(admin_url(builder), {"role": "admin", "address": "a@example.com", "user": 1})
    builder.refresh_from_db()
    assert (builder.role, builder.email) == ("admin", "builder@example.com")
    assert AuditEntry.objects.first().action == "member.changed"


def test_the_last_admin_is_told_why_they_must_stay(console, admin):
    assert "needs an admin" in console.post(admin_url(admin), {"role": "member"}).text
    assert "needs an admin" in console.post(admin_url(admin, "deactivate"), follow=True).text
    admin.refresh_from_db()
    assert admin.is_admin and admin.is_active


def test_deactivating_lists_the_impact_and_then_offers_the_hand_over(
    console, builder, teammate, crm
):
    connection = make.connection(builder, crm)
    agent = make.agent(builder, crm, pin=connection)
    assert "Sales Assistant" in console.get(admin_url(builder, "deactivate")).text
    assert agent.allows(builder)
    hand_over_url = console.post(admin_url(builder, "deactivate")).url
    assert not agent.allows(builder)
    assert str(connection.pk) not in console.get(hand_over_url).text
    console.post(hand_over_url, {"chosen": [agent.pk], "new_owner": teammate.pk})
    assert agent.allows(teammate, Level.MANAGE) and not crm.allows(teammate, Level.MANAGE)


def test_everything_is_handed_over_at_once_and_channels_pause_without_their_keys(
    console, builder, teammate
):
    channel = triggers.trigger(builder, "agent_api", make.agent(builder))
    url = console.post(admin_url(builder, "deactivate")).url
    console.post(url, console.get(url).context["form"].initial | {"new_owner": teammate.pk})
    channel.refresh_from_db()
    assert (channel.owner, channel.agent.owner) == (teammate, teammate)
    assert (channel.state, channel.key_hash) == ("paused", "")


def test_only_an_admin_hands_over_and_only_from_a_leaver(admin, builder, teammate, outsider, crm):
    agent, connection, heard = make.agent(builder), make.connection(builder, crm), []

    def listen(target, former_owner, **_):
        heard.append((target, former_owner))

    handed_over.connect(listen)
    with pytest.raises(Refused, match="deactivated"):
        hand_over(admin, agent, admin)
    change_member(admin, builder, role="member", is_active=False)
    for actor, target, new_owner in [
        (teammate, agent, teammate),
        (outsider, agent, teammate),
        (admin, agent, outsider),
        (admin, connection, teammate),
    ]:
        with pytest.raises(Refused):
            hand_over(actor, target, new_owner)
    hand_over(admin, agent, teammate)
    assert heard == [(agent, builder)]


def test_a_team_takes_members_of_its_own_organization_and_groups(console, builder, outsider):
    console.post("/admin/teams/add/", {"name": "Sales", "people": [outsider.pk]})
    assert not builder.organization.teams.exists()
    console.post("/admin/teams/add/", {"name": "Sales", "people": [builder.pk], "groups": "a\r\nb"})
    team = builder.organization.teams.get()
    assert (list(team.members()), team.claims.count()) == ([builder], 2)
    assert "Sales" in console.get(admin_url(builder)).text
    console.post(admin_url(team, "delete"))
    assert not builder.organization.teams.exists()


def test_an_invitation_can_be_copied_mailed_and_revoked(console, client, organization, mailoutbox):
    data = {"email": "New@Example.com", "role": "member"}
    link = console.post("/admin/invitations/add/", data, follow=True).context["link"]
    invitation = organization.invitations.get()
    assert "new@example.com" in client.get(link).text
    console.post(admin_url(invitation, "mail"))
    assert [each.to for each in mailoutbox] == [["new@example.com"]]
    console.post(admin_url(invitation, "revoke"))
    assert "new@example.com" not in client.get(link).text


def test_a_member_who_cannot_sign_in_yet_gets_a_link(console, builder):
    assert "Copy link" in console.post(admin_url(builder, "invite"), follow=True).text


def test_a_domain_waits_for_the_operator(console):
    page = console.post("/admin/domains/add/", {"name": "@Example.COM"}, follow=True)
    assert "pinkfish domain example.com --organization acme" in page.text
