"""Appending to a run's events."""

from typing import Any

from django.db import transaction
from django.db.models import F, QuerySet

from approvals.models import Pause
from core.db.prepared import Update, insert_row, prepared, prepared_update
from core.web.live_updates import notify_pages
from runs.models import Event, Run
from tools.models import ToolCall


def append_event(run: Run, kind: str, **data: Any) -> None:
    with transaction.atomic(savepoint=False):
        # The row's lock makes numbers gapless, and commits them in order.
        _count_event(run)
        [counted] = _read_event_count(run)
        event = Event(run=run, number=counted.event_count, kind=kind, data=data)
        insert_row(event)
        notify_pages(run.scope)


@prepared_update
def _count_event(run: Run) -> Update:
    return Run.objects.filter(pk=run.pk), {"event_count": F("event_count") + 1}


@prepared
def _read_event_count(run: Run) -> QuerySet[Run]:
    return Run.objects.filter(pk=run.pk).only("event_count")


def announce_call(run: Run, record: ToolCall) -> None:
    append_event(run, Event.Kind.CALL, key=record.key, status=record.status)


def announce_pause(run: Run, pause: Pause) -> None:
    append_event(run, Event.Kind.PAUSE, id=str(pause.pk), key=pause.key, status=pause.status)
