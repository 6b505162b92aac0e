"""Finding the expression for a whole value: an input, or a reference to a result."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, cast

from core.errors import Refused
from core.json_values import as_text
from tools.artifacts import is_file_object
from workflows.from_chat.dates import ISO_DATE, is_time, month_or_year, relative_date
from workflows.from_chat.inputs import ASKED, SECRET, SECRET_NAME, Input, add_input, new_input
from workflows.from_chat.sources import (
    ADDRESS,
    Path,
    Said,
    Source,
    Spot,
    is_distinct,
    is_prose,
    is_same,
    scalars_of,
    spans_of,
    value_at,
    was_said,
    without_path,
    words_in,
)
from workflows.from_chat.templates import Found, follow, literal
from workflows.functions import items_with, pretending_today, word_after
from workflows.references import expand
from workflows.values import BadReference

MAX_SECONDS = 20

FROM_THE_PERSON = "You gave it."

_ID_WORDS = {"id", "ids", "uuid", "key", "number", "phone", "account", "channel", "to", "recipient"}
_POSITIONS = {"first": 0, "top": 0, "second": 1, "third": 2, "last": -1}
_POSITION = re.compile(
    rf"(?i)\bthe ({'|'.join(_POSITIONS)}) (?!\d|(?:day|week|month|quarter|year|hour|of)s?\b)"
)


@dataclass
class Finder:
    """It adds to `inputs` as it goes, so whoever drops what it found puts those back."""

    said: Sequence[Said]
    files: Mapping[str, Mapping[str, Any]]  # the conversation's, by id
    # The texts that are whole arguments somewhere, with their names.
    names: Mapping[str, str]
    sources: list[Source] = field(default_factory=list)
    inputs: dict[str, Input] = field(default_factory=dict)
    began: float = field(default_factory=time.thread_time)

    def check_time(self) -> None:
        if time.thread_time() - self.began > MAX_SECONDS:
            raise Refused("This conversation is too large to be saved as a workflow.")

    def gives(self, template: Any, value: Any, spot: Spot) -> bool:
        try:
            return is_same(self.evaluate(template, spot.day), value)
        except BadReference:
            return False

    def evaluate(self, template: Any, day: date) -> Any:
        """As a run on `day` would, with the conversation's results. Raises `BadReference`."""
        data: dict[str, Any] = {"steps": {}}
        data["inputs"] = {name: each.value for name, each in self.inputs.items()}
        for source in self.sources:
            root, _, name = source.root.partition(".")
            (data[root] if name else data)[name or root] = source.value
        with pretending_today(day):
            return expand(template, data, lambda *_: False)

    def said_before(self, spot: Spot) -> list[Said]:
        return [each for each in self.said if each.turn < spot.turn]

    def results_before(self, spot: Spot) -> list[Source]:
        """What the model had seen, the latest first."""
        return [each for each in reversed(self.sources) if each.turn < spot.turn]

    def lists_before(self, spot: Spot) -> Iterator[tuple[Source, Path, list[Any]]]:
        for source in (each for each in self.results_before(spot) if each.root):
            yield from ((source, path, items) for path, items in source.lists)

    def copied_in(self, text: str, spot: Spot) -> list[str]:
        """The values of earlier results that stand in `text`."""
        return [
            each
            for source in self.results_before(spot)
            for each in source.scalars_within(text)
            if is_distinct(each) and each not in source.echoes and any(spans_of(each, text))
        ]

    def outside_addresses(self, text: str, spot: Spot) -> list[str]:
        """Those that the person did not give, and that a result may have put there."""
        if not self.results_before(spot):
            return []
        said = self.said_before(spot)
        return [e for e in ADDRESS.findall(text) if not was_said(without_path(e), said)]

    # Whole values

    def find(self, value: Any, spot: Spot) -> Found | None:
        self.check_time()
        if value is None or value in ("", [], {}):
            return None
        if spot.item and (paths := spot.item.paths_of(value)):
            path = max(paths, key=lambda each: len(words_in(*each) & words_in(spot.name)))
            return _typed(_reference(spot.item, follow("item", path)), spot.item, path, value)
        if is_file_object(value) and value["id"] in self.files:
            return self.from_results(value, spot) or self.ask_for_file(value["id"], spot, "")
        if found := self._from_person(value, spot):
            return found
        if isinstance(value, bool) or spot.shape.choices():
            return None
        if is_same(value, spot.shape.keywords.get("default")):
            return None
        if found := month_or_year(spot.name, value, spot.day, self.said_before(spot)):
            return found
        # Much is dated today, so only a field of the same name counts for more than the calendar.
        is_date = isinstance(value, str) and ISO_DATE.fullmatch(value)
        is_relative = is_date and relative_date(value, spot.day, self.said_before(spot))
        found = self.from_results(value, spot, by_name=bool(is_relative))
        if found or isinstance(value, dict | list) or is_date:
            return found
        return self.from_prose(value, spot) or self._from_outside(value, spot)

    def _from_person(self, value: Any, spot: Spot) -> Found | None:
        said = self.said_before(spot)
        if any(is_same(each.fields.get(spot.name), value) for each in said):
            return self.give(value, spot)
        if isinstance(value, list) and all(isinstance(each, str) for each in value):
            is_theirs = all(was_said(each, said) for each in value)
            return self.give(value, spot) if is_theirs else None
        if not (having := [each for each in said if each.has(value)]):
            return None
        if any(value == file["name"] for each in said for file in each.files):
            return None
        if not is_distinct(value) and not spot.shape.choices():
            # The 3 of "top 3" is not the id of deal 3.
            around = {w for each in having for w in each.numbers.get(value, ())}
            rivals = self.places_of(value, spot, words_in(spot.name))
            is_new = any(as_text(value) not in source.echoes for source, _ in rivals)
            if is_new and not around & words_in(spot.name) and not isinstance(value, str):
                return None
        return self.give(value, spot)

    def places_of(self, value: Any, spot: Spot, words: set[str]) -> list[tuple[Source, Path]]:
        """Those that hold `value` under a name that agrees with `words`."""
        return [
            (source, path)
            for source in self.results_before(spot)
            for path in source.paths_of(value)
            if _agrees(words, spot.tool, source, path)
        ]

    def from_results(
        self, value: Any, spot: Spot, words: set[str] | None = None, *, by_name: bool = False
    ) -> Found | None:
        """A reference to `value`, if one can be trusted to give what is meant in later runs."""
        places = self.places_of(value, spot, words_in(spot.name) if words is None else words)
        if is_distinct(value) and not by_name:
            every = [(s, path) for s in self.results_before(spot) for path in s.paths_of(value)]
            # Only an echo may stand in for a field of the right name.
            tier = places or every
            places = tier[:20] + [each for each in every if as_text(value) in each[0].echoes]
        else:
            tier = places
        text = as_text(value)
        rivals = [(source, path) for source, path in tier if text not in source.echoes]
        if len(rivals) > 1 and not is_distinct(value):
            places = [each for each in places if text in each[0].echoes]
        # An item's own field before another's, and a result before the echo of an argument.
        ordered = sorted(places[:40], key=lambda e: (e[0].root != "item", text in e[0].echoes))
        for source, path in ordered:
            if source.root and (found := self.reach(source, path, spot)):
                others = [
                    follow(each.root, at)
                    for each, at in rivals
                    if each.root and (each, at) != (source, path) and source.root != "item"
                ]
                if others and (source, path) in rivals:
                    also = f"The same value was in {others[0]}: check which is meant."
                    found = found.doubted(also)
                return _typed(found, source, path, value)
        return None

    def reach(self, source: Source, path: Path, spot: Spot) -> Found | None:
        """A reference to what is at `path`, if something says how each list's item is chosen."""
        found, before = _reference(source, source.root), dict(self.inputs)
        for depth, step in enumerate(path):
            is_column = isinstance(path[depth - 1], int) if depth else source.root == "item"
            if not isinstance(step, int) or is_column:
                found = replace(found, expression=follow(found.expression, (step,)))
            elif chosen := self._choose(found, source, path[: depth + 1], spot):
                found = chosen
            else:
                self.inputs = before
                return None
        return found

    def _choose(self, of: Found, source: Source, path: Path, spot: Spot) -> Found | None:
        """The item at `path`, from the list that `of` gives."""
        said, item = self.said_before(spot), value_at(source.value, path)
        items, index = value_at(source.value, path[:-1]), cast(int, path[-1])
        fields = item.items() if isinstance(item, dict) else ()
        named = [name for name, value in fields if _names_only(value, name, items, said)]
        if len(items) == 1 and not any(_POSITION.search(each.text) for each in said):
            # The only deal may have been taken as "the won one", unless the list was of those.
            texts = ((n, v) for n, v in fields if isinstance(v, str) and len(v) > 2)
            named += [n for n, v in texts if was_said(v, said) and v not in source.echoes]
        if named:
            given = self.give(item[named[0]], spot.part(named[0]))
            return replace(
                of,
                expression=f"find({of.expression}, {literal(named[0])}, {given.expression})",
                why=f"{of.why} It takes the one item with that {named[0]}.",
            )
        for word in (w.lower() for each in said for w in _POSITION.findall(each.text)):
            if _POSITIONS[word] in (index, index - len(items)):
                why = f"{of.why} It takes the {word} item, as you said: check their order."
                return Found(f"{of.expression}[{_POSITIONS[word]}]", why, is_doubtful=True)
        if len(items) == 1:
            why = f"{of.why} The list had one item, and a run fails if it has more or none."
            return replace(of.through("only"), why=why)
        return None

    def from_prose(self, value: Any, spot: Spot) -> Found | None:
        """An id or an address in a sentence, such as "Created ticket T-17"."""
        text = as_text(value)
        is_id = bool(words_in(spot.name) & _ID_WORDS)
        if not re.fullmatch(r"\S*[\d@/]\S*", text) or not (is_id or is_distinct(value)):
            return None
        for source in (each for each in self.results_before(spot) if each.root):
            for prose in (each for each in source.sentences if text in each):
                for start, _ in spans_of(text, prose):
                    label = re.search(r"[^\W\d]+[^\w\n]{1,4}\Z", prose[max(start - 40, 0) : start])
                    named = words_in(spot.name, spot.tool.partition("_")[2]) | {"id"}
                    if not label or not (is_distinct(value) or words_in(label[0]) & named):
                        continue
                    with suppress(BadReference):
                        if word_after(prose, label[0]) == text and (
                            found := self.reach(source, source.scalars[prose][0], spot)
                        ):
                            word = f"word_after({found.expression}, {literal(label[0])})"
                            found = replace(found, expression=word)
                            return found if isinstance(value, str) else found.through("to_number")
        return None

    def _from_outside(self, value: Any, spot: Spot) -> Found | None:
        """An input for a value that must not be fixed, though no reference gives it."""
        text, results = as_text(value), self.results_before(spot)
        if text in self.files:
            return self.ask_for_file(text, spot, ".id")
        if self._is_secret(value, spot) and not SECRET.search(text):
            return self.ask(value, spot, "")
        if is_time(spot.name, value, spot.day):
            return self.ask(value, spot, "The model worked this time out.")
        if is_prose(text) and not any(each.paths_of(value) for each in results):
            return None
        is_id = bool(words_in(spot.name) & _ID_WORDS)
        for source in (each for each in results if each.mentions(text)):
            if source.paths_of(value) and text in source.echoes:
                continue
            if is_id or is_distinct(value) or (isinstance(value, str) and source.paths_of(value)):
                return self.ask(value, spot, _why_unreachable(source, value))
            if self.places_of(value, spot, words_in(spot.name)):
                return self.ask(value, spot, _why_unreachable(source, value))
        return None

    # Inputs

    def secrets_in(self, text: str) -> list[str]:
        named = (e for e, name in self.names.items() if SECRET_NAME.search(name) and len(e) > 3)
        said = (each.text for each in self.said)
        shaped = ("".join(groups) for each in (text, *said) for groups in SECRET.findall(each))
        return [each for each in dict.fromkeys((*named, *shaped)) if each in text]

    def _is_secret(self, value: Any, spot: Spot) -> bool:
        return bool(SECRET_NAME.search(spot.name)) or any(
            self.secrets_in(as_text(each)) or SECRET_NAME.search(str(path[-1:] and path[-1]))
            for path, each in scalars_of(value)
        )

    def ask_for_file(self, file_id: str, spot: Spot, part: str) -> Found:
        why = f"A file, in place of {self.files[file_id]['name']}. {ASKED}"
        file = Input("file", self.files[file_id], {"type": "file"}, why, is_given=False)
        found = add_input(self.inputs, file)
        return replace(found, expression=found.expression + part, is_asked=False)

    def give(self, value: Any, spot: Spot) -> Found:
        """An input for a value of the person's."""
        why = FROM_THE_PERSON + " A date stays as it is." * bool(ISO_DATE.match(as_text(value)))
        return self._add_input(value, spot, why, is_given=True)

    def ask(self, value: Any, spot: Spot, why: str) -> Found:
        """An input without a default."""
        return self._add_input(value, spot, f"{why} {ASKED}", is_given=False)

    def _add_input(self, value: Any, spot: Spot, why: str, *, is_given: bool) -> Found:
        new = new_input(value, spot, why, is_given=is_given, is_secret=self._is_secret(value, spot))
        return add_input(self.inputs, new)


