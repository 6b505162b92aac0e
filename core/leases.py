"""Leases: one worker at a time does a row's work, and another takes over if that one dies.

Each step is one conditional UPDATE, so of two workers that race, only one wins.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any, Generic, TypeVar
from uuid import UUID, uuid4

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Model, Q, QuerySet
from django.utils import timezone

from core.db.prepared import prepared_update
from core.errors import LeaseLost

logger = logging.getLogger(__name__)

T = TypeVar("T")
Rows = QuerySet[Any]

DEFAULT_DURATION = timedelta(seconds=settings.PINKFISH_LEASE_SECONDS)


class Lease:
    """How one model's rows are leased. Its field `end_field` says when a row's lease lapses.

    If the model has a `lease` field, each claim stores a new id there. A `row` argument is the row
    as its holder read it, with that id. `changes` are other fields to set in the same statement.
    """

    def __init__(
        self, model: type[Model], duration: timedelta = DEFAULT_DURATION, end_field: str = "due_at"
    ) -> None:
        self.duration, self._model, self._end_field = duration, model, end_field
        self._renew = prepared_update(
            lambda pk, holder, end: (self._held_by(pk, holder), {end_field: end})
        )

    def new_end(self) -> datetime:
        return timezone.now() + self.duration

    def lapsed(self) -> Q:
        """The condition for rows whose lease, or whose wait after a release, is over."""
        return Q(**{f"{self._end_field}__lte": timezone.now()})

    def held(self, row: Any) -> Rows:
        """The row, unless it was deleted, released or claimed by another worker."""
        return self._held_by(row.pk, row.lease)

    def claim(self, free: Rows, **changes: Any) -> UUID | None:
        """Lease the row that `free` matches. Returns the lease's id, or None if there is none."""
        holder = uuid4()
        return holder if free.update(**self._fields(holder, self.new_end()), **changes) else None

    def prepare_claim(self, free: Callable[[], Rows], **changes: Any) -> Callable[[UUID], bool]:
        """`claim` by primary key, compiled once. `free` must not depend on the time."""
        claim = prepared_update(
            lambda pk, holder, end: (free().filter(pk=pk), self._fields(holder, end) | changes)
        )
        return lambda pk: bool(claim(pk, uuid4(), self.new_end()))

    def renew(self, row: Any, **changes: Any) -> None:
        """Raises `LeaseLost`, and changes nothing, if the row is no longer held."""
        if changes:
            is_held = self.renew_all(self.held(row), **changes)
        else:
            is_held = self._renew(row.pk, row.lease, self.new_end())
        if not is_held:
            raise LeaseLost

    def renew_all(self, rows: Rows, **changes: Any) -> int:
        return rows.update(**{self._end_field: self.new_end()}, **changes)

    @contextmanager
    def fence(self, row: Any) -> Iterator[None]:
        """A transaction that first renews the lease, and so locks the row or raises `LeaseLost`."""
        with transaction.atomic():
            self.renew(row)
            yield

    def release(self, rows: Rows, due_at: datetime | None = None, **changes: Any) -> bool:
        """End their leases, and say whether there were any. They count as lapsed from `due_at`."""
        return bool(rows.update(**self._fields(None, due_at), **changes))

    def _held_by(self, pk: UUID, holder: UUID) -> Rows:
        return self._model._default_manager.filter(pk=pk, lease=holder)

    def _fields(self, holder: UUID | None, end: datetime | None) -> dict[str, Any]:
        return {self._end_field: end} | ({"lease": holder} if hasattr(self._model, "lease") else {})


class LeaseRenewer(Generic[T]):
    """A thread that calls `renew` with what this process holds, every `pause()` seconds."""

    def __init__(
        self, name: str, renew: Callable[[list[T]], None], pause: Callable[[], float]
    ) -> None:
        self._name, self._renew, self._pause = name, renew, pause
        self._lock = threading.Lock()
        self._held: list[T] = []
        self._has_thread = False

    @contextmanager
    def holding(self, item: T) -> Iterator[None]:
        self.hold(item)
        try:
            yield
        finally:
            self.let_go(item)

    def hold(self, item: T) -> None:
        with self._lock:
            self._held.append(item)
            if not self._has_thread:
                threading.Thread(
                    target=self._renew_until_idle, name=self._name, daemon=True
                ).start()
                self._has_thread = True

    def let_go(self, item: T) -> None:
        with self._lock:
            self._held.remove(item)

    def held(self) -> list[T]:
        with self._lock:
            return list(self._held)

    def wait_until_idle(self, deadline: float) -> bool:
        """Whether nothing is held by `deadline`, a monotonic time."""
        while self._held and time.monotonic() < deadline:
            time.sleep(0.05)
        return not self._held

    def _renew_until_idle(self) -> None:
        while True:
            time.sleep(self._pause())
            with self._lock:
                held = list(self._held)
                self._has_thread = bool(held)
            if not held:
                break
            try:
                self._renew(held)
            except Exception as error:  # no other thread would take this one's place
                logger.warning("Leases could not be renewed (%s): %s", self._name, error)
                connection.close()
        connection.close()
