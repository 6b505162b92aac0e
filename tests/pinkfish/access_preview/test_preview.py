import pytest
from django.db import connection as database
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from accounts.audit import OPERATOR
from accounts.change_impact import (
    impact_of,
    impact_of_deactivating,
    impact_of_deleting,
    impact_of_unsharing,
)
from accounts.members import add_member
from accounts.models import AuditEntry, Level
from accounts.sharing import share, shares_of
from agents.models import Agent
from connections.narrow_shares import share_narrowly
from connections.resolver import Use, resolve
from pinkfish.access_preview.connection_shares import through_agent
from pinkfish.access_preview.preview import broken_pins, build_previews
from tests.support import make, workflows


def table(viewer, agent, which=0):
    rows = build_previews(viewer, agent)[which].rows
    return {person: [cell.label for cell in cells] for person, cells in rows}


def broken(breakages):
    return {each.name: set(each.people) for each in breakages}


@pytest.fixture
def pinned(builder, crm):
    return make.connection(builder, crm)


def test_preview_shows_what_each_person_gets_and_names_no_private_connection(
    builder, teammate, admin, crm, pinned, signed_in
):
    make.connection(teammate, crm, name="Private one")
    make.connection(teammate, crm, name="Private two")
    agent = make.agent(builder, crm)
    assert table(builder, agent) == {
        builder: ["Their own account"],
        teammate: ["Picks an account"],
        admin: ["Asked to connect"],
    }
    shown = signed_in(builder).get(reverse("sharing:dialog", args=["agent", agent.slug])).text
    assert "Picks an account" in shown
    assert "Private" not in shown


def test_preview_warns_of_a_pin_before_it_is_published(builder, teammate, crm, pinned):
    agent = make.agent(builder, crm)
    Agent.objects.update(tools=make.selection(crm, pin=pinned).to_json())
    agent.refresh_from_db()
    assert table(builder, agent)[teammate] == ["Asked to connect"]
    assert table(builder, agent, 1)[teammate] == ["Broken pin"]


def test_one_click_shares_the_pin_with_the_agents_people_only(
    builder, teammate, admin, organization, crm, pinned, signed_in
):
    agent = make.agent(builder, crm, pin=pinned, shared=False)
    share(builder, agent, teammate, Level.MANAGE)
    assert [(pin.connection, pin.people) for pin in broken_pins(organization)] == [
        (pinned, (teammate,))
    ]
    fix = reverse("access:share_pinned", args=[agent.slug, pinned.slug])
    editors_view = signed_in(teammate).get(reverse("sharing:dialog", args=["agent", agent.slug]))
    assert "Broken pin" in editors_view.text
    assert pinned.name not in editors_view.text
    assert signed_in(teammate).post(fix).status_code == 404

    assert "Broken pin" not in signed_in(builder).post(fix).text
    assert [(each.audience, each.level) for each in shares_of(pinned)] == [(teammate, Level.RUN)]
    assert broken_pins(organization) == []


def test_narrow_fix_mends_the_pin_without_a_grant(builder, teammate, crm, pinned, signed_in):
    agent = make.agent(builder, crm, pin=pinned)
    fix = reverse("access:share_pinned", args=[agent.slug, pinned.slug])
    form = {"narrow": "yes", "version": agent.published_id}
    assert "Broken pin" not in signed_in(builder).post(fix, form).text
    answer = resolve(teammate, crm, pin=str(pinned.pk), through=str(agent.published_id))
    assert answer == Use(pinned, "pin")
    assert shares_of(pinned) == []


def test_impact_lists_agents_and_people_and_changes_nothing(
    builder, teammate, admin, organization, crm, pinned
):
    share(builder, pinned, organization, Level.RUN)
    share(builder, pinned, admin, Level.RUN)
    make.connection(teammate, crm)
    make.agent(builder, crm, pin=pinned, name="Pinned")
    make.agent(builder, crm, name="Default")
    make.agent(teammate, crm, pin=pinned, name="Secret", shared=False)
    entries = AuditEntry.objects.count()

    assert broken(impact_of_unsharing(builder, pinned, organization)) == {
        "Pinned": {teammate},
        None: {teammate},
        pinned.name: {teammate},
    }
    assert impact_of_unsharing(builder, pinned, admin) == []
    deleting = broken(impact_of_deleting(builder, pinned))
    assert deleting["Pinned"] == {builder, teammate, admin}
    assert deleting["Default"] == {builder, admin}
    assert broken(impact_of_deactivating(admin, builder))["Secret"] == {teammate}

    assert AuditEntry.objects.count() == entries
    assert resolve(teammate, crm, pin=str(pinned.pk)) == Use(pinned, "pin")


def test_preview_and_impact_take_no_more_queries_for_more_people_and_agents(
    builder, organization, crm, pinned
):
    agent = make.agent(builder, crm, pin=pinned)

    def count():
        with CaptureQueriesContext(database) as queries:
            build_previews(builder, agent)
            impact_of_deleting(builder, pinned)
        return len(queries)

    count()
    few = count()
    for number in range(10):
        member = add_member(OPERATOR, organization, f"member{number}@example.com")
        make.connection(member, crm)
        make.agent(builder, crm, pin=pinned, name=f"Agent {number}")
    assert count() == few


def test_preview_and_impact_follow_delegation(builder, teammate, crm, pinned, signed_in):
    inner = make.agent(builder, crm, pin=pinned, name="Inner")
    outer = make.agent(builder, inner, name="Outer")
    share_narrowly(builder, pinned, teammate, through_agent(inner, inner.published))
    assert build_previews(builder, outer)[0].columns == ["Inner", "CRM in Inner"]
    assert table(builder, inner)[teammate] == ["Pinned account"]
    assert table(builder, outer)[teammate] == ["Can run it", "Broken pin"]

    lent = share_narrowly(builder, pinned, teammate, through_agent(outer, outer.published))
    assert table(builder, outer)[teammate] == ["Can run it", "Pinned account"]
    assert broken(impact_of(builder, lent.delete)) == {"Outer": {teammate}}
    assert broken(impact_of_deleting(builder, pinned))["Outer"] == {builder, teammate}
    Agent.objects.filter(pk=inner.pk).update(enabled=False)
    assert table(builder, outer)[teammate] == ["Switched off"]


def test_preview_does_not_look_inside_an_agent_that_the_viewer_cannot_run(
    builder, teammate, crm, pinned
):
    outer = make.agent(builder, make.agent(builder, crm, pin=pinned, name="Inner", shared=False))
    assert build_previews(teammate, outer)[0].columns == ["One not shared with you"]


def test_a_workflow_has_the_preview_and_its_one_click(builder, teammate, pinned, signed_in):
    workflow = workflows.workflow(builder, workflows.WHOAMI, pin=pinned)
    assert table(builder, workflow)[teammate] == ["Broken pin"]
    assert broken(impact_of_deleting(builder, pinned))["New lead"] == {builder}
    fix = reverse("access:share_pinned_in_workflow", args=[workflow.slug, pinned.slug])
    dialog = reverse("sharing:dialog", args=["workflow", workflow.slug])
    assert fix in signed_in(builder).get(dialog).text
    assert signed_in(teammate).post(fix).status_code == 404
    assert "Broken pin" not in signed_in(builder).post(fix).text
