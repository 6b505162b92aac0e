"""What a conversation's values can have come from: the person's words, and results."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Any

from core.json_values import as_text
from core.schemas.shapes import Shape
from workflows.references import Place

# Deeper parts of a result are still seen as its text, but get no reference.
DEEPEST_PATH = 12
PLACES_IN_A_COLUMN = 5
LISTS_IN_A_RESULT = 30
# A text with this many words is prose, and no name or address.
PROSE_WORDS = 4

ADDRESS = re.compile(
    r"""https?://[^\s<>"'`]*[^\s<>"'`.,;:!?)\]}]|(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+"""
)
_PHRASE = re.compile(
    r"""["“]([^"”\n]{2,200})["”]|([#@][\w-]{2,})|([\w.-]*\d[\w-]*)"""
    r"|(?<=[\w,:] )([A-Z][\w&-]+(?: [A-Z][\w&-]+)*)"
)
_NUMBER = re.compile(r"(?<![\w.,-])-?\d{1,3}(?:(?:,\d{3}){1,5}|\d{0,15})(?:\.\d+)?(?![.,-]?\w)")

# Keys and positions. None stands where text is read as JSON.
Path = tuple[str | int | None, ...]


def words_in(*names: object) -> set[str]:
    """The words of names such as `dealIds` or `deal_id`, in lower case and in the singular."""
    text = " ".join(each for each in names if isinstance(each, str))
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)
    return {re.sub(r"(?<=[^s])s$", "", re.sub("ies$", "y", each.lower())) for each in words}


def is_distinct(value: Any) -> bool:
    """Whether two values that are both this one are hardly so by chance."""
    text = as_text(value)
    if re.fullmatch(r"-?[\d.]+", text):
        is_year = re.fullmatch(r"20\d\d", text)
        return len(text.replace(".", "").strip("-0")) >= 4 and not is_year
    if isinstance(value, str):
        return len(text) >= 4 and not re.fullmatch("[a-z_]+|[A-Z_]+", text)
    return len(text) >= 12


def is_prose(text: str) -> bool:
    return len(re.findall(r"(?<!\S)[^\W\d_]+[.,:!?]?(?!\S)", text)) >= PROSE_WORDS


def without_path(address: str) -> str:
    """A URL without its path. A mail address stays whole."""
    return re.sub(r"(://[^/?#]*).*", r"\1", address)


def is_same(one: Any, other: Any) -> bool:
    """Equal as JSON, where 1 is not true."""
    return bool(one == other) and len({json.dumps(e, sort_keys=True) for e in (one, other)}) == 1


def spans_of(part: str, text: str) -> Iterator[tuple[int, int]]:
    """Where `part` stands whole in `text`: not within a word, a number or a date."""
    start = text.find(part) if part else -1
    while start >= 0:
        end = start + len(part)
        before, after = text[max(start - 2, 0) : start + 1], text[end - 1 : end + 2]
        if not (re.search(r"(\w\w|\d[.,:-]\d)$", before) or re.match(r"\w\w|\d[.,:-]\d", after)):
            yield start, end
        start = text.find(part, start + 1)


def words_around(text: str, start: int, end: int) -> set[str]:
    before = re.findall("[A-Za-z]+", text[max(start - 30, 0) : start])[-1:]
    return words_in(*before, *re.findall(r"^ ([A-Za-z]+)", text[end : end + 30]))


def parse_json(text: str) -> Any:
    """The object or list that `text` is, or None."""
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return None


