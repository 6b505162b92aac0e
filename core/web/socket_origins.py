"""Sockets are opened with cookies, so only Pinkfish's own pages may open them."""

from typing import Any
from urllib.parse import urlsplit

from channels.security.websocket import WebsocketDenier
from django.conf import settings
from django.http.request import split_domain_port, validate_host


def same_origin_only(application: Any) -> Any:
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
