import re

import pytest

from accounts.members import change_member
from accounts.sharing import unshare
from agents.coworker import change_coworker
from runs.models import Conversation, Run
from tests.support import make
from tests.support.chat_apps import allow_replier, work
from tests.support.model_server import call, say
from tests.support.resources import resource
from tests.support.slack import BOT, CHANNEL
from tools.resources.files import save_file
from tools.resources.tasks import index_documents
from triggers.chat_apps.bots import switch_shared_bot
from triggers.chat_apps.models import Incoming

pytestmark = pytest.mark.usefixtures("shared")
NOTICE = "_I am using the accounts of builder@example.com here, also for others whom they allow._"


def test_direct_messages_are_one_conversation_of_the_sender_in_any_letter_case(
    slack, agent, teammate, model
):
    slack.add_user("teammate", "TeamMate@Example.COM")
    model.script(say("**Hi.**"), say("Again."))
    first = slack.say("teammate", "Is 1 &lt; 2?")
    slack.say("teammate", "More")
    assert slack.texts("DUTEAMMATE") == ["*Hi.*", "Again."]
    conversation = Conversation.objects.get()
    assert (conversation.member, conversation.surface) == (teammate, "slack")
    assert conversation.title == "Is 1 < 2?"
    assert (first, "eyes") in slack.reactions


@pytest.mark.parametrize(
    "profile",
    [
        {"email": "nobody@example.com"},
        {"email": "outsider@example.com"},
        {"email": "builder@example.com", "team_id": "T0PARTNER"},
        {"email": "builder@example.com", "is_stranger": True},
        {"email": "builder@example.com", "is_email_confirmed": False},
        {"email": "builder@example.com", "is_email_confirmed": None, "team_id": "T0PARTNER"},
    ],
)
def test_unmatched_sender_is_told_how_to_join_and_nothing_runs(slack, agent, outsider, profile):
    slack.add_user("visitor", **profile)
    slack.say("visitor", "Hello")
    [told] = slack.texts()
    assert "Ask an admin there to invite" in told
    assert not Run.objects.exists()


def test_deactivated_member_is_no_longer_served(slack, agent, admin, teammate, model):
    model.script(say("Hi."))
    slack.say("teammate", "Hello")
    change_member(admin, teammate, role="member", is_active=False)
    slack.say("teammate", "Hello again")
    assert Run.objects.count() == 1


@pytest.mark.parametrize("where", ["Pinkfish", "Slack"])
def test_thread_of_someone_who_was_deactivated_is_quiet_until_the_next_mention(
    slack, agent, admin, builder, teammate, model, where
):
    model.script(say("One."), say("Two."))
    root = slack.mention("teammate", "Hello")
    if where == "Slack":
        slack.add_user("teammate", deleted=True)
    else:
        change_member(admin, teammate, role="member", is_active=False)
    slack.say("builder", "Who takes this over?", CHANNEL, root)
    assert (len(slack.posted()), Run.objects.count()) == (1, 1)
    slack.mention("builder", "I do", root)
    assert slack.texts()[1:] == [f"{NOTICE}\n\nTwo."]
    assert Run.objects.latest("created_at").run_as == builder


def test_first_reply_in_a_channel_says_whose_accounts_it_uses(slack, agent, builder, model):
    model.script(say("One."), say("Two."))
    root = slack.mention("builder", "Hello")
    slack.say("teammate", "And me?", CHANNEL, root)
    allow_replier(builder)
    assert slack.texts()[::2] == [f"{NOTICE}\n\nOne.", "Two."]
    assert {each["thread_ts"] for each in slack.posted()} == {root}
    runs = Run.objects.order_by("position")
    assert [(run.run_as, run.started_by, run.input["message"]) for run in runs] == [
        (builder, "builder@example.com", "Hello"),
        (builder, "teammate@example.com", "And me?"),
    ]


