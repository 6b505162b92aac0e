"""Filters and references over an event, in the same JMESPath as workflows use."""

from typing import Any

from core.errors import Refused
from workflows.expressions import Budget, Expression, parse_expression
from workflows.references import references_in

ROOTS = ("event", "type")


def read_path(typed: str) -> str:
    """A JMESPath expression, with or without the braces of a reference."""
    text = typed[2:-2].strip() if typed.startswith("{{") and typed.endswith("}}") else typed
    return parse_expression(text).text


def read_filter(typed: str) -> str:
    _require_roots(parse_expression(text := read_path(typed)))
    return text


def read_template(value: Any) -> Any:
    for reference in references_in(value):
        _require_roots(reference.expression)
    return value


def has_references(value: Any) -> bool:
    return any(references_in(value))


def evaluate(path: str, data: Any) -> Any:
    return parse_expression(path).evaluate(data, Budget())


def _require_roots(expression: Expression) -> None:
    for path in sorted(expression.reads):
        if path and path[0] not in ROOTS:
            name = ".".join(path)
            raise Refused(
                f"There is no “{name}”. Write event.{name} for a field of the event, "
                "or put text in 'single quotes'."
            )
