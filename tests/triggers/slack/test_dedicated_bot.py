from accounts.hand_over import hand_over
from accounts.members import change_member
from runs.models import Conversation, Run
from tests.support import make
from tests.support.model_server import call, fail, say
from tests.support.resources import resource
from tests.support.slack import CHANNEL
from tools.resources.files import save_file
from tools.resources.tasks import index_documents
from triggers.lifecycle.actions import pause


def test_everyone_runs_as_the_owner_and_the_monitor_names_the_sender(
    slack, dedicated, builder, model, signed_in
):
    model.script(say("Hi."))
    slack.say("visitor", "Hello")
    run = Run.objects.get()
    assert (run.run_as, run.surface, slack.texts()) == (builder, "slack", ["Hi."])
    assert "visitor@example.com" in signed_in(builder).get("/monitor/").text


def test_sender_of_another_workspace_cannot_pass_for_a_member(slack, dedicated, model):
    slack.add_user("visitor", "admin@example.com", team_id="T0PARTNER")
    model.script(say("Hi."))
    slack.say("visitor", "Hello")
    assert Run.objects.get().started_by == "admin@example.com (Slack user UVISITOR)"


def test_sender_whose_profile_cannot_be_read_is_still_served(slack, dedicated, model):
    slack.scopes.remove("users:read")
    model.script(say("Hi."))
    slack.say("visitor", "Hello")
    assert (Run.objects.get().started_by, slack.texts()) == ("(Slack user UVISITOR)", ["Hi."])


def test_participants_share_neither_conversation_nor_memory_even_in_one_thread(
    slack, builder, model
):
    slack.install_dedicated(builder, make.agent(builder, "service:agent-memory"))
    model.script(call("agent-memory_remember", {"key": "pay", "text": "private"}), say("Noted."))
    root = slack.mention("visitor", "Remember")
    model.script(call("agent-memory_recall"), say("A."), call("agent-memory_recall"), say("B."))
    slack.say("teammate", "Recall", CHANNEL, root)
    slack.say("visitor", "Recall")
    first, other, own = Run.objects.order_by("created_at")
    assert first.conversation != other.conversation
    assert ["private" in run.calls().get().summary for run in (other, own)] == [False, True]


def test_conversation_goes_on_until_new_chat(slack, dedicated, model):
    model.script(say("1"), say("2"), say("3"))
    for text in ("One", "Two", "new chat", "Three"):
        slack.say("visitor", text)
    assert [each.runs.count() for each in Conversation.objects.order_by("created_at")] == [2, 1]


def test_initiator_only_holds_on_a_dedicated_bot_too(slack, builder, agent, model):
    slack.install_dedicated(builder, agent, initiator_only=True)
    model.script(say("Hi."))
    slack.mention("teammate", "Me too", slack.mention("visitor", "Hello"))
    assert Run.objects.count() == 1


def test_participant_learns_that_a_run_failed_but_not_the_owners_error(slack, dedicated, model):
    model.script(fail(400))
    slack.say("visitor", "Hello")
    assert slack.texts() == ["_The agent could not finish. Its owner can see why in Pinkfish._"]


def test_paused_bot_runs_nothing(slack, dedicated, builder):
    pause(builder, dedicated)
    slack.say("visitor", "Hello")
    assert (slack.texts(), Run.objects.count()) == (["This bot is switched off."], 0)


def test_handing_the_agent_over_ends_the_former_owners_app(slack, dedicated, admin, builder, agent):
    change_member(admin, builder, role="member", is_active=False)
    agent.refresh_from_db()
    hand_over(admin, agent, admin)
    assert slack.deliver(slack.envelope(slack.write("visitor", "Hello"))).status_code == 401


def test_a_reply_names_its_sources_in_words_for_someone_without_an_account(slack, builder, model):
    handbook = resource(builder, "knowledge_base", "Handbook")
    save_file(builder, handbook, "leave.md", b"# Parents\nLeave lasts twenty weeks.")
    index_documents()
    slack.install_dedicated(builder, make.agent(builder, handbook))
    model.script(call("knowledge-base_search", {"query": "leave"}), say("Twenty weeks."))
    slack.say("visitor", "How long is leave?")
    assert slack.texts() == ["Twenty weeks.\n\nSources: leave.md: Parents"]
