"""Reading a model's stream in batches when many stream at once.

A provider sends an event for each word, and its SDK spends five times longer on an event than the
network does. So the words that have arrived together are joined into one event before it sees them.
"""

import json
import time
from collections.abc import AsyncIterator
from typing import Any

import httpx2

from core.turn_taking import pool

# The pause between two reads of a stream, for each stream of the process.
SECONDS_PER_STREAM = 0.001
# And for each job that waits for a thread: those who have no word yet come first.
SECONDS_PER_WAITING_JOB = 0.002
# A loop that wakes late is short of processor time, whatever uses it.
DOUBLING_LATENESS_SECONDS = 0.02
# The longest pause is this many times the usual one, but within the two bounds.
LONGEST_STRETCH = 3
LONGEST_PAUSE_SECONDS = (0.5, 1.3)
SHORTEST_PAUSE_SECONDS = 0.01
END_OF_EVENT = b"\n\n"


class JoinedDeltas(httpx2.AsyncByteStream):
    """A body of server-sent events. All but neighbouring pieces of plain text pass untouched."""

    open_streams = 0
    lateness = 0.0  # how late a pause ends, on average

    def __init__(self, response: httpx2.Response) -> None:
        self._body: Any = response.stream
        self._pause = response.extensions["pause"]

    async def __aiter__(self) -> AsyncIterator[bytes]:
        JoinedDeltas.open_streams += 1
        try:
            async for arrived in self._body:
                joined, has_text = join_deltas(arrived)
                yield joined
                # Only after text, so that the first word is never held up.
                if has_text:
                    await self._let_words_gather()
        finally:
            JoinedDeltas.open_streams -= 1

    async def _let_words_gather(self) -> None:
        usual = SECONDS_PER_STREAM * self.open_streams
        seconds = usual + SECONDS_PER_WAITING_JOB * pool.backlog
        if seconds >= SHORTEST_PAUSE_SECONDS:
            seconds *= 1 + self.lateness / DOUBLING_LATENESS_SECONDS
            longest = sorted([*LONGEST_PAUSE_SECONDS, LONGEST_STRETCH * usual])[1]
            seconds, began = min(seconds, longest), time.monotonic()
            await self._pause(seconds)
            late = max(0, time.monotonic() - began - seconds)
            JoinedDeltas.lateness += (late - self.lateness) / 50

    async def aclose(self) -> None:
        await self._body.aclose()


def join_deltas(arrived: bytes) -> tuple[bytes, bool]:
    """The same events with runs of text joined, and whether the last whole one is text.

    `arrived` may begin and end within an event. Such a part is no JSON, and so is left alone.
    """
    *events, rest = arrived.split(END_OF_EVENT)
    runs: list[list[_Event]] = []
    for event in map(_Event, events):
        if runs and event.place is not None and event.place == runs[-1][0].place:
            runs[-1].append(event)
        else:
            runs.append([event])
    has_text = bool(runs) and runs[-1][0].place is not None
    return END_OF_EVENT.join([*map(_join, runs), rest]), has_text


class _Event:
    """If it is nothing but a piece of text, `place` says of which part, and `holder[key]` is it."""

    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        self.head, _, data = raw.partition(b"data:")
        self.place: tuple[Any, ...] | None = None
        try:
            self.data = json.loads(data)
        except (ValueError, RecursionError):
            return
        match self.data:
            case {"choices": [{"delta": {"content": str()} as delta} as choice]} if not (
                self.data.get("usage")
                or self.data.get("error")
                or any(value for key, value in choice.items() if key != "delta")
                or any(value for key, value in delta.items() if key not in ("content", "role"))
            ):
                self._note_text(delta, "content", self.data.get("id"))
            case {"type": "content_block_delta", "delta": {"type": "text_delta", "text": str()}}:
                self._note_text(self.data["delta"], "text", self.data.get("index"))
            case {"type": "response.output_text.delta", "delta": str()}:
                part = self.data.get("item_id"), self.data.get("content_index")
                self._note_text(self.data, "delta", part)

    def _note_text(self, holder: dict[str, Any], key: str, part: object) -> None:
        self.holder, self.key = holder, key
        # A tag such as <think> is recognized only as a piece of its own.
        if holder[key] and "<" not in holder[key]:
            self.place = key, part


def _join(run: list[_Event]) -> bytes:
    first = run[0]
    if len(run) == 1:
        return first.raw
    first.holder[first.key] = "".join(each.holder[each.key] for each in run)
    return first.head + b"data: " + json.dumps(first.data).encode()
