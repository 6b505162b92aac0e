"""Stages that come in crowds, such as those of gateway calls, and share a thread and a commit.

Threads that each make a few queries spend more on passing the interpreter's lock around than on
the queries. So one thread does the waiting stages in turn, commits their last writes together,
and wakes the loop once. The reads stay outside that transaction.

On SQLite a stage only computes, so the loop gains nothing by running beside it, and each query
would pass the lock back and forth. There they take turns: the loop does what it has to do, and
then stands still for the stages that this has brought.
"""

import asyncio
import contextvars
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ParamSpec, TypeVar

from django.conf import settings
from django.db import OperationalError, connection, transaction

from core.db.sqlite.base import flush_commits
from core.event_loop import outbound_loop, release_database_connection
from core.stages import Uncancellable, in_stage, is_run_blocking
from core.turn_taking import STAGE_THREADS

P = ParamSpec("P")
T = TypeVar("T")

# A group takes no more stages once it has worked for this long.
GROUP_SECONDS = 0.01
# When a stage has waited this long, behind a slow one or a distant database, another thread helps.
LAG_SECONDS = 0.05
# The longest turn of the loop, and of the stages. A slower stage goes on beside the loop.
LOOP_TURN_SECONDS, STAGES_TURN_SECONDS = 0.02, 0.04
# A pass of the loop that is quicker than this had nothing to do.
EMPTY_PASS_SECONDS = 0.0002


@dataclass
class _Stage:
    work: Callable[[], Any]
    context: contextvars.Context = field(default_factory=contextvars.copy_context)
    outcome: asyncio.Future[Any] = field(default_factory=Uncancellable)
    queued_at: float = field(default_factory=time.monotonic)
    statements: list[tuple[str, list[Any]]] = field(default_factory=list)
    must_flush: bool = False
    result: Any = None
    error: Exception | None = None


_threads = ThreadPoolExecutor(STAGE_THREADS, "grouped-stage")
_lock = threading.Lock()
_waiting: deque[_Stage] = deque()
_flusher = ThreadPoolExecutor(1, "flush")
_unflushed: deque[_Stage] = deque()
_busy_threads = 0
_is_watching_lag = _is_loops_turn = False
_all_done = threading.Event()
_working_on = threading.local()


async def in_grouped_stage(work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Like `in_stage`, on the outbound loop. It ends once the work's `write_last` is committed."""
    if is_run_blocking():
        return await in_stage(work, *args, **kwargs)
    stage = _Stage(partial(work, *args, **kwargs))
    _waiting.append(stage)
    if not settings.DATABASES["default"]["ENGINE"].endswith("sqlite"):
        _start_thread(unless_busy=1)
    elif not _is_loops_turn:
        _go_on_with_loop(time.monotonic(), 0)
    if not _is_watching_lag:
        _watch_lag()
    result: T = await stage.outcome
    return result


def write_last(sql: str, values: list[Any]) -> None:
    """Execute a statement whose effect the rest of the stage does not need.

    In a grouped stage, and outside a transaction, it waits for the group's commit.
    """
    if stage := _stage_that_can_wait():
        stage.statements.append((sql, values))
    else:
        with transaction.mark_for_rollback_on_error(), connection.cursor() as cursor:
            cursor.execute(sql, values)


def flush_last() -> None:
    """Have what the stage has written, also by `write_last`, on disk before the stage ends."""
    if stage := _stage_that_can_wait():
        stage.must_flush = True
    else:
        transaction.on_commit(flush_commits)


def _stage_that_can_wait() -> _Stage | None:
    stage = getattr(_working_on, "stage", None)
    return None if connection.in_atomic_block else stage


def _go_on_with_loop(began: float, last_pass: float) -> None:
    global _is_loops_turn
    now = time.monotonic()
    _is_loops_turn = now - last_pass > EMPTY_PASS_SECONDS and now - began < LOOP_TURN_SECONDS
    if _is_loops_turn:
        outbound_loop().call_soon(_go_on_with_loop, began, now)
    elif _waiting:
        _all_done.clear()
        if _start_thread(unless_busy=1):
            _all_done.wait(STAGES_TURN_SECONDS)


def _start_thread(unless_busy: int) -> bool:
    global _busy_threads
    with _lock:
        if _busy_threads >= unless_busy:
            return False
        _busy_threads += 1
    _threads.submit(_work_until_idle)
    return True


def _watch_lag() -> None:
    global _is_watching_lag
    with _lock:
        oldest = _waiting[0] if _waiting else None
    _is_watching_lag = oldest is not None
    if oldest:
        if time.monotonic() - oldest.queued_at >= LAG_SECONDS:
            _start_thread(unless_busy=STAGE_THREADS)
        outbound_loop().call_later(LAG_SECONDS, _watch_lag)


def _work_until_idle() -> None:
    global _busy_threads
    while True:
        _do_group()
        with _lock:
            is_lagging = _waiting and time.monotonic() - _waiting[0].queued_at >= LAG_SECONDS
            if not (is_lagging or (_waiting and _busy_threads == 1)):
                _busy_threads -= 1
                _all_done.set()
                return


def _do_group() -> None:
    group: list[_Stage] = []
    deadline = time.monotonic() + GROUP_SECONDS
    while time.monotonic() < deadline:
        with _lock:
            if not _waiting:
                break
            group.append(stage := _waiting.popleft())
        _do_stage(stage)
    try:
        try:
            _commit([stage for stage in group if stage.statements])
        finally:
            release_database_connection()
    except Exception as error:
        for stage in group:
            if stage.statements:
                stage.error = error
    _working_on.stage = None
    if finished := [stage for stage in group if not stage.must_flush]:
        outbound_loop().call_soon_threadsafe(_hand_back, finished)
    if unflushed := [stage for stage in group if stage.must_flush]:
        _unflushed.extend(unflushed)
        _flusher.submit(_flush)


def _do_stage(stage: _Stage) -> None:
    _working_on.stage = stage
    try:
        stage.result = stage.context.run(stage.work)
    except BaseException as error:  # or the whole group's callers would wait for ever
        # A future refuses StopIteration, and SystemExit would end the loop.
        if isinstance(error, Exception) and not isinstance(error, StopIteration):
            stage.error = error
        else:
            stage.error = RuntimeError(repr(error))


def _flush() -> None:
    """On a thread of its own, so that only the stages that need the disk wait for it."""
    if stages := [_unflushed.popleft() for _ in range(len(_unflushed))]:
        try:
            flush_commits()
        except Exception as error:
            for stage in stages:
                stage.error = error
        outbound_loop().call_soon_threadsafe(_hand_back, stages)


def _commit(stages: list[_Stage]) -> None:
    """Store the statements of all, or failing that, of each alone. Those stored are cleared."""
    statements = [each for stage in stages for each in stage.statements]
    if not statements:
        return
    try:
        with transaction.atomic() if statements[1:] else nullcontext(), connection.cursor() as db:
            for sql, values in statements:
                db.execute(sql, values)
    except Exception as error:
        if stages[1:]:
            for stage in stages:
                _commit([stage])
        elif isinstance(error, OperationalError):
            raise  # the others would only wait for the same outage in turn
        else:
            stages[0].error = error
    else:
        for stage in stages:
            stage.statements.clear()


def _hand_back(group: list[_Stage]) -> None:
    for stage in group:
        if stage.error:
            stage.outcome.set_exception(stage.error)
        else:
            stage.outcome.set_result(stage.result)
