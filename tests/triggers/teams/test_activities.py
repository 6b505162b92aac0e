"""One reply for each message, whatever Teams repeats or refuses."""

import pytest
from django.core.cache import cache
from django.utils import timezone

from runs.models import Run
from tests.support.chat_apps import let_waits_pass, work
from tests.support.model_server import say
from tests.support.teams import GROUP_CHAT, THREAD, chat_with
from triggers.chat_apps.models import Bot, ChatThread, Incoming
from triggers.teams.client import _token_name

pytestmark = pytest.mark.usefixtures("dedicated")
HI = "<p>Hi.</p>"


@pytest.fixture
def hello(teams, model):
    model.script(say("Hi."))
    return teams.write("visitor", "Hello")


def messages():
    return [run.input["message"] for run in Run.objects.order_by("position")]


def test_activity_is_stored_and_answered_before_any_other_work(teams, hello):
    assert teams.deliver(hello).status_code == 200
    assert (Incoming.objects.count(), Run.objects.count(), teams.calls) == (1, 0, ["keys"])


def test_monitor_names_the_sender_of_a_message_that_runs_as_the_owner(teams, hello, builder):
    teams.say("visitor", "Hello")
    run = Run.objects.get()
    assert (run.run_as, run.surface, run.started_by) == (builder, "teams", "visitor@example.com")
    assert (teams.typing, teams.texts(chat_with("visitor"))) == ([chat_with("visitor")], [HI])


def test_participants_in_one_group_chat_share_no_conversation(teams, model):
    model.script(say("One."), say("Two."))
    teams.say("visitor", "Hello", GROUP_CHAT)
    teams.say("teammate", "Hello", GROUP_CHAT)
    assert len({run.conversation_id for run in Run.objects.all()}) == 2


@pytest.mark.parametrize("between", [work, lambda: None])
def test_activity_that_teams_sends_again_gets_one_reply(teams, hello, between):
    teams.deliver(hello)
    between()
    teams.deliver(hello)
    work()
    assert (Run.objects.count(), teams.texts()) == (1, [HI])


def test_bots_edits_notices_and_talk_among_people_are_ignored(teams, hello):
    teams.say("visitor", "Hello", GROUP_CHAT)
    teams.say("visitor", "Lunch?", GROUP_CHAT, entities=[])
    teams.say("visitor", "Beep", **{"from": {"id": "28:another-bot"}})
    for kind in ("messageUpdate", "messageDelete", "conversationUpdate", "invoke", "typing"):
        teams.say("visitor", "Changed", type=kind)
    assert Incoming.objects.count() == 1


def test_messages_are_handled_in_the_order_written(teams, model):
    model.script(say("1"), say("2"), say("3"))
    one, two, three = (teams.write("visitor", text) for text in ("One", "Two", "Three"))
    for each in (three, one, two):
        teams.deliver(each)
    work()
    assert messages() == ["One", "Two", "Three"]
    assert teams.texts() == ["<p>1</p>", "<p>2</p>", "<p>3</p>"]


def test_agent_gets_the_message_as_typed_with_the_names_of_its_files(teams, hello):
    file = {"contentType": "application/vnd.microsoft.teams.file.download.info", "name": "a.csv"}
    teams.say("visitor", "Is 1 < 2, <at>Bo</at>?\0", THREAD, attachments=[file])
    assert messages() == [
        "Is 1 < 2, @Bo?\0\n\n(Attached in Teams, where you cannot open it: a.csv)"
    ]
    assert teams.texts(THREAD) == [HI]


def test_long_reply_is_split_in_order_and_mentions_nobody(teams, model):
    lines = [f"Line {number} <at>Everyone</at>" for number in range(600)]
    model.script(say("\n".join(lines)))
    teams.say("visitor", "Hello", THREAD)
    parts = [each.removeprefix("<p>").removesuffix("</p>") for each in teams.texts()]
    escaped = [each.replace("<", "&lt;").replace(">", "&gt;") for each in lines]
    assert len(parts) > 1 and "<br/>".join(parts).split("<br/>") == escaped
    assert {(each["textFormat"], each.get("entities")) for each in teams.posted()} == {
        ("xml", None)
    }


def test_retry_after_holds_for_every_conversation_of_the_bot(teams, model):
    model.script(say("One."), say("Two."))
    teams.fail("send", 429, Retry_After="120")
    teams.say("visitor", "Hello")
    calls = list(teams.calls)
    teams.say("teammate", "Hello")
    assert (teams.calls, teams.posted()) == (calls, [])
    waits = [(each.due_at - timezone.now()).total_seconds() for each in ChatThread.objects.all()]
    assert [60 < each <= 121 for each in waits] == [True, True]
    let_waits_pass()
    assert sorted(teams.texts()) == ["<p>One.</p>", "<p>Two.</p>"]


@pytest.mark.parametrize(("route", "status"), [("send", 412), ("send", 502), ("token", 503)])
def test_passing_fault_only_delays_the_reply(teams, hello, route, status):
    teams.fail(route, status)
    teams.say("visitor", "Hello")
    let_waits_pass()
    assert (Run.objects.count(), teams.texts()) == (1, [HI])


def test_refused_post_shows_on_the_set_up_page_and_holds_nothing_up(teams, model):
    model.script(say("Lost."), say("Hi."))
    teams.fail("send", 403)
    teams.say("visitor", "One")
    teams.say("visitor", "Two")
    assert (teams.texts(), Bot.objects.get().problem) == ([HI], "Microsoft answered 403. Fault.")


def test_token_is_kept_sealed_until_it_is_refused(teams, model):
    model.script(say("Hi."), say("Hi."))
    teams.say("visitor", "One")
    assert teams.tokens.pop() not in cache.get(_token_name(Bot.objects.get()))
    teams.say("visitor", "Two")
    assert (teams.calls.count("token"), teams.texts()) == (2, [HI, HI])
