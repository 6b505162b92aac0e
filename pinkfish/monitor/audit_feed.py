"""The audit log and the outlines of finished calls, in one order that a reader can follow.

Ids and times will not do for that: a row may commit after one with a later id has been read. So a
row gets its position only once it has committed, from a reader, and readers take turns.
"""

import heapq
import time
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from operator import attrgetter, itemgetter
from typing import Any
from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet

from accounts.models import AuditEntry, Organization
from core.db.prepared import Update, prepared_update
from runs.keys import run_id_of
from tools.models import ToolCall

_OUTLINE = (
    *("feed_position", "job", "name", "status", "problem", "surface", "token_name", "writes"),
    *("connection_id", "connection_name", "started_at", "finished_at", "member"),
)


@dataclass(frozen=True)
class FeedRow:
    cursor: int
    type: str
    id: Any
    time: datetime
    actor: str
    action: str
    target: str
    target_id: str
    details: dict[str, Any]


def read_feed(organization: Organization, after: int, count: int) -> list[FeedRow]:
    """The first `count` rows past the position `after`."""
    entries = AuditEntry.objects.filter(organization=organization)
    calls = ToolCall.objects.filter(organization=organization, finished_at__isnull=False)
    with transaction.atomic():
        own = Organization.objects.filter(pk=organization.pk)
        before = own.select_for_update(no_key=True).get().last_feed_position
        last = _give_positions(before, {"created_at": entries, "finished_at": calls}, count)
        if last != before:
            own.update(last_feed_position=last)
        # Still in turn, or another reader could number rows between these two queries.
        found = [
            map(make_row, rows.filter(feed_position__gt=after).order_by("feed_position")[:count])
            for make_row, rows in (
                (_entry_row, entries),
                (_call_row, calls.select_related("member__user").only(*_OUTLINE)),
            )
        ]
        return list(islice(heapq.merge(*found, key=attrgetter("cursor")), count))


def _give_positions(last: int, by_time_field: dict[str, QuerySet[Any]], count: int) -> int:
    """Number the `count` oldest rows that have no position, and return the last one given."""
    waiting = []
    for field, rows in by_time_field.items():
        # A call that is being changed is left for the next reading.
        new = rows.filter(feed_position=None).select_for_update(skip_locked=True, no_key=True)
        # In the index's own order, or PostgreSQL sorts all that is unread.
        oldest = new.order_by("feed_position", field).values_list(field, "pk")[:count]
        waiting += [(when, rows.model, pk) for when, pk in oldest]
    # Never behind the clock, so that no position comes twice after a restore.
    start = max(last, time.time_ns() // 1000) + 1
    for position, (_, model, pk) in enumerate(sorted(waiting, key=itemgetter(0))[:count], start):
        (_place_call if model is ToolCall else _place_entry)(pk, position)
        last = position
    return last


@prepared_update
def _place_call(pk: UUID, position: int) -> Update:
    return ToolCall.objects.filter(pk=pk), {"feed_position": position}


@prepared_update
def _place_entry(pk: int, position: int) -> Update:
    return AuditEntry.objects.filter(pk=pk), {"feed_position": position}


def _entry_row(entry: Any) -> FeedRow:
    what = entry.actor, entry.action, entry.target, entry.target_id, entry.details
    return FeedRow(entry.feed_position, "audit", entry.pk, entry.created_at, *what)


def _call_row(call: Any) -> FeedRow:
    details = {
        "surface": call.surface,
        "run": run_id_of(call.job),
        "token": call.token_name or None,
        "connection": call.connection_name or None,
        "connection_id": call.connection_id,
        "writes": call.writes,
        "problem": call.problem or None,
        "started_at": call.started_at,
    }
    what = call.member.email, f"call.{call.status}", call.public_name, str(call.pk), details
    return FeedRow(call.feed_position, "call", call.pk, call.finished_at, *what)
