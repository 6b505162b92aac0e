"""The ASGI entry for pages, and checks on what arrives: a socket's origin, a body's encoding."""

from functools import partial
from typing import IO, Any
from urllib.parse import urlsplit

from asgiref.sync import sync_to_async
from channels.security.websocket import WebsocketDenier
from django.conf import settings
from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIHandler, get_script_prefix
from django.core.signals import request_started
from django.http import FileResponse, HttpResponseBase
from django.http.request import split_domain_port, validate_host
from django.urls import set_script_prefix

from core.stages import in_request_thread


class PagesHandler(ASGIHandler):
    """Goes to a thread once. Django would start one, and go there for each signal and hook."""

    def load_middleware(self, is_async: bool = False) -> None:
        super().load_middleware(is_async=False)

    async def handle(self, scope: Any, receive: Any, send: Any) -> None:
        try:
            body = await self.read_body(receive)
        except RequestAborted:
            return
        with body:
            response = await in_request_thread(partial(self._respond, scope, body))
            try:
                await self.send_response(response, send)
            finally:
                if response.streaming:
                    await sync_to_async(response.close)()

    def _respond(self, scope: Any, body: IO[bytes]) -> HttpResponseBase:
        set_script_prefix(get_script_prefix(scope))
        request_started.send(type(self), scope=scope)
        request, refusal = self.create_request(scope, body)
        response: Any = refusal if request is None else self.get_response(request)
        if isinstance(response, FileResponse):
            response.block_size = self.chunk_size
        if not response.streaming:
            response.close()
        return response


def same_origin_only(application: Any) -> Any:
    """Deny a WebSocket that another site's page opens, since it would carry the cookies."""

    # Channels' own validator ignores the port, and so trusts every other site on localhost.
    async def guarded(scope: Any, receive: Any, send: Any) -> None:
        headers = {name: value.decode("latin-1") for name, value in scope["headers"]}
        origin, host = headers.get(b"origin", ""), headers.get(b"host", "")
        is_known_host = validate_host(split_domain_port(host)[0], settings.ALLOWED_HOSTS)
        is_own = origin == settings.PINKFISH_URL or (
            is_known_host and urlsplit(origin).netloc == host
        )
        await (application if is_own else WebsocketDenier.as_asgi())(scope, receive, send)

    return guarded


def compression_fault(body: bytes, content_encoding: str) -> str | None:
    """What to tell a program that sent a compressed body, or None if it did not."""
    how = content_encoding.strip().lower()
    if how not in ("gzip", "deflate", "br", "zstd", "compress"):
        how = "gzip" if body.startswith(b"\x1f\x8b") else ""
    return f"The body is compressed with {how}. Send it uncompressed." if how else None
