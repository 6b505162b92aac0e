"""An operation and its arguments as an HTTP request, in the styles that OpenAPI defines."""

import base64
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import parse_qsl, quote, unquote

import httpx2

from connections.rest.description import JSON, PLACEHOLDER, has_dot_segment, is_json, is_text
from connections.rest.schemas import Json
from core.errors import Refused
from core.web.uploads import File, FileContent

_DELIMITERS = {"spaceDelimited": "%20", "pipeDelimited": "%7C", "tabDelimited": "%09"}
# What `allowReserved` lets through. The rest would end the value or begin another.
_RESERVED = ":/?@!$'()*,[]"
_NAMES_ARTIFACT = re.compile(r"artifact:.{1,200}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_DATA_URL = re.compile(r"data:([\w.+-]+/[\w.+-]+)?;base64,(.*)", re.ASCII | re.DOTALL)
_BYTES = "application/octet-stream"
# With it, many servers take a request for one of another method.
METHOD_FIELD = "_method"


def build_request(base: str, operation: Json, arguments: Json, key_name: str) -> httpx2.Request:
    """The request without credentials, under `base`. Raises `Refused` for an argument that would
    leave its place, or stand for the key `key_name` or a parameter of `base`."""
    address, _, base_query = base.partition("#")[0].partition("?")
    path, _, path_query = fill_path(operation, arguments).partition("?")
    query, cookies, headers = [], [], {"Accept": operation["accept"]}
    for parameter, value in _given(operation, arguments):
        if parameter["in"] == "query":
            query += _pairs(parameter, value)
        elif parameter["in"] == "cookie":
            cookies += _pairs(parameter, value)
        elif parameter["in"] == "header":
            headers[parameter["name"]] = _header(parameter, value)
    pairs = [*path_query.split("&"), *query]
    names = [*headers, *(unquote(each.partition("=")[0]) for each in pairs)]
    _require_none_of(names, [key_name, METHOD_FIELD, *(name for name, _ in parse_qsl(base_query))])
    if operation["method"] == "POST" and isinstance(arguments.get("body"), dict):
        _require_none_of(arguments["body"], [METHOD_FIELD])
    if cookies:
        headers["Cookie"] = "; ".join(cookies)
    sent = _body(operation["body"], arguments["body"]) if _has_body(operation, arguments) else {}
    if media_type := sent.pop("media_type", None):
        headers["Content-Type"] = media_type
    whole_query = "&".join(filter(None, [base_query, path_query, *query]))
    url = address.rstrip("/") + path + f"?{whole_query}" * bool(whole_query)
    try:
        return httpx2.Request(operation["method"], url, headers=headers, **sent)
    except (httpx2.InvalidURL, UnicodeError):
        raise Refused("The arguments make an address that is too long, or not valid.") from None


def _require_none_of(names: Iterable[str], taken: list[str]) -> None:
    def as_read(name: str) -> str:
        # Many servers take “X_Key”, “x.key” and “X-Key[]” for “X-Key”.
        return re.sub(r"[-. ]", "_", name.lower().partition("[")[0])

    for name in names:
        if as_read(name) in {as_read(each) for each in taken} - {""}:
            raise Refused(f"No argument may set “{name}”.")


def require_own_path(operation: Json, arguments: Json, others: Iterable[Json]) -> None:
    """Many servers decode a `%2F` before they route, and so could run one of `others` instead."""
    path = fill_path(operation, arguments).partition("?")[0].replace("%2F", "/").rstrip("/")
    steps = path.lower().split("/")
    for other in others:
        template = other["path"].partition("?")[0].rstrip("/").lower().split("/")
        is_rival = other["method"] == operation["method"] and other["path"] != operation["path"]
        if is_rival and len(template) == len(steps):
            pairs = zip(template, steps, strict=True)
            if all("{" in wanted or wanted == step for wanted, step in pairs):
                raise Refused(f"With its “/”, an argument would lead to {other['path']}.")


def _has_body(operation: Json, arguments: Json) -> bool:
    return bool(operation["body"]) and arguments.get("body") is not None


def _given(operation: Json, arguments: Json) -> Iterator[tuple[Json, Any]]:
    for parameter in operation["parameters"]:
        if (value := arguments.get(parameter["argument"])) is not None:
            yield parameter, value


def fill_path(operation: Json, arguments: Json) -> str:
    given = _given(operation, arguments)
    values = {each["name"]: _segment(each, value) for each, value in given if each["in"] == "path"}
    if empty := [name for name in PLACEHOLDER.findall(operation["path"]) if not values.get(name)]:
        raise Refused(f"“{empty[0]}” is part of the path, and cannot be empty.")
    path = PLACEHOLDER.sub(lambda found: values[found[1]], operation["path"])
    if has_dot_segment(path):
        raise Refused("An argument in the path cannot be “.” or “..”, or have one between slashes.")
    return path


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


def _escape(value: Any, safe: str = "") -> str:
    return quote(_text(value), safe=safe)


def _parts(parameter: Json, value: Any, safe: str = "") -> list[str]:
    """The escaped items of a value. Those of an exploded object are `name=value`."""
    if parameter["style"] == "json":
        return [_escape(json.dumps(value, separators=(",", ":")), safe)]
    if isinstance(value, dict):
        pairs = [(_escape(k, safe), _escape(v, safe)) for k, v in value.items() if v is not None]
        if parameter["explode"]:
            return [f"{name}={each}" for name, each in pairs]
        return [each for pair in pairs for each in pair]
    return [_escape(each, safe) for each in (value if isinstance(value, list) else [value])]


def _segment(parameter: Json, value: Any) -> str:
    if parameter["style"] == "matrix":
        return "".join(f";{each}" for each in _pairs(parameter, value))
    if parameter["style"] == "label":
        return "." + ("." if parameter["explode"] else ",").join(_parts(parameter, value))
    return _DELIMITERS.get(parameter["style"], ",").join(_parts(parameter, value))


def _header(parameter: Json, value: Any) -> str:
    text = unquote(_segment(parameter, value)).strip()
    if not (text.isascii() and text.isprintable()):
        raise Refused(f"“{parameter['argument']}” is a header: give one line of plain ASCII.")
    return text


def _pairs(parameter: Json, value: Any) -> list[str]:
    """Each escaped `name=value` of a parameter, or of a form's field."""
    name, style = parameter["name"], parameter["style"]
    if style == "deepObject":
        return list(_bracketed(name, value))
    is_loose = parameter["reserved"] and parameter["in"] == "query"
    parts = _parts(parameter, value, _RESERVED if is_loose else "")
    if not parameter["explode"] or style == "json":
        return [f"{_escape(name)}={_DELIMITERS.get(style, ',').join(parts)}"] if parts else []
    return parts if isinstance(value, dict) else [f"{_escape(name)}={each}" for each in parts]


def _bracketed(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for step, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _bracketed(f"{name}[{step}]", each)
    elif value is not None:
        yield f"{_escape(name)}={_escape(value)}"


def _body(body: Json, value: Any) -> Json:
    """The `content` or `files` of the request, and its `media_type` unless they imply it."""
    media_type = body["media_type"]
    if body["kind"] == "json":
        return {"content": json.dumps(value).encode(), "media_type": media_type}
    if body["kind"] == "raw":
        is_plain = is_text(media_type) and not isinstance(value, FileContent)
        file = File("", value.encode(), "text/plain") if is_plain else _file("body", value)
        is_open = "*" in media_type
        return {"content": file.content, "media_type": file.media_type if is_open else media_type}
    plain: Json = {
        "in": "form",
        "style": "form",
        "explode": True,
        "reserved": False,
        "media_type": "",
    }
    fields = [
        (body["fields"].get(name) or plain | {"name": name}, each)
        for name, each in value.items()
        if each is not None
    ]
    if body["kind"] == "multipart":
        return {"files": [part for pair in fields for part in _form_parts(*pair, body["files"])]}
    pairs = [
        pair
        for field, each in fields
        for pair in _pairs(
            field | {"style": "json"} if is_json(field["media_type"]) else field, each
        )
    ]
    return {"content": "&".join(pairs).encode(), "media_type": media_type}


def _form_parts(field: Json, value: Any, files: list[str]) -> Iterator[tuple[str, Any]]:
    name, stated = field["name"], field["media_type"]
    if field.get("is_styled") and name not in files:
        for pair in _pairs(field, value):
            key, _, text = pair.partition("=")
            yield unquote(key), (None, unquote(text).encode())
        return
    for each in value if isinstance(value, list) and not is_json(stated) else [value]:
        if name in files:
            file = _file(name, each)
            yield name, (file.name, file.content, file.media_type)
        else:
            implied = JSON if isinstance(each, dict | list) else None
            is_exact = stated and not re.search("[*,]", stated)
            yield name, (None, _text(each).encode(), stated if is_exact else implied)


def _file(name: str, value: Any) -> File:
    if isinstance(value, FileContent):
        return value.file
    text = _text(value)
    if _NAMES_ARTIFACT.fullmatch(text):
        raise Refused(f'“{name}” takes a file. Name an artifact by its id: "artifact:<id>".')
    if not (encoded := _DATA_URL.fullmatch(text)):
        return File(name, text.encode(), "text/plain")
    try:
        return File(name, base64.b64decode(encoded[2], validate=True), encoded[1] or _BYTES)
    except ValueError:
        raise Refused(f"The data: URL in “{name}” is not valid base64.") from None
