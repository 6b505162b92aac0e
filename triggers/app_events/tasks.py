from django.utils import timezone

from core.background import app, every, send_after_commit
from triggers.app_events.models import Poll
from triggers.app_events.polling import poll_if_due

POLL = "triggers.app_events.tasks.poll"


@every(seconds=10)
def start_polls() -> None:
    """Each is a task of its own, so that a slow server holds up no other."""
    due = Poll.objects.filter(due_at__lte=timezone.now())
    for trigger_id in due.values_list("trigger", flat=True):
        send_after_commit(POLL, str(trigger_id))


@app.task(name=POLL)
def poll(trigger_id: str) -> None:
    poll_if_due(trigger_id)
