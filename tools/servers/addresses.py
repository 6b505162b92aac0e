"""Telling whether two URLs lead to the same server."""

import ipaddress
import posixpath
import re
import socket
from contextlib import suppress
from functools import lru_cache
from urllib.parse import unquote, urlsplit

# One server often answers at both, one for each transport.
_TRANSPORT = re.compile(r"/(mcp|sse)\Z")


@lru_cache(maxsize=4096)
def normalize_address(url: str) -> str:
    """The same text for every spelling of an address; empty for none.

    It errs towards calling two addresses the same, as that can only make a tool stricter. So
    the scheme, the query and the case of the path are left out.
    """
    parts = urlsplit(url)
    if not parts.hostname:
        return ""
    port = "" if parts.port in (None, 80, 443) else f":{parts.port}"
    path = re.sub(r";[^/]*", "", unquote(parts.path)).replace("\\", "/").casefold()
    path = posixpath.normpath("/" + path.lstrip("/")).rstrip("/")
    # Percent-encoding can spell a NUL, which PostgreSQL refuses.
    return (_normalize_host(parts.hostname) + port + _TRANSPORT.sub("", path)).replace("\0", "")


def _normalize_host(host: str) -> str:
    host = unquote(host)
    with suppress(UnicodeError):
        host = host.encode("idna").decode()
    host = host.rstrip(".")
    with suppress(OSError, ValueError):
        host = socket.inet_ntoa(socket.inet_aton(host))  # such as 10.1 or 0x0a000001
    try:
        number = ipaddress.ip_address(host)
    except ValueError:
        return "localhost" if host.endswith(".localhost") else host
    number = getattr(number, "ipv4_mapped", None) or number
    return "localhost" if number.is_loopback or number.is_unspecified else str(number)
