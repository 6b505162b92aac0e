"""One worker at a time for each thread, which is what keeps its messages in order."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.db import transaction
from django.db.models import F, QuerySet, Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from core.background import send_after_commit
from core.errors import LeaseLost
from triggers.chat_apps.models import ChatThread

# Renewed before each call to the app, so it need only outlast one.
LEASE = timedelta(seconds=60)
MAX_BACKOFF_SECONDS = 300


def stir(thread_id: uuid.UUID) -> None:
    """Have the thread tended. A lease or a wait that is under way is not cut short."""
    due_at = Coalesce("due_at", Value(timezone.now()))
    ChatThread.objects.filter(pk=thread_id).update(stirred=True, due_at=due_at)
    hurry(thread_id)


def hurry(thread_id: uuid.UUID) -> None:
    send_after_commit("triggers.chat_apps.tasks.tend", str(thread_id))


def due_threads() -> QuerySet[ChatThread]:
    return ChatThread.objects.filter(due_at__lte=timezone.now())


def claim(thread_id: str) -> ChatThread | None:
    lease, due_at = uuid.uuid4(), timezone.now() + LEASE
    due_threads().filter(pk=thread_id).update(lease=lease, due_at=due_at, stirred=False)
    threads = ChatThread.objects.select_related("bot__organization", "bot__trigger", "run_as__user")
    return threads.filter(pk=thread_id, lease=lease).first()


def renew(thread: ChatThread) -> None:
    if not _held(thread).update(due_at=timezone.now() + LEASE):
        raise LeaseLost


@contextmanager
def holding(thread: ChatThread) -> Iterator[None]:
    """A transaction that takes place only while the lease is still this worker's."""
    with transaction.atomic():
        renew(thread)
        yield


def release(thread: ChatThread) -> None:
    if not _held(thread).filter(stirred=False).update(lease=None, due_at=None, failures=0):
        _held(thread).update(lease=None, due_at=timezone.now(), failures=0)


def put_off(thread: ChatThread, seconds: float | None) -> None:
    if seconds is None:
        seconds = min(2**thread.failures, MAX_BACKOFF_SECONDS)
    due_at = timezone.now() + timedelta(seconds=seconds)
    _held(thread).update(lease=None, due_at=due_at, failures=F("failures") + 1)


def _held(thread: ChatThread) -> QuerySet[ChatThread]:
    return ChatThread.objects.filter(pk=thread.pk, lease=thread.lease)
