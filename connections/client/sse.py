"""The older HTTP+SSE transport: one event stream for replies, and an address to POST to."""

import asyncio
from collections.abc import Callable

import httpx2

from connections.client.endpoint import Endpoint, ErrorReply, Json, SessionLost, UpstreamError
from connections.client.http_request import HttpSender, media_type, not_mcp_error
from connections.client.transport import MAX_MESSAGE_BYTES, StreamTransport, decode, encode


class Sse(StreamTransport):
    def __init__(self, endpoint: Endpoint, tools_changed: Callable[[], None]) -> None:
        super().__init__(endpoint, tools_changed)
        self.posts = HttpSender(endpoint, MAX_MESSAGE_BYTES)
        self.post_url: httpx2.URL | None = None

    async def start(self) -> None:
        started: asyncio.Queue[UpstreamError | None] = asyncio.Queue()
        self.keep_running(self._read(started))
        if error := await started.get():
            raise error

    async def send(self, message: Json) -> None:
        headers = {"content-type": "application/json"}
        try:
            async with self.posts.open("POST", headers, encode(message), self.post_url) as response:
                await response.aread()
        except ErrorReply as error:
            if error.status == 404:
                raise SessionLost(self.endpoint) from None
            raise

    async def _read(self, started: asyncio.Queue[UpstreamError | None]) -> None:
        # The stream carries every reply of the session, so the limit is on each event.
        stream = HttpSender(self.endpoint, max_bytes=None)
        try:
            async with stream.open("GET", {"accept": "text/event-stream"}) as response:
                if media_type(response) != "text/event-stream":
                    raise not_mcp_error(self.endpoint, response)
                async for event in httpx2.EventSource(response, max_event_size=MAX_MESSAGE_BYTES):
                    if event.event == "message":
                        self.receive(decode(event.data))
                    elif event.event == "endpoint" and not self.post_url:
                        self.post_url = self._within_origin(response.url.join(event.data))
                        started.put_nowait(None)
                raise not_mcp_error(self.endpoint, response)
        except UpstreamError as error:
            started.put_nowait(error)
        finally:
            self.stream_ended("closed the connection before it answered.")

    def _within_origin(self, url: httpx2.URL) -> httpx2.URL:
        if url.origin != self.posts.url.origin:
            message = f"{self.endpoint.name} asks for its messages to be sent to another site."
            raise UpstreamError(message, maybe_ran=False)
        return url
