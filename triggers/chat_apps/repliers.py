"""Asking a thread's starter before someone else's reply runs as them. The caller holds the thread.

The request is an approval like any other, and the person's messages wait on it unhandled.
"""

from collections.abc import Sequence

from django.db.models import QuerySet
from django.utils.text import Truncator

from accounts.models import Member
from approvals.models import Pause
from approvals.origins import Origin
from approvals.pauses import open_pause, settle_all
from core.errors import Refused
from triggers.chat_apps import commands
from triggers.chat_apps.adapter import APPS, Message
from triggers.chat_apps.models import ChatThread, Incoming, Post
from triggers.chat_apps.people import Speaker
from triggers.chat_apps.posts import queue_card

JOB = "thread"
MAX_WAITING_MESSAGES = 10


class SenderNotAllowed(Refused):
    """Said only to someone who addressed the bot, so that people can talk among themselves."""


def needs_permission(thread: ChatThread, speaker: Speaker) -> bool:
    is_lent = not thread.is_direct and thread.run_as not in (None, speaker.member)
    if is_lent and thread.agent and thread.agent.is_coworker:
        return False  # nobody may be allowed
    return is_lent and thread.bot.asks_starter and not thread.repliers.get(speaker.id)


def hold_message(
    thread: ChatThread, incoming: Incoming, speaker: Speaker, message: Message
) -> None:
    """Keep it until the starter has decided. A person's first message asks them."""
    assert thread.run_as
    if speaker.id in thread.repliers or commands.normalize_command(message.text) in commands.ALL:
        raise SenderNotAllowed("The person who started this thread has not allowed you to use it.")
    earlier = list(thread.incoming.filter(pause__subject=speaker.digest))
    if len(earlier) >= MAX_WAITING_MESSAGES:
        raise SenderNotAllowed(
            "Too many of your messages wait for the person who started this thread."
        )
    pause = earlier[0].pause if earlier else _ask_starter(thread, thread.run_as, speaker, message)
    thread.incoming.filter(pk=incoming.pk).update(content=incoming.content, pause=pause)


def record_decision(thread: ChatThread, incoming: Incoming) -> bool:
    """Whether a message that waited may go on. Only a person's decision is remembered."""
    pause = incoming.pause
    assert pause
    if not thread.incoming.filter(pk=incoming.pk, pause__member=thread.run_as_id).exists():
        return False
    is_allowed = pause.status == Pause.Status.APPROVED
    if pause.decider:
        thread.repliers[incoming.content["sender"]] = is_allowed
        thread.save(update_fields=["repliers"])
    return is_allowed


def forget_repliers(thread: ChatThread) -> None:
    """Withdraw the open requests, and forget whom the starter has allowed or refused."""
    withdraw_requests(thread.incoming.all())
    thread.repliers = {}
    thread.save(update_fields=["repliers"])


def withdraw_requests(messages: QuerySet[Incoming]) -> None:
    waiting = messages.exclude(pause=None)
    settle_all(Pause.objects.filter(pk__in=waiting.values("pause")), Pause.Status.REJECTED)
    waiting.update(content=None, pause=None)


def describe_requests(pauses: Sequence[Pause], _: Member) -> dict[str, Origin]:
    return {each.job: Origin(f"Shared {APPS[each.key].label} bot") for each in pauses}


def _ask_starter(thread: ChatThread, starter: Member, speaker: Speaker, message: Message) -> Pause:
    app = thread.bot.app
    details = {
        "why": f"Once allowed, all that they write in this thread runs as {starter.email}.",
        "arguments": {"person": speaker.label, "message": Truncator(message.text).chars(300)},
    }
    pause = open_pause(
        starter,
        Pause.Kind.APPROVAL,
        f"Let {speaker.label} reply in a {app.label} thread",
        job=f"{JOB}.{thread.pk}",
        key=app.name,
        subject=speaker.digest,
        details=details,
    )
    queue_card(thread, Post.Kind.PAUSE, pause=pause)
    return pause
