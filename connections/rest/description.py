"""Reading an OpenAPI 3 or Swagger 2 description into tools.

Each tool has an `operation`: all that `connections.rest.requests` needs to make its request.
"""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote, urljoin

import yaml

from connections.rest.schemas import BrokenOperation, Json, mapping, resolve, sequence, standalone
from core.errors import Refused

MAX_OPERATIONS = 10_000
NAME_CHARACTERS = 200

METHODS = ("get", "head", "post", "put", "patch", "delete", "options")
FORM, MULTIPART, JSON = (
    "application/x-www-form-urlencoded",
    "multipart/form-data",
    "application/json",
)
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
# They carry credentials, frame the request, or make a server take it for another.
RESERVED_HEADER = re.compile(
    r"host|(proxy-)?authorization|cookie|accept(-encoding)?|content-(type|length)|connection"
    r"|transfer-encoding|upgrade|te|expect|(x-)?forwarded(-.+)?|x-(original|rewrite)-ur[li]"
    r"|x-(http-)?method(-override)?",
    re.IGNORECASE,
)
WITH_PAGING = "with_paging"
OWN_ARGUMENTS = ("PCID", WITH_PAGING)
PAGING_HINT = "If true, gives {body, next_arguments, next_url, headers} in place of the body."
FILE_HINT = 'A file: "artifact:<id>", a base64 data: URL, or its text.'

_STYLES = {
    "path": ("simple", "label", "matrix"),
    "query": ("form", "spaceDelimited", "pipeDelimited", "tabDelimited", "deepObject"),
    "header": ("simple",),
    "cookie": ("form",),
}
_SWAGGER_STYLES = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """YAML 1.2, as OpenAPI asks: `no`, `on` and dates are text, and so is every key."""

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def construct_mapping(self, node: Any, deep: bool = False) -> Json:
        self.flatten_mapping(node)
        return {str(key.value): self.construct_object(each, deep) for key, each in node.value}


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]*)",
    "float": r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(rf"({_pattern})\Z"), None)


def read_description(text: str, location: str = "", base: str = "", key_name: str = "") -> Json:
    """Its `tools`, the operations `left_out` with their causes, and the settings it `proposes`.

    `location` is where it was fetched. `base` and `key_name` are the server's, if it has them.
    Raises `Refused` if `text` is no description.
    """
    document = _parse(text)
    reader = _Reader(document, location, base, key_name)
    tools: dict[str, Json] = {}
    left_out = []
    for path, written in mapping(document.get("paths")).items():
        if path.startswith("x-"):
            continue
        try:
            item = resolve(document, written)
        except BrokenOperation as cause:
            left_out.append({"name": path[:NAME_CHARACTERS], "cause": str(cause)})
            continue
        for method in (each for each in METHODS if each in item):
            if len(tools) + len(left_out) >= MAX_OPERATIONS:
                raise Refused(f"A description may have at most {MAX_OPERATIONS:,} operations.")
            names = _names(method, path, mapping(item[method]))
            name = next((each for each in names if each not in tools), names[0])
            try:
                if name in tools:
                    raise BrokenOperation("Another operation has the same name.")
                tools[name] = {"name": name, **reader.tool(method, path, item)}
            except BrokenOperation as cause:
                left_out.append({"name": name, "cause": str(cause)})
            except (ValueError, TypeError, AttributeError, RecursionError):
                left_out.append({"name": name, "cause": "It does not have OpenAPI’s form."})
    proposes = {"url": reader.own_base, "sign_ins": list(reader.sign_ins())}
    return {"tools": list(tools.values()), "left_out": left_out, "proposes": proposes}


def _parse(text: str) -> Json:
    try:
        try:
            document = json.loads(text)
        except ValueError:
            document = yaml.load(text, _Loader)  # noqa: S506
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" See line {mark.line + 1}." if mark else ""
        raise Refused(f"The description is neither JSON nor YAML.{place}") from None
    version = str(mapping(document).get("openapi") or mapping(document).get("swagger"))
    if not re.match(r"[23](\.|\Z)", version):
        raise Refused("This is not an OpenAPI 3 or Swagger 2 description.")
    return mapping(document)


