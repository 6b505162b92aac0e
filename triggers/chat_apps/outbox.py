"""Sending a thread's posts in order, and redrawing its cards once they are settled."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.utils import timezone

from core.db.sqlite.base import flush_commits
from core.web.links import public_url
from triggers.chat_apps.adapter import Address, ChatAppRefused, ChatAppUnavailable
from triggers.chat_apps.bots import note_problem
from triggers.chat_apps.cards import build_card, is_settled, pause_url
from triggers.chat_apps.models import ChatThread, Post
from triggers.chat_apps.people import identify_speaker
from triggers.chat_apps.posts import escape_markdown, queue_text
from triggers.chat_apps.work_queue import THREAD_LEASE

GIVE_UP_AFTER = timedelta(hours=24)
State = Post.State


def send_posts(thread: ChatThread) -> None:
    posts = thread.posts.exclude(state=State.DONE)
    for post in posts.select_related("pause__member__user", "recipient__user"):
        if post.state == State.UNSENT:
            _send_or_fall_back(post)
        if post.state == State.OPEN and is_settled(post):
            THREAD_LEASE.renew(thread)
            try:
                thread.bot.app.update(thread.bot, post.sent, build_card(post), str(post.pk))
            except ChatAppRefused as error:
                note_problem(thread.bot, error)
            _update_post(post, state=State.DONE)
    # Sending a private card may have given the thread something to be told.
    if thread.posts.filter(state=State.UNSENT).exists():
        send_posts(thread)


def _send_or_fall_back(post: Post) -> None:
    try:
        _send(post)
    except ChatAppRefused as error:
        note_problem(post.thread.bot, error)
        if post.kind == Post.Kind.PAUSE:
            # The app may have refused what is on the card. Nothing was posted.
            _update_post(post, kind=Post.Kind.PAUSE_LINK, tried_at=None)
            _send_or_fall_back(post)
        else:
            _give_up(post)


def _send(post: Post) -> None:
    bot, post_id = post.thread.bot, str(post.pk)
    if timezone.now() - post.created_at > GIVE_UP_AFTER:
        raise ChatAppRefused(
            f"A message could not be sent to {bot.app.label} for a day, and was dropped."
        )
    to, sent = _destination(post), None
    if to is None and post.recipient == post.thread.run_as:
        return _give_up(post)
    if to is None:
        return _update_post(post, state=State.DONE)
    if post.tried_at:
        THREAD_LEASE.renew(post.thread)
        with suppress(ChatAppRefused):
            sent = bot.app.find_sent(bot, to, post_id, post.tried_at)
    is_text = post.kind == Post.Kind.TEXT
    is_final = is_text or (sent is None and is_settled(post))
    if sent is None:
        earlier_try = post.tried_at
        _update_post(post, tried_at=earlier_try or timezone.now())
        flush_commits()
        try:
            sent = bot.app.send(bot, to, post.text if is_text else build_card(post), post_id)
        except ChatAppUnavailable as error:
            if error.seconds is not None:
                # Turned away for its rate, so there is nothing to look for next time.
                _update_post(post, tried_at=earlier_try)
            raise
    state = State.DONE if is_final else State.OPEN
    with THREAD_LEASE.fence(post.thread):
        _update_post(post, state=state, sent=sent, text="" if is_text else post.text)
        if post.kind == Post.Kind.AGENTS and post.recipient and not is_final:
            queue_text(
                post.thread,
                f"{escape_markdown(str(post.recipient))}, choose an agent from the list in our "
                "direct messages, or reply with its name and a colon.",
            )


def _give_up(post: Post) -> None:
    """Drop the post. If it was for one member, tell them in the thread where to go instead."""
    with THREAD_LEASE.fence(post.thread):
        if post.recipient and not (post.thread.is_direct or is_settled(post)):
            step = (
                f"[Open in Pinkfish]({pause_url(post.pause)})."
                if post.pause
                else f"Reply with the name of one of [your agents]({public_url('agents:list')}) "
                "and a colon."
            )
            queue_text(
                post.thread,
                f"{escape_markdown(str(post.recipient))}, I cannot write to you directly. {step}",
            )
        _update_post(post, state=State.DONE, text="")


def _destination(post: Post) -> Address | None:
    """None for a member who is not in the workspace. They have their inbox in Pinkfish."""
    thread, member = post.thread, post.recipient
    if member is None:
        return thread.address
    bot = thread.bot
    THREAD_LEASE.renew(thread)
    if member == thread.run_as:
        person = bot.app.person(bot, thread.address, thread.initiator)
    elif found := bot.app.find_person(bot, thread.address, member.email):
        person = found
    else:
        return None
    if identify_speaker(bot, person).member != member:
        return None
    THREAD_LEASE.renew(thread)
    return bot.app.direct_address(bot, thread.address, person.id)


def _update_post(post: Post, **fields: Any) -> None:
    with THREAD_LEASE.fence(post.thread):
        Post.objects.filter(pk=post.pk).update(**fields)
    vars(post).update(fields)
