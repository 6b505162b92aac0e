"""Storing an authentic event, which is all that happens before the app is answered."""

from dataclasses import asdict
from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from core.web.rate_limit import check_rate_limit
from triggers.callers.admission import HttpRefusal
from triggers.callers.keys import digest
from triggers.chat_apps.adapter import Click, Message
from triggers.chat_apps.leases import mark_due
from triggers.chat_apps.models import Bot, ChatThread


def find_bot(app_name: str, organization: str, trigger: str | None = None) -> Bot | None:
    """By slugs. Without a trigger, the organization's shared bot."""
    which = {"trigger": None} if trigger is None else {"trigger__slug": trigger}
    bots = Bot.objects.filter(app_name=app_name, organization__slug=organization, **which)
    return bots.select_related("organization", "trigger").first()


def store_event(bot: Bot, event: Message | Click, sent_at: datetime | None = None) -> None:
    """Call it only once the request is verified. Past the rate limit it raises `HttpRefusal`."""
    thread = _find_thread(bot, event)
    if thread is None and not (isinstance(event, Message) and event.is_addressed):
        return
    if seconds := check_rate_limit(f"bot:{bot.pk}"):
        raise HttpRefusal(429, "Too many requests.", {"Retry-After": str(seconds)})
    now = timezone.now()
    with transaction.atomic():
        if thread is None:
            assert isinstance(event, Message)
            fields = {"address": event.address, "is_direct": event.is_direct, "active_at": now}
            thread, _ = bot.threads.get_or_create(key=digest(event.thread), defaults=fields)
        # First, so that the thread's row is locked before the event's, as in a worker.
        mark_due(thread.pk)
        is_click = isinstance(event, Click)
        stored = {"is_click": is_click, "content": asdict(event), "sent_at": sent_at or now}
        thread.incoming.get_or_create(key=digest(event.id), defaults=stored)
    Bot.objects.filter(pk=bot.pk).update(heard_at=now)


def _find_thread(bot: Bot, event: Message | Click) -> ChatThread | None:
    if isinstance(event, Message):
        return bot.threads.filter(key=digest(event.thread)).first()
    try:
        return bot.threads.filter(posts=UUID(event.post)).first()
    except ValueError:
        return None
