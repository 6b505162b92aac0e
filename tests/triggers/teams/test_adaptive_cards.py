"""Approvals, questions and connections, as Adaptive Cards."""

import json

import pytest

from approvals.models import Pause
from approvals.pauses import approve
from connections.actions import connect_with_key
from tests.support import make
from tests.support.chat_apps import work
from tests.support.model_server import call, say
from tests.support.teams import GROUP_CHAT, buttons, chat_with, words
from triggers.chat_apps.models import Post

NOT_YOURS = "This is not yours to decide."
DONE = "<p>Done.</p>"


@pytest.fixture
def agent(builder, crm, model):
    return make.agent(builder, crm)


@pytest.fixture
def deleting(crm, agent, model, account):
    model.script(call("crm_delete_contact", {"id": "7"}), say("Done."))
    return crm.tools.get(name="delete_contact")


def received(upstream):
    return [each.credential for each in upstream.calls]


@pytest.mark.usefixtures("shared", "account")
def test_card_says_why_a_destination_is_in_doubt(teams, model):
    sending = call("crm_delete_contact", {"id": "7", "notify": "x@evil.example"})
    model.script(call("crm_whoami"), sending)
    teams.say("builder", "Delete 7")
    assert "“x@evil.example” is not in a person’s message" in words(teams.posted()[-1])


@pytest.mark.usefixtures("shared", "deleting")
class TestApprovals:
    @pytest.mark.parametrize("action", ["approve", "reject"])
    def test_card_links_to_pinkfish_since_a_click_cannot_be_verified(self, teams, upstream, action):
        teams.say("builder", "Delete 7", GROUP_CHAT)
        card, pause = teams.posted()[1], Pause.objects.get()
        assert '"id": "7"' in words(card) and list(buttons(card)) == ["Open in Pinkfish"]
        assert buttons(card)["Open in Pinkfish"]["url"].endswith(f"/approvals/{pause.pk}/")
        click = {"post": str(Post.objects.get(pause=pause).pk), "action": action}
        teams.say("builder", "", GROUP_CHAT, value=click)
        assert teams.texts(chat_with("builder"))[0].startswith("Decide this in Pinkfish: http")
        assert (Pause.objects.get().is_pending, received(upstream)) == (True, [])

    def test_card_updates_when_it_is_decided_in_pinkfish(self, teams, builder):
        teams.say("builder", "Delete 7")
        approve(builder, Pause.objects.get())
        work()
        card, reply = teams.posted()
        assert ("Approved by" in words(card), buttons(card), words(reply)) == (True, {}, DONE)

    @pytest.mark.parametrize("known_from", ["the conversation", "an earlier chat"])
    def test_named_approver_gets_the_card_directly(
        self, teams, deleting, teammate, upstream, known_from
    ):
        deleting.approvers.add(teammate)
        if known_from == "an earlier chat":
            teams.rosters[GROUP_CHAT].remove("teammate")
            teams.say("teammate", "switch agent")
        teams.say("builder", "Delete 7", GROUP_CHAT)
        assert "Open in Pinkfish" in buttons(teams.posted(chat_with("teammate"))[-1])
        approve(teammate, Pause.objects.get())
        work()
        assert received(upstream) == ["builder-key"]
        assert "Approved by teammate@example.com." in teams.texts(GROUP_CHAT)[1]

    def test_call_that_teams_cannot_show_in_full_is_decided_in_pinkfish(self, teams, model):
        model.reset()
        model.script(call("crm_delete_contact", {"id": "7" * 45_000}))
        teams.say("builder", "Delete")
        assert list(buttons(teams.posted()[0])) == ["Open in Pinkfish"]


@pytest.mark.usefixtures("dedicated", "deleting")
class TestApprovalsOnADedicatedBot:
    def test_only_the_owner_approves_and_the_card_then_says_so(self, teams, upstream):
        teams.say("builder", "Delete 7", GROUP_CHAT)
        [card] = teams.posted()
        teams.not_installed_by.append("visitor")
        for name, told_in in (("admin", chat_with("admin")), ("visitor", GROUP_CHAT)):
            teams.click(name, card, "Approve")
            assert teams.texts(told_in)[-1] == NOT_YOURS
        assert received(upstream) == []
        teams.click("builder", card, "Approve")
        assert (received(upstream), teams.texts(GROUP_CHAT)[2:]) == (["builder-key"], [DONE])
        assert "Approved by builder@example.com." in words(card) and not buttons(card)

    def test_rejection_carries_its_reason(self, teams, upstream):
        teams.say("builder", "Delete 7")
        teams.click("builder", teams.posted()[0], "Reject", {"Reason": "Wrong one"})
        assert (Pause.objects.get().reason, received(upstream)) == ("Wrong one", [])


def test_anyone_decides_a_public_approval(teams, dedicated, deleting, upstream):
    deleting.approval = "public"
    deleting.save()
    teams.say("visitor", "Delete 7")
    assert "/approve/" not in json.dumps(teams.posted())
    teams.click("visitor", teams.posted()[0], "Approve")
    assert received(upstream) == ["builder-key"]
    assert Pause.objects.get().decided_by == "visitor@example.com (in Teams)"


