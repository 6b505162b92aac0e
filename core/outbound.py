"""The one outbound HTTP client: httpx2's interface over a guarded, shared aiohttp pool."""

import asyncio
import atexit
import contextlib
import logging
import re
import socket
from collections.abc import AsyncIterator, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import aiohttp
import httpx2
from django.conf import settings
from yarl import URL

from core import addresses
from core.addresses import AllowList
from core.errors import OperationFailed

MAX_RESPONSE_BYTES = 32 * 1024 * 1024
MAX_REDIRECTS = 5
TIMEOUT = httpx2.Timeout(30, connect=10)
# Below the 5 s of uvicorn and Node, so that a POST does not race the server closing its socket.
KEEP_ALIVE_SECONDS = 4
PING_SECONDS = 15

# Any other header may be a credential, since API keys go by many names.
HEADERS_FOR_ANY_ORIGIN = {"host", "accept", "accept-encoding", "accept-language", "user-agent"}
_PLAIN_NAME = re.compile(r"(\.[a-z0-9_-]+)+")

# httpx2 logs each URL with its query, which may hold a key.
logging.getLogger("httpx2").setLevel(logging.WARNING)


class BlockedAddress(OperationFailed, httpx2.TransportError):
    def __init__(self, host: str, allow: AllowList) -> None:
        super().__init__(
            f"{host} is not a public address. The operator can allow it by adding it to {allow}."
        )


class ResponseTooLarge(OperationFailed, httpx2.TransportError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"The answer is larger than the limit of {limit:,} bytes.")


def http_client(
    headers: Mapping[str, str] | None = None,
    timeout: httpx2.Timeout | float | None = TIMEOUT,
    *,
    max_bytes: int | None = MAX_RESPONSE_BYTES,
    follow_redirects: bool = True,
    allow: AllowList = AllowList.OUTBOUND,
    **options: Any,
) -> httpx2.AsyncClient:
    """A client for any URL that a user, a model or a remote server supplies.

    It is cheap to build, and closing it leaves the pool open. `max_bytes` bounds each
    response after decompression. `allow` holds for every redirect too, and must be `FETCH` for a
    URL that a model or a caller chose. Other `options` are those of `httpx2.AsyncClient`.
    """
    return httpx2.AsyncClient(
        headers={"User-Agent": "Pinkfish", "Accept-Encoding": "gzip, deflate", **(headers or {})},
        timeout=timeout,
        transport=_GuardedTransport(max_bytes, allow),
        follow_redirects=follow_redirects,
        max_redirects=MAX_REDIRECTS,
        # HTTPS_PROXY would connect on our behalf, past the guard. `_route` has the safe way.
        trust_env=False,
        **options,
    )


@contextlib.asynccontextmanager
async def websocket(url: str, *, max_bytes: int) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
    """A WebSocket behind the same guard, which raises the same errors. It is never redirected."""
    attempt = _Attempt(URL(url).host or "", AllowList.OUTBOUND)
    _attempt.set(attempt)

    async def stay(request: aiohttp.ClientRequest, send: Any) -> Any:
        answer = await send(request)
        if 300 <= answer.status < 400:
            answer.close()
            raise httpx2.RemoteProtocolError(f"{attempt.host} redirects its WebSocket.")
        return answer

    async with aiohttp.ClientSession(
        connector=_pool(attempt.allow).connector,
        connector_owner=False,
        middlewares=[stay],
        timeout=aiohttp.ClientTimeout(total=TIMEOUT.read),
    ) as session:
        with _as_httpx_errors(attempt):
            target, way = await _route(URL(url), attempt)
            opened = await session.ws_connect(
                target,
                headers={"Host": URL(url).host_port_subcomponent or ""},
                heartbeat=PING_SECONDS,
                max_msg_size=max_bytes,
                **way,
            )
        async with opened:
            yield opened


@dataclass
class _Attempt:
    """What became of the addresses that one request's host resolved to."""

    host: str
    allow: AllowList
    refused: bool = False
    opened: bool = False
    by_proxy: bool = False


_attempt: ContextVar[_Attempt] = ContextVar("attempt")
_pools: dict[tuple[asyncio.AbstractEventLoop, tuple[str, ...]], aiohttp.ClientSession] = {}


