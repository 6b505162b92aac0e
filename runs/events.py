"""Appending to a run's events."""

from typing import Any

from django.db import transaction
from django.db.models import F, QuerySet

from approvals.models import Pause
from core.db.prepared import Update, insert_row, prepared_update, prepared_values
from core.web.live_updates import notify_pages
from runs.models import Event, Run
from tools.models import ToolCall


def append_event(run: Run, kind: str, *, notify: bool = True, **data: Any) -> int:
    """Returns the event's number."""
    with transaction.atomic(savepoint=False):
        # The row's lock makes numbers gapless, and commits them in order.
        _count_event(run)
        [(number,)] = _read_event_count(run)
        event = Event(run=run, number=number, kind=kind, data=data)
        insert_row(event)
        if notify:
            notify_pages(run.scope)
    return number


@prepared_update
def _count_event(run: Run) -> Update:
    return Run.objects.filter(pk=run.pk), {"event_count": F("event_count") + 1}


@prepared_values
def _read_event_count(run: Run) -> QuerySet[Run, Any]:
    return Run.objects.filter(pk=run.pk).values_list("event_count")


def announce_call(run: Run, record: ToolCall) -> None:
    append_event(run, Event.Kind.CALL, key=record.key, status=record.status)


def announce_pause(run: Run, pause: Pause) -> None:
    append_event(run, Event.Kind.PAUSE, id=str(pause.pk), key=pause.key, status=pause.status)
