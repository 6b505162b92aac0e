"""The terms on which a tool asks: a condition on its arguments, a deadline, and who may not decide.

Plain JMESPath takes a missing value, or a comparison of text with a number, for false. That would
let a call through unasked, so here each is a doubt, and a doubt asks.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions
from jmespath.visitor import TreeInterpreter

from approvals.models import TIME_TO_DECIDE
from core.durations import BadDuration, describe_duration, format_duration, parse_duration
from core.errors import InvalidInput, Refused

MAX_CONDITION_LENGTH = 500
MAX_TIME_TO_DECIDE = timedelta(days=90)

Node = Any  # of the library's syntax tree: {"type", "children", "value"}

_KINDS = {bool: "true or false", int: "a number", float: "a number", str: "text", list: "a list"}


@dataclass(frozen=True)
class Rule:
    """The default asks for every call, waits `TIME_TO_DECIDE`, and lets the asker decide."""

    when: str = ""
    expires_in: timedelta | None = None
    by_others: bool = False

    def as_written(self) -> dict[str, Any]:
        """As JSON, with the names and forms of a workspace file."""
        return vars(self) | {"expires_in": self.expires_in and format_duration(self.expires_in)}

    def __str__(self) -> str:
        sentences = [
            self.when and f"Asks when {self.when}.",
            self.expires_in and f"Expires after {describe_duration(self.expires_in)}.",
            self.by_others and "Not decided by the person who asked.",
        ]
        return " ".join(each for each in sentences if isinstance(each, str) and each)


def strictest_rule(rules: Collection[Rule]) -> Rule:
    """One that asks whenever any of `rules` does, on the hardest terms among them."""
    conditions = sorted({rule.when for rule in rules})
    if len(conditions) > 1 and all(conditions):
        conditions = [" || ".join(f"({each})" for each in conditions)]
    return Rule(
        when=conditions[0] if conditions else "",
        expires_in=min(
            (rule.expires_in for rule in rules),
            key=lambda each: each or TIME_TO_DECIDE,
            default=None,
        ),
        by_others=any(rule.by_others for rule in rules),
    )


def parse_time_to_decide(text: str) -> timedelta:
    """Raises `Refused`."""
    try:
        duration = parse_duration(text)
    except BadDuration as error:
        raise Refused(str(error)) from None
    if not timedelta(0) < duration <= MAX_TIME_TO_DECIDE:
        raise Refused(f"Choose between 1 second and {describe_duration(MAX_TIME_TO_DECIDE)}.")
    return duration


def check_condition(text: str) -> None:
    """Raise `Refused` unless `text` is a JMESPath expression that looks at the arguments."""
    if len(text) > MAX_CONDITION_LENGTH:
        raise Refused(f"A condition may have at most {MAX_CONDITION_LENGTH} characters.")
    try:
        nodes = _all_nodes(jmespath.compile(text).parsed)
    except (JMESPathError, ValueError, RecursionError):
        raise Refused(
            "This is not a JMESPath expression. Text stands in 'single quotes', "
            "and a number in `backticks`: amount > `5000`."
        ) from None
    for node in nodes:
        if node["type"] == "function_expression" and node["value"] not in Functions.FUNCTION_TABLE:
            raise Refused(f"There is no function {node['value']}().")
    if not any(node["type"] in ("field", "current") for node in nodes):
        raise Refused("This condition names no argument. Write names without quotes.")


def reason_to_ask(condition: str, arguments: dict[str, Any]) -> str | None:
    """A sentence for the decider. None only if `condition` is certainly false."""
    try:
        value = _StrictInterpreter().visit(jmespath.compile(condition).parsed, arguments)
    except _Doubt as doubt:
        return f"The condition {condition} cannot be worked out: {doubt}."
    except (JMESPathError, TypeError, ValueError, ArithmeticError, RecursionError):
        return f"The condition {condition} cannot be worked out for these arguments."
    return None if value is False or value == [] else f"The condition {condition} holds."


def _all_nodes(tree: Node) -> list[Node]:
    nodes = [tree]
    for node in nodes:
        # A slice's children are numbers.
        nodes += [child for child in node["children"] if isinstance(child, dict)]
    return nodes


class _Doubt(InvalidInput):
    """The arguments do not say whether the condition holds."""


class _StrictInterpreter(TreeInterpreter):
    """Raises `_Doubt` for an absent value, unless it is tested for `null` or has a fallback."""

    def visit(self, node: Node, value: Any) -> Any:
        result = super().visit(node, value)
        if result is None and node["type"] != "literal":
            name = f"“{node['value']}”" if node["type"] == "field" else "a value"
            raise _Doubt(f"{name} is missing")
        if isinstance(result, float) and not math.isfinite(result):
            raise _Doubt("a value is not a number")
        return result

    def visit_comparator(self, node: Node, value: Any) -> Any:
        sides = node["children"]
        is_equality = node["value"] in ("eq", "ne")
        if is_equality and any(e["type"] == "literal" and e["value"] is None for e in sides):
            left, right = (self._visit_optional(each, value) for each in sides)
        else:
            left, right = (self.visit(each, value) for each in sides)
            _require_same_kind(left, right)
            if not is_equality and not _can_order(left, right):
                raise _Doubt(f"{_kind(left)} cannot be compared by size")
        return self.COMPARATOR_FUNC[node["value"]](left, right)

    def visit_function_expression(self, node: Node, value: Any) -> Any:
        visit = self._visit_optional if node["value"] == "not_null" else self.visit
        given = [visit(child, value) for child in node["children"]]
        if node["value"] == "contains" and len(given) == 2 and isinstance(given[0], list):
            for each in given[0]:
                _require_same_kind(each, given[1])
        return self._functions.call_function(node["value"], given)  # type: ignore[attr-defined]

    def _visit_optional(self, node: Node, value: Any) -> Any:
        """A plain look-up, such as `cc` or `address.country`, may find nothing."""
        is_lookup = all(each["type"] in ("field", "subexpression") for each in _all_nodes(node))
        return (TreeInterpreter() if is_lookup else self).visit(node, value)


def _kind(value: Any) -> str:
    return _KINDS.get(type(value), "an object")


def _require_same_kind(left: Any, right: Any) -> None:
    if _kind(left) != _kind(right):
        raise _Doubt(f"{_kind(left)} is compared with {_kind(right)}")


def _can_order(left: Any, right: Any) -> bool:
    """Numbers can be. Text only if it is alike in length, as dates are: "10000" < "5000"."""
    if isinstance(left, str):
        return len(left) == len(right)
    return _kind(left) == "a number"
