"""MCP over HTTP, with every failure put in plain words."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass

import httpx2
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from connections.client.endpoint import (
    Endpoint,
    ErrorReply,
    InsufficientScope,
    Json,
    SessionLost,
    UpstreamError,
    UpstreamUnauthorized,
)
from connections.client.http_outcomes import NEVER_SENT, TIMEOUT, media_type, seconds_to_retry
from connections.client.transport import (
    MAX_MESSAGE_BYTES,
    NOTIFY_SECONDS,
    StreamTransport,
    Transport,
    decode,
    encode,
    error_from_reply,
    is_reply,
)
from core.outbound import MAX_REDIRECTS, http_client


class HttpSender:
    def __init__(self, endpoint: Endpoint, max_bytes: int | None) -> None:
        self.endpoint = endpoint
        try:
            self.url = httpx2.URL(endpoint.url)
            self.http = http_client(
                endpoint.headers, TIMEOUT, max_bytes=max_bytes, follow_redirects=False
            )
            self._own_headers = {"host": self.url.netloc.decode(), **self.http.headers}
        except (httpx2.InvalidURL, UnicodeError):
            message = f"The address or key for {endpoint.name} has a character that is not allowed."
            raise UpstreamError(message, maybe_ran=False) from None

    @contextlib.asynccontextmanager
    async def open(
        self,
        method: str,
        headers: Mapping[str, str],
        body: bytes | None = None,
        url: httpx2.URL | None = None,
    ) -> AsyncIterator[httpx2.Response]:
        """Yield a successful response, unread. Anything else is an UpstreamError."""
        name = self.endpoint.name
        try:
            request = self._build_request(method, url or self.url, headers, body or b"")
            response = await self._send_within_origin(request)
            try:
                if not response.is_success:
                    failure = await self._failure(response)
                    if failure.retry_after is not None:
                        failure.retry_after = seconds_to_retry(response)
                    raise failure
                yield response
            finally:
                await response.aclose()
        except NEVER_SENT as error:
            raise UpstreamError(f"{name} could not be reached. {error}", maybe_ran=False) from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            message = f"{name} did not finish its answer. {self.endpoint.quote(str(error))}"
            raise UpstreamError(message, maybe_ran=True) from None

    def _build_request(
        self, method: str, url: httpx2.URL, headers: Mapping[str, str], body: bytes
    ) -> httpx2.Request:
        """The client's own way merges and parses all headers anew, which slows each call."""
        sent = {**self._own_headers, **headers}
        stream, cookies = httpx2.ByteStream(body), self.http.cookies
        request = httpx2.Request(method, url, headers=sent, cookies=cookies, stream=stream)
        request.headers.encoding = "utf-8"
        return request

    async def _send_within_origin(self, request: httpx2.Request) -> httpx2.Response:
        response = await self.http.send(request, stream=True)
        for _ in range(MAX_REDIRECTS):
            onward = response.next_request
            if not onward or (onward.url.origin, onward.method) != (
                self.url.origin,
                request.method,
            ):
                break
            await response.aclose()
            response = await self.http.send(onward, stream=True)
        return response

    async def _failure(self, response: httpx2.Response) -> UpstreamError:
        name, status = self.endpoint.name, response.status_code
        challenge = response.headers.get("www-authenticate", "")
        if status == 401:
            return UpstreamUnauthorized(f"{name} did not accept the credentials.")
        if status == 403 and "insufficient_scope" in challenge:
            message = f"{name} needs more permissions than this connection was given."
            return InsufficientScope(message, challenge=challenge)
        if response.next_request:
            target = response.next_request.url.copy_with(query=None, fragment=None, userinfo=b"")
            message = f"{name} redirects to {self.endpoint.quote(str(target))}. Check its address."
            # A 302 or 303 may be the answer to a request that was acted on.
            return UpstreamError(message, maybe_ran=status in (302, 303))
        if media_type(response) == "application/json":
            error = decode(await response.aread()).get("error")
            if isinstance(error, dict) and "message" in error:
                return error_from_reply(self.endpoint, error, status)
        message = f"{name} answered with HTTP {status} {httpx2.codes.get_reason_phrase(status)}"
        return ErrorReply(f"{message.strip()}.", maybe_ran=status >= 500, status=status)


def not_mcp_error(endpoint: Endpoint, response: httpx2.Response) -> ErrorReply:
    what = "a web page" if media_type(response) == "text/html" else "something else"
    message = f"{endpoint.name} answered with {what} instead of MCP. Check its address."
    return ErrorReply(message, maybe_ran=True)


MIN_RESUME_SECONDS = 0.1
DRAIN_SECONDS = 0.05


@dataclass
class _Position:
    """Where an event stream broke off, and how long the server wants us to wait."""

    request_id: int | None = None
    event_id: str = ""
    retry_seconds: float = 1


class StreamableHttp(Transport):
    """Each request is a POST, answered with JSON or with an event stream."""

    def __init__(self, endpoint: Endpoint, tools_changed: Callable[[], None]) -> None:
        super().__init__(endpoint, tools_changed)
        self.exchanges = HttpSender(endpoint, MAX_MESSAGE_BYTES)
        self.session_id = ""

    async def request(self, message: Json, headers: Mapping[str, str]) -> Json:
        position = _Position(message["id"])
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
                self.handle(message, position.request_id)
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


class Sse(StreamTransport):
    """The older transport: one event stream for replies, and an address to POST to."""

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