def _open_socket(address_info: aiohttp.AddrInfoType) -> socket.socket:
    # Checking the very address that is about to be dialled leaves no room for DNS rebinding.
    family, kind, protocol, _, address = address_info
    attempt = _attempt.get()
    if not (
        attempt.by_proxy or addresses.may_connect(attempt.host, str(address[0]), attempt.allow)
    ):
        attempt.refused = True
        raise PermissionError("not a public address")
    opened = socket.socket(family, kind, protocol)
    attempt.opened = True
    return opened


async def _route(url: URL, attempt: _Attempt) -> tuple[URL, dict[str, Any]]:
    """What to ask aiohttp for. The proxy gets a checked address, or a name that the operator gave.

    Any other name it could resolve to something private, whatever the name meant here.
    """
    proxy, host = settings.PINKFISH_OUTBOUND_PROXY, url.raw_host or ""
    if not proxy:
        return url, {}
    target = url
    if not _proxy_may_resolve(host):
        public = next(filter(addresses.is_public, await _resolve(host)), None)
        if public is None:
            return url, {}  # directly, if the guard allows it
        target = url.with_host(public)
    elif attempt.allow is AllowList.FETCH:
        # Listing a domain for the proxy does not open its private hosts to a chosen URL.
        with contextlib.suppress(socket.gaierror):
            found = await _resolve(host)
            if not all(addresses.may_connect(host, each, attempt.allow) for each in found):
                raise BlockedAddress(host, attempt.allow)
    attempt.by_proxy = True
    is_secure = url.scheme in ("https", "wss")
    return target, {"proxy": proxy, "server_hostname": host.rstrip(".") if is_secure else None}


async def _resolve(host: str) -> list[str]:
    """Its IP addresses, IPv4 first."""
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [str(each[4][0]) for each in sorted(found, key=lambda each: each[0])]


def _proxy_may_resolve(host: str) -> bool:
    domains = (each.strip("*.").lower() for each in settings.PINKFISH_OUTBOUND_PROXY_DOMAINS)
    name = f".{host.rstrip('.').lower()}"
    return bool(_PLAIN_NAME.fullmatch(name)) and any(name.endswith(f".{each}") for each in domains)


def _pool(allow: AllowList) -> aiohttp.ClientSession:
    # A kept-alive socket is only as good as the allow-list that it was opened under.
    key = (asyncio.get_running_loop(), allow.entries)
    if key not in _pools:
        _pools[key] = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0,
                keepalive_timeout=KEEP_ALIVE_SECONDS,
                socket_factory=_open_socket,
                ssl=httpx2.create_ssl_context(),
            ),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=["Content-Type"],
            max_field_size=64 * 1024,
        )
    return _pools[key]


@atexit.register
def _close_pools() -> None:
    for (loop, _), pool in _pools.items():
        if loop.is_running():
            with contextlib.suppress(TimeoutError):
                asyncio.run_coroutine_threadsafe(pool.close(), loop).result(1)


@dataclass
class _GuardedTransport(httpx2.AsyncBaseTransport):
    max_bytes: int | None
    allow: AllowList

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = request.url
        if url.scheme not in ("http", "https") or not url.host:
            raise httpx2.UnsupportedProtocol("The address must start with http:// or https://.")
        body = await request.aread()
        limits = request.extensions.get("timeout", {})
        phases = [limits.get(phase) for phase in ("connect", "write", "read")]
        attempt = _Attempt(url.host, self.allow)
        _attempt.set(attempt)
        with _as_httpx_errors(attempt):
            # aiohttp has no write timeout; this stops a peer that never reads.
            async with asyncio.timeout(None if None in phases else sum(phases)):
                target, way = await _route(URL(str(url), encoded=True).with_user(None), attempt)
                answer = await _pool(self.allow).request(
                    request.method,
                    target,
                    headers=_headers_to_send(request, body),
                    data=body or None,
                    allow_redirects=False,
                    middlewares=[_send_once] if request.method in ("PUT", "DELETE") else None,
                    timeout=aiohttp.ClientTimeout(connect=phases[0], sock_read=phases[2]),
                    **way,
                )
        # aiohttp decompresses, so that the size limit counts what the caller will hold.
        stale = (b"content-encoding", b"content-length") * ("content-encoding" in answer.headers)
        stream = _BoundedBody(answer, attempt, self.max_bytes)
        return httpx2.Response(
            answer.status,
            headers=[pair for pair in answer.raw_headers if pair[0].lower() not in stale],
            stream=stream,
            extensions={"pause": stream.pause},
        )


