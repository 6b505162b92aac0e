"""Output schemas: what makes one usable, and reading a model's words as an answer that fits."""

import json
import re
from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from pydantic_core import from_json

from core.errors import InvalidInput
from core.schemas.shapes import Shape
from core.schemas.validation import is_checkable_pattern, is_nested_deeper, schema_errors

MAX_SCHEMA_CHARACTERS = 20_000
MAX_DEPTH = 20
FAULTS_NAMED = 5

_SCHEMA_OF_SCHEMAS = Draft202012Validator(Draft202012Validator.META_SCHEMA)
_FENCED = re.compile(r"^```(?:json)?\n(.*?)^```", re.DOTALL | re.MULTILINE | re.IGNORECASE)


class WrongAnswer(InvalidInput):
    pass


def output_schema_fault(schema: Any) -> str | None:
    """Why answers could not be checked against `schema`, or None. An empty one means words."""
    if schema == {}:
        return None
    if not isinstance(schema, dict) or schema.get("type") != "object":
        return "An output schema describes an object: it needs “type: object”."
    if is_nested_deeper(schema, MAX_DEPTH):
        return f"An output schema may nest at most {MAX_DEPTH} levels deep."
    try:
        if len(json.dumps(schema, allow_nan=False)) > MAX_SCHEMA_CHARACTERS:
            return f"An output schema may have at most {MAX_SCHEMA_CHARACTERS:,} characters."
    except (TypeError, ValueError):
        return "The output schema holds a value that JSON cannot express."
    if error := best_match(_SCHEMA_OF_SCHEMAS.iter_errors(schema)):
        return f"This is not a JSON Schema. {_describe(error)}."
    for keyword, text in _texts(schema):
        if keyword in ("$ref", "$dynamicRef") and not Shape.of({"$ref": text}, schema).keywords:
            return f"The output schema refers to “{text[:100]}”, which is not a part of it."
        if keyword == "pattern" and not is_checkable_pattern(text):
            return "Use a regular expression without look-arounds or back-references."
    return None


def _texts(value: Any) -> Iterator[tuple[Any, str]]:
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(child, str):
            yield key, child
        elif isinstance(child, dict | list):
            yield from _texts(child)


def read_answer(text: str, schema: dict[str, Any]) -> dict[str, Any]:
    """The object that `text` is, or has in its one code block. Raises `WrongAnswer`."""
    blocks = _FENCED.findall(text)
    try:
        answer = from_json(blocks[0] if len(blocks) == 1 else text, allow_inf_nan=False)
        json.dumps(answer, allow_nan=False)  # 1e999 is read as infinity
    except ValueError:
        answer = None
    if not isinstance(answer, dict) or is_nested_deeper(answer, MAX_DEPTH):
        raise WrongAnswer("It is not a JSON object.")
    if faults := schema_errors(answer, schema, strict=True):
        raise WrongAnswer(" ".join(f"{_describe(each)}." for each in faults[:FAULTS_NAMED]))
    return answer


def _describe(error: Any) -> str:
    place = ".".join(map(str, error.absolute_path))
    return (f"{place}: {error.message}" if place else error.message)[:300]
