"""Holding back what a restored database still has to do, since it may have been done already."""

from collections import Counter

from django.db import transaction
from django.db.models import F, TextField, Value
from django.db.models.functions import Concat
from django.utils import timezone

from approvals.models import RESTORED, Pause
from runs.lifecycle import cancel_run
from runs.models import Run
from tools.calls.records import cancel_calls
from tools.models import ToolCall
from triggers.app_events.models import Poll
from triggers.chat_apps.models import ChatThread, Incoming, Post, Reply
from triggers.delivery.ended_runs import handle_ended_runs
from triggers.firing.outside_approvers import forget_unsent_links
from triggers.firing.start import record_refusal
from triggers.lifecycle.state import notify_creator
from triggers.models import Delivery, Trigger
from triggers.schedule.models import Alarm
from triggers.schedule.tasks import update_next_run
from workflows.resuming import MAY_BE_RESUMED

CAUSE = "Pinkfish was restored from a backup."
CANCELLED = f"{CAUSE} This may have gone on after the backup was made: check before repeating it."
WARNING = (
    f"{CAUSE} This and the steps after it may have been carried out since. "
    "Go on only if they were not."
)
TITLE_PREFIX = "May be done already: "


@transaction.atomic
def hold_back_unfinished_work() -> dict[str, int]:
    """Returns how much of each kind was held back, by a phrase for the operator."""
    held: Counter[str] = Counter()
    # In this order: nothing old is sent, and only then are people told what to check.
    handle_ended_runs()
    Delivery.objects.filter(run=None).delete()
    held["Outputs of triggers not sent"] = _drop_deliveries()
    forget_unsent_links()
    held["Runs and calls cancelled"] = _cancel_all_but_requests()
    held["Approvals and questions that now carry a warning"] = _mark_requests()
    held["Failed runs that now carry a warning"] = _mark_failed_runs()
    held["Slack and Teams messages dropped"] = _empty_chat_queues()
    held["Schedules that skip the runs due since"] = _skip_missed_times()
    held["Polls that start from what is there now"] = _restart_polls()
    return +held


def _cancel_all_but_requests() -> int:
    """Only what a person must decide stays, and Waits. A missing connection can mend itself."""
    requests = Pause.objects.pending().exclude(kind=Pause.Kind.CONNECTION)
    asking = set(requests.values_list("job", flat=True))
    # A Wait that has ended since may have gone on to a write. One that has not, cannot have.
    timed = Run.objects.filter(status=Run.Status.WAITING).exclude(due_at=None).only("due_at")
    for run in timed:
        (asking.add if run.due_at and run.due_at > timezone.now() else asking.discard)(run.job)
    cancelled = 0
    for run in Run.objects.unfinished().order_by("-created_at"):
        if not (run.status == Run.Status.WAITING and run.job in asking):
            cancelled += cancel_run(run, CANCELLED)
    calls = ToolCall.objects.filter(status__in=ToolCall.UNFINISHED)
    for job in set(calls.values_list("job", flat=True)) - asking:
        cancelled += bool(cancel_calls(job, CANCELLED))
    return cancelled


def _mark_requests() -> int:
    pauses = list(Pause.objects.filter(status=Pause.Status.PENDING))
    for pause in pauses:
        if RESTORED not in pause.details:
            # In the fields that every card, page and API answer shows.
            field = "question" if pause.kind == Pause.Kind.QUESTION else "why"
            shown = f"{WARNING} {pause.details.get(field) or ''}".strip()
            pause.details |= {RESTORED: True, field: shown}
            pause.title = f"{TITLE_PREFIX}{pause.title}"[:300]
        pause.chat_key, pause.email_due_at = "", None
        pause.save()
    return len(pauses)


def _mark_failed_runs() -> int:
    failed = Run.objects.filter(program="workflow", status=Run.Status.FAILED)
    unmarked = failed.exclude(error__startswith=MAY_BE_RESUMED)
    return unmarked.update(
        error=Concat(Value(f"{MAY_BE_RESUMED} "), "error", output_field=TextField())
    )


def _empty_chat_queues() -> int:
    dropped = Incoming.objects.filter(content__isnull=False).update(content=None, pause=None)
    dropped += Post.objects.filter(state=Post.State.UNSENT).update(state=Post.State.DONE, text="")
    # A card that is drawn again could replace the record of a decision.
    Post.objects.filter(state=Post.State.OPEN).exclude(pause__in=Pause.objects.pending()).update(
        state=Post.State.DONE
    )
    ChatThread.objects.update(held=[])
    Reply.objects.exclude(run__status=Run.Status.WAITING).delete()
    for reply in Reply.objects.annotate(last=F("run__event_count")):
        Reply.objects.filter(pk=reply.pk).update(seen=reply.last, posted=reply.last)
    return dropped


def _drop_deliveries() -> int:
    unsent = Delivery.objects.filter(state=Delivery.State.SENDING)
    triggers = list(Trigger.objects.filter(pk__in=unsent.values("trigger")))
    problem = f"{CAUSE} It may have been sent since, so it was not sent now."
    dropped = unsent.update(state=Delivery.State.FAILED, problem=problem, due_at=None)
    for trigger in triggers:
        _tell_creator(trigger, "Output that may have been sent already was not sent now.")
    return dropped


def _skip_missed_times() -> int:
    missed = list(Alarm.objects.filter(due_at__lte=timezone.now()).select_related("trigger"))
    for alarm in missed:
        alarm.delete()
        update_next_run(alarm.trigger)
        _tell_creator(
            alarm.trigger,
            f"The runs due since {alarm.due_at:%Y-%m-%d %H:%M} UTC may have been made already, "
            "and were not started. If one is missing, start it from the trigger’s page.",
        )
    return len(missed)


def _restart_polls() -> int:
    polls = list(Poll.objects.filter(seen__isnull=False).select_related("trigger"))
    for poll in polls:
        Poll.objects.filter(pk=poll.pk).update(seen=None)
        _tell_creator(
            poll.trigger,
            f"Items that came after {poll.checked_at or timezone.now():%Y-%m-%d %H:%M} UTC and "
            "before the restore may have had their runs already, and get none now. Check them.",
        )
    return len(polls)


def _tell_creator(trigger: Trigger, text: str) -> None:
    record_refusal(trigger, f"{CAUSE} {text}", "Pinkfish")
    notify_creator(trigger, f"{CAUSE} {text}")