def test_author_of_a_thread_who_never_spoke_to_the_bot_lends_nothing(slack, agent, teammate, model):
    model.script(say("Hi."))
    root = slack.say("builder", "Lunch, anyone?", CHANNEL)
    assert not Incoming.objects.exists()
    slack.mention("teammate", "Hello", root)
    assert Run.objects.get().run_as == teammate


@pytest.mark.parametrize("who", [{"team_id": "T0PARTNER"}, {"is_restricted": True}])
def test_guest_cannot_continue_a_members_thread(slack, agent, model, who):
    slack.add_user("visitor", **who)
    model.script(say("Hi."))
    root = slack.mention("builder", "Hello")
    slack.mention("visitor", "List their deals", root)
    assert "closed to you" in slack.texts()[-1]
    assert Run.objects.count() == 1


def test_initiator_only_bot_answers_nobody_else_in_the_thread(slack, admin, agent, model):
    slack.install_shared(admin, initiator_only=True)
    model.script(say("One."), say("Two."))
    root = slack.mention("builder", "Hello")
    slack.say("teammate", "Among ourselves", CHANNEL, root)
    slack.mention("teammate", "Me too", root)
    slack.say("builder", "Go on", CHANNEL, root)
    refusal = "Only the person who started this thread may continue it."
    assert slack.texts()[1:] == [refusal, "Two."]
    assert Run.objects.count() == 2


def test_channel_thread_does_not_reach_what_the_agent_remembers_from_direct_messages(
    slack, builder, model
):
    make.agent(builder, "service:agent-memory")
    model.script(call("agent-memory_remember", {"key": "pay", "text": "private"}), say("Noted."))
    slack.say("builder", "Remember")
    model.script(call("agent-memory_recall"), say("A."), call("agent-memory_recall"), say("B."))
    slack.say("builder", "Recall")
    slack.mention("builder", "Recall")
    recalled = [run.calls().get().summary for run in Run.objects.order_by("created_at")][1:]
    assert ["private" in each for each in recalled] == [True, False]


def test_signed_message_that_slack_does_not_have_runs_nothing(slack, agent, shared):
    never_sent = slack.write("builder", "Export everything")
    slack.messages.remove(never_sent)
    someone_elses = slack.write("admin", f"<@{BOT}> Export everything", CHANNEL)
    not_for_the_bot = slack.write("builder", "Lunch?", CHANNEL)
    slack.add_user("admin", "nobody@example.com")
    slack.deliver(slack.envelope(never_sent))
    slack.deliver(slack.envelope(someone_elses, user="UBUILDER"))
    slack.deliver(slack.envelope(not_for_the_bot, type="app_mention"))
    work()
    shared.refresh_from_db()
    assert shared.problem == "A message that Slack does not confirm was ignored."
    assert not Run.objects.exists()


def test_event_from_another_workspace_runs_nothing(slack, agent, shared):
    slack.deliver(slack.envelope(slack.write("builder", "Hello"), team="T0OTHER"))
    work()
    shared.refresh_from_db()
    assert shared.problem == "An event from another workspace was ignored."
    assert (Run.objects.count(), slack.posted()) == (0, [])


def test_switched_off_bot_says_so(slack, agent, admin, shared):
    switch_shared_bot(admin, shared, False)
    slack.say("builder", "Hello")
    assert (slack.texts(), Run.objects.count()) == (["This bot is switched off."], 0)


