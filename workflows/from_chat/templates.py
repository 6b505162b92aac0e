"""Writing references: for a path, for the items of a list, and within a text."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from core.json_values import as_text
from workflows.from_chat.sources import ADDRESS, Path, is_same, parts_of, value_at


@dataclass(frozen=True)
class Found:
    """An expression for a value."""

    expression: str
    why: str
    is_doubtful: bool = False
    is_asked: bool = False

    def through(self, function: str) -> "Found":
        return replace(self, expression=f"{function}({self.expression})")

    def doubted(self, why: str) -> "Found":
        return replace(self, why=f"{self.why} {why}", is_doubtful=True)


Parts = list[str | Found]


def literal(value: Any) -> str:
    """An expression that gives `value`."""
    if isinstance(value, str) and not re.search(r"['\\]", value):
        return f"'{value}'"
    return "`" + json.dumps(value, ensure_ascii=False).replace("`", r"\u0060") + "`"


def field_name(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) else json.dumps(name)


def follow(expression: str, path: Path) -> str:
    """An expression for what is at `path` in the value of `expression`."""
    for step in path:
        if step is None:
            expression = f"from_json({expression})"
        elif isinstance(step, int):
            expression = f"{expression}[{step}]"
        else:
            expression = f"{expression}.{field_name(step)}"
    return expression.removeprefix("@.")


def mapping_of(values: Sequence[Any], items: Sequence[Any]) -> str | None:
    """One expression that gives each of `values` from the item at its place."""
    first = values[0]
    for path, each in parts_of(items[0]):
        with suppress(LookupError, TypeError, ValueError):
            if is_same(each, first) and is_same([value_at(e, path) for e in items], list(values)):
                return follow("@", path)
    if isinstance(first, dict | list) and first:
        steps = list(first) if isinstance(first, dict) else range(len(first))
        try:
            inner = [mapping_of([each[step] for each in values], items) for step in steps]
        except (LookupError, TypeError):
            return None
        if None in inner or any(len(each) != len(first) for each in values):
            return None
        if inner == [literal(first[step]) for step in steps]:
            return literal(first)
        if isinstance(first, list):
            return f"[{', '.join(map(str, inner))}]"
        return "{" + ", ".join(map("{}: {}".format, map(field_name, first), inner)) + "}"
    is_constant = all(is_same(each, first) for each in values)
    return literal(first) if is_constant and not ADDRESS.search(as_text(first)) else None


def cut_text(text: str, spans: Iterable[tuple[int, int, Found]]) -> Parts:
    parts: Parts = []
    position = 0
    for start, end, found in sorted(spans, key=lambda each: each[0]):
        parts += [text[position:start], found]
        position = end
    return [each for each in (*parts, text[position:]) if each]


def join_parts(parts: Parts) -> Found | None:
    """One expression for the whole text, if any part of it is found."""
    if not (found := [each for each in parts if isinstance(each, Found)]):
        return None
    each = (literal(e) if isinstance(e, str) else f"to_string({e.expression})" for e in parts)
    return Found(
        found[0].expression if len(parts) == 1 else f"join('', [{', '.join(each)}])",
        " ".join(dict.fromkeys(each.why for each in found)),
        any(each.is_doubtful for each in found),
        any(each.is_asked for each in found),
    )


def as_template(parts: Sequence[str | Found]) -> str:
    """The parts as one text, in which the braces of plain text stay braces."""
    written = ""
    for index, part in enumerate(parts):
        if isinstance(part, Found):
            written += f"{{{{ {part.expression} }}}}"
        else:
            opening = r"\{{2,50}" if index == len(parts) - 1 else r"\{{2,50}|\{(?=\{|\Z)"
            written += re.sub(opening, r"{{ '\g<0>' }}", part)
    # Spaces around a lone reference would be dropped.
    return (
        written + "{{ '' }}"
        if re.fullmatch(r"\s+\{\{.*\}\}\s*|\{\{.*\}\}\s+", written)
        else written
    )
