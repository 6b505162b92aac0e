"""Streamable HTTP: each request is a POST, answered with JSON or with an event stream."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import httpx2
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from connections.client.endpoint import Endpoint, ErrorReply, Json, SessionLost, UpstreamError
from connections.client.http_request import HttpSender, media_type, not_mcp_error
from connections.client.transport import (
    MAX_MESSAGE_BYTES,
    NOTIFY_SECONDS,
    Transport,
    decode,
    encode,
    is_reply,
)

MIN_RESUME_SECONDS = 0.1
DRAIN_SECONDS = 0.05


@dataclass
class _Position:
    """Where an event stream broke off, and how long the server wants us to wait."""

    event_id: str = ""
    retry_seconds: float = 1


class StreamableHttp(Transport):
    def __init__(self, endpoint: Endpoint, tools_changed: Callable[[], None]) -> None:
        super().__init__(endpoint, tools_changed)
        self.exchanges = HttpSender(endpoint, MAX_MESSAGE_BYTES)
        self.session_id = ""

    async def request(self, message: Json, headers: Mapping[str, str]) -> Json:
        position = _Position()
        try:
            async with self.exchanges.open(
                "POST", self._headers() | dict(headers), encode(message)
            ) as response:
                if message["method"] == "initialize":
                    self.session_id = response.headers.get("mcp-session-id", "")
                reply = await self._read_reply(response, position)
        except ErrorReply as error:
            if self._means_session_lost(error):
                self.alive = False
                raise SessionLost(self.endpoint) from None
            raise
        return reply or await self._resume(position)

    async def send(self, message: Json) -> None:
        async with self.exchanges.open("POST", self._headers(), encode(message)):
            pass

    def cancel(self, request_id: int) -> None:
        # From 2026-07-28, closing the request's socket is the cancellation.
        if self.version not in MODERN_PROTOCOL_VERSIONS:
            super().cancel(request_id)

    async def listen(self) -> None:
        """Read the session's own event stream, until the server ends it."""
        async with self.exchanges.open("GET", self._headers()) as response:
            await self._read_events(response, _Position())

    async def close(self) -> None:
        known_to_server = self.alive and self.session_id
        await super().close()
        if known_to_server:
            with contextlib.suppress(UpstreamError, TimeoutError):
                async with (
                    asyncio.timeout(NOTIFY_SECONDS),
                    self.exchanges.open("DELETE", self._headers()),
                ):
                    pass

    def _headers(self) -> dict[str, str]:
        headers = {
            "accept": "application/json, text/event-stream",
            "content-type": "application/json",
        }
        if self.session_id:
            headers["mcp-session-id"] = self.session_id
        if self.version:
            headers["mcp-protocol-version"] = self.version
        return headers

    def _means_session_lost(self, error: ErrorReply) -> bool:
        # The specification says 404; servers made from the TypeScript SDK's examples say 400.
        reason = str(error).removeprefix(self.endpoint.name).lower()
        lost = error.status == 404 or (error.status == 400 and "session" in reason)
        return lost and bool(self.session_id)

    async def _read_reply(self, response: httpx2.Response, position: _Position) -> Json | None:
        kind = media_type(response)
        if kind == "text/event-stream":
            return await self._read_events(response, position)
        if kind == "application/json" and is_reply(reply := decode(await response.aread())):
            return reply
        raise not_mcp_error(self.endpoint, response)

    async def _read_events(self, response: httpx2.Response, position: _Position) -> Json | None:
        events = aiter(httpx2.EventSource(response, max_event_size=MAX_MESSAGE_BYTES))
        with contextlib.suppress(httpx2.ReadError):
            async for event in events:
                position.event_id = event.id
                if event.retry is not None:
                    position.retry_seconds = max(
                        min(event.retry, 60_000) / 1000, MIN_RESUME_SECONDS
                    )
                message = decode(event.data)
                if is_reply(message):
                    # Only a response that was read to its end leaves a socket that can be reused.
                    with contextlib.suppress(TimeoutError, httpx2.HTTPError):
                        async with asyncio.timeout(DRAIN_SECONDS):
                            await anext(events, None)
                    return message
                self.handle(message)
        return None

    async def _resume(self, position: _Position) -> Json:
        """Fetch the rest of a broken-off stream. The request itself is never sent again."""
        # The request was accepted, so no failure from here on may read as "it did not run".
        with contextlib.suppress(UpstreamError, UnicodeError):
            while position.event_id:
                await asyncio.sleep(position.retry_seconds)
                headers = self._headers() | {"last-event-id": position.event_id}
                async with self.exchanges.open("GET", headers) as response:
                    if reply := await self._read_events(response, position):
                        return reply
        message = f"{self.endpoint.name} closed the connection before it answered."
        raise UpstreamError(message, maybe_ran=True)
