"""The interpreter's processes. Everything here runs on the outbound loop."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from weakref import WeakValueDictionary

from pydantic_monty import AsyncMonty, AsyncMontySession

MAX_COMPUTE_SECONDS = 10.0
MAX_MEMORY_BYTES = 100_000_000
MAX_WORKERS = 6
# So that one member's endless loops leave workers for the others.
MAX_WORKERS_OF_A_MEMBER = 2
MAX_WAIT_SECONDS = 30

_member_slots: WeakValueDictionary[object, asyncio.Semaphore] = WeakValueDictionary()


@cache
def _pool() -> asyncio.Task[AsyncMonty]:
    # A process serves once, so that nothing of one script is in memory beside the next.
    pool = AsyncMonty(max_processes=MAX_WORKERS, max_checkouts_per_worker=1)
    return asyncio.ensure_future(pool.__aenter__())


@asynccontextmanager
async def worker(member_id: object) -> AsyncIterator[AsyncMontySession]:
    """Raises `TimeoutError` if none comes free. Cancelling its user kills the process."""
    turn = _member_slots.setdefault(member_id, asyncio.Semaphore(MAX_WORKERS_OF_A_MEMBER))
    checkout = (await asyncio.shield(_pool())).checkout(
        limits={"max_feed_duration_secs": MAX_COMPUTE_SECONDS, "max_memory": MAX_MEMORY_BYTES},
        os_policy={"sleep": "call_host"},
    )
    async with asyncio.timeout(MAX_WAIT_SECONDS) as waiting, turn, checkout as session:
        waiting.reschedule(None)
        yield session