def parts_of(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """A value and all that is in it, also in JSON that came as text."""
    yield path, value
    if len(path) < DEEPEST_PATH:
        if isinstance(value, dict | list):
            for step, child in value.items() if isinstance(value, dict) else enumerate(value):
                yield from parts_of(child, (*path, step))
        elif isinstance(value, str) and (inner := parse_json(value)):
            yield from parts_of(inner, (*path, None))


def scalars_of(value: Any) -> Iterator[tuple[Path, str | int | float]]:
    return (each for each in parts_of(value) if type(each[1]) in (str, int, float))


def value_at(value: Any, path: Path) -> Any:
    for step in path:
        value = json.loads(value) if step is None else value[step]
    return value


@dataclass(frozen=True)
class Said:
    """A person's message, or their answer to a question."""

    turn: int
    text: str
    fields: Mapping[str, Any] = field(default_factory=dict)  # of a form that they filled in
    files: Sequence[Mapping[str, Any]] = ()  # as `describe_artifact` gives them

    @cached_property
    def phrases(self) -> list[str]:
        """The parts that look like values: quotations, names, addresses and codes."""
        named = ("".join(groups) for groups in _PHRASE.findall(ADDRESS.sub(" , ", self.text)))
        return [each for each in (*ADDRESS.findall(self.text), *named) if is_distinct(each)]

    @cached_property
    def numbers(self) -> dict[float, set[str]]:
        """Each number, with the words next to it."""
        found: dict[float, set[str]] = defaultdict(set)
        for match in _NUMBER.finditer(self.text):
            digits = match[0].replace(",", "")
            number = float(digits) if "." in digits else int(digits)
            found[number] |= words_around(self.text, *match.span())
        return dict(found)

    @cached_property
    def _lower(self) -> str:
        return self.text.lower()

    def has(self, value: Any) -> bool:
        if isinstance(value, str):
            return bool(re.search(r"\w", value)) and any(spans_of(value.lower(), self._lower))
        return type(value) in (int, float) and value in self.numbers


def was_said(value: Any, said: Sequence[Said]) -> bool:
    return any(each.has(value) for each in said)


@dataclass(eq=False)
class Source:
    """A call's result, or a loop's item."""

    root: str  # the expression that gives it. Empty if its call is no step.
    label: str
    value: Any
    turn: int
    tool: str = ""
    arguments: Any = None  # of its call, which it may only be repeating

    @cached_property
    def scalars(self) -> Mapping[str, list[Path]]:
        """The paths of its texts and numbers, by their text. Of a column, the first few."""
        found, counts = defaultdict(list), Counter[Any]()
        for path, each in scalars_of(self.value):
            column = (text := as_text(each), *(step for step in path if not isinstance(step, int)))
            counts[column] += 1
            if counts[column] <= PLACES_IN_A_COLUMN:
                found[text].append(path)
        return dict(found)

    @cached_property
    def containers(self) -> list[tuple[Path, Any]]:
        return [each for each in parts_of(self.value) if isinstance(each[1], dict | list)]

    @cached_property
    def lists(self) -> list[tuple[Path, list[Any]]]:
        """The outermost ones."""
        found = (each for each in self.containers if isinstance(each[1], list))
        return sorted(found, key=lambda each: len(each[0]))[:LISTS_IN_A_RESULT]

    @cached_property
    def sentences(self) -> list[str]:
        return [each for each in self.scalars if " " in each]

    @cached_property
    def echoes(self) -> set[str]:
        return {as_text(each) for _, each in scalars_of(self.arguments)}

    @cached_property
    def text(self) -> str:
        return f"{as_text(self.value)}\n{' '.join(self.scalars)}".lower()

    @cached_property
    def _by_first_word(self) -> Mapping[str, list[str]]:
        found = defaultdict(list)
        for text in self.scalars:
            if word := re.search(r"\w+", text):
                found[word[0]].append(text)
        return dict(found)

    def paths_of(self, value: Any) -> list[Path]:
        if isinstance(value, dict | list):
            return [
                path for path, each in self.containers if each == value and is_same(each, value)
            ]
        return self.scalars.get(as_text(value), [])

    def scalars_within(self, text: str) -> Iterable[str]:
        words = dict.fromkeys(re.findall(r"\w+", text))
        return (e for word in words for e in self._by_first_word.get(word, ()) if e in text)

    def mentions(self, text: str) -> bool:
        return any(spans_of(text.lower(), self.text))


@dataclass(frozen=True)
class Spot:
    """Where a value stands in a call."""

    place: Place
    shape: Shape
    tool: str
    turn: int
    day: date
    # A loop's item, if the value differs from one item to the next.
    item: Source | None = None

    @property
    def name(self) -> str:
        return next((each for each in reversed(self.place) if isinstance(each, str)), "value")

    def child(self, step: str | int) -> "Spot":
        return replace(self, place=(*self.place, step), shape=self.shape.member(step))

    def part(self, name: str) -> "Spot":
        """For a value within this one's text."""
        return replace(self, place=(*self.place, name), shape=Shape.of({}, {}))
