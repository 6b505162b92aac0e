"""daphne, with a limit on what a request may make it store, and a stop that cuts no answer off."""

import asyncio
import time
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

# First, since importing it chooses Twisted's reactor.
from daphne.server import Server  # isort: skip
from daphne.endpoints import build_endpoint_description_strings
from daphne.http_protocol import WebRequest
from twisted.internet.defer import Deferred

from triggers.callers.deferred_responses import end_deferred_responses

MAX_REQUEST_BYTES = 128_000_000
# After a restart, every open page connects at once. daphne would drop those that wait 5 seconds.
HANDSHAKE_SECONDS = 60
DRAIN_POLL_SECONDS = 0.05

TOO_LARGE = b"HTTP/1.1 413 Content Too Large\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"


class BoundedRequest(WebRequest):
    """daphne reads a whole body before the application sees any of it, signed in or not."""

    received = 0
    refused = False

    def __init__(self, *args: Any) -> None:
        # Django parses forms; Twisted would do it too, on the event loop.
        super().__init__(*args, parsePOSTFormSubmission=False)

    def gotLength(self, length: int | None) -> None:
        super().gotLength(length)
        self._refuse_over(length or 0)

    def handleContentChunk(self, data: bytes) -> None:
        self.received += len(data)
        self._refuse_over(self.received)
        if not self.refused:
            super().handleContentChunk(data)

    def requestReceived(self, *args: bytes) -> None:
        if not self.refused:
            super().requestReceived(*args)

    def _refuse_over(self, size: int) -> None:
        if size > MAX_REQUEST_BYTES and not self.refused:
            self.refused = True
            self.channel.transport.write(TOO_LARGE)
            self.channel.transport.loseConnection()


class WebServer(Server):
    """Calls `on_listening` with the port, once it has one, and `on_stopping` on SIGTERM.

    That returns the `deadline`, a monotonic time until which the requests in progress may finish.
    """

    def __init__(
        self,
        host: str,
        port: int,
        on_listening: Callable[[int], None],
        on_stopping: Callable[[], float] = time.monotonic,
        **options: Any,
    ) -> None:
        from pinkfish.asgi import application  # only once daphne has chosen the reactor

        [endpoint] = build_endpoint_description_strings(host, port)
        options.setdefault("websocket_connect_timeout", HANDSHAKE_SECONDS)
        options.setdefault("websocket_handshake_timeout", HANDSHAKE_SECONDS)
        super().__init__(application, [f"{endpoint}:backlog=1024"], server_name="", **options)
        self.ready_callable = lambda: on_listening(self.listening_addresses[0][1])
        self._on_stopping = on_stopping
        self.deadline: float | None = None
        self._channels: WeakSet[Any] = WeakSet()

    def listen_success(self, port: Any) -> None:
        super().listen_success(port)
        self._port = port
        # Twisted would format a line for each request, which no log takes.
        self.http_factory.log = lambda _request: None
        build = self.http_factory.buildProtocol

        def build_bounded(address: Any) -> Any:
            protocol = build(address)
            protocol.requestFactory = BoundedRequest
            self._channels.add(protocol._channel)
            return protocol

        self.http_factory.buildProtocol = build_bounded

    def kill_all_applications(self) -> Deferred[None]:
        """daphne's last step, which Twisted waits for. Its own would cut every caller off."""
        return Deferred.fromFuture(asyncio.ensure_future(self._finish_requests()))

    async def _finish_requests(self) -> None:
        self._port.stopListening()
        self.deadline = deadline = await asyncio.to_thread(self._on_stopping)
        while (channels := list(filter(_is_open_http, self._channels))) and (
            time.monotonic() < deadline
        ):
            end_deferred_responses()
            for channel in channels:
                channel.persistent = False
                if not channel.requests:
                    channel.loseConnection()  # once all that it has written is sent
            await asyncio.sleep(DRAIN_POLL_SECONDS)


def _is_open_http(channel: Any) -> bool:
    # A request that became a WebSocket has given up its transport.
    is_socket = any(each.transport is None for each in channel.requests)
    return not (is_socket or channel.transport.disconnected)
