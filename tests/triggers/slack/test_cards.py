"""Approvals, questions and connections, as Block Kit."""

import json

import pytest
from django.utils import timezone

from approvals.models import Pause
from approvals.pauses import approve, expire_overdue
from connections.actions import connect_with_key
from runs.models import Run
from tests.support import make
from tests.support.chat_apps import work
from tests.support.model_server import call, say
from tests.support.slack import CHANNEL, WITH_SOCKET, buttons, words

NOT_YOURS = "This is not yours to decide."


@pytest.fixture
def deleting(crm, crm_agent, model, account):
    model.script(call("crm_delete_contact", {"id": "7"}), say("Done."))
    return crm.tools.get(name="delete_contact")


def received(upstream):
    return [each.credential for each in upstream.calls]


@pytest.mark.usefixtures("shared", "deleting")
class TestApprovalOnTheSharedBot:
    def test_only_the_run_as_member_approves_and_the_card_then_says_so(self, slack, upstream):
        slack.mention("builder", "Delete 7")
        notice, card = slack.posted()
        assert "accounts of builder@example.com" in words(notice) and '"id": "7"' in words(card)
        for name in ("teammate", "admin", "visitor"):
            slack.click(name, card, "Approve")
        assert [text for _, text in slack.ephemerals] == [NOT_YOURS] * 3
        assert received(upstream) == []
        slack.click("builder", card, "Approve")
        assert received(upstream) == ["builder-key"]
        assert "Approved by builder@example.com." in words(card) and not buttons(card)
        assert slack.texts()[2:] == ["Done."]

    def test_a_tool_allowed_for_the_chat_does_not_ask_there_again(self, slack, model, upstream):
        slack.say("builder", "Delete 7")
        [card] = slack.posted()
        slack.click("builder", card, "Allow this tool for this chat")
        assert "allowed for this chat" in words(card)
        model.script(call("crm_delete_contact", {"id": "8"}), say("Done."))
        slack.say("builder", "Delete 8")
        assert received(upstream) == ["builder-key"] * 2

    def test_the_card_says_when_an_approved_call_did_not_run(self, slack, crm):
        slack.say("builder", "Delete 7")
        [card] = slack.posted()
        crm.tools.update(enabled=False)
        slack.click("builder", card, "Approve")
        assert "The call did not run. An admin has switched the tool off." in words(card)

    def test_rejection_carries_its_reason_and_a_late_click_changes_nothing(self, slack, upstream):
        slack.say("builder", "Delete 7")
        [card] = slack.posted()
        before = dict(card)
        slack.click("builder", card, "Reject", {"Reason": "Wrong one"})
        slack.click("builder", before, "Approve")
        assert (Pause.objects.get().reason, received(upstream)) == ("Wrong one", [])
        assert "no longer pending" in slack.ephemerals[0][1]

    @pytest.mark.parametrize("outcome", ["Approved by builder", "Expired", "Cancelled"])
    def test_card_updates_however_it_was_settled(self, slack, builder, outcome):
        slack.say("builder", "Delete 7")
        if outcome == "Cancelled":
            slack.say("builder", "Never mind")
        elif outcome == "Expired":
            Pause.objects.update(expires_at=timezone.now())
            expire_overdue()
        else:
            approve(builder, Pause.objects.get())
        work()
        card, reply = slack.posted()
        assert (outcome in words(card), buttons(card), words(reply)) == (True, {}, "Done.")

    def test_named_approver_gets_the_card_directly_and_the_asker_cannot_use_it(
        self, slack, deleting, teammate, upstream
    ):
        deleting.approvers.add(teammate)
        slack.say("builder", "Delete 7")
        [note], [card] = slack.posted("DUBUILDER"), slack.posted("DUTEAMMATE")
        assert "Waiting for teammate@example.com" in words(note) and not buttons(note)
        slack.click("builder", card, "Approve")
        assert received(upstream) == []
        slack.click("teammate", card, "Approve")
        assert received(upstream) == ["builder-key"]
        assert "Approved by teammate@example.com." in words(note)

    def test_hidden_characters_are_spelled_out_and_markup_stays_text(self, slack, model):
        model.reset()
        model.script(call("crm_delete_contact", {"id": "7\u202e<!channel>"}))
        slack.say("builder", "Delete")
        [card] = slack.posted()
        assert "7[U+202E]<!channel>" in words(card)
        assert "mrkdwn" not in json.dumps(card) and "<" not in card["text"]

    @pytest.mark.parametrize("length", [9000, 1])
    def test_call_that_slack_cannot_show_in_full_is_decided_in_pinkfish(self, slack, model, length):
        model.reset()
        model.script(call("crm_delete_contact", {"id": "7" * length}))
        if length == 1:
            slack.fail("chat.postMessage", error="invalid_blocks")
        slack.say("builder", "Delete")
        [(label, button)] = buttons(slack.posted()[0]).items()
        assert label == "Open in Pinkfish"
        assert button["url"].endswith(f"/approvals/{Pause.objects.get().pk}/")


