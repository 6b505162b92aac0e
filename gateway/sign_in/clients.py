"""Who may ask for a sign-in: clients with a metadata document, and those that register."""

import asyncio
import hashlib
import json
import re
import secrets
from datetime import timedelta
from typing import Any

from django.utils import timezone
from django.utils.crypto import constant_time_compare

from core.addresses import AllowList
from core.errors import InvalidInput
from core.event_loop import wait_for
from gateway.sign_in.models import MAX_CLIENT_ID_LENGTH, Client

MAX_METADATA_BYTES = 20_000
MAX_FETCH_SECONDS = 10
MAX_REDIRECT_URI_LENGTH = 1000
UNUSED_CLIENT_LIFETIME = timedelta(days=1)

GRANT_TYPES = ["authorization_code", "refresh_token"]
AUTH_METHODS = ["none", "client_secret_basic", "client_secret_post"]

# No user name, backslash or fragment: a browser must find the same host in it as we do.
_REST = r"[\w.~!$&'()*+,;=:@%/?-]*"
_HTTPS = re.compile(rf"https://[A-Za-z0-9.-]+(:\d{{1,5}})?([/?]{_REST})?", re.ASCII)
_LOOPBACK = re.compile(
    rf"(http://(?:localhost|127\.0\.0\.1|\[::1\]))(?::\d{{1,5}})?([/?]{_REST})?", re.ASCII
)
_DOCUMENT_PATH = re.compile(r"https://[^/?]+(/(?!\.\.?(/|\?|$))[^/?]+)+/?(\?.*)?")


class InvalidClient(InvalidInput):
    """What a client says of itself cannot be used."""

    code = "invalid_client_metadata"


class NoRedirectUri(InvalidClient):
    code = "invalid_redirect_uri"


def read_metadata(body: bytes) -> dict[str, Any]:
    if len(body) > MAX_METADATA_BYTES:
        raise InvalidClient(f"A client's metadata may have {MAX_METADATA_BYTES:,} bytes.")
    try:
        metadata = json.loads(body)
    except (ValueError, RecursionError):
        metadata = None
    if not isinstance(metadata, dict):
        raise InvalidClient("A client's metadata must be a JSON object.")
    return metadata


def new_client(metadata: dict[str, Any]) -> tuple[Client, dict[str, Any]]:
    """An unsaved client, and the answer to its registration (RFC 7591), with any secret."""
    method = metadata.get("token_endpoint_auth_method") or "client_secret_basic"
    if method not in AUTH_METHODS:
        raise InvalidClient(f"token_endpoint_auth_method is one of: {', '.join(AUTH_METHODS)}.")
    client = Client(client_id=secrets.token_urlsafe(24), **_fields_from(metadata))
    answer = {
        "client_id": client.client_id,
        "client_id_issued_at": int(timezone.now().timestamp()),
        "client_name": client.name,
        "redirect_uris": client.redirect_uris,
        "token_endpoint_auth_method": method,
        "grant_types": GRANT_TYPES,
        "response_types": ["code"],
    }
    if method != "none":
        secret = secrets.token_urlsafe(32)
        client.secret_digest = _digest(secret)
        answer |= {"client_secret": secret, "client_secret_expires_at": 0}
    return client, answer


def fetch_client(url: str) -> None:
    """Store what the metadata document at `url` says now. Raises `InvalidClient`."""
    is_address = _HTTPS.fullmatch(url) and _DOCUMENT_PATH.fullmatch(url[:MAX_CLIENT_ID_LENGTH])
    if len(url) > MAX_CLIENT_ID_LENGTH or not is_address:
        raise InvalidClient("The address of a client's metadata must be https:// with a path.")
    metadata = read_metadata(wait_for(_download(url)))
    if metadata.get("client_id") != url:
        raise InvalidClient("The client's metadata names another client_id than its own address.")
    others = metadata.get("token_endpoint_auth_methods_supported")
    methods = [metadata.get("token_endpoint_auth_method") or "none"]
    if "none" not in methods + (others if isinstance(others, list) else []):
        raise InvalidClient("A client with a metadata document must offer the method none.")
    Client.objects.update_or_create(client_id=url, defaults=_fields_from(metadata))


def find_client(client_id: str | None) -> Client | None:
    if not (client_id and client_id.isascii() and client_id.isprintable()):
        return None
    return Client.objects.filter(client_id=client_id).first()


def is_own_secret(client: Client, secret: str) -> bool:
    """A client that was given no secret needs none."""
    return not client.secret_digest or constant_time_compare(client.secret_digest, _digest(secret))


def is_loopback(uri: str) -> bool:
    return bool(_LOOPBACK.fullmatch(uri))


def may_redirect(client: Client, uri: str) -> bool:
    """Exactly one of its own, but on loopback at any port (RFC 8252)."""
    return _is_usable(uri) and _without_port(uri) in map(_without_port, client.redirect_uris)


def delete_unused_clients() -> None:
    old = Client.objects.filter(created_at__lt=timezone.now() - UNUSED_CLIENT_LIFETIME)
    old.filter(consents=None).delete()


async def _download(url: str) -> bytes:
    # Not at start-up: aiohttp is slow to import.
    import httpx2

    from core.outbound import http_client

    http = http_client(
        {"Accept": "application/json"},
        max_bytes=MAX_METADATA_BYTES,
        follow_redirects=False,
        allow=AllowList.FETCH,
    )
    try:
        async with asyncio.timeout(MAX_FETCH_SECONDS), http:
            response = await http.get(url)
    except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError) as error:
        cause = str(error) or "It took too long."
        raise InvalidClient(f"The client's metadata could not be read. {cause}") from None
    if response.status_code != 200:
        raise InvalidClient(f"The client's metadata answered HTTP {response.status_code}.")
    return response.content


def _fields_from(metadata: dict[str, Any]) -> dict[str, Any]:
    """A client may list other kinds of address too, which are left out."""
    listed, name = metadata.get("redirect_uris"), metadata.get("client_name")
    usable = [uri for uri in listed if _is_usable(uri)] if isinstance(listed, list) else []
    if not usable:
        raise NoRedirectUri("redirect_uris needs an https:// address, or http:// on loopback.")
    # Without the characters that hide text or turn it around.
    words = "".join(each if each.isprintable() else " " for each in str(name or "")).split()
    return {"name": " ".join(words)[:60] or "Unnamed client", "redirect_uris": usable}


def _is_usable(uri: object) -> bool:
    if not isinstance(uri, str) or len(uri) > MAX_REDIRECT_URI_LENGTH:
        return False
    return is_loopback(uri) or bool(_HTTPS.fullmatch(uri))


def _without_port(uri: str) -> str:
    found = _LOOPBACK.fullmatch(uri)
    return found[1] + (found[2] or "/") if found else uri


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
