import json

import pytest
from asgiref.sync import async_to_sync, sync_to_async
from channels.testing import WebsocketCommunicator
from django.contrib.sessions.models import Session
from django.utils import timezone

from accounts.models import Member, User
from agents.chat.actions import delete_conversation
from agents.chat.feed import ConversationFeed
from agents.conversations import send_message, start_conversation, stop_conversation
from pinkfish.asgi import application
from runs.events import append_event
from runs.timeline import LiveText
from tests.support import make
from tests.support.model_server import call


def feed_of(run, start=1):
    return ConversationFeed(Member.objects.filter(pk=run.run_as_id), run.conversation_id, start)


@pytest.fixture
def run(builder, teammate):
    return send_message(start_conversation(teammate, make.agent(builder), "chat"), "Hello")


def test_a_stored_piece_of_text_costs_two_queries_and_carries_only_its_block(
    run, django_assert_num_queries
):
    append_event(run, "text", turn="1", text="First paragraph.\n\nSecond\n")
    feed = feed_of(run)
    assert "First paragraph." in str(feed.next_message())
    append_event(run, "text", turn="1", text="goes *on*")
    with django_assert_num_queries(2):
        [patch] = feed.next_message()["patches"]
    assert (patch["settled"], patch["open"]) == ("", "<p>Second<br>\ngoes <em>on</em></p>\n")
    assert feed.next_message()["patches"] == []


def test_live_text_costs_no_query_and_a_gap_is_filled_from_the_database(
    run, django_assert_num_queries
):
    number = append_event(run, "text", turn="1", text="One")
    feed = feed_of(run)
    feed.next_message()

    def piece(offset, text):
        return [LiveText(str(run.pk), number, offset, text)]

    with django_assert_num_queries(0):
        assert feed.live_message(piece(3, " two"))["patches"][0]["text"] == " two"
        # " two three" was lost on the way.
        assert feed.live_message(piece(3, " two three four"))["patches"][0]["text"] == " three four"
        assert feed.live_message(piece(3, " two"))["patches"] == []
        assert feed.live_message(piece(23, " six")) is None
    append_event(run, "text", turn="1", text=" two three four five")
    assert feed.next_message(piece(23, " six"))["patches"][0]["text"] == " five six"
    append_event(run, "restart", turn="1", reason="Overloaded.")
    assert "One" not in str(feed.next_message(piece(23, " six seven")))


def test_a_finished_run_is_forgotten_and_the_next_one_is_followed(run, django_assert_num_queries):
    feed = feed_of(run)
    assert feed.next_message()["busy"]
    stop_conversation(run.conversation)
    news = feed.next_message()
    assert (news["busy"], news["start"]) == (False, 2)
    with django_assert_num_queries(1):
        feed.next_message()
    send_message(run.conversation, "Second")
    for news in (str(feed.next_message()), str(feed_of(run, start=2).next_message())):
        assert "Second" in news
        assert "Hello" not in news


@pytest.fixture
def listen(transactional_db, signed_in):
    """The socket's first message, and with `then`, what it answers once that has happened."""

    def first_messages(member, path, then=None, ping=True):
        cookie = signed_in(member).cookies["sessionid"].value if member else ""
        headers = [(b"host", b"localhost"), (b"origin", b"http://localhost")]
        headers.append((b"cookie", f"sessionid={cookie}".encode()))

        async def talk():
            socket = WebsocketCommunicator(application, path, headers)
            await socket.connect(30)
            messages = [await socket.receive_output(30)]
            if then:
                await sync_to_async(then)()
                if ping:
                    await socket.send_to("watching")
                messages.append(await socket.receive_output(30))
            await socket.disconnect(timeout=30)
            return [each.get("code") or json.loads(each["text"]) for each in messages]

        return async_to_sync(talk)()

    return first_messages


def chat_path(run):
    return f"/ws/chat/{run.conversation_id}/1/"


def test_only_its_member_may_follow_a_conversation(listen, run, admin, builder, outsider):
    for other in (None, admin, builder, outsider):
        assert listen(other, chat_path(run)) == [4403]
    assert listen(outsider, f"/ws/runs/{run.pk}/") == [4403]


@pytest.mark.parametrize(
    "lose",
    [
        lambda run: Member.objects.update(is_active=False),
        lambda run: Session.objects.all().delete(),
        lambda run: Session.objects.update(expire_date="2020-01-01T00:00Z"),
        lambda run: User.objects.update(password="changed"),
        lambda run: delete_conversation(run.conversation),
    ],
    ids=["deactivated", "signed out", "session expired", "password changed", "deleted"],
)
def test_an_open_socket_closes_when_access_is_lost(listen, run, lose):
    first, last = listen(run.run_as, chat_path(run), then=lambda: lose(run))
    assert "Hello" in str(first)
    assert last == 4403


def change_password(run):
    run.run_as.user.set_password("Another long password")
    run.run_as.user.save()


@pytest.mark.parametrize("lose", [lambda run: Session.objects.all().delete(), change_password])
def test_a_socket_closes_without_waiting_for_its_poll_when_the_sign_in_ends(
    listen, run, lose, monkeypatch
):
    monkeypatch.setattr("core.web.live_updates.POLL_SECONDS", 600)
    assert listen(run.run_as, chat_path(run), then=lambda: lose(run), ping=False)[-1] == 4403


def test_a_runs_socket_closes_when_an_admin_is_one_no_more(listen, run, admin):
    first, last = listen(admin, f"/ws/runs/{run.pk}/", lambda: Member.objects.update(role="member"))
    assert "Message received" in str(first)
    assert last == 4403


def test_a_visible_chat_puts_off_the_approval_email(listen, builder, crm, model):
    make.connection(builder, crm)
    model.script(call("crm_delete_contact", {"id": "1"}))
    run = make.chat(builder, make.agent(builder, crm))
    listen(builder, chat_path(run), then=lambda: run.pauses().update(email_due_at=timezone.now()))
    assert run.pauses().get().email_due_at > timezone.now()
