"""Calling an operation. Credentials join only a request that lies under the base address."""

import asyncio
import base64
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, unquote_plus

import httpx2
from django.conf import settings

from connections.client.endpoint import ErrorReply, UpstreamError, UpstreamUnauthorized
from connections.client.http_outcomes import NEVER_SENT, TIMEOUT, seconds_to_retry
from connections.models import Connection, Server
from connections.redaction import (
    DISTINCT_LENGTH,
    HIDDEN,
    UNMISTAKABLE_LENGTH,
    redact_answer,
    redact_text,
    secrets_in,
)
from connections.rest.answers import as_result, body_text
from connections.rest.description import has_dot_segment
from connections.rest.requests import build_request
from connections.rest.schemas import Json
from connections.servers import require_base_address
from connections.upstream import with_secret
from core.addresses import AllowList
from core.outbound import MAX_REDIRECTS, http_client

MAX_ERROR_CHARACTERS = 100_000

_READS = ("GET", "HEAD")


@dataclass(frozen=True, repr=False)
class _Credentials:
    headers: dict[str, str] = field(default_factory=dict)
    query: dict[str, str] = field(default_factory=dict)
    secrets: tuple[str, ...] = ()  # each form in which an answer could repeat them

    @classmethod
    def of(cls, server: Server, secret: str | None) -> "_Credentials":
        if secret is None:
            return cls()
        if server.auth == Server.Auth.BASIC:
            encoded = base64.b64encode(secret.encode()).decode()
            user, _, password = secret.partition(":")
            # Some APIs take a key as the user name, beside no password or a fixed one.
            key = password if len(password) > 1 else user
            return cls({"Authorization": f"Basic {encoded}"}, secrets=(encoded, secret, key))
        if server.auth != Server.Auth.API_KEY or not (name := server.api_key_name):
            return cls({"Authorization": f"Bearer {secret}"}, secrets=(secret,))
        if server.api_key_in == Server.KeyPlace.QUERY:
            return cls(query={name: secret}, secrets=(secret, f"{name}={quote(secret, safe='')}"))
        return cls({name: secret}, secrets=(secret,))


async def call_operation(
    server: Server, connection: Connection | None, operation: Json, arguments: Json
) -> Json:
    """`call_upstream` for a REST API. Also raises `Refused`, before anything is sent."""
    require_base_address(server)
    key_name = server.api_key_name if server.auth == Server.Auth.API_KEY else ""
    request = build_request(server.url, operation, arguments, key_name)
    request.read()

    async def send_with(secret: str | None) -> Json:
        credentials = _Credentials.of(server, secret)
        secrets = {*credentials.secrets, *secrets_in(["?" + server.url.partition("?")[2]])}
        response = await _exchange(server, request, credentials)
        if not (response.is_success or response.status_code in (303, 304)):
            raise _failure(server, response, secrets)
        result = as_result(_without_secrets(response, secrets), operation, arguments)
        for each in sorted(secrets, key=len, reverse=True):
            result = redact_answer(result, each, ())
        return result

    return await with_secret(server, connection, send_with)


async def _exchange(
    server: Server, request: httpx2.Request, credentials: _Credentials
) -> httpx2.Response:
    """The last answer, after the redirects that may be followed. Raises `UpstreamError`."""
    seconds = settings.PINKFISH_TOOL_SECONDS
    try:
        async with asyncio.timeout(seconds):
            return await _follow_redirects(httpx2.URL(server.url), request, credentials)
    except TimeoutError:
        message = f"{server.name} did not answer within {seconds:g} seconds."
        raise UpstreamError(message, maybe_ran=True) from None
    except NEVER_SENT as error:
        message = f"{server.name} could not be reached. {error}"
        raise UpstreamError(redact_text(message, credentials.secrets), maybe_ran=False) from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        message = f"{server.name} did not finish its answer. {error}"
        raise UpstreamError(redact_text(message, credentials.secrets), maybe_ran=True) from None


