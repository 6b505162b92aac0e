"""Someone else replies in a thread that runs as its starter."""

from datetime import timedelta

import pytest
from django.utils import timezone

from accounts.members import change_member
from accounts.models import AuditEntry
from accounts.tokens import issue_token
from approvals.models import Pause
from approvals.pauses import expire_overdue
from runs.models import Run
from tests.support import make
from tests.support.chat_apps import allow_replier, work
from tests.support.model_server import call, say
from tests.support.slack import CHANNEL, words
from tools.models import Artifact
from triggers.chat_apps.attachments import add_forwarded_quote
from triggers.chat_apps.bots import remove_shared_bot
from triggers.chat_apps.models import Incoming
from triggers.chat_apps.repliers import MAX_WAITING_MESSAGES

NOT_ALLOWED = "The person who started this thread has not allowed you to use it."


@pytest.fixture
def root(slack, shared, agent, model):
    model.script(*[say("Hi.")] * 6)
    return slack.mention("builder", "Hello")


def messages():
    return [run.input["message"] for run in Run.objects.order_by("created_at")][1:]


@pytest.mark.parametrize("name", ["teammate", "visitor"])
def test_replies_wait_until_the_starter_allows_that_person_once(slack, root, builder, name):
    slack.say(name, "One", CHANNEL, root, files=[slack.upload("a.txt", b"a")])
    slack.say(name, "Two", CHANNEL, root)
    _, card = slack.posted()
    assert f"Let {name}@example.com reply in a Slack thread" in words(card)
    for other in (name, "admin"):
        slack.click(other, card, "Approve")
    assert messages() == [] and "download" not in slack.calls
    slack.click("builder", card, "Approve")
    slack.say(name, "Three", CHANNEL, root)
    assert (messages(), Artifact.objects.get().name) == (["One", "Two", "Three"], "a.txt")
    assert {run.run_as for run in Run.objects.all()} == {builder}
    assert AuditEntry.objects.get(action="approval.approved").actor == builder.email


@pytest.mark.parametrize("how", ["reply", "forward"])
def test_an_address_in_someone_elses_message_waits(
    slack, shared, crm, crm_agent, model, builder, upstream, how
):
    make.connection(builder, crm)
    leads = [call("crm_create_lead", {"company": "A", "to": f"{e}@x.example"}) for e in "ab"]
    if how == "reply":
        model.script(say("Hi."), *leads)
        slack.mention("teammate", "Use b@x.example", slack.mention("builder", "Use a@x.example"))
        allow_replier(builder)
    else:
        model.script(*leads)
        slack.mention("builder", add_forwarded_quote("Use a@x.example", "Use b@x.example"))
    assert "“b@x.example” is from someone else’s message" in words(slack.posted()[-1])
    assert [each.arguments["to"] for each in upstream.calls] == ["a@x.example"]


def test_it_holds_for_one_person_in_one_thread_until_a_new_chat(slack, root, builder):
    slack.mention("teammate", "One", root)
    allow_replier(builder)
    slack.mention("visitor", "Me too", root)
    slack.mention("teammate", "Elsewhere", slack.mention("builder", "Another"))
    assert (messages(), Pause.objects.pending().count()) == (["One", "Another"], 2)
    slack.mention("builder", "new chat", root)
    slack.mention("teammate", "Again", root)
    assert (len(messages()), Pause.objects.pending().count()) == (2, 2)
    assert Pause.objects.get(title__contains="visitor").outcome == "Cancelled"


def test_someone_who_was_rejected_does_not_ask_again(slack, root):
    slack.mention("teammate", "One", root)
    slack.click("builder", slack.posted()[-1], "Reject")
    slack.say("teammate", "Among ourselves", CHANNEL, root)
    slack.mention("teammate", "Please", root)
    assert (messages(), slack.texts()[2:], Pause.objects.count()) == ([], [NOT_ALLOWED], 1)
    assert not Incoming.objects.filter(content__isnull=False).exists()


def test_request_that_expires_runs_nothing_and_can_be_made_again(slack, root, builder):
    slack.mention("teammate", "One", root)
    Pause.objects.update(expires_at=timezone.now())
    expire_overdue()
    work()
    slack.mention("teammate", "Two", root)
    Incoming.objects.update(created_at=timezone.now() - timedelta(hours=5))
    allow_replier(builder)
    assert messages() == ["Two"]


def test_starter_finds_the_request_in_pinkfish(slack, root, builder, signed_in, client):
    slack.mention("teammate", "List the deals", root)
    page = signed_in(builder).get("/approvals/").text
    assert "Shared Slack bot" in page and "List the deals" in page
    headers = {"Authorization": f"Bearer {issue_token(builder, builder, 'Test', 'api')[1]}"}
    assert "List the deals" in client.get("/api/approvals", headers=headers).text


def test_someone_who_is_not_allowed_neither_stops_a_run_nor_piles_up_messages(slack, root):
    slack.mention("teammate", "stop", root)
    assert (slack.texts()[-1], Pause.objects.count()) == (NOT_ALLOWED, 0)
    for _ in range(MAX_WAITING_MESSAGES + 1):
        slack.mention("teammate", "More", root)
    assert slack.texts()[-1].startswith("Too many of your messages wait")


def test_starters_own_messages_go_on_meanwhile(slack, root):
    slack.mention("teammate", "One", root)
    slack.mention("builder", "Mine", root)
    assert (messages(), Pause.objects.get().is_pending) == (["Mine"], True)


def test_next_starter_is_asked_afresh(slack, root, admin, builder, teammate):
    slack.mention("visitor", "One", root)
    allow_replier(builder)
    change_member(admin, builder, role="member", is_active=False)
    slack.mention("teammate", "Mine now", root)
    slack.mention("visitor", "Two", root)
    assert "Two" not in messages() and Pause.objects.pending().get().member == teammate


def test_removing_the_bot_withdraws_its_requests(slack, root, admin, shared):
    slack.mention("teammate", "One", root)
    remove_shared_bot(admin, shared)
    assert Pause.objects.get().outcome == "Cancelled"


def test_admin_turns_the_asking_off(slack, root, admin, signed_in):
    signed_in(admin).post("/admin/chat-apps/slack/", {"others_unasked": "on"})
    slack.mention("visitor", "One", root)
    assert (messages(), Pause.objects.count()) == (["One"], 0)
