"""What follows the end of a trigger's run: its output is queued, or its creator is told."""

from django.db import transaction
from django.utils import timezone

from accounts.mail import can_send_mail
from core.background import send_after_commit
from core.errors import Refused
from runs.models import Run, Surface
from tools.embedded.models import UNVERIFIED
from tools.models import ToolCall
from triggers.lifecycle.state import SEND_TASK, clear_failure, lock_trigger, report_failure
from triggers.models import Delivery, EndedRun, Firing, Trigger

Failure = Trigger.Failure

NEVER_BY_TRIGGER = (Surface.CHAT, Surface.PREVIEW, Surface.API, Surface.WORKFLOW)
BATCH = 200


def note_run_end(run: Run) -> None:
    """Called in the transaction that ends `run`, so that a crash loses nothing.

    The rest comes later, since `fire` locks the trigger before the run, and this holds the run.
    """
    if run.surface in NEVER_BY_TRIGGER or run.status == Run.Status.CANCELLED:
        return
    if firing := Firing.objects.filter(run=run).only("pk").first():
        ended = EndedRun.objects.create(firing=firing)
        transaction.on_commit(lambda: _handle(ended), robust=True)


def handle_ended_runs() -> None:
    for ended in EndedRun.objects.order_by("pk")[:BATCH]:
        _handle(ended)


def _handle(ended: EndedRun) -> None:
    firing = Firing.objects.select_related("trigger", "run").filter(pk=ended.firing_id).first()
    if firing is None or firing.run is None:
        return
    trigger, run = firing.trigger, firing.run
    with transaction.atomic():
        try:
            lock_trigger(trigger)
        except Refused:
            return
        if not EndedRun.objects.filter(pk=ended.pk).delete()[0]:
            return
        # After a hand-over, or where callers run as themselves, the content is not the creator's.
        is_own = run.run_as_id == trigger.owner_id
        if run.status == Run.Status.FAILED:
            report_failure(trigger, Failure.RUN, f"A run failed. {run.error if is_own else ''}")
        elif run.status == Run.Status.SUCCEEDED:
            if is_own and trigger.deliver_to:
                _queue_output(trigger, run)
            if run.calls().filter(status=ToolCall.Status.UNKNOWN).exists():
                told = "A call’s outcome is unknown. Under Approvals, say whether it happened."
                report_failure(trigger, Failure.RUN, told)
            else:
                clear_failure(trigger, Failure.RUN)
        if run.surface == Surface.EMAIL and not firing.by_hand:
            _queue_warnings(trigger, run)


def _queue_warnings(trigger: Trigger, run: Run) -> None:
    """Tell a mail's sender of attachments that were not read, unless the sender may be forged."""
    talk = run.conversation
    is_verified = talk.participant != UNVERIFIED if talk else trigger.settings.get("senders")
    if is_verified and can_send_mail() and (notice := "\n\n".join(run.warnings)):
        due = {"notice": notice, "due_at": timezone.now()}
        trigger.deliveries.get_or_create(
            run=run, way=Delivery.MAIL, recipient=run.started_by, defaults=due
        )
        send_after_commit(SEND_TASK)


def _queue_output(trigger: Trigger, run: Run) -> None:
    wanted = [
        Delivery(trigger=trigger, run=run, way=way, recipient=each, due_at=timezone.now())
        for way, recipients in trigger.deliver_to.items()
        for each in recipients
    ]
    Delivery.objects.bulk_create(wanted, ignore_conflicts=True)
    send_after_commit(SEND_TASK)
