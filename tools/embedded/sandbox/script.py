"""A script's saved state, which any process can resume, and the JSON values that it passes on."""

import datetime
import json
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from django.core.signing import Signer

from core.errors import InvalidInput
from core.schemas.validation import is_nested_deeper
from tools.calls.arguments import MAX_ARGUMENT_DEPTH
from tools.models import ToolCall

# {"value": …}, {"error": message}, or {"undefined": name} for a function that is no tool.
Answer = dict[str, Any]


@dataclass
class ScriptState:
    dump: str = ""  # the interpreter, stopped at a call; empty before the first
    tool: str = ""  # that call's
    arguments: dict[str, Any] = field(default_factory=dict)
    calls: int = 0  # so far, that one included
    # Of calls that were made but not awaited yet, by the interpreter's number for them.
    answers: dict[str, Answer] = field(default_factory=dict)
    output: str = ""
    remarks: list[str] = field(default_factory=list)  # what tools said beside their data
    seconds: float = 0  # without the waits for a person
    seconds_slept: float = 0
    saved_bytes: int = 0  # of all its checkpoints together

    def signed(self, record: ToolCall) -> str:
        return _signer(record).sign(json.dumps(vars(self)))

    @classmethod
    def of(cls, record: ToolCall) -> "ScriptState":
        """Raises `BadSignature`: the interpreter is safe only on dumps that it made itself."""
        if record.checkpoint is None:
            return cls()
        return cls(**json.loads(_signer(record).unsign(str(record.checkpoint))))


def _signer(record: ToolCall) -> Signer:
    return Signer(salt=f"script:{record.pk}")


MAX_VALUE_CHARACTERS = 2_000_000


class UnsupportedValue(InvalidInput, ValueError):
    pass


def to_plain_json(value: Any, what: str) -> Any:
    """`value` as JSON data of bounded size. Raises `UnsupportedValue`, which names it as `what`."""
    encoder = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_json_default)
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


def _json_default(value: Any) -> Any:
    if isinstance(value, set | frozenset | deque):
        return list(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    # An instance of one of the script's classes has `attributes`.
    return value.attributes if hasattr(value, "attributes") else str(value)
