"""Processing a thread: handle the events that came in, then send the posts that wait."""

import logging
from contextlib import suppress
from datetime import timedelta

from django.db import InterfaceError, OperationalError, transaction
from django.utils import timezone

from approvals.models import Pause
from core.errors import LeaseLost, Refused
from tools.artifacts import storing_ahead
from triggers.chat_apps import dedicated_bot, repliers, shared_bot
from triggers.chat_apps.adapter import (
    Address,
    ChatAppError,
    ChatAppRefused,
    ChatAppUnavailable,
    Click,
    Message,
    Person,
)
from triggers.chat_apps.attachments import download_files
from triggers.chat_apps.bots import ensure_identified, note_problem
from triggers.chat_apps.decisions import decide_pause, require_trusted_click
from triggers.chat_apps.models import ChatThread, Incoming
from triggers.chat_apps.outbox import send_posts
from triggers.chat_apps.people import Speaker, identify_speaker
from triggers.chat_apps.posts import escape_markdown, queue_text
from triggers.chat_apps.replies import post_replies
from triggers.chat_apps.work_queue import THREAD_LEASE, claim_thread, release_thread, retry_later

logger = logging.getLogger(__name__)

# Whoever wrote it has moved on by then, and would not expect it to be acted on.
STALE_AFTER = timedelta(hours=1)


def process_thread(thread_id: str) -> None:
    while thread := claim_thread(thread_id):
        try:
            unhandled = thread.incoming.filter(content__isnull=False)
            for incoming in unhandled.exclude(pause__in=Pause.objects.pending()):
                if incoming.pause is None or _apply_starters_decision(thread, incoming):
                    _handle_incoming(thread, incoming)
            with THREAD_LEASE.fence(thread):
                post_replies(thread)
            send_posts(thread)
        except ChatAppUnavailable as error:
            note_problem(thread.bot, error)
            return retry_later(thread, error.seconds)
        except LeaseLost:
            return
        release_thread(thread)


def _apply_starters_decision(thread: ChatThread, incoming: Incoming) -> bool:
    """Whether a message that waited for the thread's starter may go on. If not, it is dropped."""
    with THREAD_LEASE.fence(thread):
        if not (is_allowed := repliers.record_decision(thread, incoming)):
            _mark_handled(incoming)
    return is_allowed


def _handle_incoming(thread: ChatThread, incoming: Incoming) -> None:
    since = (incoming.pause and incoming.pause.decided_at) or incoming.created_at
    try:
        if timezone.now() - since > STALE_AFTER:
            raise ChatAppRefused("It waited for more than an hour.")
        ensure_identified(thread.bot)
        if incoming.content["workspace"] != thread.bot.workspace:
            note_problem(thread.bot, ChatAppRefused("An event from another workspace was ignored."))
        elif incoming.is_click:
            return _handle_click(thread, incoming, Click(**incoming.content))
        else:
            return _handle_message(thread, incoming, Message(**incoming.content))
        fault = None
    except (ChatAppUnavailable, LeaseLost, OperationalError, InterfaceError):
        raise
    except ChatAppRefused as error:
        fault = error
    except Exception:
        # One bad event must not hold up all those behind it.
        logger.exception("A chat event met an internal error")
        fault = ChatAppRefused("An event met an internal error.")
    with THREAD_LEASE.fence(thread):
        _reload_thread(thread)
        if fault:
            note_problem(thread.bot, fault)
        if fault and incoming.content.get("is_addressed"):
            queue_text(
                thread, "I could not handle that message, and did nothing. Please send it again."
            )
        _mark_handled(incoming)


