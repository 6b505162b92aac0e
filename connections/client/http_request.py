"""One HTTP exchange with an MCP server, with every failure put in plain words."""

import contextlib
from collections.abc import AsyncIterator, Mapping

import httpx2

from connections.client.endpoint import (
    Endpoint,
    ErrorReply,
    InsufficientScope,
    UpstreamError,
    UpstreamUnauthorized,
)
from connections.client.transport import decode, error_from_reply
from core.outbound import MAX_REDIRECTS, BlockedAddress, http_client

# The pool bounds each call as a whole, and an event stream may be silent for hours.
TIMEOUT = httpx2.Timeout(None, connect=10)
NEVER_SENT = (
    BlockedAddress,
    httpx2.ConnectError,
    httpx2.ConnectTimeout,
    httpx2.LocalProtocolError,
    httpx2.UnsupportedProtocol,
)


class HttpSender:
    def __init__(self, endpoint: Endpoint, max_bytes: int | None) -> None:
        self.endpoint = endpoint
        try:
            self.url = httpx2.URL(endpoint.url)
            self.http = http_client(
                endpoint.headers, TIMEOUT, max_bytes=max_bytes, follow_redirects=False
            )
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
            request = self.http.build_request(
                method, url or self.url, headers=headers, content=body
            )
            response = await self._send_within_origin(request)
            try:
                if not response.is_success:
                    raise await self._failure(response)
                yield response
            finally:
                await response.aclose()
        except NEVER_SENT as error:
            raise UpstreamError(f"{name} could not be reached. {error}", maybe_ran=False) from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            message = f"{name} did not finish its answer. {self.endpoint.quote(str(error))}"
            raise UpstreamError(message, maybe_ran=True) from None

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


def media_type(response: httpx2.Response) -> str:
    return response.headers.get("content-type", "").partition(";")[0].strip().lower()


def not_mcp_error(endpoint: Endpoint, response: httpx2.Response) -> ErrorReply:
    what = "a web page" if media_type(response) == "text/html" else "something else"
    message = f"{endpoint.name} answered with {what} instead of MCP. Check its address."
    return ErrorReply(message, maybe_ran=True)
