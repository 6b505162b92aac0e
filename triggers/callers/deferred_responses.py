"""Long answers, such as a wait for a result or a stream, that hold no thread.

Django keeps a thread for a request until its response ends. So a view returns `follow(...)`,
Django finishes with the request, and the event loop carries the answer on.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from channels.db import database_sync_to_async
from channels.exceptions import StopConsumer
from django.http import HttpRequest, HttpResponse

from core.web.live_updates import LiveConsumer

SEQUEL = "pinkfish.sequel"


@dataclass(frozen=True)
class Piece:
    body: bytes = b""
    is_last: bool = False
    # Only that of the first piece that has a body or is the last counts.
    status: int = 200


# Reads the database and returns what is new. It is told when time is up, and is then the last.
Look = Callable[[bool], Piece]


def follow(
    request: HttpRequest, scope: str, look: Look, seconds: float, content_type: str
) -> HttpResponse:
    """Answer with what `look` returns now, and whenever a run in `scope` changes."""
    sequels = getattr(request, "scope", {}).get(SEQUEL)
    if sequels is None:
        # Not served by Pinkfish's ASGI application, so nothing can wait.
        piece = look(True)
        return HttpResponse(piece.body, content_type, piece.status)
    sequels.append(_Sequel(scope, look, seconds))
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return HttpResponse(content_type=content_type, headers=headers)


def with_sequels(application: Any) -> Any:
    async def serve(scope: dict[str, Any], receive: Any, send: Any) -> None:
        sequels: list[_Sequel] = []

        async def send_unless_followed(message: dict[str, Any]) -> None:
            if not sequels:
                await send(message)
            elif "headers" in message:
                sequels[0].headers = [
                    each for each in message["headers"] if each[0].lower() != b"content-length"
                ]

        await application(scope | {SEQUEL: sequels}, receive, send_unless_followed)
        # Without headers, the caller left before Django had answered.
        if sequels and sequels[0].headers:
            opening = [{"type": "begin"}]

            async def begin_then_receive() -> Any:
                return opening.pop() if opening else await receive()

            await sequels[0](scope, begin_then_receive, send)

    return serve


class _Sequel(LiveConsumer):
    """A live consumer whose socket is an HTTP response."""

    def __init__(self, group: str, look: Look, seconds: float) -> None:
        super().__init__()
        self.group, self.look, self.deadline = group, look, time.monotonic() + seconds
        self.headers: list[tuple[bytes, bytes]] = []
        self.begun = self.ended = False

    async def begin(self, _message: dict[str, Any]) -> None:
        await self.follow(self.group)
        asyncio.get_running_loop().call_later(self.deadline - time.monotonic(), self._stale.set)

    async def accept(self, *_: Any, **__: Any) -> None:
        pass

    async def refresh(self) -> None:
        if not self.ended:
            is_late = time.monotonic() >= self.deadline
            piece = await database_sync_to_async(self.look)(is_late)
            await self._write(piece.body, piece.is_last or is_late, piece.status)

    async def close(self, *_: Any, **__: Any) -> None:
        await self._write(b"", True, 500)

    async def http_disconnect(self, _message: dict[str, Any]) -> None:
        await self.channel_layer.group_discard(self.group, self.channel_name)
        raise StopConsumer

    async def _write(self, body: bytes, is_last: bool, status: int) -> None:
        if not (body or is_last):
            return
        if not self.begun:
            start: Any = {"type": "http.response.start", "status": status, "headers": self.headers}
            await self.base_send(start)
        self.begun, self.ended = True, is_last
        await self.base_send({"type": "http.response.body", "body": body, "more_body": not is_last})
