"""The process's one event loop for outbound I/O. Worker threads hand work to it and wait."""

import asyncio
import concurrent.futures
import contextvars
import queue
import threading
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Any, TypeVar

from django.db import connection

T = TypeVar("T")

# Raises to abandon the work that its thread is waiting for.
Check = Callable[[], None]

CHECK_SECONDS = 0.1

_starting = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None


def outbound_loop() -> asyncio.AbstractEventLoop:
    global _loop
    with _starting:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="outbound", daemon=True).start()
        return _loop


def run_on_loop(work: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
    # An empty context keeps long-lived tasks from inheriting one request's state.
    return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, outbound_loop())


def release_database_connection() -> None:
    """Give this thread's connection back to the pool. Call it before waiting on the network."""
    if connection.vendor == "postgresql" and not connection.in_atomic_block:
        connection.close()


def wait_for(work: Coroutine[Any, Any, T], check: Check | None = None) -> T:
    """Run `work` on the loop and block until it ends. It is cancelled if `check` raises."""
    future = run_on_loop(work)
    release_database_connection()
    try:
        while check and not concurrent.futures.wait([future], CHECK_SECONDS).done:
            check()
        return future.result()
    finally:
        future.cancel()


def read_in_batches(
    stream: AsyncIterator[T], seconds: Callable[[], float], check: Check
) -> Iterator[list[T]]:
    """Read `stream` on the loop: its first item at once, then a batch every `seconds()`."""
    arrived: queue.SimpleQueue[T] = queue.SimpleQueue()
    has_news = threading.Event()

    async def read() -> None:
        async for item in stream:
            arrived.put(item)
            has_news.set()

    reading = run_on_loop(read())
    reading.add_done_callback(lambda _: has_news.set())
    try:
        while not (reading.done() and arrived.empty()):
            release_database_connection()
            # Hundreds of threads that each woke ten times a second would starve the loop.
            has_news.wait(max(CHECK_SECONDS, seconds()))
            has_news.clear()
            check()
            if not arrived.empty():
                due = time.monotonic() + seconds()
                yield [arrived.get() for _ in range(arrived.qsize())]
                release_database_connection()
                concurrent.futures.wait([reading], max(0, due - time.monotonic()))
        reading.result()
    finally:
        reading.cancel()