@pytest.mark.usefixtures("dedicated")
class TestQuestions:
    @pytest.fixture
    def ask(self, teams, model):
        def asked(question="Which?", **details):
            model.script(call("chat_ask", {"question": question, **details}), say("Done."))
            teams.say("visitor", "Hello", GROUP_CHAT)
            return teams.posted()[0]

        return asked

    def test_only_the_participant_who_was_asked_chooses(self, teams, ask):
        card = ask(options=["West", "East"])
        teams.click("teammate", card, "Continue", {"Choose an option": "West"})
        teams.click("visitor", card, "Continue", {"Choose an option": "East"})
        assert (Pause.objects.get().answer, teams.texts()[1:]) == ("East", [NOT_YOURS, DONE])

    def test_form_is_checked_and_gives_typed_values(self, teams, ask):
        properties = {
            "seats": {"type": "integer"},
            "plan": {"enum": ["free", "paid"], "default": "paid"},
            "regions": {"type": "array", "items": {"enum": ["EU", "US", "APAC"]}},
            "urgent": {"type": "boolean"},
            "signed": {"type": "boolean"},
            "note": {"type": "string", "description": "Anything else"},
        }
        card = ask(form={"properties": properties, "required": ["seats", "urgent", "signed"]})
        teams.click("visitor", card, "Continue", {"Seats": "many"})
        assert teams.texts(chat_with("visitor")) == ["Seats: Enter a number."]
        filled = {"Seats": "3", "Regions": ["EU", "APAC"], "Urgent": True, "Note": "a,b"}
        teams.click("visitor", card, "Continue", filled)
        typed = {"seats": 3, "plan": "paid", "regions": ["EU", "APAC"], "note": "a,b"}
        assert Pause.objects.get().answer == typed | {"urgent": True, "signed": False}

    def test_question_can_be_declined_with_no_answer(self, teams, ask):
        card = ask(options=["West", "East"])
        teams.click("visitor", card, "Decline")
        assert "Declined by visitor@example.com (in Teams)." in words(card)

    def test_a_models_words_on_a_card_stay_text(self, ask):
        card = ask("**Now**, {{DATE(2026-01-01T00:00:00Z)}}?", options=["[a](https://x)", "b"])
        sent = json.dumps(card)
        assert "**Now**" in words(card)
        assert [each for each in ('"TextBlock"', "{{DATE", "](") if each in sent] == []


def test_dedicated_bot_asks_its_owner_to_connect_not_the_participant(teams, dedicated, model):
    teams.say("builder", "new chat")
    model.script(call("crm_whoami"))
    teams.say("visitor", "Who am I?")
    assert [buttons(each) for each in teams.posted(chat_with("visitor"))] == [{}]
    assert list(buttons(teams.posted(chat_with("builder"))[-1])) == ["Connect", "Not now"]


@pytest.mark.usefixtures("shared", "agent")
class TestConnections:
    @pytest.fixture(autouse=True)
    def script(self, model):
        model.script(call("crm_whoami"), say("Done."))

    def test_connection_required_goes_privately_to_the_run_as_member(
        self, teams, teammate, crm, upstream
    ):
        teams.say("teammate", "Who am I?", GROUP_CHAT)
        [card] = teams.posted(chat_with("teammate"))
        assert words(card).startswith("Connection Required")
        assert buttons(card)["Connect"]["type"] == "Action.OpenUrl"
        assert "CRM" not in "".join(teams.texts(GROUP_CHAT))
        connect_with_key(teammate, crm, "teammate-key")
        work()
        assert (received(upstream), teams.texts(GROUP_CHAT)[-1]) == (["teammate-key"], DONE)
        assert "Connected" in words(card) and not buttons(card)

    def test_private_card_that_teams_refuses_is_a_link_in_the_group(self, teams):
        teams.not_installed_by.append("teammate")
        teams.say("teammate", "Who am I?", GROUP_CHAT)
        assert f'/approvals/{Pause.objects.get().pk}/">Open in Pinkfish' in teams.texts()[-1]
        assert "CRM" not in "".join(teams.texts())

    def test_picker_is_in_pinkfish(self, teams, builder, crm, account):
        make.connection(builder, crm, "service-key")
        teams.say("builder", "Who am I?")
        assert list(buttons(teams.posted()[0])) == ["Open in Pinkfish"]


def test_dedicated_bots_picker_chooses_the_credential(
    teams, dedicated, builder, crm, upstream, model
):
    model.script(call("crm_whoami"), say("Done."))
    make.connection(builder, crm, "builder-key")
    make.connection(builder, crm, "service-key")
    teams.say("builder", "Who am I?")
    teams.click("builder", teams.posted()[0], "Continue", {"Connection": "service account"})
    assert received(upstream) == ["service-key"]