def _handle_message(thread: ChatThread, incoming: Incoming, claimed: Message) -> None:
    bot, message = thread.bot, _confirm_message(thread, claimed)
    speaker = message and _look_up_speaker(thread, message.address, message.sender)
    if not (message and speaker):
        with THREAD_LEASE.fence(thread):
            return _mark_handled(incoming)
    is_abandoned = _is_abandoned(thread, message)
    if is_abandoned and not message.is_addressed:
        with THREAD_LEASE.fence(thread):
            _mark_handled(incoming)
            return shared_bot.unbind(thread)
    must_wait = speaker.is_insider and not is_abandoned
    must_wait = must_wait and repliers.needs_permission(thread, speaker)
    may_run = bot.is_on and (bot.trigger or speaker.is_insider) and not must_wait
    message, files = download_files(thread, message) if may_run else (message, [])
    with storing_ahead(files) as stored, THREAD_LEASE.fence(thread):
        _mark_handled(incoming)
        if is_abandoned:
            shared_bot.unbind(thread)
        thread.address, thread.active_at = message.address, timezone.now()
        thread.partner = speaker.member if thread.is_direct else None
        thread.save(update_fields=["address", "active_at", "partner"])
        running = thread.replies.count()
        try:
            with transaction.atomic():
                _require_allowed(thread, speaker)
                if must_wait:
                    repliers.hold_message(thread, incoming, speaker, message)
                else:
                    kind = dedicated_bot if bot.trigger else shared_bot
                    kind.handle_message(thread, speaker, message, stored)
        except Refused as refusal:
            _reload_thread(thread)
            if message.is_addressed or not isinstance(refusal, repliers.SenderNotAllowed):
                queue_text(thread, escape_markdown(str(refusal)))
        has_started = thread.replies.count() > running
    if has_started:
        with suppress(ChatAppError):
            bot.app.acknowledge(bot, message)


def _confirm_message(thread: ChatThread, message: Message) -> Message | None:
    bot = thread.bot
    if not (message.is_addressed or thread.initiator):
        return None
    THREAD_LEASE.renew(thread)
    found = message if bot.trigger else bot.app.confirm(bot, message)
    if found is None:
        note_problem(
            bot, ChatAppRefused(f"A message that {bot.app.label} does not confirm was ignored.")
        )
    return found if found and (found.is_addressed or thread.initiator) else None


def _is_abandoned(thread: ChatThread, message: Message) -> bool:
    """Whether the member whom the thread runs as was deactivated or has left the chat."""
    if thread.run_as is None or message.sender == thread.initiator:
        return False
    THREAD_LEASE.renew(thread)
    bot, is_active = thread.bot, thread.run_as.is_active and thread.run_as.user.is_active
    return not is_active or bot.app.has_left(bot, message.address, thread.initiator)


def _require_allowed(thread: ChatThread, speaker: Speaker) -> None:
    if not thread.bot.is_on:
        raise repliers.SenderNotAllowed("This bot is switched off.")
    if thread.bot.settings.get("initiator_only") and thread.initiator not in ("", speaker.id):
        raise repliers.SenderNotAllowed("Only the person who started this thread may continue it.")


def _handle_click(thread: ChatThread, incoming: Incoming, click: Click) -> None:
    bot, post = thread.bot, thread.posts.filter(pk=click.post).first()
    # A card that was sent directly may be with someone who is not in the thread.
    speaker = post and _look_up_speaker(thread, post.sent or thread.address, click.sender)
    with THREAD_LEASE.fence(thread):
        _mark_handled(incoming)
        if not (post and speaker and (post.pause or post.agents)):
            return
        try:
            with transaction.atomic():
                if not bot.is_on:
                    raise Refused("This bot is switched off.")
                require_trusted_click(post, click)
                (decide_pause if post.pause else shared_bot.choose_agent)(post, speaker, click)
            return
        except Refused as refusal:
            _reload_thread(thread)
            reason = str(refusal)
    if post.sent:
        with suppress(ChatAppError):
            bot.app.whisper(bot, post.sent, click.sender, reason)


def _look_up_speaker(thread: ChatThread, place: Address, person_id: str) -> Speaker | None:
    bot = thread.bot
    THREAD_LEASE.renew(thread)
    try:
        person = bot.app.person(bot, place, person_id)
    except ChatAppRefused as error:
        if bot.trigger is None:
            raise
        # A dedicated bot serves people whom it does not know.
        note_problem(bot, error)
        person = Person(person_id)
    return None if person.is_bot else identify_speaker(bot, person)


def _reload_thread(thread: ChatThread) -> None:
    """Forget what a change that was rolled back left in memory."""
    fields = ["initiator", "run_as", "agent", "conversation", "owes_notice", "held"]
    thread.refresh_from_db(fields=[*fields, "repliers", "restarts"])


def _mark_handled(incoming: Incoming) -> None:
    Incoming.objects.filter(pk=incoming.pk).update(content=None, pause=None)
