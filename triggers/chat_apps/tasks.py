from datetime import timedelta

from django.db.models import F
from django.utils import timezone

from approvals.models import Pause
from core.background import app, every
from runs.models import Run
from triggers.chat_apps.models import ChatThread, Incoming, Post, Reply
from triggers.chat_apps.work_queue import due_threads, enqueue_thread, mark_due
from triggers.chat_apps.worker import process_thread

# Longer than any app goes on repeating an event.
KEEP_EVENTS = timedelta(days=2)
KEEP_IDLE_THREADS = timedelta(days=90)


@app.task
def process(thread_id: str) -> None:
    process_thread(thread_id)


@every(seconds=3)
def sweep() -> None:
    """Find the work that a crash or a lost message left, and the retries that are due."""
    for thread_id in due_threads().values_list("pk", flat=True):
        enqueue_thread(thread_id)
    unseen = Reply.objects.filter(run__event_count__gt=F("seen"), thread__due_at=None)
    at_rest = unseen.exclude(run__status__in=[Run.Status.QUEUED, Run.Status.RUNNING])
    waiting = Incoming.objects.filter(pause__isnull=False, thread__due_at=None)
    decided = waiting.exclude(pause__status=Pause.Status.PENDING).order_by()
    for (thread_id,) in {*at_rest.values_list("thread"), *decided.values_list("thread")}:
        mark_due(thread_id)


@every(seconds=3600)
def delete_old_rows() -> None:
    now = timezone.now()
    Incoming.objects.filter(created_at__lt=now - KEEP_EVENTS).delete()
    Post.objects.filter(state=Post.State.DONE, created_at__lt=now - KEEP_EVENTS).delete()
    ChatThread.objects.filter(due_at=None, active_at__lt=now - KEEP_IDLE_THREADS).delete()
