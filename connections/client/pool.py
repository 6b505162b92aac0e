"""One session for each endpoint key: opened once, replaced when stale, closed when idle."""

import asyncio
import importlib
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextvars import Context
from typing import TYPE_CHECKING, Any, TypeVar

from connections.client.endpoint import Endpoint, Json, SessionLost, UpstreamError
from connections.client.exchange import NO_LISTENER, Exchange, Listener

if TYPE_CHECKING:
    from connections.client.session import Session

T = TypeVar("T")

OPEN_SECONDS = 30
LIST_SECONDS = 60
CALL_SECONDS = 120
IDLE_SECONDS = 300

logger = logging.getLogger(__name__)


async def list_tools(endpoint: Endpoint, *, timeout: float = LIST_SECONDS) -> list[Json]:
    """Every usable tool of the server, in wire format."""
    return await _with_session(
        endpoint, lambda session: session.list_tools(), timeout, is_call=False
    )


async def call_tool(
    endpoint: Endpoint,
    name: str,
    arguments: Mapping[str, Any],
    *,
    timeout: float = CALL_SECONDS,
    listener: Listener = NO_LISTENER,
) -> Json:
    """The wire-format result. A call is sent again only if it certainly did not run."""
    exchange = Exchange(endpoint, listener)
    return await _with_session(
        endpoint,
        lambda session: session.call_tool(name, arguments, exchange),
        timeout,
        is_call=True,
        exchange=exchange,
    )


async def request(
    endpoint: Endpoint, method: str, params: Json, *, timeout: float, listener: Listener
) -> Json:
    """The result of a request that changes nothing, such as resources/read."""
    exchange = Exchange(endpoint, listener)
    return await _with_session(
        endpoint,
        lambda session: session.converse(method, params, exchange),
        timeout,
        is_call=False,
        exchange=exchange,
    )


async def capabilities(endpoint: Endpoint) -> Json:
    """What the server declared when its session was opened."""

    async def read(session: "Session") -> Json:
        return session.capabilities

    return await _with_session(endpoint, read, OPEN_SECONDS, is_call=False)


async def close_session(key: str) -> None:
    """Forget the key's session. Calls that are under way finish first, in the background."""
    if slot := _current.get(key):
        slot.retire()
        if slot.closing:
            await asyncio.shield(slot.closing)


async def close_all() -> None:
    await asyncio.gather(*(slot.close() for slot in list(_open)))


def on_tools_changed(callback: Callable[[str], None]) -> None:
    """Have `callback(key)` called on the loop when a server says that its tools changed."""
    _listeners.append(callback)


class _PooledSession:
    """A session, from the moment that it starts to open, and the count of those using it."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.users = 0
        self.session: Session | None = None
        # It outlives the call that opens it, so it inherits nothing from that call.
        self.opening = asyncio.create_task(self._open(), context=Context())
        self.closing: asyncio.Task[None] | None = None
        self.idle_timer: asyncio.TimerHandle | None = None
        _current[endpoint.key] = self
        _open.add(self)

    async def _open(self) -> UpstreamError | None:
        # The SDK takes a second to import: not in every command, and not on the loop.
        module = await asyncio.to_thread(importlib.import_module, "connections.client.session")
        self.session = session = module.Session(self.endpoint, self._announce_change)
        try:
            async with asyncio.timeout(OPEN_SECONDS):
                await session.open()
        except TimeoutError:
            return _timeout_error(self.endpoint, OPEN_SECONDS, maybe_ran=False)
        except UpstreamError as error:
            error.maybe_ran = False
            return error
        return None

    async def ready(self) -> "Session":
        if not self.opening.done():
            await asyncio.wait([self.opening])
        if self.opening.cancelled():
            raise SessionLost(self.endpoint)
        if error := self.opening.result():
            raise error
        assert self.session
        return self.session

    @property
    def broken(self) -> bool:
        if not self.opening.done():
            return False
        failed = self.opening.cancelled() or self.opening.exception() or self.opening.result()
        return bool(failed) or not (self.session and self.session.transport.alive)

    def enter(self) -> None:
        self.users += 1
        if self.idle_timer:
            self.idle_timer.cancel()

    def leave(self) -> None:
        self.users -= 1
        if self.broken or _current.get(self.endpoint.key) is not self:
            self.retire()
        elif not self.users:
            self.idle_timer = asyncio.get_running_loop().call_later(IDLE_SECONDS, self.retire)

    def retire(self) -> None:
        if _current.get(self.endpoint.key) is self:
            del _current[self.endpoint.key]
        if not self.users:
            self.close()

    def close(self) -> asyncio.Task[None]:
        if _current.get(self.endpoint.key) is self:
            del _current[self.endpoint.key]
        self.closing = self.closing or asyncio.create_task(self._close())
        return self.closing

    async def _close(self) -> None:
        if self.idle_timer:
            self.idle_timer.cancel()
        self.opening.cancel()
        try:
            await asyncio.wait([self.opening])
            if self.session:
                await self.session.transport.close()
        finally:
            _open.discard(self)

    def _announce_change(self) -> None:
        for listener in _listeners:
            try:
                listener(self.endpoint.key)
            except Exception:
                logger.exception("A listener for changed tools failed")


_current: dict[str, _PooledSession] = {}
_open: set[_PooledSession] = set()
_listeners: list[Callable[[str], None]] = []


def _pooled_session_for(endpoint: Endpoint) -> _PooledSession:
    if slot := _current.get(endpoint.key):
        if slot.endpoint == endpoint and not slot.broken:
            return slot
        slot.retire()
    return _PooledSession(endpoint)


async def _with_session(
    endpoint: Endpoint,
    work: Callable[["Session"], Awaitable[T]],
    seconds: float,
    *,
    is_call: bool,
    exchange: Exchange | None = None,
) -> T:
    sent = False

    async def attempt() -> T:
        nonlocal sent
        sent = False
        slot = _pooled_session_for(endpoint)
        slot.enter()
        try:
            session = await slot.ready()
            sent = True
            return await work(session)
        except SessionLost:
            slot.retire()
            raise
        finally:
            slot.leave()

    try:
        async with asyncio.timeout(seconds) as limit:
            if exchange:
                exchange.limit = limit
            try:
                return await attempt()
            except SessionLost:
                return await attempt()
    except TimeoutError:
        raise _timeout_error(endpoint, seconds, maybe_ran=is_call and sent) from None


def _timeout_error(endpoint: Endpoint, seconds: float, *, maybe_ran: bool) -> UpstreamError:
    message = f"{endpoint.name} did not answer within {seconds:g} seconds."
    return UpstreamError(message, maybe_ran=maybe_ran)
