"""Requests from Slack, and how replies survive its faults and our own."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx2
import pytest
from django.utils import timezone

from core.errors import LeaseLost
from runs.models import Run
from tests.support import make
from tests.support.chat_apps import let_waits_pass, work
from tests.support.model_server import say
from tests.support.slack import BOT, CHANNEL, signed
from tests.support.waiting import wait_until
from triggers.chat_apps import work_queue
from triggers.chat_apps.models import Bot, ChatThread, Incoming, Post
from triggers.chat_apps.tasks import delete_old_rows
from triggers.chat_apps.worker import process_thread

pytestmark = pytest.mark.usefixtures("dedicated")


@pytest.fixture
def hello(slack, model):
    model.script(say("Hi."))
    return slack.envelope(slack.write("visitor", f"<@{BOT}> Hello", CHANNEL))


def test_url_verification_gets_its_challenge(slack):
    answer = slack.deliver({"type": "url_verification", "challenge": "abc"})
    assert answer.json() == {"challenge": "abc"}


def test_request_needs_a_fresh_signature_of_this_bot(slack, hello, client):
    body = json.dumps(hello)
    for path, headers in [
        (slack.path, {}),
        (slack.path, signed(body, secret="another")),
        (slack.path, signed(body, age=301)),
        (slack.path, signed(body, age=-(10**400))),
        (slack.path, signed(body + " ")),
        ("/slack/acme/missing/events", signed(body)),
        ("/slack/acme/events", signed(body)),
    ]:
        assert client.post(path, body, "application/json", headers=headers).status_code == 401
    assert not Incoming.objects.exists()


def test_malformed_or_oversized_body_is_refused(slack, client):
    event = {"type": "event_callback", "team_id": "T", "event": {"type": "message", "user": "U"}}
    for body, status in [("{", 400), ("7", 400), (json.dumps(event), 400), (" " * 1_000_001, 413)]:
        answer = client.post(slack.path, body, "application/json", headers=signed(body))
        assert answer.status_code == status


def test_events_past_the_rate_limit_get_retry_after(slack, hello, settings):
    settings.PINKFISH_RATE_LIMIT = "1/m"
    first, second = slack.deliver(hello), slack.deliver(hello)
    assert (first.status_code, second.status_code, "Retry-After" in second) == (200, 429, True)


def test_event_is_stored_and_answered_before_any_other_work(slack, hello):
    assert slack.deliver(hello).status_code == 200
    assert (Incoming.objects.count(), Run.objects.count(), slack.calls) == (1, 0, [])


@pytest.mark.parametrize("first_delivery", ["lost", "stored", "answered"])
def test_event_that_slack_sends_again_gets_one_reply(slack, hello, first_delivery):
    if first_delivery != "lost":
        slack.deliver(hello)
    if first_delivery == "answered":
        work()
    slack.deliver(hello, **{"X-Slack-Retry-Num": "1", "X-Slack-Retry-Reason": "http_timeout"})
    work()
    assert (slack.texts(), Run.objects.count()) == (["Hi."], 1)


@pytest.mark.parametrize("kinds", [("message", "app_mention"), ("app_mention", "message")])
def test_mention_that_arrives_as_two_events_gets_one_reply(slack, hello, kinds):
    for kind in kinds:
        slack.deliver(slack.envelope(hello["event"], type=kind))
        work()
    assert (slack.texts(), Run.objects.get().input["message"]) == (["Hi."], "Hello")


def test_bots_edits_and_deletions_are_ignored(slack, hello):
    for change in [
        {"bot_id": "B0OTHER"},
        {"user": BOT},
        {"subtype": "message_changed"},
        {"subtype": "message_deleted"},
        {"type": "app_mention", "edited": {"user": "UVISITOR"}},
        {"type": "reaction_added"},
    ]:
        assert slack.deliver(slack.envelope(hello["event"], **change)).status_code == 200
    assert not Incoming.objects.exists()


def test_messages_of_a_thread_are_handled_in_the_order_written(slack, model):
    model.script(say("1"), say("2"), say("3"))
    written = [slack.write("visitor", text) for text in ("One", "Two", "Three")]
    for message in reversed(written):
        slack.deliver(slack.envelope(message))
    work()
    asked = [run.input["message"] for run in Run.objects.order_by("position")]
    assert (asked, slack.texts()) == (["One", "Two", "Three"], ["1", "2", "3"])


def test_stop_cancels_the_run(slack):
    for text in ("Hello", "Stop"):
        slack.deliver(slack.envelope(slack.write("visitor", text)))
    work()
    assert (Run.objects.get().status, slack.texts()) == ("cancelled", ["_The run was stopped._"])


def test_long_reply_is_split_in_order_with_no_ping_and_no_unfurling(slack, model):
    lines = [f"Line {number} <!channel> https://example.com/{number}" for number in range(200)]
    model.script(say("\n".join(lines)))
    slack.say("visitor", "Hello")
    assert len(slack.posted()) > 2
    expected = "\n".join(lines).replace("<", "&lt;").replace(">", "&gt;")
    assert "\n".join(slack.texts()) == expected
    for each in slack.posted():
        assert each["unfurl_links"] is each["unfurl_media"] is each["link_names"] is False


def test_retry_after_holds_for_every_thread_of_the_bot(slack, model):
    model.script(say("1"), say("2"))
    slack.fail("chat.postMessage", 429, "ratelimited", Retry_After="40")
    slack.say("visitor", "One")
    slack.say("teammate", "Two")
    assert slack.calls.count("chat.postMessage") == 1
    waits = [each.due_at - timezone.now() for each in ChatThread.objects.all()]
    assert [timedelta(seconds=20) < each <= timedelta(seconds=40) for each in waits] == [True] * 2
    let_waits_pass()
    assert sorted(slack.texts()) == ["1", "2"]


@pytest.mark.parametrize("channel", [None, CHANNEL])
@pytest.mark.parametrize("was_posted", [False, True])
def test_post_whose_outcome_was_lost_appears_once(slack, model, channel, was_posted):
    model.script(say("Hi."))
    slack.fail("chat.postMessage", 503, after_doing_it=was_posted)
    slack.say("visitor", f"<@{BOT}> Hello", channel)
    let_waits_pass()
    assert slack.texts() == ["Hi."]
    assert not Post.objects.exclude(state="done").exists()


def test_thread_of_a_dead_worker_is_taken_over_and_that_worker_writes_no_more(slack, hello):
    slack.deliver(hello)
    dead = work_queue.claim_thread(ChatThread.objects.get().pk)
    work()
    assert not Run.objects.exists()
    let_waits_pass()
    assert slack.texts() == ["Hi."]
    with pytest.raises(LeaseLost):
        work_queue.THREAD_LEASE.renew(dead)


def test_sweep_posts_a_reply_that_nobody_announced(slack, hello):
    slack.deliver(hello)
    process_thread(ChatThread.objects.get().pk)
    make.work()
    assert (ChatThread.objects.get().due_at, slack.texts()) == (None, [])
    work()
    assert slack.texts() == ["Hi."]


def test_message_that_waited_an_hour_is_not_acted_on(slack, hello):
    slack.deliver(hello)
    Incoming.objects.update(created_at=timezone.now() - timedelta(minutes=61))
    work()
    assert "send it again" in slack.texts()[0] and not Run.objects.exists()


def test_refused_post_shows_on_the_set_up_page_and_holds_nothing_up(slack, model):
    model.script(say("1"), say("2"))
    slack.fail("chat.postMessage", error="not_in_channel")
    slack.say("visitor", "One")
    slack.say("visitor", "Two")
    assert slack.texts() == ["2"]
    assert Bot.objects.get().problem.endswith("Invite the bot to the channel.")


def test_no_text_is_kept_beside_the_conversation_and_old_rows_go(slack, hello):
    slack.deliver(hello)
    work()
    assert (Incoming.objects.get().content, Post.objects.get().text) == (None, "")
    for rows in (Incoming.objects, Post.objects):
        rows.update(created_at=timezone.now() - timedelta(days=3))
    delete_old_rows()
    assert [each.objects.count() for each in (Incoming, Post, ChatThread)] == [0, 0, 1]


@pytest.mark.django_db(transaction=True)
def test_simultaneous_deliveries_to_the_real_server_get_one_reply_with_no_sweep(slack, hello, site):
    def deliver(kind):
        body = json.dumps(slack.envelope(hello["event"], type=kind))
        headers = signed(body) | {"Content-Type": "application/json"}
        return httpx2.post(site + slack.path, content=body, headers=headers, trust_env=False)

    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(deliver, ["message", "app_mention"] * 2))
    assert [each.status_code for each in answers] == [200] * 4
    wait_until(lambda: slack.posted() and not ChatThread.objects.exclude(due_at=None).exists())
    assert (slack.texts(), Run.objects.count()) == (["Hi."], 1)
