"""A description's schemas as JSON Schema that stands alone and has a bounded size."""

import json
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from core.errors import InvalidInput

Json = dict[str, Any]

MAX_SCHEMA_CHARACTERS = 60_000
MAX_SCHEMA_PARTS = 2_000
# A schema is cut at the first of these depths at which it is small enough.
DEPTHS = (16, 8, 5, 3, 2, 1, 0)

_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_LIMITS = """
    minimum maximum exclusiveMinimum exclusiveMaximum minLength maxLength minItems maxItems
    minProperties maxProperties
"""
# The keywords that are copied, if their value is of this type. Leaving one out only allows more.
_COPIED: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("description", "format", "pattern", "contentEncoding"), (str,)),
    **dict.fromkeys(("uniqueItems", "readOnly", "deprecated", "additionalProperties"), (bool,)),
    **dict.fromkeys(_LIMITS.split(), (int, float)),
    **dict.fromkeys(("default", "const"), (str, int, float, bool, list, dict)),
    "enum": (list,),
}


class BrokenOperation(InvalidInput):
    """Why one operation cannot be a tool."""


class _TooLarge(InvalidInput):
    pass


def mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def sequence(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def resolve(document: Json, part: Any) -> Json:
    """`part`, or what its `$ref` names in the same document. Raises `BrokenOperation`."""
    part, seen = mapping(part), set()
    while isinstance(reference := part.get("$ref"), str):
        if not reference.startswith("#/"):
            raise BrokenOperation(f"It refers to {reference:.200}, which is not fetched.")
        if reference in seen:
            raise BrokenOperation(f"{reference:.200} refers to itself.")
        seen.add(reference)
        found: Any = document
        try:
            for step in unquote(reference).split("/")[1:]:
                key = step.replace("~1", "/").replace("~0", "~")
                found = found[int(key) if isinstance(found, list) else key]
        except (LookupError, TypeError, ValueError):
            raise BrokenOperation(f"It refers to {reference:.200}, which is missing.") from None
        part = mapping(found) | {word: each for word, each in part.items() if word != "$ref"}
    return part


def standalone(document: Json, schema: Any) -> Json:
    """`schema` without references. Where it recurs or is cut, only its type is asked for."""
    for depth in DEPTHS:
        with suppress(_TooLarge):
            converted = _Converter(document).convert(schema, depth, ())
            if len(json.dumps(converted, allow_nan=False)) <= MAX_SCHEMA_CHARACTERS:
                return converted
    return _type_of(resolve(document, schema))


class _Converter:
    def __init__(self, document: Json) -> None:
        self.document, self.parts = document, 0

    def convert(self, written: Any, depth: int, inside: tuple[str, ...]) -> Json:
        self.parts += 1
        if self.parts > MAX_SCHEMA_PARTS:
            raise _TooLarge
        reference, source = mapping(written).get("$ref"), resolve(self.document, written)
        schema = _type_of(source) | _plain_keywords(source)
        if depth and reference not in inside:
            inside += (reference,) if isinstance(reference, str) else ()
            schema |= self._children(source, depth - 1, inside)
        if "patternProperties" in source or ("properties" in source and "properties" not in schema):
            schema.pop("additionalProperties", None)
        is_nullable = source.get("nullable") is True or source.get("x-nullable") is True
        return _or_null(schema) if is_nullable else schema

    def _children(self, source: Json, depth: int, inside: tuple[str, ...]) -> Json:
        children: Json = {}
        if listed := mapping(source.get("properties")):
            children["properties"] = {
                name: self.convert(each, depth, inside) for name, each in listed.items()
            }
        # What is read-only is required only in answers.
        if required := [
            name
            for name in sequence(source.get("required"))
            if isinstance(name, str)
            and not children.get("properties", {}).get(name, {}).get("readOnly")
        ]:
            children["required"] = required
        for word in ("items", "additionalProperties"):
            if isinstance(source.get(word), dict) and "prefixItems" not in source:
                children[word] = self.convert(source[word], depth, inside)
        # Alternatives overlap once they are cut, and often before, so `oneOf` would refuse much.
        for word, kept_as in (("allOf", "allOf"), ("oneOf", "anyOf"), ("anyOf", "anyOf")):
            if branches := sequence(source.get(word)):
                children[kept_as] = [self.convert(each, depth, inside) for each in branches]
        return children


def _type_of(source: Json) -> Json:
    named = sequence(source.get("type")) or [source.get("type")]
    holds = str(source.get("contentMediaType", "json"))
    if named == ["file"] or ("json" not in holds and "contentEncoding" not in source):
        return {"type": "string", "format": "binary"}
    if not all(each in _TYPES for each in named):
        return {}
    return {"type": named[0] if len(named) == 1 else named}


def _plain_keywords(source: Json) -> Json:
    kept = {word: each for word, each in source.items() if type(each) in _COPIED.get(word, ())}
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if source.get(exclusive) is True and bound in kept:
            kept[exclusive] = kept.pop(bound)
    return kept


def _or_null(schema: Json) -> Json:
    if schema.keys() & {"allOf", "anyOf", "const"}:
        return {"anyOf": [schema, {"type": "null"}]}
    if "enum" in schema and None not in schema["enum"]:
        schema["enum"] = [*schema["enum"], None]
    if isinstance(schema.get("type"), str) and schema["type"] != "null":
        schema["type"] = [schema["type"], "null"]
    return schema
