"""The audit log and the outlines of finished calls, in one order that a reader can follow.

Ids and times will not do for that: a row may commit after one with a later id has been read. So a
row gets its position only once it has committed, from a reader, and readers take turns.
"""

import heapq
import time
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from operator import attrgetter
from typing import Any

from django.db import transaction
from django.db.models import Max, QuerySet

from accounts.models import AuditEntry, Organization
from core.db.prepared import update_row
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
        Organization.objects.select_for_update(no_key=True).get(pk=organization.pk)
        _give_positions({"created_at": entries, "finished_at": calls}, count)
        # Still in turn, or another reader could number rows between these two queries.
        found = [
            map(make_row, rows.filter(feed_position__gt=after).order_by("feed_position")[:count])
            for make_row, rows in (
                (_entry_row, entries),
                (_call_row, calls.select_related("member__user").only(*_OUTLINE)),
            )
        ]
        return list(islice(heapq.merge(*found, key=attrgetter("cursor")), count))


def _give_positions(by_time_field: dict[str, QuerySet[Any]], count: int) -> None:
    # Counted from the clock, so that no position comes twice after retention or a restore.
    last = time.time_ns() // 1000
    waiting = []
    for field, rows in by_time_field.items():
        last = max(last, rows.aggregate(last=Max("feed_position"))["last"] or 0)
        # A call that is being changed is left for the next reading.
        new = rows.filter(feed_position=None).select_for_update(skip_locked=True, no_key=True)
        waiting += [(getattr(row, field), row) for row in new.only(field).order_by(field)[:count]]
    waiting.sort(key=lambda each: each[0])
    for position, (_, row) in enumerate(waiting[:count], last + 1):
        row.feed_position = position
        update_row(row, ("feed_position",))


def _entry_row(entry: Any) -> FeedRow:
    what = entry.actor, entry.action, entry.target, entry.target_id, entry.details
    return FeedRow(entry.feed_position, "audit", entry.pk, entry.created_at, *what)


def _call_row(call: Any) -> FeedRow:
    kind, _, job_id = call.job.partition(".")
    details = {
        "surface": call.surface,
        "run": job_id if kind == "run" else None,
        "token": call.token_name or None,
        "connection": call.connection_name or None,
        "connection_id": call.connection_id,
        "writes": call.writes,
        "problem": call.problem or None,
        "started_at": call.started_at,
    }
    what = call.member.email, f"call.{call.status}", call.public_name, str(call.pk), details
    return FeedRow(call.feed_position, "call", call.pk, call.finished_at, *what)
