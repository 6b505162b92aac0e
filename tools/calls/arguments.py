"""Checking a call's arguments before anything is asked or sent."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from decimal import Decimal
from functools import reduce
from operator import getitem
from typing import Any

from jsonschema.exceptions import ValidationError, best_match

from core.schemas.validation import is_nested_deeper, schema_errors

MAX_ARGUMENT_BYTES = 2_000_000
MAX_ARGUMENT_DEPTH = 32
MAX_MESSAGE_LENGTH = 500
# JSON inside text inside JSON is read to this many levels.
DECODED_LEVELS = 3


def shape_error(arguments: Any) -> str | None:
    """A message if `arguments` is not a JSON object within the size and depth limits, else None."""
    if not isinstance(arguments, dict):
        return "The arguments must be a JSON object."
    if is_nested_deeper(arguments, MAX_ARGUMENT_DEPTH):
        return f"The arguments are nested more than {MAX_ARGUMENT_DEPTH} levels deep."
    try:
        size = len(json.dumps(arguments, allow_nan=False, ensure_ascii=False).encode())
    except (TypeError, ValueError):
        return "The arguments hold a value that JSON cannot express."
    if size > MAX_ARGUMENT_BYTES:
        return f"The arguments are larger than {MAX_ARGUMENT_BYTES:,} bytes."
    return None


def decode_arguments(arguments: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    """The arguments, with JSON that came as text read where the schema refuses text.

    Models often send `'["a", "b"]'` for a list, or `"5"` for a number. Arguments that fit the
    schema come back as they are, and so do those that reading would not make fit.
    """
    if shape_error(arguments):
        return arguments
    decoded, faults = arguments, schema_errors(arguments, schema)
    for _ in range(DECODED_LEVELS):
        if not (found := dict(_json_in_strings(faults))):
            break
        decoded = deepcopy(decoded)
        for (*path, last), value in found.items():
            reduce(getitem, path, decoded)[last] = value
        if shape_error(decoded):
            break
        if not (faults := schema_errors(decoded, schema)):
            return decoded
    return arguments


def _json_in_strings(faults: Iterable[ValidationError]) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """The place and the value of each text that was refused for its type and holds JSON."""
    for fault in faults:
        yield from _json_in_strings(fault.context or ())
        if fault.validator == "type" and isinstance(fault.instance, str) and fault.absolute_path:
            with suppress(ValueError, ArithmeticError, RecursionError):
                value = json.loads(fault.instance, parse_float=_exact_float)
                yield tuple(fault.absolute_path), value


def _exact_float(text: str) -> float:
    if Decimal(repr(float(text))) != Decimal(text):
        raise ValueError("Reading the number would change it.")
    return float(text)


def schema_error(value: Any, schema: dict[str, Any]) -> str | None:
    """A message for the most relevant way in which `value` breaks `schema`, or None if it fits."""
    error = best_match(schema_errors(value, schema))
    if error is None:
        return None
    # Of an optional argument, "not valid under any of the given schemas" says nothing.
    message = ", and ".join(each.message for each in error.context or ()) or error.message
    place = ".".join(str(step) for step in error.absolute_path)
    return (f"{place}: {message}" if place else message)[:MAX_MESSAGE_LENGTH]
