"""A workflow's definition from the calls of a conversation. No model and no database is asked.

Run on the same day with the same inputs and results, it makes the same calls in the same order.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import islice
from typing import Any
from urllib.parse import unquote

from core.json_values import as_text
from core.schemas.shapes import Shape
from workflows.definition import RESOURCE, RUN_CODE, resource_kind
from workflows.from_chat.dates import ISO_DATE
from workflows.from_chat.finder import Finder
from workflows.from_chat.inputs import Input
from workflows.from_chat.loop_lists import LISTS_TRIED, LoopList, LoopLists
from workflows.from_chat.origins import Explained, Origin, explain_value, fixed
from workflows.from_chat.sources import (
    Said,
    Source,
    Spot,
    is_same,
    scalars_of,
    spans_of,
    was_said,
    words_in,
)
from workflows.references import references_in

# How many different calls a loop may repeat.
LONGEST_ROUND = 5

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
    finder = Finder(said, files or {}, names)
    kept = []
    for call in calls:
        if call.obstacle or call.id in left_out:
            label = f"“{call.title}”"
            finder.sources.append(
                Source("", label, call.value, call.turn, call.name, call.arguments)
            )
        else:
            kept.append(call)
    planner = _Planner(finder)
    while kept:
        count = planner.add_loop(kept) or planner.add_step(kept[0])
        kept = kept[count:]
    read = {path[:2] for each in references_in(planner.written) for path in each.expression.reads}
    inputs = [each for name, each in finder.inputs.items() if ("inputs", name) in read]
    return Plan(planner.steps, inputs, planner.written)


class _Planner:
    def __init__(self, finder: Finder) -> None:
        self.finder = finder
        self.lists = LoopLists(finder)
        self.steps: list[PlannedStep] = []
        self.written: list[dict[str, Any]] = []

    def add_step(self, call: MadeCall) -> int:
        explained = {name: self._explain(call, name) for name in _explained_names(call)}
        step = self._step(self._new_id(call.name), [call], explained)
        self.steps.append(step)
        self.written.append(step.written)
        self.finder.sources.append(_result_of(step.id, call))
        return 1

    def _explain(self, call: MadeCall, name: str, item: Source | None = None) -> Explained:
        value, spot = call.arguments[name], replace(_spot(call).child(name), item=item)
        if name == RESOURCE and resource_kind(call.name):
            return fixed(value, spot)
        if name in ("values", "files") and _kind_of(call) != "tool" and value:
            # These hold templates, and cannot be one.
            steps = list(value) if isinstance(value, dict) else range(len(value))
            each = [explain_value(self.finder, value[step], spot.child(step)) for step in steps]
            templates = [one.template for one in each]
            template = templates if name == "files" else dict(zip(value, templates, strict=True))
            return Explained(template, [origin for one in each for origin in one.origins])
        return explain_value(self.finder, value, spot)

    def _new_id(self, tool: str, taken: Collection[str] = ()) -> str:
        own = "script" if tool == RUN_CODE else tool.partition("_")[2]
        stem = re.sub(r"^[^A-Za-z]+", "", re.sub(r"\W", "_", own, flags=re.ASCII))[:34] or "step"
        used = {each.id for each in self.steps} | {each["id"] for each in self.written} | {*taken}
        ids = (stem, *(f"{stem}_{n}" for n in range(2, len(used) + 2)))
        return next(each for each in ids if each.lower() not in map(str.lower, used))

    def _step(
        self, step_id: str, calls: list[MadeCall], explained: dict[str, Explained]
    ) -> PlannedStep:
        call, notes = calls[0], []
        templates = {name: each.template for name, each in explained.items()}
        origins = [origin for each in explained.values() for origin in each.origins]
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
                copied = self.finder.copied_in(code, _spot(call))
                copied += self.finder.outside_addresses(code, _spot(call))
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
        said = self.finder.said_before(spot)
        sent, kept = (
            "\n".join(as_text(value) for _, value in scalars_of(each))
            for each in (call.arguments, templates)
        )
        return bool(self.finder.results_before(spot)) and any(
            not was_said(each, said) and (each in kept or each not in sent)
            for each in call.destinations
        )

    # Loops

    def add_loop(self, calls: Sequence[MadeCall]) -> int:
        """If `calls` begin with the same ones for each item of a list: how many that covers."""
        before, spot = self.finder.inputs, _spot(calls[0])
        for length in range(1, LONGEST_ROUND + 1):
            rounds = _repeated_rounds(calls, length)
            lists = self.lists.find(spot, len(rounds), before) if len(rounds) > 1 else ()
            for items in islice(lists, LISTS_TRIED):
                self.finder.inputs = dict(items.inputs)
                is_likely = all(map(_uses, (each[0] for each in rounds), items.items))
                if is_likely and self._add_rounds(rounds[: len(items.items)], items):
                    return length * len(items.items)
            self.finder.inputs = before
        return 0

    def _add_rounds(self, rounds: Sequence[Sequence[MadeCall]], over: LoopList) -> bool:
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
            explained = {}
            for name in _explained_names(calls[0]):
                if (shared := self._explain_in_loop(calls, name, within)) is None:
                    return False
                explained[name] = shared
            steps.append(self._step(step_id, calls, explained))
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
        self.finder.sources.append(replace(_result_of(written["id"], rounds[-1][-1]), value=value))
        return True

    def _explain_in_loop(
        self, calls: list[MadeCall], name: str, sources: list[list[Source]]
    ) -> Explained | None:
        """One template that gives the argument of each call, with that call's `sources`."""
        finder, before = self.finder, self.finder.inputs
        differs = _differ([each.arguments[name] for each in calls])
        for tried, own in islice(zip(calls, sources, strict=True), 3):
            finder.inputs = dict(before)
            with self._seeing(own):
                explained = self._explain(tried, name, own[0] if differs else None)
            if all(map(self._gives, [explained] * len(calls), [name] * len(calls), calls, sources)):
                return explained
        finder.inputs = before
        return None

    def _gives(
        self, explained: Explained, name: str, call: MadeCall, sources: list[Source]
    ) -> bool:
        with self._seeing(sources):
            return self.finder.gives(explained.template, call.arguments[name], _spot(call))

    @contextmanager
    def _seeing(self, sources: list[Source]) -> Iterator[None]:
        outer = self.finder.sources
        self.finder.sources = [*outer, *sources]
        try:
            yield
        finally:
            self.finder.sources = outer


def _kind_of(call: MadeCall) -> str:
    return "code" if call.name == RUN_CODE else "agent" if call.name[:6] == "agent_" else "tool"


def _explained_names(call: MadeCall) -> list[str]:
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
