"""Getting a write's result to a caller who gave up and asks again, without writing twice.

A write that is slow, or whose client has hung up, gets a `SlowWrite` row. If the client hangs up
or cancels, the row is abandoned, and the same call takes it over in place of running. Identical
calls whose clients all still wait are separate writes.
"""

import asyncio
import hashlib
import logging
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, TypeVar
from uuid import UUID

from django.db import DatabaseError
from django.db.models import QuerySet
from django.utils import timezone

from approvals.models import Pause
from connections.client.exchange import NO_LISTENER
from core.db.prepared import prepared
from core.event_loop import outbound_loop
from core.stages import in_stage
from gateway.client_channel import ClientChannel
from gateway.leases import WRITE_LEASE
from gateway.models import PendingRun, RelayedQuestion, SlowWrite
from gateway.pending_calls import Running
from tools.calls.context import CallContext
from tools.calls.records import unknown_outcome_message
from tools.models import ToolCall
from tools.selection import Selection

logger = logging.getLogger(__name__)

T = TypeVar("T")
Status = ToolCall.Status

MAX_MINUTES_KEPT = 15
# A quicker write costs no row for its repeat to find.
SLOW_SECONDS = 0.5
# A client's repeat can overtake its own cancellation, but not by more than this.
OVERTAKE_SECONDS = 0.5
POLL_SECONDS = 0.1
MAY_HAVE_RUN = (Status.SUCCEEDED, Status.FAILED, Status.UNKNOWN)


class Delivery:
    """One request: what is known of its client, and what it holds until it ends."""

    def __init__(self, takes_events: bool = False) -> None:
        self.channel = ClientChannel(takes_events)
        self.began_at = time.monotonic()
        # Set once the request is let in.
        self.is_call = False
        self.listener = NO_LISTENER
        self.request_key = self.token_name = self.token_scope = ""
        self.held = ExitStack()
        # The tool set that answers it, if one does; and its id, if the token reaches no other.
        self.tool_set: Selection | None = None
        self.limited_to: UUID | None = None
        # The run that it has started or joined.
        self.run_id: UUID | None = None
        # The approval that its result says to wait for.
        self.awaited: Pause | None = None
        # Once its client has been asked in a result: the question whose answer gets what follows.
        self.question_id: UUID | None = None

        # Its client has hung up or cancelled.
        self.has_given_up = False
        self._cancellable: asyncio.Task[Any] | None = None
        self._has_left = False
        self._left_or_written = asyncio.Event()

    @property
    def has_left(self) -> bool:
        return self._has_left

    def leave(self) -> None:
        """The client has hung up. Call it on the outbound loop."""
        self._has_left = True
        self._left_or_written.set()
        self.give_up()

    def give_up(self) -> None:
        self.has_given_up = True
        if self._cancellable:
            self._cancellable.cancel()
            self._cancellable = None

    @contextmanager
    def cancellable(self) -> Iterator[None]:
        """A block that ends early, and quietly, when the client gives up."""
        task = self._cancellable = asyncio.current_task()
        try:
            yield
        except asyncio.CancelledError:
            if self._cancellable or not task or task.uncancel():
                raise
        finally:
            self._cancellable = None

    def track(self, key: str) -> None:
        """Until the request ends, a cancellation that names `key` finds it."""
        self.request_key = key
        _open_requests[self] = key

    def close(self) -> None:
        _open_requests.pop(self, None)

    async def keep_result(
        self, context: CallContext, digest: str, write: Coroutine[Any, Any, T]
    ) -> T:
        """Await `write`. If it is slow, or its client leaves, let a repeat find its outcome."""
        writing = asyncio.create_task(write)
        writing.add_done_callback(lambda _: self._left_or_written.set())
        with suppress(TimeoutError):
            async with asyncio.timeout(SLOW_SECONDS):
                await self._left_or_written.wait()
        if writing.done() and not self._has_left:
            return writing.result()
        await _try_to_store(self._save_row, context, digest)
        await self._left_or_written.wait()
        if self._has_left:
            await _try_to_store(_abandon_wait, context.job)
        outcome = await writing
        await _try_to_store(self._store_if_undelivered, context.job, outcome)
        return outcome

    async def take_over(self, job: str, digest: str) -> ToolCall | Running | None:
        """The outcome of an abandoned write with this digest. None if no such write has run."""
        rows = await in_stage(_writes_with_digest, digest)
        if rows and not any(map(_is_unattended, rows)):
            await asyncio.sleep(OVERTAKE_SECONDS)
            rows = await in_stage(_writes_with_digest, digest)
        for row in filter(_is_unattended, rows):
            unchanged = SlowWrite.objects.filter(job=row.job, waiting_job=row.waiting_job)
            waiter = {"waiting_job": job, "waiting_request": self.request_key, "abandoned": False}
            if await in_stage(unchanged.update, **waiter):
                return await self._wait_for(row.job, job)
        is_taken = any(_is_unattended(row) or row.waiting_job != row.job for row in rows)
        return Running() if is_taken else None

    async def _wait_for(self, job: str, own_job: str) -> ToolCall | Running | None:
        while row := await in_stage(SlowWrite.objects.filter(job=job).first):
            if self._has_left:
                await in_stage(_abandon_wait, own_job)
            if self._has_left or row.abandoned or row.waiting_job != own_job:
                return Running()
            if row.status or row.leased_until < timezone.now():
                is_ours, _ = await in_stage(_awaited_by(own_job).delete)
                return _as_tool_call(row) if is_ours else Running()
            await asyncio.sleep(POLL_SECONDS)
        return None

    def _save_row(self, context: CallContext, digest: str) -> None:
        SlowWrite.objects.create(
            job=context.job,
            member_id=context.member.pk,
            digest=digest,
            waiting_job=context.job,
            waiting_request=self.request_key,
            abandoned=self._has_left,
            leased_until=WRITE_LEASE.new_end(),
        )

    def _store_if_undelivered(self, job: str, outcome: object) -> None:
        row = SlowWrite.objects.filter(job=job)
        if self._has_left:
            _abandon_wait(job)
        if not (isinstance(outcome, ToolCall) and outcome.status in MAY_HAVE_RUN):
            row.delete()
        elif not _awaited_by(job).delete()[0]:
            WRITE_LEASE.renew_all(row, status=outcome.status, wire_result=outcome.wire_result)


