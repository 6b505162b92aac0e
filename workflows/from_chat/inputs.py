"""The inputs of a workflow that is saved from a conversation: names, types and secrets."""

import re
from dataclasses import dataclass, replace
from typing import Any

from core.schemas.shapes import Shape
from core.schemas.validation import schema_errors
from workflows.from_chat.dates import ISO_DATE
from workflows.from_chat.sources import Spot, is_distinct, is_same
from workflows.from_chat.templates import Found
from workflows.values import json_type

ASKED = "Each run must be given it."

SECRET = re.compile(
    r"\b((?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|sk[-_]|AKIA|eyJ)[\w.-]{12,})"
    r"|\bBearer ([\w.~+/=-]{8,})|://[^/:@\s]*:([^/\s]+)@"
    r"|(?i:[?&][\w-]*(?:key|(?<!page)(?<!page_)token|secret|sig|signature)=)([^&#\s\"']{8,})"
    r"""|(?i:(?:password|passphrase|secret|api[ _-]?key)["']?(?: is:? | ?[:=] ?))["']?"""
    r"""([^\s"']{3,}[^\s"'.,;])"""
)
SECRET_NAME = re.compile(
    r"(?i)passw|passphrase|secret$|(api|private|secret).?key$|credential|authorization|cookie"
    r"|^(access|auth|api|bearer|refresh|bot)?.?token$"
)
_VAGUE_NAMES = {"id", "name", "key", "value", "text", "q"}


@dataclass(frozen=True)
class Input:
    name: str
    value: Any  # as it was in the conversation
    schema: dict[str, Any]
    why: str
    is_given: bool  # by the person, so that it can be the default unasked
    is_secret: bool = False

    @property
    def can_have_default(self) -> bool:
        return not (self.is_secret or self.schema.get("type") == "file")


def new_input(value: Any, spot: Spot, why: str, *, is_given: bool, is_secret: bool) -> Input:
    name = spot.name
    if name in _VAGUE_NAMES and len(spot.place) == 1 and spot.tool.count("_") > 1:
        name = f"{spot.tool.rpartition('_')[2]}_{name}"
    name = re.sub(r"[^a-z0-9]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
    name = re.sub(r"^[^a-z]+", "", name)[:34].strip("_") or "value"
    schema = _input_schema(value, spot.shape)
    if is_secret:
        why = f"It looks like a secret, so the draft does not hold it. {ASKED}"
        return Input(name, value, schema, why, is_given=False, is_secret=True)
    return Input(name, value, schema, why, is_given)


def add_input(inputs: dict[str, Input], new: Input) -> Found:
    """One input serves equal values, unless they may be equal by chance."""
    for each in inputs.values():
        is_kin = is_distinct(new.value) or re.sub(r"_\d+$", "", each.name) == new.name
        if is_kin and is_same(each.value, new.value):
            break
    else:
        names = (new.name, *(f"{new.name}_{n}" for n in range(2, len(inputs) + 2)))
        each = replace(new, name=next(name for name in names if name not in inputs))
        inputs[each.name] = each
    return Found(f"inputs.{each.name}", each.why, not each.is_given, not each.is_given)


def _input_schema(value: Any, shape: Shape) -> dict[str, Any]:
    """The type of `value`, with the limits that its tool sets."""
    kind = json_type(value)
    is_whole = isinstance(value, int) and "number" not in shape.types()
    schema: dict[str, Any] = {"type": "integer" if kind == "number" and is_whole else kind}
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        schema["items"] = {"type": "string"}
    if isinstance(value, str) and ISO_DATE.fullmatch(value):
        schema["format"] = "date"
    limits = {
        name: shape.keywords[name]
        for name in ("minimum", "maximum", "minLength", "maxLength")
        if type(shape.keywords.get(name)) is int
    }
    if choices := [each for each, _ in shape.choices()]:
        limits["enum"] = choices
    return schema if schema_errors(value, schema | limits) else schema | limits