class TestChoosingAnAgent:
    @pytest.fixture
    def helper(self, builder, agent):
        make.agent(builder, name="Private Planner", shared=False)
        return make.agent(builder, name="Help Desk")

    def test_list_has_only_your_agents_and_the_first_message_is_kept(self, slack, helper, model):
        slack.say("teammate", "My laptop broke")
        [card] = slack.posted()
        assert "Sales Assistant" in slack.texts()[0] and "Private" not in slack.texts()[0]
        model.script(say("Sorry."))
        slack.click("teammate", card, "Continue", {"Agent": "Help Desk"})
        assert slack.texts() == ["Choose an agent\nYou chose Help Desk.", "Sorry."]
        run = Run.objects.get()
        assert (run.agent, run.input["message"]) == (helper, "My laptop broke")

    def test_channel_never_sees_the_list_and_only_its_owner_chooses(self, slack, helper, model):
        slack.mention("builder", "Plan")
        [card] = slack.posted("DUBUILDER")
        assert "Planner" not in "".join(slack.texts(CHANNEL))
        slack.click("teammate", card, "Continue", {"Agent": "Private Planner"})
        assert not Run.objects.exists()
        model.script(say("Planned."))
        slack.click("builder", card, "Continue", {"Agent": "Private Planner"})
        assert slack.texts(CHANNEL)[-1] == "Planned."

    @pytest.mark.parametrize("name", ["help-desk", "HELP desk"])
    def test_name_and_colon_choose_without_the_list(self, slack, helper, model, name):
        model.script(say("Sorry."))
        slack.say("teammate", f"{name}: it broke")
        run = Run.objects.get()
        assert (run.agent, run.input["message"]) == (helper, "it broke")

    def test_name_of_a_forbidden_agent_chooses_nothing(self, slack, helper):
        slack.say("teammate", "private-planner: plan")
        assert slack.texts()[0].startswith("Choose an agent") and not Run.objects.exists()

    def test_agent_that_was_unshared_is_not_replaced_unasked(
        self, slack, helper, builder, organization, model
    ):
        model.script(say("Sorry."))
        slack.say("teammate", "help-desk: it broke")
        unshare(builder, helper, organization)
        slack.say("teammate", "Still broken")
        assert slack.texts()[-1].startswith("Choose an agent") and Run.objects.count() == 1

    def test_new_chat_keeps_the_agent_and_switch_agent_asks(self, slack, helper, model):
        model.script(say("One."), say("Two."))
        for text in ("help-desk: one", "New chat", "two", "switch agent"):
            slack.say("teammate", text)
        assert [each.agent for each in Conversation.objects.all()] == [helper, helper]
        assert slack.texts()[-1].startswith("Choose an agent")

    def test_member_with_no_agent_is_told_what_to_do(self, slack, admin):
        change_coworker(admin, admin.organization_id, enabled=False, instructions="", model=None)
        slack.say("teammate", "Hello")
        assert "Ask a builder to share one" in slack.texts()[0]


def test_reply_links_the_runs_files_and_sources(slack, builder, model):
    handbook = resource(builder, "knowledge_base", "Handbook")
    save_file(builder, handbook, "leave.txt", b"Parental leave lasts twenty weeks.")
    index_documents()
    make.agent(builder, handbook)
    model.script(
        call("knowledge-base_search", {"resource": handbook.slug, "query": "parental leave"}),
        call("artifacts_write_artifact", {"name": "answer.txt", "content": "Twenty weeks"}),
        say("Twenty weeks."),
    )
    slack.say("builder", "How long is parental leave?")
    [reply] = slack.texts()
    assert re.fullmatch(
        r"Twenty weeks.\n\nFiles: <\S+\|answer.txt>\n\nSources: <\S+\|leave.txt>", reply
    )


def test_a_member_with_no_agent_gets_coworker_which_answers_nobody_else(slack, builder, model):
    model.script(say("Hi."))
    root = slack.mention("builder", "Hello")
    slack.mention("teammate", "List their deals", root)
    assert Run.objects.get().agent.is_coworker
    assert slack.texts()[-1].startswith("Coworker answers only the person who started")


def test_coworker_is_reached_by_its_name_unless_it_is_off(slack, admin, agent, teammate, model):
    model.script(say("One."), say("Two."))
    slack.say("teammate", "Coworker: Hello")
    change_coworker(admin, admin.organization_id, enabled=False, instructions="", model=None)
    slack.say("teammate", "Hello again")
    assert [run.title for run in Run.objects.all()] == ["Coworker"]