def _awaited_by(job: str) -> QuerySet[SlowWrite]:
    return SlowWrite.objects.filter(waiting_job=job, abandoned=False)


def _abandon_wait(job: str) -> None:
    _awaited_by(job).update(abandoned=True)


current_delivery: ContextVar[Delivery] = ContextVar("delivery")
_open_requests: dict[Delivery, str] = {}


def request_key(token_id: object, session: str, request_id: object) -> str:
    return hashlib.sha256(f"{token_id} {session!a} {request_id!a}".encode()).hexdigest()


def abandon_request(key: str) -> None:
    """The client has cancelled this request. Its write goes on, as it may have taken effect."""
    SlowWrite.objects.filter(waiting_request=key).update(abandoned=True)
    PendingRun.objects.filter(waiting_request=key).update(waiting_request="")
    # Clients that share a token may share an id too, and none may cancel another's request.
    named = [each for each, its_key in _open_requests.copy().items() if its_key == key]
    if len(named) == 1:
        outbound_loop().call_soon_threadsafe(named[0].give_up)


def delete_old_writes() -> None:
    oldest = timezone.now() - timedelta(minutes=MAX_MINUTES_KEPT)
    SlowWrite.objects.filter(leased_until__lt=oldest).delete()
    RelayedQuestion.objects.filter(leased_until__lt=oldest).delete()


def has_earlier_write(digest: str) -> bool:
    return bool(_writes_with_digest(digest))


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


async def _try_to_store(store: Callable[..., object], *arguments: Any) -> None:
    try:
        await in_stage(store, *arguments)
    except DatabaseError:
        # The call goes on, and its caller must still get the result.
        logger.exception("A slow gateway call could not be noted")
