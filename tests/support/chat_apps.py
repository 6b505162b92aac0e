"""The workers' part in a chat, done in the test's own thread."""

from django.core.cache import cache
from django.utils import timezone

from approvals.models import Pause
from approvals.pauses import approve
from tests.support import make
from triggers.chat_apps.models import ChatThread
from triggers.chat_apps.tasks import sweep
from triggers.chat_apps.work_queue import due_threads
from triggers.chat_apps.worker import process_thread


def work():
    """Until no chat thread is due and no run is queued."""
    while True:
        make.work()
        sweep()
        due = list(due_threads().values_list("pk", flat=True))
        if not due:
            return
        for each in due:
            process_thread(str(each))


def allow_replier(starter):
    """Approve, as in Pinkfish, the one request that waits."""
    approve(starter, Pause.objects.pending().get())
    work()


def let_waits_pass():
    cache.clear()
    ChatThread.objects.exclude(due_at=None).update(due_at=timezone.now())
    work()