class TestSharedBotOverHttp:
    """Whoever has the signing secret can sign a click, and none can be read back."""

    @pytest.fixture(autouse=True)
    def bot(self, slack, admin):
        slack.install_shared(admin)

    def sign_click(self, slack, card, action, values=None):
        click = slack.press("builder", card, next(iter(buttons(card))))
        post = card["metadata"]["event_payload"]["id"]
        click["actions"][0] |= {"action_id": action, "value": post}
        click["state"]["values"] = {k: {"value": {"value": v}} for k, v in (values or {}).items()}
        assert slack.deliver(click).status_code == 200
        work()

    @pytest.mark.parametrize("approval", ["required", "public"])
    def test_approval_links_to_pinkfish_and_no_click_decides(
        self, slack, deleting, builder, upstream, signed_in, approval
    ):
        deleting.approval = approval
        deleting.save()
        slack.say("builder", "Delete 7")
        [card] = slack.posted()
        [(label, link)] = buttons(card).items()
        assert label == "Open in Pinkfish" and '"id": "7"' in words(card)
        for action in ("approve", "reject"):
            self.sign_click(slack, card, action)
        assert slack.ephemerals == [("UBUILDER", f"Decide this in Pinkfish: {link['url']}")] * 2
        assert (Pause.objects.get().is_pending, received(upstream)) == (True, [])
        signed_in(builder).post(f"{link['url']}approve/")
        work()
        assert (received(upstream), slack.texts()[-1]) == (["builder-key"], "Done.")

    def test_an_app_token_does_not_make_a_signed_click_count(self, slack, admin, deleting):
        slack.install_shared(admin, WITH_SOCKET)
        slack.say("builder", "Delete 7")
        self.sign_click(slack, slack.posted()[0], "approve")
        assert Pause.objects.get().is_pending

    def test_question_is_answered_by_typing(self, slack, agent, model):
        model.script(call("chat_ask", {"question": "Which?", "options": ["East"]}), say("Thanks."))
        slack.say("builder", "Hello")
        [card] = slack.posted()
        assert "East" in words(card) and "Or reply with one of these." in words(card)
        self.sign_click(slack, card, "continue", {"field0": "0"})
        assert Pause.objects.get().is_pending
        slack.say("builder", "east")
        assert Pause.objects.get().answer == "East"

    def test_agent_is_chosen_by_typing(self, slack, agent, builder, model):
        helper = make.agent(builder, name="Help Desk")
        slack.say("builder", "It broke")
        [card] = slack.posted()
        assert "Help Desk" in words(card)
        self.sign_click(slack, card, "continue", {"choice": "0"})
        assert not Run.objects.exists()
        model.script(say("Sorry."))
        slack.say("builder", "Help Desk:")
        run = Run.objects.get()
        assert (run.agent, run.input["message"]) == (helper, "It broke")

    def test_no_click_picks_a_connection(self, slack, crm_agent, builder, crm, account, model):
        make.connection(builder, crm, "service-key")
        model.script(call("crm_whoami"))
        slack.say("builder", "Who am I?")
        self.sign_click(slack, slack.posted()[0], "continue", {"choice": "0"})
        assert Pause.objects.get().is_pending


class TestApprovalOnADedicatedBot:
    @pytest.fixture(autouse=True)
    def bot(self, slack, builder, crm_agent, deleting):
        slack.install_dedicated(builder, crm_agent)

    def test_participant_never_approves_with_the_owners_authority(self, slack, upstream):
        slack.add_user("impostor", "builder@example.com", team_id="T0PARTNER")
        slack.mention("visitor", "Delete 7")
        [card], [owners_card] = slack.posted(CHANNEL), slack.posted("DUBUILDER")
        slack.click("visitor", card, "Approve")
        slack.click("impostor", card, "Approve")
        assert (received(upstream), len(slack.ephemerals)) == ([], 2)
        slack.click("builder", owners_card, "Approve")
        assert (received(upstream), slack.texts(CHANNEL)[-1]) == (["builder-key"], "Done.")

    def test_anyone_decides_a_public_approval_but_never_sees_its_link(
        self, slack, deleting, upstream
    ):
        deleting.approval = "public"
        deleting.save()
        slack.say("visitor", "Delete 7")
        assert "/approve/" not in json.dumps(slack.posted())
        slack.click("visitor", slack.posted("DUVISITOR")[0], "Approve")
        assert received(upstream) == ["builder-key"]
        assert Pause.objects.get().decided_by == "visitor@example.com (in Slack)"

    def test_a_public_approval_by_others_is_not_for_the_person_who_asked(
        self, slack, deleting, teammate, upstream
    ):
        deleting.approval, deleting.by_others = "public", True
        deleting.save()
        deleting.approvers.add(teammate)
        slack.say("visitor", "Delete 7")
        [note] = slack.posted("DUVISITOR")
        assert "Approve" not in buttons(note)
        [link] = slack.posted("DUTEAMMATE")
        click = slack.press("visitor", link, "Open in Pinkfish")
        post = note["metadata"]["event_payload"]["id"]
        click["actions"][0] |= {"action_id": "approve", "value": post}
        slack.deliver(click)
        work()
        assert Pause.objects.get().is_pending and received(upstream) == []

    def test_owner_cannot_sign_a_named_approvers_click(self, slack, deleting, teammate, upstream):
        deleting.approvers.add(teammate)
        slack.say("builder", "Delete 7")
        [link] = slack.posted("DUTEAMMATE")
        assert list(buttons(link)) == ["Open in Pinkfish"]
        click = slack.press("teammate", link, "Open in Pinkfish")
        click["actions"][0] |= {
            "action_id": "approve",
            "value": link["metadata"]["event_payload"]["id"],
        }
        slack.deliver(click)
        work()
        assert slack.ephemerals == [("UTEAMMATE", "Decide this in Pinkfish.")]
        assert received(upstream) == []


