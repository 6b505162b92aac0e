"""The process's one event loop for runs and outbound I/O. Under `serve` it is daphne's too."""

import asyncio
import concurrent.futures
import contextvars
import importlib
import threading
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, TypeVar

from django.db import connection

T = TypeVar("T")

_starting = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
_thread: threading.Thread
_tasks: set[asyncio.Task[Any]] = set()
_imported: dict[str, ModuleType] = {}


def outbound_loop() -> asyncio.AbstractEventLoop:
    if _loop is None:
        with _starting:
            if _loop is None:
                adopt_loop(asyncio.new_event_loop())
    assert _loop
    return _loop


def adopt_loop(loop: asyncio.AbstractEventLoop) -> None:
    """Run this one as the process's loop, on a thread of its own. No other may be in use."""
    global _loop, _thread
    _loop, _thread = loop, threading.Thread(target=loop.run_forever, name="outbound", daemon=True)
    _thread.start()


@contextmanager
def lend_loop() -> Iterator[None]:
    """Take the loop off its thread, for a server that insists on running it on the main one."""
    loop = outbound_loop()
    loop.call_soon_threadsafe(loop.stop)
    _thread.join()
    try:
        yield
    finally:
        adopt_loop(loop)


def run_on_loop(work: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
    # An empty context keeps long-lived tasks from inheriting one request's state.
    return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, outbound_loop())


def start_on_loop(work: Coroutine[Any, Any, T]) -> asyncio.Future[T]:
    """`run_on_loop`, from a coroutine. On that very loop, it spares two wake-ups."""
    if asyncio.get_running_loop() is not outbound_loop():
        return asyncio.wrap_future(run_on_loop(work))
    task = asyncio.create_task(work, context=contextvars.Context())
    _tasks.add(task)  # the loop itself would not keep it alive
    task.add_done_callback(_tasks.discard)
    return task


async def import_off_loop(name: str) -> Any:
    """A module that takes so long to import that everything on the loop would stall."""
    if name not in _imported:
        _imported[name] = await asyncio.to_thread(importlib.import_module, name)
    return _imported[name]


def release_database_connection() -> None:
    """Give this thread's connection back to the pool. Call it before waiting on the network."""
    if connection.vendor == "postgresql" and not connection.in_atomic_block:
        connection.close()


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Run `work`, which makes no query, on the loop and block until it ends."""
    future = run_on_loop(work)
    release_database_connection()
    try:
        return future.result()
    finally:
        future.cancel()
