"""Appending to a run's events."""

from typing import Any

from django.db import transaction

from approvals.models import Pause
from core.db.prepared import insert_row, prepared_count
from core.web.live_updates import notify_pages
from runs.models import Event, Run
from tools.models import ToolCall

_count_event = prepared_count(Run, "event_count")


def append_event(run: Run, kind: str, *, notify: bool = True, **data: Any) -> int:
    """Returns the event's number."""
    with transaction.atomic(savepoint=False):
        # The row's lock makes numbers gapless, and commits them in order.
        number = _count_event(run)
        event = Event(run=run, number=number, kind=kind, data=data)
        insert_row(event)
        if notify:
            notify_pages(run.scope)
    return number


def announce_call(run: Run, record: ToolCall) -> None:
    append_event(run, Event.Kind.CALL, key=record.key, status=record.status)


def announce_pause(run: Run, pause: Pause) -> None:
    append_event(run, Event.Kind.PAUSE, id=str(pause.pk), key=pause.key, status=pause.status)
