"""Long responses, such as a wait for a result or a stream, that hold no thread.

Django keeps a thread for a request until its response ends. So a view returns
`defer_response(...)`, Django finishes with the request, and the event loop sends the body.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

from channels.db import database_sync_to_async
from channels.exceptions import StopConsumer
from django.http import HttpRequest, HttpResponse

from core.web.live_updates import LiveConsumer
from runs.timeline import LiveText, Timeline

MAX_STREAM_SECONDS = 900
SCOPE_KEY = "pinkfish.deferred_responses"

_waiting: "WeakSet[DeferredResponse]" = WeakSet()


@dataclass(frozen=True)
class Chunk:
    body: bytes = b""
    is_last: bool = False
    # Only that of the first chunk that has a body or is the last counts.
    status: int = 200


# Reads the database and returns what is new. It is told when time is up, and is then the last.
ReadChunk = Callable[[bool], Chunk]


def defer_response(
    request: HttpRequest,
    scope: str,
    read_chunk: ReadChunk,
    seconds: float,
    content_type: str,
    timeline: Timeline | None = None,
) -> HttpResponse:
    """Answer with what `read_chunk` returns now, and again whenever a run in `scope` changes."""
    deferred = getattr(request, "scope", {}).get(SCOPE_KEY)
    if deferred is None:
        # Not served by Pinkfish's ASGI application, so nothing can wait.
        chunk = read_chunk(True)
        return HttpResponse(chunk.body, content_type, chunk.status)
    deferred.append(DeferredResponse(scope, read_chunk, seconds, timeline))
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return HttpResponse(content_type=content_type, headers=headers)


def defer_stream(request: HttpRequest, timeline: Timeline, read_chunk: ReadChunk) -> HttpResponse:
    """`read_chunk` is also called whenever `timeline` has been given more of a model's text."""
    scope, seconds = timeline.run.scope, MAX_STREAM_SECONDS
    return defer_response(request, scope, read_chunk, seconds, "text/event-stream", timeline)


def end_deferred_responses() -> None:
    """The process is stopping, so each answers as if its time were up. Call it on their loop."""
    for response in _waiting:
        response.deadline = 0
        response.hear()


def with_deferred_responses(application: Any) -> Any:
    """ASGI middleware that carries on the responses of `defer_response`."""

    async def serve(scope: dict[str, Any], receive: Any, send: Any) -> None:
        deferred: list[DeferredResponse] = []

        async def send_unless_deferred(message: dict[str, Any]) -> None:
            if not deferred:
                await send(message)
            elif "headers" in message:
                deferred[0].headers = [
                    each for each in message["headers"] if each[0].lower() != b"content-length"
                ]

        await application(scope | {SCOPE_KEY: deferred}, receive, send_unless_deferred)
        # Without headers, the caller left before Django had answered.
        if deferred and deferred[0].headers:
            opening = [{"type": "begin"}]

            async def begin_then_receive() -> Any:
                return opening.pop() if opening else await receive()

            await deferred[0](scope, begin_then_receive, send)

    return serve


class DeferredResponse(LiveConsumer):
    """A live consumer whose socket is an HTTP response."""

    def __init__(
        self, group: str, read_chunk: ReadChunk, seconds: float, timeline: Timeline | None
    ) -> None:
        super().__init__()
        self.timeline = timeline
        self.group, self.read_chunk, self.deadline = group, read_chunk, time.monotonic() + seconds
        self.headers: list[tuple[bytes, bytes]] = []
        self.begun = self.ended = False

    async def begin(self, _message: dict[str, Any]) -> None:
        await self.follow(self.group)
        _waiting.add(self)
        asyncio.get_running_loop().call_later(self.deadline - time.monotonic(), self.hear)

    async def accept(self, *_: Any, **__: Any) -> None:
        pass

    async def pass_on(self, news: list[Any]) -> bool:
        if self.timeline is None:
            return True
        pieces = [LiveText(*each) for each in news]
        if not self.timeline.add_live(pieces):
            await self.refresh()
            self.timeline.add_live(pieces)
        return False

    async def refresh(self) -> None:
        if not self.ended:
            is_late = time.monotonic() >= self.deadline
            chunk = await database_sync_to_async(self.read_chunk)(is_late)
            await self._write(chunk.body, chunk.is_last or is_late, chunk.status)

    async def close(self, *_: Any, **__: Any) -> None:
        await self._write(b"", True, 500)

    async def http_disconnect(self, _message: dict[str, Any]) -> None:
        raise StopConsumer

    async def _write(self, body: bytes, is_last: bool, status: int) -> None:
        if not (body or is_last):
            return
        if not self.begun:
            start: Any = {"type": "http.response.start", "status": status, "headers": self.headers}
            await self.base_send(start)
        self.begun, self.ended = True, is_last
        await self.base_send({"type": "http.response.body", "body": body, "more_body": not is_last})
