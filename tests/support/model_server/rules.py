"""What providers refuse. Where they differ, the strictest of them sets the rule."""

import json
import re
from functools import cache
from itertools import pairwise

from jsonschema import Draft202012Validator, SchemaError

from .steps import Failure

MAX_OPENAI_TOOLS = 128
MAX_IMAGE_BYTES = 5_000_000
IMAGE_STARTS = {"image/jpeg": b"\xff\xd8", "image/png": b"\x89PNG"}
NOT_AT_THE_TOP = {"oneOf", "anyOf", "allOf", "enum", "const", "not", "$ref"}


def require(condition, message):
    if not condition:
        raise Failure(400, message)


def check(request, protocol, context_tokens, own_ids=()):
    require(request.body.get("tools") != [], "tools: the list must not be empty")
    require(len(set(request.tool_names)) == len(request.tools), "Tool names must be unique.")
    if request.protocol in ("chat", "responses"):
        require(len(request.tools) <= MAX_OPENAI_TOOLS, "Invalid 'tools': array too long.")
    for name in [*request.tool_names, *(name for _, name, _ in request.calls)]:
        require(re.fullmatch(protocol.TOOL_NAME, name), f"Invalid tool name {name!r}.")
    for index, tool in enumerate(request.tools):
        fault = schema_fault(tool["schema"], request.protocol)
        require(not fault, protocol.BAD_SCHEMA.format(index=index, name=tool["name"], fault=fault))
    check_turns(request.turns)
    check_calls(request, own_ids)
    if request.tokens > context_tokens:
        message = protocol.TOO_LONG.format(sent=request.tokens, limit=context_tokens)
        raise Failure(400, message, "context_length_exceeded")


@cache
def metaschema_fault(schema_json):
    try:
        Draft202012Validator.check_schema(json.loads(schema_json))
    except SchemaError as error:
        return error.message
    return None


def schema_fault(schema, protocol):
    if fault := metaschema_fault(json.dumps(schema)):
        return fault
    if schema.get("type") != "object" or NOT_AT_THE_TOP & set(schema):
        return "the top level must have type 'object' and no oneOf, anyOf, allOf, enum or not"
    if protocol != "gemini" and "properties" not in schema:
        return "object schema missing properties"
    if protocol == "anthropic" and not all(
        re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", key) for key in schema["properties"]
    ):
        return "Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'"
    return next(filter(None, (node_fault(node, schema) for node in nodes(schema))), None)


def nodes(value):
    if isinstance(value, dict):
        yield value
        value = [child for key, child in value.items() if key not in ("default", "examples")]
    if isinstance(value, list):
        for child in value:
            yield from nodes(child)


def node_fault(node, root):
    kind = node.get("type")
    if "array" in (kind if isinstance(kind, list) else [kind]) and "items" not in node:
        return "array schema missing items"
    if isinstance(reference := node.get("$ref"), str):
        start, *path = reference.split("/")
        try:
            target = {"#": root}[start]
            for key in path:
                target = target[int(key) if isinstance(target, list) else key]
        except (LookupError, ValueError):
            return f"reference {reference} cannot be resolved"
    return None


def check_turns(turns):
    require(turns and turns[0].role == "user", "The first message must be the user's.")
    require(turns[-1].role != "assistant", "The last message must not be the assistant's.")
    for turn in turns:
        require(turn.text.strip() or turn.calls, f"A {turn.role} message must not be empty.")
        for media_type, content in turn.images:
            require(content.startswith(IMAGE_STARTS[media_type]), "Could not process image")
            require(len(content) <= MAX_IMAGE_BYTES, "image exceeds 5 MB maximum")
    # Where a result cannot hold images, they follow it in a message of the user's.
    later = [
        turns[0],
        *(
            b
            for a, b in pairwise(turns)
            if not (a.role == "tool" and b.role == "user" and b.images)
        ),
    ]
    for before, after in pairwise(turn.role for turn in later):
        allowed = {
            "user": ["assistant"],
            "assistant": ["user", "tool"],
            "tool": ["assistant", "tool"],
        }
        require(after in allowed[before], f"Unexpected role {after!r} after role {before!r}.")


def check_calls(request, own_ids):
    is_kimi = "kimi" in request.body.get("model", "") or (
        request.protocol == "chat" and any(id.startswith("functions.") for id in own_ids.copy())
    )
    form = r"functions\.[\w-]+:\d+" if is_kimi else r"[a-zA-Z0-9_-]{1,40}"
    ids = [id for id, _, _ in request.calls]
    require(len(set(ids)) == len(ids), "Tool call ids must be unique.")
    for id, _, arguments in request.calls:
        require(id in own_ids or re.fullmatch(form, id or ""), f"Invalid tool call id {id!r}.")
        require(is_object(arguments), "Tool call arguments must be a JSON object.")
    waiting = []
    for turn in request.turns:
        if turn.role == "tool":
            require(turn.result_of in waiting, f"No call matches the result {turn.result_of!r}.")
            waiting.remove(turn.result_of)
        else:
            require(not waiting, f"These tool calls have no result: {waiting}")
            waiting = [id for id, _, _ in turn.calls]
    require(not waiting, f"These tool calls have no result: {waiting}")


def is_object(arguments):
    try:
        return isinstance(json.loads(arguments) if isinstance(arguments, str) else arguments, dict)
    except ValueError:
        return False
