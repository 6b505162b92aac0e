"""Rewrites a tool's input schema into one that providers accept.

Whatever a provider cannot take as a keyword is told to the model in a description. Arguments are
still validated against the server's own schema, so a looser copy here lets nothing through.
"""

import json
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from jsonschema import Draft202012Validator, SchemaError

Schema = dict[str, Any]

MAX_DEPTH = 32
MAX_QUOTED_CHARACTERS = 4_000

_HOLD_SCHEMAS = {
    *("additionalProperties", "allOf", "anyOf", "contains", "else", "if", "items", "not"),
    *("oneOf", "prefixItems", "propertyNames", "then"),
}
_HOLD_NAMED_SCHEMAS = {"$defs", "definitions", "patternProperties", "properties"}
_REFUSED_AT_THE_TOP = ("oneOf", "anyOf", "not", "enum", "const", "if", "then", "else")
_ANTHROPIC_PROPERTY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")


def acceptable_schema(schema: Any, provider: str) -> Schema:
    """One flat object schema that `provider` takes, whatever `schema` is."""
    try:
        root = _map_schemas(schema or {}, _to_draft_2020)
        Draft202012Validator.check_schema(root)
    except (SchemaError, RecursionError):
        return described_schema(schema)
    flat = _flatten(root, root)
    if provider == "anthropic":
        flat = _without_illegal_names(flat)
    return _map_schemas(flat, lambda node: _without_dead_reference(node, flat), depth=-MAX_DEPTH)


def described_schema(schema: Any) -> Schema:
    """The last resort: any object, with the real schema in words."""
    anything = {"type": "object", "properties": {}, "additionalProperties": True}
    return _append_to_description(anything, "The arguments follow this JSON Schema", schema)


def with_types_first(schema: Schema) -> Schema:
    """Puts `type` first in each schema. Small models miss arguments in any other order."""
    return _map_schemas(
        schema,
        lambda node: {"type": node["type"]} | node if "type" in node else node,
        depth=-MAX_DEPTH,
    )


def _append_to_description(schema: Schema, lead: str, rule: Any) -> Schema:
    quoted = json.dumps(rule, ensure_ascii=False)[:MAX_QUOTED_CHARACTERS]
    return {**schema, "description": f"{schema.get('description', '')}\n{lead}: {quoted}".strip()}


def _map_schemas(node: Any, rewrite: Callable[[Schema], Schema], depth: int = 0) -> Any:
    """A copy with `rewrite` applied to each schema in it, but never to data such as a default."""
    if depth > MAX_DEPTH:
        raise SchemaError("The schema is nested too deeply.")
    if isinstance(node, list):
        return [_map_schemas(child, rewrite, depth + 1) for child in node]
    if not isinstance(node, dict):
        return node
    node = rewrite(dict(node))
    for key, value in node.items():
        if key in _HOLD_SCHEMAS:
            node[key] = _map_schemas(value, rewrite, depth + 1)
        elif key in _HOLD_NAMED_SCHEMAS and isinstance(value, dict):
            node[key] = {name: _map_schemas(sub, rewrite, depth + 1) for name, sub in value.items()}
    return node


def _to_draft_2020(node: Schema) -> Schema:
    """Say in draft 2020-12 what older drafts and OpenAPI say in their own ways."""
    node = {
        key: value
        for key, value in node.items()
        if key not in ("$schema", "$id") and (value is not None or key in ("const", "default"))
    }
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(node.get(exclusive), bool) and node.pop(exclusive) and bound in node:
            node[exclusive] = node.pop(bound)
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node["items"]
        node["items"] = node.pop("additionalItems", {})
    kind = node.get("type")
    if "array" in (kind if isinstance(kind, list) else [kind]):
        node.setdefault("items", {})
    if isinstance(node.get("required"), bool):
        del node["required"]
    if isinstance(properties := node.get("properties"), dict):
        for name, child in properties.items():
            if isinstance(child, dict) and child.get("required") is True:
                listed = node.get("required", [])
                if isinstance(listed, list) and name not in listed:
                    node["required"] = [*listed, name]
    return _with_null_as_type(node)


def _with_null_as_type(node: Schema) -> Schema:
    kind = node.get("type")
    if node.get("nullable") is True and isinstance(kind, str) and kind != "null":
        node["type"] = [kind, "null"]
        del node["nullable"]
    return node


def _flatten(schema: Any, root: Schema, seen: set[str] | None = None) -> Schema:
    """One plain object that has the properties of every branch."""
    seen = set() if seen is None else seen
    flat = dict(schema) if isinstance(schema, dict) else {}
    parts = list(flat.pop("allOf", []))
    if (reference := flat.pop("$ref", None)) and reference not in seen and len(seen) < MAX_DEPTH:
        seen.add(reference)  # each is followed once, which also ends a cycle
        parts.append(_resolve_reference(reference, root))
    properties = dict(flat.get("properties", {}))
    required = list(flat.pop("required", []))
    for part in (_flatten(part, root, seen) for part in parts):
        for name, child in part["properties"].items():
            properties[name] = _combine("allOf", [properties.get(name, child), child])
        required += part.get("required", [])
        if described := part.get("description"):
            flat["description"] = f"{flat.get('description', '')}\n{described}".strip()
    for keyword in ("oneOf", "anyOf"):
        branches = [_flatten(branch, root, seen) for branch in flat.get(keyword, [])]
        for name in dict.fromkeys(name for branch in branches for name in branch["properties"]):
            choices = [one["properties"][name] for one in branches if name in one["properties"]]
            properties.setdefault(name, _combine("anyOf", choices))
        needs = [branch.get("required", []) for branch in branches]
        required += [name for need in needs[:1] for name in need if all(name in n for n in needs)]
    if rules := {key: flat.pop(key) for key in _REFUSED_AT_THE_TOP if key in flat}:
        flat = _append_to_description(flat, "The arguments must also satisfy", rules)
    flat |= {"type": "object", "properties": properties}
    return {**flat, "required": list(dict.fromkeys(required))} if required else flat


def _combine(keyword: str, schemas: list[Any]) -> Any:
    distinct = list({json.dumps(schema): schema for schema in schemas}.values())
    return distinct[0] if len(distinct) == 1 else {keyword: distinct}


def _without_illegal_names(schema: Schema) -> Schema:
    """Anthropic refuses a property named like `$filter` or `page[size]`."""
    properties, required = schema["properties"], schema.get("required", [])
    odd = {key: sub for key, sub in properties.items() if not _ANTHROPIC_PROPERTY.fullmatch(key)}
    if not odd:
        return schema
    plain = {
        **schema,
        "properties": {key: sub for key, sub in properties.items() if key not in odd},
        "required": [key for key in required if key not in odd],
        "additionalProperties": True,
    }
    more = {"properties": odd, "required": [key for key in required if key in odd]}
    return _append_to_description(plain, "The arguments also include", more)


def _without_dead_reference(node: Schema, root: Schema) -> Schema:
    if "$ref" in node and _resolve_reference(node["$ref"], root) is None:
        reference = node.pop("$ref")
        return _append_to_description(node, "Defined at", reference)
    return node


def _resolve_reference(reference: str, root: Schema) -> Any:
    """What a reference points at inside the schema. One that points elsewhere is never fetched."""
    start, *path = unquote(reference).split("/")
    target: Any = root if start == "#" else None
    try:
        for key in path:
            key = key.replace("~1", "/").replace("~0", "~")
            target = target[int(key) if isinstance(target, list) else key]
    except (LookupError, TypeError, ValueError):
        return None
    return target
