"""References: `{{ inputs.company }}` in a step's values. They are found in what the builder
wrote and never in what they give, so no value is expanded twice."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from core.json_values import as_text
from workflows.expressions import MAX_EXPRESSION_LENGTH, Expression, IsOptional, parse_expression
from workflows.values import BadReference, Budget

# Keys and list positions, from the top of a definition down.
Place = tuple[str | int, ...]

_QUOTED_OR_BRACE = re.compile(r"""(['"`])(?:\\.|(?!\1)[^\\])*\1|[{}]""", re.DOTALL)


@dataclass(frozen=True)
class Reference:
    place: Place
    expression: Expression
    whole: bool  # it is the entire value, rather than spliced into longer text
    quoted: bool  # the text before it has opened a quotation


def texts_in(value: Any, place: Place = ()) -> Iterator[tuple[Place, str]]:
    """Each string in a JSON value, with its place. Keys are left out: they hold no references."""
    if isinstance(value, str):
        yield place, value
    elif isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from texts_in(child, (*place, step))


def references_in(value: Any, place: Place = ()) -> Iterator[Reference]:
    for at, text in texts_in(value, place):
        whole = whole_reference(text) is not None
        quote = ""
        for each in _split(text):
            if not isinstance(each, str):
                yield Reference(at, each, whole, bool(quote))
                continue
            for mark in re.findall(r"""\\.|['"]""", each):
                if len(mark) == 1 and quote in ("", mark):
                    quote = "" if quote else mark


def whole_reference(text: str) -> Expression | None:
    parts = [each for each in _split(text) if not isinstance(each, str) or each.strip()]
    return parts[0] if len(parts) == 1 and not isinstance(parts[0], str) else None


def expand(
    value: Any,
    data: dict[str, Any],
    is_optional: IsOptional | None = None,
    budget: Budget | None = None,
    *,
    has_lost: bool = False,
) -> Any:
    """`value` with each reference replaced by its value in `data`. Raises `BadReference`.

    `is_optional` makes it strict. It and `has_lost` are as in `Expression.evaluate`.
    """
    budget = budget or Budget()
    given: dict[str, Any] = {"is_optional": is_optional, "budget": budget, "has_lost": has_lost}
    if isinstance(value, dict):
        return {key: expand(child, data, **given) for key, child in value.items()}
    if isinstance(value, list):
        return [expand(child, data, **given) for child in value]
    if not isinstance(value, str):
        return value
    if whole := whole_reference(value):
        return whole.evaluate(data, **given)
    return "".join(
        each if isinstance(each, str) else _spliced(each, each.evaluate(data, **given))
        for each in _split(value)
    )


def _spliced(expression: Expression, value: Any) -> str:
    if value is None:
        raise BadReference(
            f"{{{{ {expression.text} }}}} has no value. "
            f"To allow that, write {{{{ {expression.text} || '' }}}}."
        )
    return as_text(value)


@lru_cache(maxsize=512)
def _split(text: str) -> tuple[str | Expression, ...]:
    parts: list[str | Expression] = []
    position = 0
    while (start := text.find("{{", position)) >= 0:
        end = _end_of_reference(text, start + 2)
        parts += [text[position:start], parse_expression(text[start + 2 : end].strip())]
        position = end + 2
    return (*parts, text[position:])


def _end_of_reference(text: str, start: int) -> int:
    depth = 0
    for token in _QUOTED_OR_BRACE.finditer(text, start, start + MAX_EXPRESSION_LENGTH):
        if not depth and text.startswith("}}", token.start()):
            return token.start()
        depth += {"{": 1, "}": -1}.get(token[0], 0)
    raise BadReference(
        f"A “{{{{” has no “}}}}” within {MAX_EXPRESSION_LENGTH} characters. "
        "For the braces themselves, write {{ '{{' }}."
    )
