"""How a coroutine gets synchronous work done, and how synchronous code runs a coroutine."""

import asyncio
import contextvars
import queue
from collections.abc import Callable, Coroutine, Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, ParamSpec, TypeVar
from weakref import WeakValueDictionary

from core.event_loop import outbound_loop, release_database_connection
from core.turn_taking import Job, Kind, pool

P = ParamSpec("P")
T = TypeVar("T")

SLOW_WORK_THREADS = 16
SLOW_WORK_THREADS_EACH = 5

# Whose share of the threads for slow work this task uses.
working_for: contextvars.ContextVar[Hashable] = contextvars.ContextVar("working_for", default=None)

_slow_work = ThreadPoolExecutor(SLOW_WORK_THREADS, "slow-work")
_shares: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()
# Under `run_blocking`, the jobs for the thread that waits. None tells it that the work has ended.
_callers_jobs: contextvars.ContextVar[queue.SimpleQueue[Job | None] | None] = (
    contextvars.ContextVar("callers_jobs", default=None)
)


class Uncancellable(asyncio.Future[T]):
    """A task that is cancelled while it awaits this gets its `CancelledError` once this is done."""

    def cancel(self, msg: Any = None) -> bool:
        return False


async def in_stage(work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Do short database work on a small pool. It runs to its end even if the caller is cancelled.

    It must not wait for the network or compute for long: every run shares these threads.
    """
    return await _hand_over(partial(pool.submit, Kind.STAGE), partial(work, *args, **kwargs))


async def in_request_thread(work: Callable[[], T]) -> T:
    """Like `in_stage`, for answering a web request, which may take as long as it likes."""
    return await _hand_over(partial(pool.submit, Kind.REQUEST), work)


async def in_thread(work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Like `in_stage`, for work that may be slow. Its pool is apart, so it holds up no stage.

    Past the share of `working_for` it waits, and if it is cancelled meanwhile it never begins.
    """
    whose = None if is_run_blocking() else working_for.get()
    new_share = asyncio.Semaphore(SLOW_WORK_THREADS_EACH)
    async with _shares.setdefault(whose, new_share) if whose else new_share:
        return await _hand_over(_slow_work.submit, partial(work, *args, **kwargs))


def _hand_over(submit: Callable[[Job], object], work: Callable[[], T]) -> asyncio.Future[T]:
    loop, context = asyncio.get_running_loop(), contextvars.copy_context()
    outcome: asyncio.Future[T] = Uncancellable(loop=loop)

    def job() -> None:
        try:
            try:
                result = context.run(work)
            finally:
                release_database_connection()
        except BaseException as error:
            # A future refuses StopIteration, and its caller would wait for ever.
            failure = RuntimeError(repr(error)) if isinstance(error, StopIteration) else error
            loop.call_soon_threadsafe(outcome.set_exception, failure)
            if not isinstance(error, Exception):
                raise
        else:
            loop.call_soon_threadsafe(outcome.set_result, result)

    if jobs := _callers_jobs.get():
        jobs.put(job)
    else:
        submit(job)
    return outcome


async def to_the_end(work: Coroutine[Any, Any, T]) -> T:
    """Finish `work` even if the caller is cancelled. The cancellation is raised afterwards."""
    task = asyncio.create_task(work)
    ended: asyncio.Future[None] = Uncancellable()
    task.add_done_callback(lambda _: ended.set_result(None))
    try:
        await ended
    except asyncio.CancelledError:
        if task.done() and not task.cancelled():
            task.exception()  # or asyncio would log that nobody looked
        raise
    return task.result()


async def gather_all(works: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Run them together. The first to raise cancels the rest, and is raised when all have ended."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each) for each in works]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from failures.exceptions[0].__cause__
    return [task.result() for task in tasks]


def is_run_blocking() -> bool:
    """Whether stages go to a thread that waits in `run_blocking`."""
    return _callers_jobs.get() is not None


def run_blocking(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` on the loop and wait for it. Its synchronous parts run on this thread."""
    jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
    context = contextvars.copy_context()
    context.run(_callers_jobs.set, jobs)
    ending = context.run(asyncio.run_coroutine_threadsafe, work, outbound_loop())
    ending.add_done_callback(lambda _: jobs.put(None))
    release_database_connection()
    try:
        while job := jobs.get():
            job()
        return ending.result()
    finally:
        ending.cancel()
