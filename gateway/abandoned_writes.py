"""Getting a write's result to a caller who gave up and asks again, without writing twice.

A write that is slow, or whose client has hung up, gets a `SlowWrite` row. If the client hangs up
or cancels, the row is abandoned, and the same call takes it over in place of running. Identical
calls whose clients all still wait are separate writes.
"""

import hashlib
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from datetime import timedelta
from typing import TypeVar

from django.db import connection
from django.db.models import QuerySet
from django.utils import timezone

from core.db.prepared import prepared
from core.event_loop import release_database_connection
from gateway.leases import WRITE_LEASE, active_calls
from gateway.models import SlowWrite
from gateway.pending_calls import Running
from tools.calls.context import CallContext
from tools.calls.records import unknown_outcome_message
from tools.models import ToolCall

T = TypeVar("T")
Status = ToolCall.Status

MAX_MINUTES_KEPT = 15
# A client's repeat can overtake its own cancellation, but not by more than this.
OVERTAKE_SECONDS = 0.5
POLL_SECONDS = 0.1
MAY_HAVE_RUN = (Status.SUCCEEDED, Status.FAILED, Status.UNKNOWN)


class Delivery:
    """The state of one request's client, shared by the event loop and the request's thread."""

    def __init__(self) -> None:
        # Set by the thread, once the request is let in.
        self.is_call = False
        self.progress_token: object = None
        self.request_key = ""
        # Set by the event loop, which then has `save` called.
        self.is_slow = False
        self.has_left = False

        self._lock = threading.Lock()
        self._unsaved: SlowWrite | None = None
        self._job = ""

    def save(self) -> None:
        """Let other requests know of a write that is slow, or whose client has left."""
        if not self._job:
            return  # no write so far; `write_once` saves when one begins
        # Before the lock, or its holder could wait for a connection that those behind it hold.
        connection.ensure_connection()
        with self._lock:
            if self._unsaved and (self.is_slow or self.has_left):
                self._unsaved.abandoned = self.has_left
                self._unsaved.leased_until = WRITE_LEASE.new_end()
                self._unsaved.save(force_insert=True)
                self._unsaved = None
            elif self._job and self.has_left:
                self._awaited_writes().update(abandoned=True)

    def write_once(
        self, context: CallContext, digest: str, write: Callable[[], T]
    ) -> T | ToolCall | Running:
        """The outcome of an abandoned call with this digest, or else that of `write()`."""
        self._job = context.job
        if earlier := self._take_over(digest):
            return earlier
        self._unsaved = SlowWrite(
            job=context.job,
            member_id=context.member.pk,
            digest=digest,
            waiting_job=context.job,
            waiting_request=self.request_key,
        )
        self.save()
        with active_calls.holding(context.job):
            outcome = write()
        self.save()
        with self._lock:
            is_saved, self._unsaved = self._unsaved is None, None
            if is_saved:
                self._store_if_undelivered(outcome)
        return outcome

    def _awaited_writes(self) -> QuerySet[SlowWrite]:
        return SlowWrite.objects.filter(waiting_job=self._job, abandoned=False)

    def _store_if_undelivered(self, outcome: object) -> None:
        row = SlowWrite.objects.filter(job=self._job)
        if not (isinstance(outcome, ToolCall) and outcome.status in MAY_HAVE_RUN):
            row.delete()
        elif not self._awaited_writes().delete()[0]:
            WRITE_LEASE.renew_all(row, status=outcome.status, wire_result=outcome.wire_result)

    def _take_over(self, digest: str) -> ToolCall | Running | None:
        rows = _writes_with_digest(digest)
        if rows and not any(map(_is_unattended, rows)):
            _sleep_without_connection(OVERTAKE_SECONDS)
            rows = _writes_with_digest(digest)
        for row in filter(_is_unattended, rows):
            unchanged = SlowWrite.objects.filter(job=row.job, waiting_job=row.waiting_job)
            if unchanged.update(
                waiting_job=self._job, waiting_request=self.request_key, abandoned=False
            ):
                return self._wait_for(row.job)
        is_taken = any(_is_unattended(row) or row.waiting_job != row.job for row in rows)
        return Running() if is_taken else None

    def _wait_for(self, job: str) -> ToolCall | Running | None:
        """None if that call turns out not to have run."""
        while row := SlowWrite.objects.filter(job=job).first():
            self.save()
            if row.abandoned or row.waiting_job != self._job:
                return Running()
            if row.status or row.leased_until < timezone.now():
                return _as_tool_call(row) if self._awaited_writes().delete()[0] else Running()
            _sleep_without_connection(POLL_SECONDS)
        return None


current_delivery: ContextVar[Delivery] = ContextVar("delivery")


def request_key(token_id: object, request_id: object) -> str:
    return hashlib.sha256(f"{token_id} {request_id!a}".encode()).hexdigest()


def abandon_request(key: str) -> None:
    """The client has cancelled this request. Its write goes on, as it may have taken effect."""
    SlowWrite.objects.filter(waiting_request=key).update(abandoned=True)


def delete_old_writes() -> None:
    oldest = timezone.now() - timedelta(minutes=MAX_MINUTES_KEPT)
    SlowWrite.objects.filter(leased_until__lt=oldest).delete()


@prepared
def _writes_with_digest(digest: str) -> QuerySet[SlowWrite]:
    return SlowWrite.objects.filter(digest=digest).defer("wire_result").order_by("leased_until")


def _is_unattended(row: SlowWrite) -> bool:
    return row.abandoned or row.leased_until < timezone.now()


def _as_tool_call(row: SlowWrite) -> ToolCall:
    if not row.status:
        cause = "The same call was made before, and was cut off."
        return ToolCall(status=Status.UNKNOWN, summary=unknown_outcome_message(cause))
    record = ToolCall(status=row.status, wire_result=row.wire_result)
    record.summary = record.result.text
    return record


def _sleep_without_connection(seconds: float) -> None:
    release_database_connection()
    time.sleep(seconds)
