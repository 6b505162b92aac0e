"""Storing an app's events, and leasing each thread to one worker, which keeps them in order."""

import uuid
from dataclasses import asdict
from datetime import datetime, timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import F, QuerySet, Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from core.background import send_after_commit
from core.json_values import digest
from core.leases import Lease
from core.web.rate_limit import check_rate_limit
from triggers.callers.admission import HttpRefusal
from triggers.chat_apps.adapter import Click, Message
from triggers.chat_apps.models import Bot, ChatThread

# Renewed before each call to the app, so it need only outlast one.
THREAD_LEASE = Lease(ChatThread, timedelta(seconds=60))
MAX_BACKOFF_SECONDS = 300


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


def mark_due(thread_id: uuid.UUID) -> None:
    """Have a worker process the thread. A lease or a wait that is under way is not cut short."""
    due_at = Coalesce("due_at", Value(timezone.now()))
    ChatThread.objects.filter(pk=thread_id).update(has_new_work=True, due_at=due_at)
    enqueue_thread(thread_id)


def enqueue_thread(thread_id: uuid.UUID) -> None:
    send_after_commit("triggers.chat_apps.tasks.process", str(thread_id))


def due_threads() -> QuerySet[ChatThread]:
    return ChatThread.objects.filter(THREAD_LEASE.lapsed())


def claim_thread(thread_id: str) -> ChatThread | None:
    """None if it is not due, or another worker holds it."""
    holder = THREAD_LEASE.claim(due_threads().filter(pk=thread_id), has_new_work=False)
    threads = ChatThread.objects.select_related("bot__organization", "bot__trigger", "run_as__user")
    return threads.filter(pk=thread_id, lease=holder).first() if holder else None


def release_thread(thread: ChatThread) -> None:
    """If more work came in meanwhile, the thread is due again at once."""
    held = THREAD_LEASE.held(thread)
    if not THREAD_LEASE.release(held.filter(has_new_work=False), failures=0):
        THREAD_LEASE.release(held, timezone.now(), failures=0)


def retry_later(thread: ChatThread, seconds: float | None) -> None:
    """Release the thread for `seconds`, or else for a time that doubles with each failure."""
    if seconds is None:
        seconds = min(2**thread.failures, MAX_BACKOFF_SECONDS)
    due_at = timezone.now() + timedelta(seconds=seconds)
    THREAD_LEASE.release(THREAD_LEASE.held(thread), due_at, failures=F("failures") + 1)
