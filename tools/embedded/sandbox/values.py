"""What leaves a script: plain JSON of bounded size."""

import datetime
import json
from collections import deque
from typing import Any

from core.errors import InvalidInput
from core.nesting import is_nested_deeper
from tools.calls.arguments import MAX_ARGUMENT_DEPTH

MAX_VALUE_CHARACTERS = 2_000_000


class UnsupportedValue(InvalidInput, ValueError):
    pass


def as_json(value: Any, what: str) -> Any:
    encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_plain)
    too_deep = f"{what} is nested more than {MAX_ARGUMENT_DEPTH} levels deep."
    pieces, size = [], 0
    try:
        # Piece by piece, since a small value that repeats its parts can be vast as JSON.
        for piece in encoder.iterencode(value):
            pieces.append(piece)
            if (size := size + len(piece)) > MAX_VALUE_CHARACTERS:
                raise ValueError(f"it has more than {MAX_VALUE_CHARACTERS:,} characters")
        plain = json.loads("".join(pieces))
    except RecursionError:
        raise UnsupportedValue(too_deep) from None
    except (TypeError, ValueError) as error:
        raise UnsupportedValue(f"{what} cannot be passed on as JSON: {error}.") from None
    if is_nested_deeper(plain, MAX_ARGUMENT_DEPTH):
        raise UnsupportedValue(too_deep)
    return plain


def _plain(value: Any) -> Any:
    if isinstance(value, set | frozenset | deque):
        return list(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    # An instance of one of the script's classes has `attributes`.
    return value.attributes if hasattr(value, "attributes") else str(value)
