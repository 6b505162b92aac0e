"""The threads for stages and pages. They take turns, unless one of them waits.

Only one thread runs Python at a time, and every query passes the interpreter's lock on. With many
threads at work, that passing costs as much as the work. So a job starts when the one before it
has ended, and beside it only if that one is slow or leaves the processor idle.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from enum import Enum
from queue import SimpleQueue

from django.db import connections

from core.event_loop import outbound_loop

logger = logging.getLogger(__name__)

Job = Callable[[], None]

# Stages that may be under way at once. Requests have no bound, since one may wait for minutes.
STAGE_THREADS = 4
# A job that has taken this long holds up no other.
TURN_SECONDS = 0.05
# While jobs queue, one more starts each time that the process was mostly idle for this long.
WATCH_SECONDS = 0.008
IDLE_SHARE = 0.5
# Stages go first, so that work which has begun ends before more is taken on. A request goes next
# at the latest after this many of them.
STAGES_IN_A_ROW = 12
KEPT_THREADS = 8


class Kind(Enum):
    STAGE = "stage"
    REQUEST = "request"


class TurnTakingPool:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._queues: dict[Kind, deque[Job]] = {kind: deque() for kind in Kind}
        # The busy threads, each with when its job began.
        self._busy: dict[_Thread, float] = {}
        self._idle: list[_Thread] = []
        self._stages_under_way = self._stages_in_a_row = 0
        self._is_watching = self._has_time_to_spare = False

    @property
    def backlog(self) -> int:
        return sum(map(len, self._queues.values()))

    def submit(self, kind: Kind, job: Job) -> None:
        with self._lock:
            self._queues[kind].append(job)
            if not self._is_turn_taken():
                self._start_next()
            if self.backlog and not self._is_watching:
                self._is_watching = True
                outbound_loop().call_soon_threadsafe(self._watch_later)

    def _is_turn_taken(self) -> bool:
        # The one that began last comes last.
        return time.monotonic() - next(reversed(self._busy.values()), 0) < TURN_SECONDS

    def _start_next(self) -> None:
        if taken := self._take():
            thread = self._idle.pop() if self._idle else _Thread(self)
            self._busy[thread] = time.monotonic()
            thread.wake(*taken)

    def _take(self) -> tuple[Kind, Job] | None:
        stages, requests = self._queues[Kind.STAGE], self._queues[Kind.REQUEST]
        is_requests_turn = requests and self._stages_in_a_row >= STAGES_IN_A_ROW
        if stages and self._stages_under_way < STAGE_THREADS and not is_requests_turn:
            self._stages_under_way += 1
            self._stages_in_a_row += 1
            return Kind.STAGE, stages.popleft()
        if requests:
            self._stages_in_a_row = 0
            return Kind.REQUEST, requests.popleft()
        return None

    def after_job(self, thread: "_Thread", kind: Kind) -> bool:
        """Give the thread its next job if it is its turn. Returns whether it is still wanted."""
        with self._lock:
            del self._busy[thread]
            self._stages_under_way -= kind is Kind.STAGE
            self._idle.append(thread)
            if self._has_time_to_spare or not self._is_turn_taken():
                self._start_next()
            if len(self._idle) > KEPT_THREADS:
                self._idle.remove(thread)
                return False
            return True

    def _watch_later(self) -> None:
        outbound_loop().call_later(
            WATCH_SECONDS, self._watch, time.monotonic(), time.process_time()
        )

    def _watch(self, since: float, used: float) -> None:
        was_idle = time.process_time() - used < IDLE_SHARE * (time.monotonic() - since)
        with self._lock:
            if was_idle or not self._is_turn_taken():
                self._start_next()
            self._is_watching = bool(self.backlog)
            self._has_time_to_spare = was_idle and self._is_watching
            if self._is_watching:
                self._watch_later()


class _Thread(threading.Thread):
    def __init__(self, pool: TurnTakingPool) -> None:
        super().__init__(name="turn-taking", daemon=True)
        self._pool = pool
        self._jobs: SimpleQueue[tuple[Kind, Job]] = SimpleQueue()
        self.start()

    def wake(self, kind: Kind, job: Job) -> None:
        self._jobs.put((kind, job))

    def run(self) -> None:
        while self._pool.after_job(self, self._do_job()):
            pass
        connections.close_all()

    def _do_job(self) -> Kind:
        kind, job = self._jobs.get()
        try:
            job()
        except BaseException:  # or its turn would never end
            logger.exception("A job broke off")
        return kind


pool = TurnTakingPool()
