"""The gateway as an ASGI application, ahead of Django: it needs no session, cookie or template."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any

from connections.models.server import ROUTE_NAMES
from core.event_loop import import_off_loop, outbound_loop, start_on_loop
from gateway.abandoned_writes import Delivery
from gateway.client_channel import as_event
from gateway.json_rpc import MAX_BODY_BYTES, Reply
from gateway.models import SETS

Scope = dict[str, Any]
Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Mapping[str, Any]], Awaitable[None]]
Application = Callable[[Scope, Receive, Send], Awaitable[None]]

KEEP_ALIVE_SECONDS = 3
EVENTS = "text/event-stream"

OWN_SLUGS = frozenset({"gateway", "pinkfish-sidekick"})
# The pages of artifacts lie below /artifacts/, which leaves the address itself to the service.
PAGE_SLUGS = frozenset(ROUTE_NAMES.split()) - OWN_SLUGS - {"artifacts"}
ONE_SLUG = re.compile(rf"/((?:{SETS})?[a-z0-9-]{{1,100}})/?")

# Any site's script may call: the token is all that counts, and no cookie is ever read.
COMMON_HEADERS = {
    "access-control-allow-origin": "*",
    "access-control-expose-headers": "Retry-After, WWW-Authenticate, Mcp-Session-Id, Approval-Url",
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
}
HEADER_NAMES = re.compile(r"[\w, -]{1,2000}", re.ASCII)


def with_gateway(pages: Any) -> Application:
    """An application that answers the gateway's addresses, and passes all others to `pages`."""

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        found = ONE_SLUG.fullmatch(scope["path"])
        if not found or found[1] in PAGE_SLUGS:
            return await pages(scope, receive, send)
        slug, method, headers = found[1], scope["method"], _read_headers(scope)
        if slug not in OWN_SLUGS and _is_page_visit(method, headers):
            return await pages(scope, receive, send)
        if method == "OPTIONS":
            return await _send_reply(send, _preflight(headers))
        if (body := await _read_body(receive)) is not None:
            delivery = Delivery(takes_events=EVENTS in headers.get("accept", ""))
            # Nothing cancels it, so a call outlives its client.
            reply = start_on_loop(_answer(slug, method, headers, body, delivery))
            await _deliver(reply, delivery, receive, send)

    return route


async def _deliver(
    reply: asyncio.Future[Reply], delivery: Delivery, receive: Receive, send: Send
) -> None:
    """Send the reply. While a call makes its client wait, send its news and signs of life."""
    loop, channel, woken = asyncio.get_running_loop(), delivery.channel, asyncio.Event()
    disconnect = asyncio.ensure_future(receive())
    disconnect.add_done_callback(lambda _: woken.set())
    reply.add_done_callback(lambda _: woken.set())
    channel.wake = partial(loop.call_soon_threadsafe, woken.set)
    has_begun = has_ended = False
    try:
        while not has_ended:
            timer = loop.call_later(KEEP_ALIVE_SECONDS, woken.set)
            if not (channel.has_news or channel.early_reply):
                await woken.wait()
            timer.cancel()
            woken.clear()
            has_ended = bool(reply.done() or disconnect.done() or channel.early_reply)
            # Until the request is let in, its status is not known.
            if delivery.is_call and not disconnect.done() and (channel.has_news or not has_ended):
                if not has_begun:
                    kind = EVENTS if channel.takes_events else "application/json"
                    headers = {"content-type": kind, "x-accel-buffering": "no"}
                    await _start_response(send, 200, channel.headers | headers)
                has_begun, news = True, channel.take_bytes()
                await send({"type": "http.response.body", "body": news, "more_body": True})
    finally:
        disconnect.cancel()
    last = channel.early_reply or (reply.result() if reply.done() else None)
    if last is None:
        outbound_loop().call_soon_threadsafe(delivery.leave)
    elif has_begun:
        body = as_event(last.body) if channel.takes_events else last.body
        await send({"type": "http.response.body", "body": body})
    else:
        await _send_reply(send, last)


async def _answer(
    slug: str, method: str, headers: dict[str, str], body: bytes, delivery: Delivery
) -> Reply:
    # The SDK and NumPy take a second to import: not at start-up, and not on an event loop.
    admission = await import_off_loop("gateway.admission")
    reply: Reply = await admission.handle_request(slug, method, headers, body, delivery)
    return reply


def _read_headers(scope: Scope) -> dict[str, str]:
    """A repeated header is joined, so that it matches nothing that is meant to come once."""
    headers: dict[str, str] = {}
    for raw_name, raw_value in scope["headers"]:
        name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def _is_page_visit(method: str, headers: dict[str, str]) -> bool:
    return method in ("GET", "HEAD") and EVENTS not in headers.get("accept", "")


def _preflight(headers: dict[str, str]) -> Reply:
    # A tool's schema may name headers of its own (Mcp-Param-…), so there is no fixed list.
    asked = headers.get("access-control-request-headers", "")
    allowed = {
        "access-control-allow-methods": "POST, GET, DELETE",
        "access-control-allow-headers": asked if HEADER_NAMES.fullmatch(asked) else "authorization",
        "access-control-max-age": "7200",
    }
    return Reply(204, headers=allowed)


async def _read_body(receive: Receive) -> bytes | None:
    """The body, or enough of it to see that it is too large. None if the client has left."""
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        if len(body) > MAX_BODY_BYTES or not message.get("more_body"):
            return bytes(body)
    return None


async def _send_reply(send: Send, reply: Reply) -> None:
    headers = dict(reply.headers)
    if reply.status != 204:
        headers["content-length"] = str(len(reply.body))
    if reply.body:
        headers["content-type"] = "application/json"
    await _start_response(send, reply.status, headers)
    await send({"type": "http.response.body", "body": reply.body})


async def _start_response(send: Send, status: int, headers: dict[str, str]) -> None:
    raw = [(name.encode(), value.encode()) for name, value in (COMMON_HEADERS | headers).items()]
    await send({"type": "http.response.start", "status": status, "headers": raw})
