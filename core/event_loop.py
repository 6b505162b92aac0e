"""The process's one event loop for runs, tool calls and all other outbound I/O."""

import asyncio
import concurrent.futures
import contextvars
import importlib
import threading
from collections.abc import Coroutine
from types import ModuleType
from typing import Any, TypeVar

from django.db import connection

T = TypeVar("T")

_starting = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
_imported: dict[str, ModuleType] = {}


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
