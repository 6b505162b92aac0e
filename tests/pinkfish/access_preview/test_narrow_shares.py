from datetime import timedelta

import pytest
from django.urls import reverse
from django.utils import timezone

from accounts.members import set_team_members
from accounts.models import Level, Team
from accounts.sharing import share, unshare
from agents.models import Agent
from agents.versions import delete_with_versions, publish_draft, restore_version
from approvals.models import Pause
from connections.models.connection import NarrowShare
from connections.narrow_shares import accept_version, end_narrow_share, share_narrowly
from core.errors import Refused
from pinkfish.access_preview.connection_shares import through_agent
from tests.support import make
from tests.support.calls import call_tool
from tests.support.model_server import call, say


@pytest.fixture
def connection(builder, crm):
    return make.connection(builder, crm)


@pytest.fixture
def agent(builder, teammate, crm, connection):
    """Pinned to the builder's connection, which the teammate may use only through it."""
    made = make.agent(builder, crm, pin=connection)
    share_narrowly(builder, connection, teammate, through_agent(made, made.published))
    return made


@pytest.fixture
def used(model, upstream):
    """The credentials that the server receives when a member has an agent call it."""

    def run(member, agent, delegate=None, surface="chat"):
        model.reset()
        upstream.reset()
        hand_over = [call(f"agent_{delegate.slug}", {"message": "Go."})] if delegate else []
        model.script(*hand_over, call("crm_whoami"), say("Done."), say("Done."))
        assert make.chat(member, agent, surface=surface).calls().filter(name="crm_whoami").exists()
        return [each.credential for each in upstream.calls]

    return run


def edit(member, agent):
    Agent.objects.filter(pk=agent.pk).update(instructions=f"{agent.instructions} More.")
    return publish_draft(member, agent)


def test_narrow_share_works_through_its_agent_and_is_no_run_grant(
    teammate, admin, agent, connection, used
):
    assert used(teammate, agent) == ["builder-key"]
    assert used(admin, agent) == []
    assert not connection.allows(teammate)


def test_only_its_recipients_see_it_as_shared_within_limits(
    builder, teammate, connection, signed_in
):
    share_narrowly(builder, connection, builder.organization, until=timezone.now().date())
    pages = [signed_in(each).get(reverse("connections:list")).text for each in (builder, teammate)]
    assert ["within limits" in page for page in pages] == [False, True]


def test_it_works_neither_in_a_copy_nor_outside_an_agent(
    teammate, agent, crm, connection, used, upstream
):
    assert used(teammate, make.agent(teammate, crm, pin=connection, name="Copy")) == []
    assert call_tool(make.context(teammate), "crm_whoami", {}).status == "refused"
    assert upstream.calls == []


def test_delegation_from_another_agent_does_not_widen_it(teammate, agent, used):
    assert used(teammate, make.agent(teammate, agent, name="Wrapper"), delegate=agent) == []


def test_delegation_to_another_agent_works_only_once_both_are_covered(
    builder, teammate, crm, connection, used
):
    inner = make.agent(builder, crm, pin=connection, name="Inner")
    outer = make.agent(builder, inner, name="Outer")
    share_narrowly(builder, connection, teammate, through_agent(outer, outer.published))
    assert used(teammate, outer, delegate=inner) == []
    share_narrowly(builder, connection, teammate, through_agent(inner, inner.published))
    assert used(teammate, outer, delegate=inner) == ["builder-key"]


def test_editors_version_waits_for_someone_who_manages_the_connection(
    builder, teammate, agent, connection, used, signed_in
):
    share(builder, agent, teammate, Level.MANAGE)
    seen = edit(teammate, agent)
    assert used(teammate, agent) == []
    with pytest.raises(Refused, match="needs Manage"):
        accept_version(teammate, connection, through_agent(agent, seen))

    client = signed_in(builder)
    dialog = client.get(reverse("sharing:dialog", args=["connection", connection.slug]))
    assert "Version 2 of Sales Assistant waits for you to accept it" in dialog.text
    latest = edit(teammate, agent)
    accept = reverse("access:accept", args=[agent.slug, connection.slug])
    assert client.post(accept, {"version": seen.pk}).status_code == 409
    assert used(teammate, agent) == []
    assert "waits for you to accept it" not in client.post(accept, {"version": latest.pk}).text
    assert used(teammate, agent) == ["builder-key"]


def test_managers_own_publishing_is_covered_but_not_an_editors_restoring(
    builder, teammate, agent, used
):
    first = agent.published
    edit(builder, agent)
    assert used(teammate, agent) == ["builder-key"]
    restore_version(teammate, agent, first)
    assert used(teammate, agent) == []


def test_editors_preview_is_not_covered(builder, teammate, agent, used):
    share(builder, agent, teammate, Level.MANAGE)
    assert used(teammate, agent, surface="preview") == []


