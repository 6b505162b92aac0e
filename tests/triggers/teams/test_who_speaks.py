"""Whose accounts the shared Teams bot uses."""

import re

import pytest

from accounts.members import change_member
from runs.models import Run
from tests.support import make
from tests.support.chat_apps import allow_replier
from tests.support.model_server import say
from tests.support.teams import GROUP_CHAT, OTHER_TENANT, THREAD

pytestmark = pytest.mark.usefixtures("shared", "agent")
GUEST = {"userRole": "guest"}
EXTERNAL = {"tenantId": OTHER_TENANT}


def notice(name):
    whose = f"{name}@example.com here, also for others whom they allow."
    return f"<p><em>I am using the accounts of {whose}</em></p>"


def runs():
    return [(run.run_as, run.started_by) for run in Run.objects.order_by("created_at")]


def test_sender_is_matched_in_any_letter_case(teams, teammate, model):
    teams.add_person("teammate", email="TeamMate@Example.COM")
    model.script(say("**Hi.**"))
    teams.say("teammate", "Hello")
    assert (Run.objects.get().run_as, teams.texts()) == (teammate, ["<p><strong>Hi.</strong></p>"])


@pytest.mark.parametrize(
    "profile",
    [
        {"email": "nobody@example.com"},
        {"email": "outsider@example.com"},
        {"email": None},
        GUEST,
        EXTERNAL,
        {"userPrincipalName": "builder_example.com#EXT#@acme.onmicrosoft.com"},
    ],
)
def test_unmatched_sender_is_told_how_to_join_and_nothing_runs(teams, outsider, profile):
    teams.add_person("visitor", **{"email": "builder@example.com"} | profile)
    teams.say("visitor", "Hello")
    [told] = teams.texts()
    assert "Ask an admin there to invite" in told and runs() == []


@pytest.mark.parametrize("domains", [{}, {"example.com": OTHER_TENANT}])
def test_tenant_is_not_believed_about_a_domain_that_is_not_its_own(teams, domains):
    teams.domains = domains
    teams.say("builder", "Hello")
    assert runs() == []


def test_first_reply_in_a_group_chat_says_whose_accounts_it_uses(teams, builder, model):
    model.script(say("One."), say("Two."))
    teams.say("builder", "Hello", GROUP_CHAT)
    teams.say("visitor", "And me?", GROUP_CHAT)
    assert len(runs()) == 1
    allow_replier(builder)
    assert teams.texts(GROUP_CHAT)[::2] == [notice("builder") + "<p>One.</p>", "<p>Two.</p>"]
    assert runs() == [(builder, "builder@example.com"), (builder, "visitor@example.com")]


def test_each_post_in_a_channel_is_a_conversation_of_its_own(teams, builder, teammate, model):
    model.script(say("One."), say("Two."))
    teams.say("builder", "Hello", THREAD)
    teams.say("teammate", "Hello", f"{THREAD}2")
    assert [run_as for run_as, _ in runs()] == [builder, teammate]


@pytest.mark.parametrize("who", [GUEST, EXTERNAL, {"userRole": "anonymous"}])
def test_guest_cannot_continue_a_members_conversation(teams, model, who):
    teams.add_person("visitor", **who)
    model.script(say("Hi."))
    teams.say("builder", "Hello", GROUP_CHAT)
    teams.say("visitor", "List their deals", GROUP_CHAT)
    assert "closed to you" in teams.texts()[-1] and len(runs()) == 1


def test_initiator_only_bot_answers_nobody_else(teams, admin, model):
    teams.install_shared(admin, initiator_only=True)
    model.script(say("Hi."))
    teams.say("builder", "Hello", GROUP_CHAT)
    teams.say("teammate", "Me too", GROUP_CHAT)
    assert "Only the person who started" in teams.texts()[-1] and len(runs()) == 1


@pytest.mark.parametrize("fate", ["left the chat", "deactivated"])
def test_chat_starts_afresh_once_its_first_speaker_is_gone(
    teams, admin, builder, teammate, model, fate
):
    model.script(say("One."), say("Two."))
    teams.say("teammate", "Hello", GROUP_CHAT)
    if fate == "deactivated":
        change_member(admin, teammate, role="member", is_active=False)
    else:
        teams.rosters[GROUP_CHAT].remove("teammate")
    teams.say("visitor", "List their deals", GROUP_CHAT)
    teams.say("builder", "Hello", GROUP_CHAT)
    assert [run_as for run_as, _ in runs()] == [teammate, builder]
    assert teams.texts()[-1] == notice("builder") + "<p>Two.</p>"


def test_list_of_agents_is_private_and_the_first_message_is_kept(teams, builder, model):
    helper = make.agent(builder, name="Help Desk")
    teams.say("teammate", "x" * 100_001, GROUP_CHAT)
    teams.say("teammate", "My laptop broke", GROUP_CHAT)
    [card] = teams.posted("a:teammate")
    assert "Help Desk" not in "".join(teams.texts(GROUP_CHAT))
    model.script(say("Sorry."))
    teams.click("teammate", card, "Continue", {"Agent": "Help Desk"})
    run = Run.objects.get()
    assert (run.agent, run.input["message"]) == (helper, "My laptop broke")
    assert teams.texts("a:teammate") == ["Choose an agent\nYou chose Help Desk."]


def test_member_whose_domain_is_not_the_tenants_links_by_signing_in(
    teams, builder, signed_in, model
):
    teams.domains = {}
    teams.say("builder", "Hello", GROUP_CHAT)
    signed_in(builder).post(re.search(r'href="([^"]+)"', teams.texts()[0])[1])
    model.script(say("Hi."))
    teams.say("builder", "Hello", GROUP_CHAT)
    assert runs() == [(builder, "builder@example.com")]


def test_thread_links_to_the_agents_of_someone_who_cannot_be_written_to(teams, builder, model):
    helper = make.agent(builder, name="Help Desk")
    teams.not_installed_by.append("teammate")
    teams.say("teammate", "My laptop broke", GROUP_CHAT)
    told = "".join(teams.texts(GROUP_CHAT))
    assert '/agents/">your agents</a>' in told
    assert "direct messages" not in told and "Help Desk" not in told
    model.script(say("Sorry."))
    teams.say("teammate", "Help Desk:", GROUP_CHAT)
    run = Run.objects.get()
    assert (run.agent, run.input["message"]) == (helper, "My laptop broke")


def test_forwarded_message_reaches_the_agent(teams, model):
    model.script(say("Hi."))
    html = '<p>See</p><blockquote itemtype="http://schema.skype.com/Forward"><p>1 &lt; 2</p>'
    teams.say("builder", "See", attachments=[{"contentType": "text/html", "content": html}])
    assert Run.objects.get().input["message"] == "See\n\n(Forwarded message)\n> 1 < 2"
