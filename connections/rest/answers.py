"""An API's answer as a tool's result, in MCP's wire format."""

import base64
import json
import mimetypes
import re
from collections.abc import Iterator
from contextlib import suppress
from email.message import Message
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

import httpx2

from connections.client.endpoint import REMARK
from connections.client.http_outcomes import media_type
from connections.rest.description import WITH_PAGING, is_text
from connections.rest.schemas import Json

_PAGING_HEADER = re.compile(r"next|cursor|continuation|total|pagina|has-?more|\Acontent-range\Z")
_ABOUT_CONTENT = ("content-type", "content-length", "last-modified", "etag")
_UNKNOWN_TYPES = ("", "application/octet-stream", "binary/octet-stream")


def as_result(response: httpx2.Response, operation: Json, arguments: Json) -> Json:
    """Its data is the body alone, so that every page of a list has the same form."""
    result: Json = {"isError": False}
    text = body_text(response)
    if arguments.get(WITH_PAGING) and text is not None:
        text = json.dumps(_page(response, text, operation, arguments), ensure_ascii=False)
    elif not response.content:
        facts: Json = {"status": response.status_code}
        if operation["method"] == "HEAD":
            facts["headers"] = {k: v for k, v in response.headers.items() if k in _ABOUT_CONTENT}
        text = json.dumps(facts)
    if text is None:
        result["content"] = [_file_block(response)]
    else:
        result["content"] = [{"type": "text", "text": text}]
        with suppress(ValueError, RecursionError):
            if text.lstrip().startswith("{"):
                result["structuredContent"] = json.loads(text, parse_constant=lambda _: None)
    if remark := " ".join(_remarks(response, operation, arguments)):
        result["content"].append({"type": "text", "text": f"[{remark}]", "_meta": {REMARK: True}})
    return result


def body_text(response: httpx2.Response) -> str | None:
    """The body, unless it is a file, or is not in the encoding that it claims."""
    if media_type(response) and not is_text(media_type(response)):
        return None
    try:
        text = response.content.decode(response.charset_encoding or "utf-8")
    except (UnicodeError, LookupError):
        return None
    return None if "\0" in text else text.removeprefix("\ufeff")


def _file_block(response: httpx2.Response) -> Json:
    header = Message()
    header["Content-Disposition"] = response.headers.get("content-disposition", "")
    name, kind = header.get_filename() or "file", media_type(response)
    if kind in _UNKNOWN_TYPES:
        kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
    encoded = base64.b64encode(response.content).decode()
    if kind in ("image/png", "image/jpeg", "image/gif", "image/webp"):
        return {"type": "image", "mimeType": kind, "data": encoded}
    uri = f"attachment:{quote(name[:200], safe='', errors='replace')}"
    return {"type": "resource", "resource": {"uri": uri, "mimeType": kind, "blob": encoded}}


def _remarks(response: httpx2.Response, operation: Json, arguments: Json) -> Iterator[str]:
    """What the headers say of further pages, and of where a new thing is."""
    if link := _next_link(response):
        yield f"There is a next page: {link}"
        if changed := _changed_arguments(link, operation, arguments):
            yield f"For it, repeat this call with {json.dumps(changed)}."
    yield from (f"{name}: {value}" for name, value in _told_headers(response).items())


def _page(response: httpx2.Response, text: str, operation: Json, arguments: Json) -> Json:
    """The body with what the remarks say, for a step or script, which reads only data."""
    body: Any = text or None
    with suppress(ValueError, RecursionError):
        if text.lstrip().startswith(("{", "[")):
            body = json.loads(text, parse_constant=lambda _: None)
    link = _next_link(response)
    changed = _changed_arguments(link, operation, arguments) if link else {}
    return {
        "body": body,
        "next_arguments": arguments | changed if changed else None,
        "next_url": link,
        "headers": _told_headers(response),
    }


def _next_link(response: httpx2.Response) -> str | None:
    links = response.links.items()
    return next((each["url"] for rel, each in links if "next" in str(rel).lower().split()), None)


def _told_headers(response: httpx2.Response) -> dict[str, str]:
    headers = response.headers.items()
    return {k: v for k, v in headers if v and (k == "location" or _PAGING_HEADER.search(k))}


def _changed_arguments(link: str, operation: Json, arguments: Json) -> Json:
    named = {e["name"]: e for e in operation["parameters"] if e["in"] == "query"}
    changed: Json = {}
    with suppress(ValueError):
        for name, value in parse_qsl(urlsplit(link).query):
            if not (parameter := named.get(name)):
                continue
            given = arguments.get(parameter["argument"])
            if not isinstance(given, list | bool) and str(given) != value:
                is_number = parameter["type"] in ("integer", "number") and value.isdecimal()
                changed[parameter["argument"]] = int(value) if is_number else value
    return changed