def _names(method: str, path: str, operation: Json) -> list[str]:
    """Its `operationId`, and a name for when that is missing or taken."""
    stated = re.sub(r"[^!-~\w]+", "_", str(operation.get("operationId") or "").strip())
    made = "_".join([method, *re.findall(r"\w+", path, re.ASCII)])
    return [each[:NAME_CHARACTERS] for each in (stated, made) if each]


def has_dot_segment(path: str) -> bool:
    """Whether any server might read a `.` or `..` in it, however often it decodes it."""
    steps = re.split(r"[/\\]", unquote(unquote(unquote(path))))
    return any(each.partition(";")[0].strip() in (".", "..") for each in steps)


def is_json(media_type: str) -> bool:
    return bool(re.search(r"[/+]json\s*(;|\Z)", media_type))


def is_text(media_type: str) -> bool:
    return bool(re.search(r"\Atext/|[/+-](json|xml|yaml|ndjson|javascript)\s*(;|\Z)", media_type))


class _Reader:
    def __init__(self, document: Json, location: str, base: str, key_name: str) -> None:
        self.document, self.location = document, location.partition("?")[0]
        self.is_swagger = "openapi" not in document
        self.own_base = self._base_of(document)
        self.bases = {self.own_base, base.rstrip("/")}
        components = mapping(document.get("components"))
        schemes = mapping(components.get("securitySchemes") or document.get("securityDefinitions"))
        self.schemes = {name: mapping(each) for name, each in schemes.items()}
        keys = [each.get("name") for each in self.schemes.values() if each.get("type") == "apiKey"]
        self.key_names = {str(each).lower() for each in (*keys, key_name)}

    def _absolute(self, address: Any) -> str:
        try:
            joined = urljoin(self.location, str(address))
        except ValueError:
            return ""
        return joined if re.fullmatch(r"https?://[!-z|~]{1,1900}", joined) else ""

    def _base_of(self, holder: Json) -> str:
        if self.is_swagger:
            schemes, host = sequence(holder.get("schemes")), holder.get("host")
            scheme = "http:" if schemes and "https" not in schemes else "https:"
            origin = f"{scheme if schemes or not self.location else ''}//{host}" if host else ""
            return self._absolute(f"{origin}{holder.get('basePath') or '/'}").rstrip("/")
        first = mapping(next(iter(sequence(holder.get("servers"))), None))
        variables = mapping(first.get("variables"))
        address = PLACEHOLDER.sub(
            lambda found: str(mapping(variables.get(found[1])).get("default", found[0])),
            str(first.get("url") or "/"),
        )
        return self._absolute(address).rstrip("/")

    def sign_ins(self) -> Iterator[dict[str, str]]:
        """Each way to sign in that Pinkfish has, as settings of a server."""
        for name, scheme in self.schemes.items():
            kind = str(scheme.get("scheme" if scheme.get("type") == "http" else "type")).lower()
            if kind == "basic":
                yield {"auth": "basic"}
            elif kind == "bearer":
                yield {"auth": "api_key", "api_key_name": "", "api_key_in": "header"}
            elif kind == "apikey" and scheme.get("in") in ("header", "query"):
                key_name = str(scheme.get("name"))
                yield {"auth": "api_key", "api_key_name": key_name, "api_key_in": scheme["in"]}
            flows = mapping(scheme.get("flows")) or {str(scheme.get("flow")): scheme}
            for auth, spellings in (
                ("oauth", ("authorizationCode", "accessCode")),
                ("client_credentials", ("clientCredentials", "application")),
            ):
                for flow in (mapping(flows[each]) for each in spellings if each in flows):
                    page = flow.get("authorizationUrl")
                    yield {
                        "auth": auth,
                        "authorization_url": self._absolute(page) if page else "",
                        "token_url": self._absolute(flow.get("tokenUrl", "")),
                        "scopes": self._scopes(name),
                    }

    def _scopes(self, scheme: str) -> str:
        """Those that its operations need, which may be fewer than the provider has."""
        items = map(mapping, mapping(self.document.get("paths")).values())
        holders = [self.document, *(mapping(item.get(each)) for item in items for each in METHODS)]
        needs = (mapping(need) for each in holders for need in sequence(each.get("security")))
        return " ".join(
            sorted({str(each) for need in needs for each in sequence(need.get(scheme))})
        )

    def tool(self, method: str, path: str, item: Json) -> Json:
        operation = item[method]
        self._check_address(path, operation if operation.get("servers") else item)
        path = path.partition("#")[0]
        listed = [*(item.get("parameters") or ()), *(operation.get("parameters") or ())]
        stated = [resolve(self.document, each) for each in listed]
        in_path = PLACEHOLDER.findall(path)
        unstated = [{"in": "path", "name": each, "type": "string"} for each in in_path]
        declared = list({(e.get("in"), e.get("name")): e for e in [*unstated, *stated]}.values())
        body, body_schema, needs_body = self._body(operation, declared)

        properties: Json = {}
        required, parameters = [], []
        for each in (each for each in declared if self._is_argument(each, in_path)):
            argument = each["name"]
            while (
                argument in properties or argument in OWN_ARGUMENTS or (body and argument == "body")
            ):
                argument += f"_{each['in']}"
            properties[argument] = self._parameter_schema(each)
            kind = properties[argument].get("type")
            parameters.append({"argument": argument, "type": kind, **self._serialization(each)})
            if each["in"] == "path" or each.get("required") is True:
                required.append(argument)
        if body:
            properties["body"] = body_schema
            required += ["body"] * needs_body
        elif method == "get" and any(each["in"] == "query" for each in parameters):
            properties[WITH_PAGING] = {"type": "boolean", "description": PAGING_HINT}

        only_reads = method in ("get", "head")
        summary, details = (str(operation.get(e) or "").strip() for e in ("summary", "description"))
        notes = ["Deprecated."] * (operation.get("deprecated") is True)
        said = dict.fromkeys(filter(None, [summary, *notes, details, f"{method.upper()} {path}"]))
        schema = {"type": "object", "properties": properties, "required": required}
        return {
            "title": summary,
            "description": "\n\n".join(said),
            "inputSchema": schema | {"additionalProperties": False},
            "annotations": {"readOnlyHint": only_reads, "destructiveHint": not only_reads},
            "operation": {
                "method": method.upper(),
                "path": path,
                "parameters": parameters,
                "body": body,
                "accept": self._accept(operation),
            },
        }

    def _check_address(self, path: str, holder: Json) -> None:
        if not path.startswith("/") or has_dot_segment(path) or not path.isprintable():
            raise BrokenOperation("Its path does not lie under the base address.")
        if holder.get("servers") and (other := self._base_of(holder)) not in self.bases:
            raise BrokenOperation(f"It is served at {other or 'another address'}, not at the base.")

    def _is_argument(self, parameter: Json, in_path: list[str]) -> bool:
        name, place = parameter.get("name"), parameter.get("in")
        if place in ("body", "formData"):
            return False
        if not (name and isinstance(name, str) and place in _STYLES):
            raise BrokenOperation("One of its parameters has no name, or no known place.")
        if place == "path":
            return name in in_path
        is_reserved = place == "header" and RESERVED_HEADER.fullmatch(name.replace("_", "-"))
        return not is_reserved and name.lower() not in self.key_names

    def _parameter_schema(self, parameter: Json) -> Json:
        holder = mapping(next(iter(mapping(parameter.get("content")).values()), parameter))
        schema = standalone(self.document, holder.get("schema", holder))
        described = parameter.get("description")
        return schema | ({"description": described} if isinstance(described, str) else {})

    def _serialization(self, parameter: Json) -> Json:
        name, place = parameter["name"], parameter["in"]
        styles = _STYLES.get(place, _STYLES["query"])
        style = parameter.get("style", styles[0])
        if style not in styles:
            raise BrokenOperation(f"“{name}” has the style “{style}”, which a {place} cannot have.")
        explode = parameter.get("explode", style == "form")
        if self.is_swagger:
            joined = parameter.get("collectionFormat")
            style, explode = _SWAGGER_STYLES.get(str(joined), style), joined == "multi"
        return {
            "name": name,
            "in": place,
            "style": "json" if any(map(is_json, mapping(parameter.get("content")))) else style,
            "explode": explode is True,
            "reserved": parameter.get("allowReserved") is True,
        }

    def _body(self, operation: Json, parameters: list[Json]) -> tuple[Json | None, Json, bool]:
        """How the body is sent, its schema, and whether it is required."""
        if self.is_swagger:
            written = self._swagger_body(operation, parameters)
        else:
            written = resolve(self.document, operation.get("requestBody"))
        offered = {name: mapping(each) for name, each in mapping(written.get("content")).items()}
        if not offered:
            return None, {}, False
        media_type = self._choose_media_type(offered)
        schema = standalone(self.document, offered[media_type].get("schema"))
        body: Json = {"media_type": media_type}
        if media_type.startswith((FORM, MULTIPART)):
            schema = _merge_all_of(schema) | {"type": "object"}
            encodings = mapping(offered[media_type].get("encoding"))
            body |= {
                "kind": "form" if media_type.startswith(FORM) else "multipart",
                "files": _mark_files(schema) if media_type.startswith(MULTIPART) else [],
                "fields": {name: self._encoding(name, each) for name, each in encodings.items()},
            }
        elif is_json(media_type) or ("*" in media_type and not _is_file(schema)):
            body = {"kind": "json", "media_type": JSON if "*" in media_type else media_type}
        elif is_text(media_type) and not _is_file(schema):
            body["kind"], schema = "raw", {"type": "string", "description": f"As {media_type}."}
        else:
            body["kind"] = "raw"
            schema = {"type": "string", "format": "binary", "description": FILE_HINT}
        if isinstance(written.get("description"), str):
            schema.setdefault("description", written["description"])
        return body, schema, written.get("required") is True

    def _encoding(self, name: str, written: Json) -> Json:
        styled = self._serialization(written | {"name": name, "in": "form"})
        is_styled = self.is_swagger or bool(written.keys() & {"style", "explode"})
        return styled | {"is_styled": is_styled, "media_type": str(written.get("contentType", ""))}

    def _choose_media_type(self, offered: dict[str, Json]) -> str:
        def rank(name: str) -> list[bool]:
            is_multipart = name.startswith(MULTIPART)
            schema = standalone(self.document, offered[name].get("schema")) if is_multipart else {}
            has_files = bool(_mark_files(_merge_all_of(schema)))
            return [has_files, name == JSON, is_json(name), name.startswith(FORM), is_multipart]

        return max(offered, key=rank)

    def _swagger_body(self, operation: Json, parameters: list[Json]) -> Json:
        """Its `body` or `formData` parameters, in the form of OpenAPI 3's `requestBody`."""
        consumes = sequence(operation.get("consumes", self.document.get("consumes")))
        for whole in (each for each in parameters if each.get("in") == "body"):
            return whole | {"content": dict.fromkeys(consumes or [JSON], whole)}
        fields = {each["name"]: each for each in parameters if each.get("in") == "formData"}
        if not fields:
            return {}
        required = [name for name, each in fields.items() if each.get("required") is True]
        has_files = any(each.get("type") == "file" for each in fields.values())
        is_multipart = has_files or (MULTIPART in consumes and FORM not in consumes)
        form = {"schema": {"properties": fields, "required": required}, "encoding": fields}
        return {"required": bool(required), "content": {MULTIPART if is_multipart else FORM: form}}

    def _accept(self, operation: Json) -> str:
        offered = list(sequence(operation.get("produces", self.document.get("produces"))))
        for status, response in mapping(operation.get("responses")).items():
            if status.startswith("2"):
                offered += mapping(mapping(response).get("content"))
        valid = [each for each in offered if re.fullmatch(r"[\w.+-]+/[ -~]+", str(each), re.ASCII)]
        wanted = JSON if JSON in valid else next(filter(is_json, valid), next(iter(valid), JSON))
        return f"{wanted}, */*;q=0.5"


def _merge_all_of(schema: Json) -> Json:
    """A form's fields in one place, so that its files are found."""
    merged = {word: each for word, each in schema.items() if word != "allOf"}
    for part in map(_merge_all_of, schema.get("allOf", ())):
        merged["properties"] = merged.get("properties", {}) | part.get("properties", {})
        merged["required"] = sorted({*merged.get("required", ()), *part.get("required", ())})
    return merged


def _is_file(schema: Json) -> bool:
    inner = [*schema.get("anyOf", ()), *([schema["items"]] if "items" in schema else ())]
    return schema.get("format") == "binary" or any(map(_is_file, inner))


def _mark_files(form: Json) -> list[str]:
    """The names of the fields that take files. Their descriptions then say how to give one."""
    names = [name for branch in form.get("anyOf", ()) for name in _mark_files(branch)]
    for name, field in form.get("properties", {}).items():
        if _is_file(field):
            field["description"] = f"{field.get('description', '')} {FILE_HINT}".strip()
            names.append(name)
    return names