@pytest.mark.usefixtures("dedicated")
class TestQuestions:
    @pytest.fixture
    def ask(self, slack, model):
        def asked(**details):
            model.script(call("chat_ask", {"question": "Which?", **details}), say("Thanks."))
            slack.mention("visitor", "Hello")
            return slack.posted()[0]

        return asked

    def test_only_the_participant_who_was_asked_chooses_an_option(self, slack, ask):
        card = ask(options=["West", "East"])
        slack.click("teammate", card, "Continue", {"Choose an option": "West"})
        assert slack.ephemerals == [("UTEAMMATE", NOT_YOURS)]
        slack.click("visitor", card, "Continue", {"Choose an option": "East"})
        assert (Pause.objects.get().answer, slack.texts()[-1]) == ("East", "Thanks.")
        assert "East" in words(card) and not buttons(card)

    def test_free_text_is_typed_on_the_card(self, slack, ask):
        slack.click("visitor", ask(), "Continue", {"Your answer": "Tomorrow"})
        assert Pause.objects.get().answer == "Tomorrow"

    @pytest.mark.parametrize(("details", "answer"), [({}, "east"), ({"options": ["East"]}, "East")])
    def test_reply_in_the_thread_answers_too(self, slack, ask, details, answer):
        slack.say("visitor", "east", CHANNEL, ask(**details)["thread_ts"])
        assert (Pause.objects.get().answer, Run.objects.get().status) == (answer, "succeeded")

    def test_form_is_checked_and_gives_typed_values(self, slack, ask):
        properties = {
            "seats": {"type": "integer", "minimum": 1},
            "plan": {"enum": ["free", "paid"], "default": "paid"},
            "regions": {"type": "array", "items": {"enum": ["EU", "US", "APAC"]}},
            "urgent": {"type": "boolean"},
            "note": {"type": "string"},
        }
        card = ask(form={"properties": properties, "required": ["seats", "urgent"]})
        slack.click("visitor", card, "Continue", {"Seats": "many"})
        assert slack.ephemerals == [("UVISITOR", "Seats: Enter a number.")]
        filled = {"Seats": "3", "Regions": ["EU", "APAC"], "Urgent": ["Yes"]}
        slack.click("visitor", card, "Continue", filled)
        answer = {"seats": 3, "plan": "paid", "regions": ["EU", "APAC"], "urgent": True}
        assert Pause.objects.get().answer == answer

    def test_question_can_be_declined(self, slack, ask):
        card = ask(options=["a" * 1000, "b"])
        slack.click("visitor", card, "Decline")
        assert "Declined by visitor@example.com (in Slack)." in words(card)


class TestConnections:
    @pytest.fixture(autouse=True)
    def script(self, model, crm_agent):
        model.script(call("crm_whoami"), say("Done."))

    def test_connection_required_goes_privately_to_the_run_as_member(
        self, slack, shared, teammate, crm, upstream, signed_in
    ):
        slack.mention("teammate", "Who am I?")
        [card] = slack.posted("DUTEAMMATE")
        assert words(card).startswith("Connection Required")
        assert "CRM" not in "".join(slack.texts(CHANNEL))
        assert "API key" in signed_in(teammate).get(buttons(card)["Connect"]["url"]).text
        slack.click("teammate", card, "Connect")
        connect_with_key(teammate, crm, "teammate-key")
        work()
        assert (received(upstream), slack.texts(CHANNEL)[-1]) == (["teammate-key"], "Done.")
        assert "Connected" in words(card) and not buttons(card)

    def test_dedicated_bot_asks_its_owner_not_the_participant(self, slack, builder, crm_agent):
        slack.install_dedicated(builder, crm_agent)
        slack.say("visitor", "Who am I?")
        assert [buttons(each) for each in slack.posted("DUVISITOR")] == [{}]
        assert list(buttons(slack.posted("DUBUILDER")[0])) == ["Connect", "Not now"]

    def test_only_the_run_as_member_picks(self, slack, shared, builder, crm, account, upstream):
        make.connection(builder, crm, "service-key")
        slack.say("builder", "Who am I?")
        [card] = slack.posted()
        slack.click("teammate", card, "Continue", {"Connection": "builder account"})
        slack.click("builder", card, "Continue", {"Connection": "service account"})
        assert received(upstream) == ["service-key"]
