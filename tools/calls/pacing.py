"""Keeping few writes in doubt: a crash leaves unknown each one whose result is not yet stored.

Without a pace, a burst of runs would record all its intents, send all its writes, and only then
store their results. So calls take turns, and a slow server costs the next call only a moment.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

TURNS_AT_ONCE = 4
# The next call need not wait longer than this for a write that has been sent.
SENT_SECONDS = 0.2
# Nor longer than this for anything.
LONGEST_TURN_SECONDS = 5

_turns: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()


@asynccontextmanager
async def wait_for_turn(among: Hashable) -> AsyncIterator[Callable[[], None]]:
    """Wait for a turn among the calls with this key. Gives what to call when a write is sent."""
    turns, loop = (
        _turns.setdefault(among, asyncio.Semaphore(TURNS_AT_ONCE)),
        asyncio.get_running_loop(),
    )
    await turns.acquire()
    has_ended = False

    def end() -> None:
        nonlocal has_ended
        if not has_ended:
            has_ended = True
            turns.release()

    timers = [loop.call_later(LONGEST_TURN_SECONDS, end)]
    try:
        yield lambda: timers.append(loop.call_later(SENT_SECONDS, end))
    finally:
        end()
        for timer in timers:
            timer.cancel()