def test_version_is_covered_only_while_its_publisher_manages_the_connection(
    builder, teammate, admin, agent, connection, used
):
    share(builder, connection, admin, Level.MANAGE)
    edit(admin, agent)
    assert used(teammate, agent) == ["builder-key"]
    unshare(builder, connection, admin)
    assert used(teammate, agent) == []


def test_share_holds_through_its_last_day_and_no_longer(builder, teammate, crm, connection, used):
    agent, today = make.agent(builder, crm, pin=connection), timezone.now().date()
    with pytest.raises(Refused, match="passed already"):
        share_narrowly(builder, connection, teammate, until=today - timedelta(days=1))
    share_narrowly(builder, connection, teammate, until=today)
    assert used(teammate, agent) == ["builder-key"]
    NarrowShare.objects.update(until=today - timedelta(days=1))
    assert used(teammate, agent) == []


def test_share_with_a_team_follows_its_members(builder, admin, agent, connection, used):
    team = Team.objects.create(organization=builder.organization, slug="sales", name="Sales")
    share_narrowly(builder, connection, team, through_agent(agent, agent.published))
    assert used(admin, agent) == []
    set_team_members(admin, team, [admin])
    assert used(admin, agent) == ["builder-key"]


@pytest.mark.postgres
def test_recipient_can_choose_it_in_the_picker(
    builder, teammate, crm, connection, used, upstream, signed_in
):
    agent = make.agent(builder, crm)
    make.connection(teammate, crm)
    share_narrowly(builder, connection, teammate, through_agent(agent, agent.published))
    assert used(teammate, agent) == []
    pick = reverse("tools:pick_connection", args=[Pause.objects.get().pk])
    signed_in(teammate).post(pick, {"connection": connection.pk})
    make.work()
    assert [each.credential for each in upstream.calls] == ["builder-key"]


def test_it_ends_by_an_admins_revoking_or_with_its_agent(
    builder, teammate, admin, outsider, agent, connection, used
):
    for member in (teammate, outsider):
        with pytest.raises(Refused):
            end_narrow_share(member, NarrowShare.objects.get())
    end_narrow_share(admin, NarrowShare.objects.get())
    assert used(teammate, agent) == []
    share_narrowly(builder, connection, teammate, through_agent(agent, agent.published))
    delete_with_versions(builder, agent)
    assert not NarrowShare.objects.exists()


@pytest.mark.parametrize(
    ("level", "already", "error"),
    [("run", False, None), ("manage", False, "Choose Run"), ("run", True, "without limits")],
)
def test_dialog_never_takes_a_limit_that_would_not_hold(
    builder, admin, agent, connection, signed_in, level, already, error
):
    if already:
        share(builder, connection, admin, Level.RUN)
    form = {"audience": f"member:{admin.pk}", "level": level, "through": agent.published_id}
    url = reverse("sharing:shares", args=["connection", connection.slug])
    assert (error or "Only through Sales Assistant") in signed_in(builder).post(url, form).text
    assert NarrowShare.objects.filter(member=admin).exists() == (error is None)
    assert connection.allows(admin) == already


def test_dialog_refuses_a_version_that_was_replaced_and_keeps_the_limit_chosen(
    builder, admin, agent, connection, signed_in
):
    form = {"audience": f"member:{admin.pk}", "level": "run", "through": agent.published_id}
    edit(admin, agent)
    url = reverse("sharing:shares", args=["connection", connection.slug])
    shown = signed_in(builder).post(url, form).text
    assert "That agent has changed meanwhile" in shown
    assert f'value="{form["through"]}" selected' in shown
    assert not connection.allows(admin)
    assert not NarrowShare.objects.filter(member=admin).exists()


def test_a_run_that_waits_for_a_connection_goes_on_once_a_narrow_share_covers_it(
    builder, teammate, crm, connection, used, upstream
):
    agent, other = make.agent(builder, crm), make.agent(builder, crm, name="Other")
    assert used(teammate, agent) == []
    share_narrowly(builder, connection, teammate, through_agent(other, other.published))
    share_narrowly(builder, connection, teammate, through_agent(agent, None))
    assert Pause.objects.get().is_pending
    accept_version(builder, connection, through_agent(agent, agent.published))
    make.work()
    assert [each.credential for each in upstream.calls] == ["builder-key"]


def test_the_picker_says_whose_a_shared_account_is_and_stays_while_nothing_is_new(
    builder, teammate, admin, crm, connection, used
):
    make.connection(teammate, crm, name=connection.name)
    share(builder, connection, teammate, Level.RUN)
    used(teammate, make.agent(builder, crm))
    share(builder, connection, admin, Level.RUN)
    assert {each["name"] for each in Pause.objects.pending().get().details["choices"]} == {
        "builder account",
        "builder account, shared by builder@example.com",
    }
