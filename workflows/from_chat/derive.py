"""A workflow's definition from the calls of a conversation. No model and no database is asked.

Run on the same day with the same inputs and results, it makes the same calls in the same order.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import compress, islice
from typing import Any
from urllib.parse import unquote

from core.schemas.shapes import Shape
from workflows.definition import RESOURCE, RUN_CODE, resource_kind
from workflows.from_chat.dates import ISO_DATE
from workflows.from_chat.sources import (
    Said,
    Source,
    is_same,
    scalars_of,
    spans_of,
    was_said,
    words_in,
)
from workflows.from_chat.templates import follow
from workflows.from_chat.tracing import Input, Origin, Spot, Traced, Tracer, fixed
from workflows.references import references_in
from workflows.values import as_text

# How many different calls a loop may repeat, and how many lists are tried for one.
LONGEST_ROUND = 5
LISTS_TRIED = 10
NUMBERS_TRIED = 20
_COMPARING = {
    ">": ("above", "over", "more than", "greater than", "larger than", "at least"),
    "<": ("below", "under", "less than", "fewer than", "smaller than", "at most"),
}

ASKS_AGAIN = "Each run asks for approval: the one given in the conversation does not carry over."
ASKS_FOR_OUTSIDE = "Each run asks for approval, since it holds fixed values that you did not give."


@dataclass(frozen=True)
class MadeCall:
    id: str
    turn: int  # its model had seen all that has an earlier turn
    day: date
    name: str
    title: str
    arguments: dict[str, Any]
    value: Any  # as a step would give it
    schema: dict[str, Any] = field(default_factory=dict)
    inner_tools: Sequence[str] = ()  # that a script called
    destinations: Sequence[str] = ()  # where it sent something
    # Whether it waited for an approval that its tool's own setting would not ask for again.
    was_approved: bool = False
    obstacle: str = ""  # why it cannot be a step


@dataclass
class PlannedStep:
    id: str
    calls: list[MadeCall]  # several, in a loop
    written: dict[str, Any]
    origins: list[Origin]
    notes: list[str]


@dataclass
class Plan:
    steps: list[PlannedStep]
    inputs: list[Input]
    written: list[dict[str, Any]]

    def definition(self, defaults: Collection[str]) -> dict[str, Any]:
        """As in YAML. The inputs named in `defaults` keep their values as that."""
        inputs = {
            each.name: each.schema
            | ({"default": each.value} if each.name in defaults and each.can_have_default else {})
            for each in self.inputs
        }
        output = f"{{{{ steps.{self.written[-1]['id']} }}}}" if self.written else None
        return {"inputs": inputs, "steps": self.written, "output": output}


def derive_plan(
    said: Sequence[Said],
    calls: Sequence[MadeCall],
    left_out: Collection[str] = (),
    files: Mapping[str, Mapping[str, Any]] | None = None,
) -> Plan:
    """A step for each call that has no obstacle and whose id is not in `left_out`."""
    names: dict[str, str] = {}
    for path, value in (each for call in calls for each in scalars_of(call.arguments)):
        if isinstance(value, str):
            names.setdefault(value, [step for step in path if isinstance(step, str)][-1])
    tracer = Tracer(said, files or {}, names)
    kept = []
    for call in calls:
        if call.obstacle or call.id in left_out:
            label = f"“{call.title}”"
            tracer.sources.append(
                Source("", label, call.value, call.turn, call.name, call.arguments)
            )
        else:
            kept.append(call)
    planner = _Planner(tracer)
    while kept:
        count = planner.add_loop(kept) or planner.add_step(kept[0])
        kept = kept[count:]
    read = {path[:2] for each in references_in(planner.written) for path in each.expression.reads}
    inputs = [each for name, each in tracer.inputs.items() if ("inputs", name) in read]
    return Plan(planner.steps, inputs, planner.written)


@dataclass(frozen=True)
class _Items:
    """A list that a loop may have gone through."""

    for_each: str
    condition: str
    items: list[Any]
    why: str
    tool: str
    inputs: dict[str, Input]


# A field, an operator, a value, and the items that pass.
_Filter = tuple[str, str, Any, list[Any]]


class _Planner:
    def __init__(self, tracer: Tracer) -> None:
        self.tracer = tracer
        self.steps: list[PlannedStep] = []
        self.written: list[dict[str, Any]] = []
        self._known_filters: dict[tuple[int, int], list[_Filter]] = {}

    def add_step(self, call: MadeCall) -> int:
        traced = {name: self._trace(call, name) for name in _traced_names(call)}
        step = self._step(self._new_id(call.name), [call], traced)
        self.steps.append(step)
        self.written.append(step.written)
        self.tracer.sources.append(_result_of(step.id, call))
        return 1

    def _trace(self, call: MadeCall, name: str, item: Source | None = None) -> Traced:
        value, spot = call.arguments[name], replace(_spot(call).child(name), item=item)
        if name == RESOURCE and resource_kind(call.name):
            return fixed(value, spot)
        if name in ("values", "files") and _kind_of(call) != "tool" and value:
            # These hold templates, and cannot be one.
            steps = list(value) if isinstance(value, dict) else range(len(value))
            each = [self.tracer.trace(value[step], spot.child(step)) for step in steps]
            templates = [one.template for one in each]
            template = templates if name == "files" else dict(zip(value, templates, strict=True))
            return Traced(template, [origin for one in each for origin in one.origins])
        return self.tracer.trace(value, spot)

    def _new_id(self, tool: str, taken: Collection[str] = ()) -> str:
        own = "script" if tool == RUN_CODE else tool.partition("_")[2]
        stem = re.sub(r"^[^A-Za-z]+", "", re.sub(r"\W", "_", own, flags=re.ASCII))[:34] or "step"
        used = {each.id for each in self.steps} | {each["id"] for each in self.written} | {*taken}
        ids = (stem, *(f"{stem}_{n}" for n in range(2, len(used) + 2)))
        return next(each for each in ids if each.lower() not in map(str.lower, used))

    def _step(self, step_id: str, calls: list[MadeCall], traced: dict[str, Traced]) -> PlannedStep:
        call, notes = calls[0], []
        templates = {name: each.template for name, each in traced.items()}
        origins = [origin for each in traced.values() for origin in each.origins]
        holds_outside = False
        written: dict[str, Any] = {"id": step_id}
        match _kind_of(call):
            case "agent":
                written |= {"agent": call.name.partition("_")[2], **templates}
                notes.append("An agent uses a model each time, and may act differently.")
                holds_outside = any(each.holds_outside_address for each in origins)
            case "code":
                code = call.arguments["code"]
                tools = list(dict.fromkeys(name for each in calls for name in each.inner_tools))
                written |= {"code": code, "tools": tools, **templates}
                copied = self.tracer.copied_in(code, _spot(call))
                copied += self.tracer.outside_addresses(code, _spot(call))
                holds_outside = bool(tools and copied)
                frozen = copied or ISO_DATE.findall(code)
                why = "The script runs as it was written."
                why += (
                    f" Values in it, such as “{frozen[0][:80]}”, stay the same." if frozen else ""
                )
                origins.insert(0, Origin(("code",), code, why, is_doubtful=bool(frozen)))
            case _:
                written |= {"tool": call.name, "arguments": templates}
                holds_outside = self._fixes_destination(call, templates)
        if words_in(*templates) & {"cursor", "offset", "page"} and any(
            each.calls[0].name == call.name for each in self.steps
        ):
            notes.append("It reads one more page, however many there are.")
        if holds_outside or any(each.was_approved for each in calls):
            written["approval"] = "required"
            notes.append(ASKS_FOR_OUTSIDE if holds_outside else ASKS_AGAIN)
        return PlannedStep(step_id, calls, written, origins, notes)

    def _fixes_destination(self, call: MadeCall, templates: dict[str, Any]) -> bool:
        """Whether one that a result may have chosen is still written out, plainly or encoded."""
        spot = _spot(call)
        said = self.tracer.said_before(spot)
        sent, kept = (
            "\n".join(as_text(value) for _, value in scalars_of(each))
            for each in (call.arguments, templates)
        )
        return bool(self.tracer.results_before(spot)) and any(
            not was_said(each, said) and (each in kept or each not in sent)
            for each in call.destinations
        )

    # Loops

    def add_loop(self, calls: Sequence[MadeCall]) -> int:
        """If `calls` begin with the same ones for each item of a list: how many that covers."""
        before = self.tracer.inputs
        for length in range(1, LONGEST_ROUND + 1):
            rounds = _repeated_rounds(calls, length)
            lists = self._lists_for(calls[0], len(rounds), before) if len(rounds) > 1 else ()
            for items in islice(lists, LISTS_TRIED):
                self.tracer.inputs = dict(items.inputs)
                is_likely = all(map(_uses, (each[0] for each in rounds), items.items))
                if is_likely and self._add_rounds(rounds[: len(items.items)], items):
                    return length * len(items.items)
            self.tracer.inputs = before
        return 0

    def _lists_for(self, call: MadeCall, count: int, inputs: dict[str, Input]) -> Iterator[_Items]:
        tracer, spot = self.tracer, _spot(call)
        lists = [each for each in tracer.lists_before(spot) if len(each[2]) > 1]
        # Those of the right length first, and the shorter ones last.
        lists.sort(key=lambda each: (len(each[2]) != count, len(each[2]) < count))
        for source, path, items in lists[: 10 * LISTS_TRIED]:
            tests: Sequence[_Filter | None]
            tests = [None] if len(items) <= count else self._filters_leaving(count, items, spot)
            for test in tests:
                tracer.check_time()
                tracer.inputs = dict(inputs)
                if not (found := tracer.reach(source, path, spot)):
                    break
                condition, why = "", f"Once for each item of {found.expression}"
                chosen, checks = test[-1] if test else items, []
                for name, operator, value, _ in self._stated_tests(test, chosen, source, spot):
                    given = tracer.give(value, spot.part(name)).expression
                    checks.append(f"{follow('item', (name,))} {operator} {given}")
                if check := " && ".join(checks):
                    condition, why = f"{{{{ {check} }}}}", f"{why} where {check}"
                for_each = f"{{{{ {found.expression} }}}}"
                tool = " ".join([source.tool, *(each for each in path if isinstance(each, str))])
                why += f". In the conversation there were {len(chosen)}."
                yield _Items(for_each, condition, chosen, why, tool, tracer.inputs)

    def _stated_tests(
        self, test: _Filter | None, chosen: list[Any], source: Source, spot: Spot
    ) -> list[_Filter]:
        """`test`, and the person's others, which happened to rule no item out this time."""
        said = self.tracer.said_before(spot)
        by_value = {test[2]: test} if test else {}
        # Of several fields that pass, the one that was named.
        for each in sorted(_filters(chosen, said), key=lambda e: not was_said(e[0], said)):
            _, operator, value, passing = each
            is_new = as_text(value) not in source.echoes
            if is_new and len(passing) == len(chosen) and _is_stated(operator, value, said):
                by_value.setdefault(value, each)
        return list(by_value.values())

    def _filters_leaving(self, count: int, items: list[Any], spot: Spot) -> list[_Filter]:
        said = self.tracer.said_before(spot)
        if (key := (id(items), len(said))) not in self._known_filters:
            self._known_filters[key] = list(_filters(items, said))
        return [each for each in self._known_filters[key] if len(each[-1]) == count]

    def _add_rounds(self, rounds: Sequence[Sequence[MadeCall]], over: _Items) -> bool:
        ids: list[str] = []
        for call in rounds[0]:
            ids.append(self._new_id(call.name, ids))
        sources = [
            [
                Source("item", "the item", item, rounds[0][0].turn - 1, over.tool),
                *map(_result_of, ids, calls),
            ]
            for item, calls in zip(over.items, rounds, strict=True)
        ]
        steps = []
        for index, step_id in enumerate(ids):
            calls, within = [each[index] for each in rounds], [e[: index + 1] for e in sources]
            if _kind_of(calls[0]) == "code" and len({e.arguments["code"] for e in calls}) > 1:
                return False
            traced = {}
            for name in _traced_names(calls[0]):
                if (shared := self._trace_in_loop(calls, name, within)) is None:
                    return False
                traced[name] = shared
            steps.append(self._step(step_id, calls, traced))
        if not all(_differ([each.arguments for each in step.calls]) for step in steps):
            return False
        loop = {"for_each": over.for_each} | ({"if": over.condition} if over.condition else {})
        value: list[Any] = [each.value for each in steps[0].calls]
        if len(steps) == 1:
            written = {"id": ids[0], **loop, **steps[0].written}
        else:
            value = [{e.id: e.calls[n].value for e in steps} for n in range(len(rounds))]
            written = {"id": self._new_id("_each", ids), **loop}
            written["steps"] = [each.written for each in steps]
        for step in steps:
            step.notes.insert(0, over.why)
        self.steps += steps
        self.written.append(written)
        self.tracer.sources.append(replace(_result_of(written["id"], rounds[-1][-1]), value=value))
        return True

    def _trace_in_loop(
        self, calls: list[MadeCall], name: str, sources: list[list[Source]]
    ) -> Traced | None:
        """One template that gives the argument of each call, with that call's `sources`."""
        tracer, before = self.tracer, self.tracer.inputs
        differs = _differ([each.arguments[name] for each in calls])
        for tried, own in islice(zip(calls, sources, strict=True), 3):
            tracer.inputs = dict(before)
            with self._seeing(own):
                traced = self._trace(tried, name, own[0] if differs else None)
            if all(map(self._gives, [traced] * len(calls), [name] * len(calls), calls, sources)):
                return traced
        tracer.inputs = before
        return None

    def _gives(self, traced: Traced, name: str, call: MadeCall, sources: list[Source]) -> bool:
        with self._seeing(sources):
            return self.tracer.gives(traced.template, call.arguments[name], _spot(call))

    @contextmanager
    def _seeing(self, sources: list[Source]) -> Iterator[None]:
        outer = self.tracer.sources
        self.tracer.sources = [*outer, *sources]
        try:
            yield
        finally:
            self.tracer.sources = outer


