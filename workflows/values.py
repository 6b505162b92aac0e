"""The values that references give: their kinds, their weight, and those that were lost."""

from typing import Any

from core.errors import Refused
from tools.calls.results import LOST

# A character weighs 1, and any value VALUE_WEIGHT more.
MAX_WEIGHT = 10_000_000
VALUE_WEIGHT = 8

KINDS = {
    "string": "text",
    "number": "a number",
    "integer": "a number",
    "boolean": "yes or no",
    "null": "a blank",
    "array": "a list",
    "object": "an object",
}


class BadReference(Refused):
    """A reference cannot be parsed or evaluated."""


class LostResult(BadReference):
    """It needs the result of a call that happened, but whose answer never came."""

    def __init__(self, whose: object) -> None:
        super().__init__(
            f"The result of {whose} was lost, though it happened. Add a fallback with ||."
        )


class Budget:
    """A limit on the size of values. Going over it raises `BadReference`.

    A value that repeats its parts is small in memory and vast as text, so each part counts.
    """

    def __init__(self, limit: int = MAX_WEIGHT) -> None:
        self.left = limit

    def spend(self, weight: int) -> None:
        self.left -= weight
        if self.left < 0:
            raise BadReference("The value is too large.")

    def weigh(self, value: Any) -> None:
        unweighed = [value]
        while unweighed:
            each = unweighed.pop()
            if isinstance(each, str):
                self.spend(len(each))
            elif isinstance(each, dict | list):
                self.spend(VALUE_WEIGHT * len(each))
                unweighed += [*each, *each.values()] if isinstance(each, dict) else each


def find_lost(value: Any) -> Any:
    """Whose result is lost, anywhere within `value`. None if it is whole."""
    unseen = [value]
    while unseen:
        each = unseen.pop()
        if isinstance(each, dict) and LOST in each:
            return each[LOST]
        if isinstance(each, dict | list):
            unseen += each.values() if isinstance(each, dict) else each
    return None


def json_type(value: Any) -> str:
    names = {str: "string", bool: "boolean", list: "array", dict: "object", type(None): "null"}
    return names.get(type(value), "number")


def comparison_error(operator: str, left: str, right: str) -> str | None:
    """Why values of these two JSON types cannot be compared, if they cannot."""
    kinds = KINDS[left], KINDS[right]
    if operator in ("eq", "ne"):
        fits = kinds[0] == kinds[1] or "null" in (left, right)
    else:
        fits = kinds[0] == kinds[1] and left in ("string", "number", "integer")
    return None if fits else f"{kinds[0].capitalize()} cannot be compared with {kinds[1]}."
