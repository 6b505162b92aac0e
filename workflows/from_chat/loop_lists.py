"""Which list repeated calls went through, and the person's condition that chose its items."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

from core.json_values import as_text
from workflows.from_chat.finder import Finder
from workflows.from_chat.inputs import Input
from workflows.from_chat.sources import Said, Source, Spot, was_said, words_in
from workflows.from_chat.templates import follow

LISTS_TRIED = 10
NUMBERS_TRIED = 20
_COMPARING = {
    ">": ("above", "over", "more than", "greater than", "larger than", "at least"),
    "<": ("below", "under", "less than", "fewer than", "smaller than", "at most"),
}


@dataclass(frozen=True)
class LoopList:
    """A list that a loop may have gone through."""

    for_each: str
    condition: str
    items: list[Any]
    why: str
    tool: str
    inputs: dict[str, Input]


# A field, an operator, a value, and the items that pass.
_Filter = tuple[str, str, Any, list[Any]]


class LoopLists:
    def __init__(self, finder: Finder) -> None:
        self.finder = finder
        self._known_filters: dict[tuple[int, int], list[_Filter]] = {}

    def find(self, spot: Spot, count: int, inputs: dict[str, Input]) -> Iterator[LoopList]:
        """For `count` rounds of calls, the likeliest first. Each adds to its own `inputs`."""
        finder = self.finder
        lists = [each for each in finder.lists_before(spot) if len(each[2]) > 1]
        # Those of the right length first, and the shorter ones last.
        lists.sort(key=lambda each: (len(each[2]) != count, len(each[2]) < count))
        for source, path, items in lists[: 10 * LISTS_TRIED]:
            tests: Sequence[_Filter | None]
            tests = [None] if len(items) <= count else self._filters_leaving(count, items, spot)
            for test in tests:
                finder.check_time()
                finder.inputs = dict(inputs)
                if not (found := finder.reach(source, path, spot)):
                    break
                condition, why = "", f"Once for each item of {found.expression}"
                chosen, checks = test[-1] if test else items, []
                for name, operator, value, _ in self._stated_tests(test, chosen, source, spot):
                    given = finder.give(value, spot.part(name)).expression
                    checks.append(f"{follow('item', (name,))} {operator} {given}")
                if check := " && ".join(checks):
                    condition, why = f"{{{{ {check} }}}}", f"{why} where {check}"
                for_each = f"{{{{ {found.expression} }}}}"
                tool = " ".join([source.tool, *(each for each in path if isinstance(each, str))])
                why += f". In the conversation there were {len(chosen)}."
                yield LoopList(for_each, condition, chosen, why, tool, finder.inputs)

    def _stated_tests(
        self, test: _Filter | None, chosen: list[Any], source: Source, spot: Spot
    ) -> list[_Filter]:
        """`test`, and the person's others, which happened to rule no item out this time."""
        said = self.finder.said_before(spot)
        by_value = {test[2]: test} if test else {}
        # Of several fields that pass, the one that was named.
        for each in sorted(_filters(chosen, said), key=lambda e: not was_said(e[0], said)):
            _, operator, value, passing = each
            is_new = as_text(value) not in source.echoes
            if is_new and len(passing) == len(chosen) and _is_stated(operator, value, said):
                by_value.setdefault(value, each)
        return list(by_value.values())

    def _filters_leaving(self, count: int, items: list[Any], spot: Spot) -> list[_Filter]:
        said = self.finder.said_before(spot)
        if (key := (id(items), len(said))) not in self._known_filters:
            self._known_filters[key] = list(_filters(items, said))
        return [each for each in self._known_filters[key] if len(each[-1]) == count]


def _is_stated(operator: str, value: Any, said: Sequence[Said]) -> bool:
    """Whether the words before a number compare in this direction. The 3 of "top 3" is no test."""
    if operator == "==":
        return True
    words = _COMPARING[operator[0]]
    phrases = (f"{word} {number}" for word in words for number in (value, f"{value:,}"))
    texts = [replace(each, text=re.sub("[$€£]", "", each.text)) for each in said]
    return any(was_said(each, texts) for each in phrases)


def _filters(items: list[Any], said: Sequence[Said]) -> Iterator[_Filter]:
    """Each comparison of a field with a value of the person's."""
    if not all(isinstance(each, dict) for each in items):
        return
    numbers = [number for each in said for number in each.numbers][-NUMBERS_TRIED:]
    is_inclusive = any(
        e.has(w) for e in said for w in ("at least", "at most", "or more", "or less")
    )
    for name in items[0]:
        column = [each.get(name) for each in items]
        tests: list[tuple[str, Any, list[bool]]] = []
        if all(isinstance(each, str) for each in column):
            named = (e for e in dict.fromkeys(column) if was_said(e, said))
            tests += [("==", value, [each == value for each in column]) for value in named]
        elif all(type(each) in (int, float) for each in column) and "id" not in words_in(name):
            for n in numbers:
                strict = [(">", n, [e > n for e in column]), ("<", n, [e < n for e in column])]
                wide = [(">=", n, [e >= n for e in column]), ("<=", n, [e <= n for e in column])]
                tests += wide if is_inclusive else strict
        for operator, value, passes in tests:
            yield name, operator, value, list(compress(items, passes))