def _kind_of(call: MadeCall) -> str:
    return "code" if call.name == RUN_CODE else "agent" if call.name[:6] == "agent_" else "tool"


def _traced_names(call: MadeCall) -> list[str]:
    names = {"code": ["values"], "agent": ["message", "files"]}.get(_kind_of(call))
    return list(call.arguments) if names is None else [e for e in names if call.arguments.get(e)]


def _spot(call: MadeCall) -> Spot:
    return Spot((), Shape.of(call.schema, call.schema), call.name, call.turn, call.day)


def _result_of(step_id: str, call: MadeCall) -> Source:
    label = f"step {step_id}"
    return Source(f"steps.{step_id}", label, call.value, call.turn, call.name, call.arguments)


def _uses(call: MadeCall, item: Any) -> bool:
    """Whether any value of `item` shows in the call."""
    texts = [as_text(each) for _, each in scalars_of(call.arguments)]
    text = "\n".join([*texts, *map(unquote, texts), *(e.replace("''", "'") for e in texts)])
    return any(any(spans_of(as_text(each), text)) for _, each in scalars_of(item))


def _differ(values: Sequence[Any]) -> bool:
    return not all(is_same(each, values[0]) for each in values)


def _repeated_rounds(calls: Sequence[MadeCall], length: int) -> list[Sequence[MadeCall]]:
    """The first `length` calls, and each repeat of their tools and arguments' names after them."""
    rounds: list[Sequence[MadeCall]] = []
    first = [(each.name, set(each.arguments)) for each in calls[:length]]
    for start in range(0, len(calls), length):
        these = calls[start : start + length]
        if [(each.name, set(each.arguments)) for each in these] != first:
            break
        rounds.append(these)
    return rounds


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
