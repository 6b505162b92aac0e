"""One worker at a time for each thread, which is what keeps its messages in order."""

import uuid
from datetime import timedelta

from django.db.models import F, QuerySet, Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from core.background import send_after_commit
from core.leases import Lease
from triggers.chat_apps.models import ChatThread

# Renewed before each call to the app, so it need only outlast one.
THREAD_LEASE = Lease(ChatThread, timedelta(seconds=60))
MAX_BACKOFF_SECONDS = 300


def mark_due(thread_id: uuid.UUID) -> None:
    """Have a worker process the thread. A lease or a wait that is under way is not cut short."""
    due_at = Coalesce("due_at", Value(timezone.now()))
    ChatThread.objects.filter(pk=thread_id).update(stirred=True, due_at=due_at)
    enqueue_thread(thread_id)


def enqueue_thread(thread_id: uuid.UUID) -> None:
    send_after_commit("triggers.chat_apps.tasks.process", str(thread_id))


def due_threads() -> QuerySet[ChatThread]:
    return ChatThread.objects.filter(THREAD_LEASE.lapsed())


def claim_thread(thread_id: str) -> ChatThread | None:
    """None if it is not due, or another worker holds it."""
    holder = THREAD_LEASE.claim(due_threads().filter(pk=thread_id), stirred=False)
    threads = ChatThread.objects.select_related("bot__organization", "bot__trigger", "run_as__user")
    return threads.filter(pk=thread_id, lease=holder).first() if holder else None


def release_thread(thread: ChatThread) -> None:
    """If more work came in meanwhile, the thread is due again at once."""
    held = THREAD_LEASE.held(thread)
    if not THREAD_LEASE.release(held.filter(stirred=False), failures=0):
        THREAD_LEASE.release(held, timezone.now(), failures=0)


def retry_later(thread: ChatThread, seconds: float | None) -> None:
    """Release the thread for `seconds`, or else for a time that doubles with each failure."""
    if seconds is None:
        seconds = min(2**thread.failures, MAX_BACKOFF_SECONDS)
    due_at = timezone.now() + timedelta(seconds=seconds)
    THREAD_LEASE.release(THREAD_LEASE.held(thread), due_at, failures=F("failures") + 1)
