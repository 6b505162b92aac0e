"""The limits of chat apps that no test of a feature reaches."""

from datetime import timedelta

from django.core.cache import cache
from django.utils import timezone

from runs.models import Run
from tests.support import make
from tests.support.model_server import say
from tests.support.slack import work
from triggers.chat_apps import posts, shared_bot
from triggers.chat_apps.adapter import Card, Field
from triggers.chat_apps.models import Bot, ChatThread, Post
from triggers.chat_apps.tasks import delete_old_rows
from triggers.slack import kind
from triggers.slack.blocks import fits


def seconds_to_next_try():
    return (ChatThread.objects.get().due_at - timezone.now()).total_seconds()


def test_a_reply_past_the_limit_is_cut_with_a_note(slack, dedicated, model, monkeypatch):
    monkeypatch.setattr(posts, "MAX_REPLY_CHARACTERS", 5)
    model.script(say("Hello there"))
    slack.say("visitor", "Hi")
    first, note = slack.texts()
    assert first == "Hello" and "cut off here" in note


def test_pauses_between_tries_are_bounded_and_a_post_is_dropped_after_a_day(
    slack, dedicated, model
):
    model.script(say("Hello"))
    slack.fail("chat.postMessage", 429, "ratelimited", Retry_After="86400")
    slack.say("visitor", "Hi")
    assert 3_000 < seconds_to_next_try() <= 3_600
    slack.fail("chat.postMessage", 500)
    cache.clear()  # the pause that Slack asked for
    ChatThread.objects.update(due_at=timezone.now(), failures=20)
    work()
    assert 200 < seconds_to_next_try() <= 300
    Post.objects.update(created_at=timezone.now() - timedelta(hours=25))
    ChatThread.objects.update(due_at=timezone.now())
    work()
    assert slack.texts() == [] and "was dropped" in Bot.objects.get().problem


def test_an_idle_thread_is_forgotten(slack, dedicated, model):
    model.script(say("Hello"))
    slack.say("visitor", "Hi")
    ChatThread.objects.update(active_at=timezone.now() - timedelta(days=91))
    delete_old_rows()
    assert not ChatThread.objects.exists()


def test_the_shared_bot_ignores_an_old_message(slack, shared, agent, monkeypatch):
    monkeypatch.setattr(kind, "MAX_MESSAGE_AGE", timedelta(days=-1))
    slack.say("teammate", "Sales Assistant: Hi")
    assert not Run.objects.exists() and slack.texts() == []


def test_the_shared_bot_lists_only_so_many_agents(slack, shared, builder, monkeypatch):
    monkeypatch.setattr(shared_bot, "MAX_AGENTS_LISTED", 2)
    for name in "ABC":
        make.agent(builder, name=name)
    slack.say("teammate", "Hi")
    assert [each["name"] for each in Post.objects.get(kind="agents").agents] == ["Coworker", "A"]


def test_a_card_that_slack_would_refuse_does_not_fit():
    assert fits(Card("Title", fields=[Field("a", "A", "choice", options=["a"] * 100)]))
    for too_much in [
        {"text": "x" * 8_001},
        {"fields": [Field("a", "A", "line")] * 51},
        {"fields": [Field("a", "A", "line", initial="x" * 3_001)]},
        {"fields": [Field("a", "A", "choice", options=["a"] * 101)]},
    ]:
        assert not fits(Card("Title", **too_much))


def test_a_long_text_before_a_colon_is_not_an_agents_name(slack, shared, builder, monkeypatch):
    monkeypatch.setattr(shared_bot, "MAX_NAME_LENGTH", 5)
    for name in ("Sales", "Travel"):
        make.agent(builder, name=name)
    slack.say("teammate", "Travel:")
    assert ChatThread.objects.get().agent is None
    slack.say("teammate", "Sales:")
    assert ChatThread.objects.get().agent.name == "Sales"
