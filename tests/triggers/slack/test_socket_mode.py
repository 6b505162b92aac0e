from concurrent.futures import wait

import pytest
from django.utils import timezone

from tests.support.chat_apps import work
from tests.support.model_server import call, say
from tests.support.slack import APP_TOKEN, BOT_TOKEN
from tests.support.waiting import wait_until
from triggers.chat_apps.bots import switch_shared_bot
from triggers.chat_apps.models import Bot, Incoming
from triggers.slack import sockets
from triggers.slack.models import Socket

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def bot(slack, admin, monkeypatch):
    monkeypatch.setattr(sockets, "RENEW_SECONDS", 0.1)
    made = slack.install_shared(admin, {"bot_token": BOT_TOKEN, "app_token": APP_TOKEN})
    slack.calls.clear()
    yield made
    switch_shared_bot(admin, made, False)
    assert not wait(list(sockets.open_here), 60).not_done


def connect(slack):
    sockets.open_sockets()
    return wait_until(lambda: list(slack.sockets))[-1]


def envelope(number, payload):
    return {"type": "events_api", "envelope_id": number, "payload": payload}


def test_event_is_stored_before_it_is_acknowledged_and_answered_once(slack, bot, agent, model):
    model.script(say("Hi."))
    connect(slack)
    event = slack.envelope(slack.write("builder", "Hello"))
    for number in ("first", "again"):
        slack.push(envelope(number, event))
        wait_until(lambda number=number: number in slack.acknowledged)
        assert Incoming.objects.count() == 1
    work()
    assert slack.texts() == ["Hi."]


def test_click_from_the_socket_decides(slack, bot, agent, model):
    model.script(call("chat_ask", {"question": "Which?", "options": ["East"]}), say("Thanks."))
    connect(slack)
    slack.push(envelope("message", slack.envelope(slack.write("builder", "Hello"))))
    wait_until(lambda: "message" in slack.acknowledged)
    work()
    click = slack.press("builder", slack.posted()[0], "Continue", {"Choose an option": "East"})
    slack.push(envelope("click", click) | {"type": "interactive"})
    wait_until(lambda: "click" in slack.acknowledged)
    work()
    assert slack.texts()[-1] == "Thanks."


def test_bot_without_a_signing_secret_takes_nothing_over_http(slack, bot):
    assert slack.deliver(slack.envelope(slack.write("builder", "Hello"))).status_code == 401


def test_one_socket_is_open_until_its_holder_loses_the_lease(slack, bot):
    first = connect(slack)
    sockets.open_sockets()
    assert (len(sockets.open_here), slack.calls) == (1, ["apps.connections.open"])
    Socket.objects.update(lease=None, due_at=timezone.now())
    sockets.open_sockets()
    wait_until(lambda: len(slack.sockets) == 1 and first not in slack.sockets)


def test_socket_is_opened_again_when_slack_asks(slack, bot):
    first = connect(slack)
    slack.push({"type": "disconnect", "reason": "refresh_requested"})
    wait_until(lambda: slack.sockets and first not in slack.sockets)
    assert slack.calls == ["apps.connections.open"] * 2


def test_switching_the_bot_off_closes_its_socket(slack, bot, admin):
    connect(slack)
    switch_shared_bot(admin, bot, False)
    wait_until(lambda: not (slack.sockets or sockets.open_here))
    sockets.open_sockets()
    assert not sockets.open_here


def test_refused_token_is_reported_and_not_tried_again_at_once(slack, bot):
    slack.fail("apps.connections.open", error="invalid_auth")
    sockets.open_sockets()
    wait_until(lambda: not sockets.open_here)
    sockets.open_sockets()
    assert "invalid_auth" in Bot.objects.get().problem and not sockets.open_here