def _reference(source: Source, expression: str) -> Found:
    return Found(expression, f"From {source.label}.")


def _typed(found: Found, source: Source, path: Path, wanted: Any) -> Found:
    """Models pass the id 17 as "17", and the other way round."""
    if isinstance(value_at(source.value, path), str) == isinstance(wanted, str):
        return found
    return found.through("to_string" if isinstance(wanted, str) else "to_number")


def _agrees(words: set[str], tool: str, source: Source, path: Path) -> bool:
    """Whether a field is named as an argument is: `deal_id` and `deals[2].id`."""
    keys = [each for each in path if isinstance(each, str)]
    own_name = source.tool.partition("_")[2]
    last, around = words_in(*keys[-1:] or [own_name]), words_in(*keys, own_name)
    if words == {"id"}:
        # Everything has an id, so the tools must speak of the same thing.
        return "id" in last and bool(words_in(tool.partition("_")[2]) & around - {"get", "create"})
    return bool(words & last) and words <= around


def _names_only(value: Any, name: str, items: list[Any], said: Sequence[Said]) -> bool:
    """Whether the person named the one item that has `value` in its field `name`."""
    if not (isinstance(value, str) and len(value) > 2):
        return False
    if was_said(value, said):
        return len(items_with(items, name, value)) == 1 and (is_distinct(value) or len(items) > 1)
    # "Globex" for "Globex Shipping".
    for phrase in (e for one in said for e in one.phrases if any(spans_of(e, value))):
        if sum(any(spans_of(phrase, as_text(each))) for each in items) == 1 < len(items):
            return not is_prose(value)
    return False


def _why_unreachable(source: Source, value: Any) -> str:
    if not source.root:
        return f"It came from {source.label}, which is not a step."
    if any(isinstance(step, int) for path in source.paths_of(value) for step in path):
        return f"The model picked it from a list in {source.label}, and nothing says how."
    return f"It is in {source.label}, but no reference is sure to find it there."
