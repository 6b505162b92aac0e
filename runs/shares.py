"""Sharing out the runs that a process works on, and bounding those that wait.

Nobody may hold more than a part of the room that the others leave, so there is always room for
one more member. A share bites only where runs last: a burst of healthy ones never reaches it.
"""

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine
from contextvars import Context
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db.models import Count, QuerySet

from core.db.prepared import prepared_values
from core.errors import Overloaded
from runs.models import Run

MAX_ACTIVE_RUNS = 4000
# An organization's part of the process, a member's of that, and a trigger's of its member's.
SHARES = (3 / 4, 1 / 2, 1 / 2)
MAX_QUEUED_OF_TRIGGER = 1000
MAX_QUEUED_OF_MEMBER = 2000
MAX_QUEUED_OF_ORGANIZATION = 10_000

# Claims wait in line with the other stages, so runs start no faster than the process gets through
# them, and whoever holds the fewest is next.
CLAIMS_AT_ONCE = 4
# A backlog, as after a restart, starts this many runs at a time, so that another crash meets few
# writes. A run makes way for the next when it ends or waits, or after this long.
PACED_AT_ONCE = 8
PACED_SECONDS = 0.5

# The ids of a run's organization and member, and of its trigger if it has one.
Party = tuple[str, ...]


def party_of(run: Run) -> Party:
    return tuple(str(each) for each in (run.organization_id, run.run_as_id, run.source) if each)


def require_room_in_queue(run: Run) -> None:
    """Raises `Overloaded` if the new run's trigger, member or organization has its full backlog."""
    in_organization = sum(count for (count,) in _count_queued(run.organization_id))
    if in_organization < min(MAX_QUEUED_OF_TRIGGER, MAX_QUEUED_OF_MEMBER):
        return
    queued = Run.objects.filter(organization=run.organization_id, status=Run.Status.QUEUED)
    if run.source and queued.filter(source=run.source).count() >= MAX_QUEUED_OF_TRIGGER:
        whose = "of this trigger"
    elif queued.filter(run_as=run.run_as_id).count() >= MAX_QUEUED_OF_MEMBER:
        whose = "of this member"
    elif in_organization >= MAX_QUEUED_OF_ORGANIZATION:
        whose = "of this organization"
    else:
        return
    raise Overloaded(f"Too many runs {whose} are waiting to start. Try again later.")


@prepared_values
def _count_queued(organization_id: UUID) -> QuerySet[Any, Any]:
    queued = Run.objects.filter(organization=organization_id, status=Run.Status.QUEUED)
    return queued.values("organization").annotate(count=Count("*")).values_list("count")


@dataclass(frozen=True)
class _Line:
    party: Party
    is_paced: bool


class FairQueue:
    """The runs that this process has been offered. Use it on one event loop only.

    It may lose them, since the database has the runs and the sweep offers them again.
    `work(run_id, claimed)` carries one out, and calls `claimed` once it has tried to claim it.
    """

    def __init__(
        self, work: Callable[[str, Callable[[], None]], Coroutine[Any, Any, None]]
    ) -> None:
        self.capacity = MAX_ACTIVE_RUNS
        self._work = work
        self._lines: dict[_Line, dict[str, None]] = {}
        # By each start of a party: () counts all runs, and (organization,) that one's.
        self._held: Counter[Party] = Counter()
        self._tasks: set[asyncio.Task[None]] = set()
        self._claiming: set[object] = set()
        self._paced: set[object] = set()

    @property
    def is_idle(self) -> bool:
        return not (self._tasks or self._lines)

    def offer(self, run_id: str, party: Party, is_paced: bool) -> None:
        if not (is_paced and run_id in self._lines.get(_Line(party, False), ())):
            self._lines.setdefault(_Line(party, is_paced), {})[run_id] = None
            self._start_runs()

    def _start_runs(self) -> None:
        while len(self._claiming) < CLAIMS_AT_ONCE:
            line = min(filter(self._may_start, self._lines), key=self._rank, default=None)
            if line is None:
                return
            # Taken out and put last, so that equals take turns.
            waiting = self._lines.pop(line)
            del waiting[run_id := next(iter(waiting))]
            if waiting:
                self._lines[line] = waiting
            self._start(run_id, line)

    def _may_start(self, line: _Line) -> bool:
        if line.is_paced and len(self._paced) >= PACED_AT_ONCE:
            return False
        held, share = self._holdings(line.party), float(self.capacity)
        for part, whole, own in zip(SHARES, held, held[1:], strict=False):
            share = part * (share - (whole - own))
            if own >= share:
                return False
        return held[0] < self.capacity

    def _rank(self, line: _Line) -> tuple[list[int], bool]:
        return self._holdings(line.party), line.is_paced

    def _holdings(self, party: Party) -> list[int]:
        return [self._held[each] for each in _starts_of(party)]

    def _start(self, run_id: str, line: _Line) -> None:
        ticket, loop = object(), asyncio.get_running_loop()

        def leave(*places: set[object]) -> None:
            for place in places:
                place.discard(ticket)
            self._start_runs()

        def end(task: asyncio.Task[None]) -> None:
            self._tasks.remove(task)
            self._held.subtract(_starts_of(line.party))
            leave(self._claiming, self._paced)

        self._held.update(_starts_of(line.party))
        self._claiming.add(ticket)
        if line.is_paced:
            self._paced.add(ticket)
            loop.call_later(PACED_SECONDS, leave, self._paced)
        task = loop.create_task(
            self._work(run_id, lambda: leave(self._claiming)), context=Context()
        )
        self._tasks.add(task)
        task.add_done_callback(end)


def _starts_of(party: Party) -> list[Party]:
    return [party[:length] for length in range(len(party) + 1)]