async def _send_once(request: aiohttp.ClientRequest, send: Any) -> Any:
    """After these two errors aiohttp would send a PUT or DELETE again, though it may have run."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError):
        raise aiohttp.ClientConnectionError from None


def _headers_to_send(request: httpx2.Request, body: bytes) -> list[tuple[str, str]]:
    # httpx2 copies a request's extensions to the request that follows its redirect.
    headers = [pair for pair in request.headers.multi_items() if pair[0] != "transfer-encoding"]
    origin = request.url.origin
    if request.extensions.setdefault("trusted_origin", origin) == origin:
        return headers
    request.extensions["trusted_origin"] = None
    if body:
        raise httpx2.RemoteProtocolError(
            f"The server redirects to {request.url.host}, and data is not sent on to another site."
        )
    return [pair for pair in headers if pair[0] in HEADERS_FOR_ANY_ORIGIN]


@dataclass
class _BoundedBody(httpx2.AsyncByteStream):
    answer: aiohttp.ClientResponse
    attempt: _Attempt
    limit: int | None

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        try:
            with _as_httpx_errors(self.attempt):
                while chunk := await self.answer.content.readany():
                    size += len(chunk)
                    if self.limit is not None and size > self.limit:
                        raise ResponseTooLarge(self.limit)
                    yield chunk
        finally:
            self.answer.release()

    async def pause(self, seconds: float) -> None:
        """Sleep, and leave what arrives with the system, so that one read then takes it all."""
        transport = self.answer.connection.transport if self.answer.connection else None
        if transport is None or not transport.is_reading():  # there is no more, or much already
            return
        transport.pause_reading()
        try:
            await asyncio.sleep(seconds)
        finally:
            if not transport.is_closing():
                transport.resume_reading()

    async def aclose(self) -> None:
        self.answer.release()


@contextlib.contextmanager
def _as_httpx_errors(attempt: _Attempt) -> Iterator[None]:
    """aiohttp's own messages quote URLs and headers, so neither they nor their chain is kept."""
    host = attempt.host
    try:
        yield
    except aiohttp.ConnectionTimeoutError:
        raise httpx2.ConnectTimeout(f"{host} did not accept a connection in time.") from None
    except TimeoutError:
        raise httpx2.ReadTimeout(f"{host} did not answer in time.") from None
    except aiohttp.ClientHttpProxyError as error:
        message = f"The outbound proxy answered HTTP {error.status} when asked for {host}."
        raise httpx2.ConnectError(message) from None
    except (aiohttp.ClientConnectorError, socket.gaierror) as error:
        raise _connect_error(error, attempt) from None
    except ValueError:
        # aiohttp refuses to dial numeric spellings such as 2130706433 and 127.1.
        if host.replace(".", "").isdigit() and host.count(".") != 3:
            raise BlockedAddress(host, attempt.allow) from None
        raise httpx2.LocalProtocolError("The address or a header is not valid.") from None
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
        raise httpx2.ReadError(f"The connection to {host} broke.") from None


def _connect_error(error: OSError, attempt: _Attempt) -> httpx2.TransportError:
    host = attempt.host
    if isinstance(error, aiohttp.ClientSSLError):
        return httpx2.ConnectError(f"{host} has no TLS certificate that is trusted.")
    if attempt.by_proxy:
        return httpx2.ConnectError(f"The outbound proxy gave no connection to {host}.")
    if isinstance(error, aiohttp.ClientConnectorDNSError | socket.gaierror):
        return httpx2.ConnectError(f"The name {host} was not found.")
    if attempt.refused and not attempt.opened:
        return BlockedAddress(host, attempt.allow)
    return httpx2.ConnectError(f"{host} did not accept the connection.")