async def _follow_redirects(
    base: httpx2.URL, request: httpx2.Request, credentials: _Credentials
) -> httpx2.Response:
    """A read goes wherever it is sent, but once it has left `base`, as nobody. A write is sent
    again only under `base`, and only if the answer says that it was not carried out."""
    url, is_trusted = request.url, True
    headers = {name: value for name, value in request.headers.items() if name != "host"}
    for _ in range(MAX_REDIRECTS + 1):
        # An argument may have chosen where a redirect leads.
        allow = AllowList.OUTBOUND if url.origin == base.origin else AllowList.FETCH
        async with http_client(timeout=TIMEOUT, follow_redirects=False, allow=allow) as http:
            response = await http.request(
                request.method,
                _with_query(url, credentials.query, add=is_trusted),
                headers=headers | credentials.headers if is_trusted else {"Accept": "*/*"},
                content=request.content if is_trusted else None,
            )
        response.extensions["is_trusted"] = is_trusted
        if not response.next_request:
            break
        url = _with_query(response.next_request.url, credentials.query, add=False)
        is_trusted = is_trusted and _lies_under(url, base)
        is_repeat = is_trusted and response.status_code in (307, 308)
        secrets = [*credentials.secrets, *secrets_in([f"?{base.query.decode()}"])]
        tells = any(len(each) >= DISTINCT_LENGTH and each in unquote(str(url)) for each in secrets)
        if not (request.method in _READS or is_repeat) or (tells and not is_trusted):
            break
    if response.next_request and request.method in _READS:
        response.status_code = 302  # what a read was after did not come, whatever the status says
    return response


def _lies_under(url: httpx2.URL, base: httpx2.URL) -> bool:
    is_below = f"{url.path}/".startswith(f"{base.path.rstrip('/')}/")
    return url.origin == base.origin and is_below and not has_dot_segment(url.path)


def _with_query(url: httpx2.URL, key: dict[str, str], *, add: bool) -> httpx2.URL:
    """`url` with or without the key. The other parameters keep their very spelling."""
    if not key:
        return url
    pairs = filter(None, url.query.decode().split("&"))
    kept = [each for each in pairs if unquote_plus(each.partition("=")[0]) not in key]
    kept += [f"{name}={quote(value, safe='')}" for name, value in key.items() if add]
    return url.copy_with(query="&".join(kept).encode() or None)


def _without_secrets(response: httpx2.Response, secrets: set[str]) -> httpx2.Response:
    """Secrets are taken out of a result as text, which would miss those in a file."""
    if body_text(response) is not None:
        return response
    content = response.content
    for each in (each for each in secrets if len(each) >= UNMISTAKABLE_LENGTH):
        content = content.replace(each.encode(), HIDDEN.encode())
    return httpx2.Response(response.status_code, headers=response.headers, content=content)


def _failure(server: Server, response: httpx2.Response, secrets: set[str]) -> UpstreamError:
    status = response.status_code
    said = body_text(response) or response.content.decode(errors="replace")
    if response.next_request:
        target = response.next_request.url.copy_with(query=None, fragment=None, userinfo=b"")
        said = f"It redirects to {target}, which was not followed."
    said = redact_text(said.strip(), secrets)
    said = said[:MAX_ERROR_CHARACTERS] + "…" * (len(said) > MAX_ERROR_CHARACTERS)
    heading = f"{server.name} answered with HTTP {status} {httpx2.codes.get_reason_phrase(status)}"
    message = f"{heading.strip()}. {said}".strip()
    if status == 401 and server.needs_connection and response.extensions["is_trusted"]:
        return UpstreamUnauthorized(message)
    # With Retry-After it turned the request away. Some APIs say so with a 403.
    is_turned_away = "retry-after" in response.headers and status in (403, 429, 503)
    maybe_ran = (status >= 500 or status == 302) and not is_turned_away
    failure = ErrorReply(message, maybe_ran=maybe_ran, status=status)
    if is_turned_away or failure.retry_after is not None:
        failure.retry_after = seconds_to_retry(response)
    return failure
