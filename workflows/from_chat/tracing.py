"""Where each value of a call came from, and the template that gives it in a workflow.

A value is one of these, in this order: the person's, and so an input; part of a result, and so a
reference; a date near the day of the call; asked for, if it came from outside by a way that cannot
be repeated; or else fixed. Whatever is in doubt says so.
"""

import json
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial
from typing import Any, NamedTuple, cast
from urllib.parse import quote, unquote

from core.errors import Refused
from core.schemas.shapes import Shape
from core.schemas.validation import schema_errors
from tools.artifacts import ID, is_file_object
from workflows.from_chat.dates import (
    ISO_DATE,
    is_time,
    relative_date,
    ways_to_write,
    with_time_of_day,
    written_times,
)
from workflows.from_chat.sources import (
    ADDRESS,
    Path,
    Said,
    Source,
    is_distinct,
    is_same,
    parse_json,
    scalars_of,
    spans_of,
    value_at,
    was_said,
    words_around,
    words_in,
)
from workflows.from_chat.templates import (
    Found,
    Parts,
    as_template,
    cut_text,
    follow,
    join_parts,
    literal,
    mapping_of,
)
from workflows.functions import items_with, pretending_today, word_after
from workflows.references import Place, expand
from workflows.values import BadReference, as_text, json_type

MAX_SECONDS = 20
# A text with this many words is prose, and no name or address.
PROSE_WORDS = 4


ASKED = "Each run must be given it."
FROM_THE_PERSON = "You gave it."
FIXED = "The same each time."
COMPOSED = "The model wrote this. It stays the same each time, whatever the results are."
PARTLY_COMPOSED = "The model wrote the rest, which stays the same each time."

SECRET = re.compile(
    r"\b((?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|sk[-_]|AKIA|eyJ)[\w.-]{12,})"
    r"|\bBearer ([\w.~+/=-]{8,})|://[^/:@\s]*:([^/\s]+)@"
    r"|(?i:[?&][\w-]*(?:key|(?<!page)(?<!page_)token|secret|sig|signature)=)([^&#\s\"']{8,})"
    r"""|(?i:(?:password|passphrase|secret|api[ _-]?key)["']?(?: is:? | ?[:=] ?))["']?"""
    r"""([^\s"']{3,}[^\s"'.,;])"""
)
_SECRET_NAME = re.compile(
    r"(?i)passw|passphrase|secret$|(api|private|secret).?key$|credential|authorization|cookie"
    r"|^(access|auth|api|bearer|refresh|bot)?.?token$"
)
_ID_WORDS = {"id", "ids", "uuid", "key", "number", "phone", "account", "channel", "to", "recipient"}
_VAGUE_NAMES = {"id", "name", "key", "value", "text", "q"}
_POSITIONS = {"first": 0, "top": 0, "second": 1, "third": 2, "last": -1}
_POSITION = re.compile(
    rf"(?i)\bthe ({'|'.join(_POSITIONS)}) (?!\d|(?:day|week|month|quarter|year|hour|of)s?\b)"
)
_SQL = re.compile(r"(?is)\s*(select\b.*\bfrom|insert into|update\b.*\bset|delete from|with\b.* as)")
_SQL_TOKEN = re.compile(r"'(?:[^']|'')*'|(?<![\w.])\d+(?:\.\d+)?(?![\w.])")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"(?:\s*:)?|-?\d[\d.eE+-]*')


@dataclass(frozen=True)
class Input:
    name: str
    value: Any  # as it was in the conversation
    schema: dict[str, Any]
    why: str
    is_given: bool  # by the person, so that it can be the default unasked
    is_secret: bool = False

    @property
    def can_have_default(self) -> bool:
        return not (self.is_secret or self.schema.get("type") == "file")


class Origin(NamedTuple):
    """For the person: where the value at `place` comes from."""

    place: Place
    template: Any
    why: str
    is_doubtful: bool = False
    is_asked: bool = False
    holds_outside_address: bool = False


class Traced(NamedTuple):
    template: Any
    origins: list[Origin]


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


# A part of a text, by its start and end, and what looks for its expression.
Candidate = tuple[int, int, Callable[[], Found | None]]


@dataclass
class Tracer:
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

    def trace(self, value: Any, spot: Spot) -> Traced:
        """The template for `value`. With this conversation's data, it gives exactly `value`."""
        before = dict(self.inputs)
        traced = self._trace(value, spot)
        if self.gives(traced.template, value, spot):
            return traced
        self.inputs = before
        return _whole(spot, self.ask(value, spot, "No reference gives exactly this."))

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

    def _trace(self, value: Any, spot: Spot) -> Traced:
        if found := self._find(value, spot):
            return _whole(spot, found)
        if isinstance(value, dict | list):
            return self._trace_container(value, spot)
        if isinstance(value, str) and not spot.shape.choices():
            return self._trace_text(value, spot)
        traced, results = fixed(value, spot), self.results_before(spot)
        is_number = type(value) in (int, float)
        alike = [each for each, _ in self._places_of(value, spot, words_in(spot.name))]
        if alike := alike or [each for each in results if is_number and each.paths_of(value)]:
            why = f"{FIXED} It was also in {alike[0].label}, which may be chance."
        elif is_number and is_distinct(value) and results:
            why = "The model worked this out. It stays the same each time."
        else:
            return traced
        return Traced(traced.template, [Origin(spot.place, traced.template, why, is_doubtful=True)])

    def said_before(self, spot: Spot) -> list[Said]:
        return [each for each in self.said if each.turn < spot.turn]

    def results_before(self, spot: Spot) -> list[Source]:
        """What the model had seen, the latest first."""
        return [each for each in reversed(self.sources) if each.turn < spot.turn]

    # Whole values

    def _find(self, value: Any, spot: Spot) -> Found | None:
        self.check_time()
        if value is None or value in ("", [], {}):
            return None
        if spot.item and (paths := spot.item.paths_of(value)):
            path = max(paths, key=lambda each: len(words_in(*each) & words_in(spot.name)))
            return _typed(_reference(spot.item, follow("item", path)), spot.item, path, value)
        if is_file_object(value) and value["id"] in self.files:
            return self._from_results(value, spot) or self._file(value["id"], spot, "")
        if found := self._from_person(value, spot):
            return found
        if isinstance(value, bool) or spot.shape.choices():
            return None
        if is_same(value, spot.shape.keywords.get("default")):
            return None
        # Much is dated today, so only a field of the same name counts for more than the calendar.
        is_date = isinstance(value, str) and ISO_DATE.fullmatch(value)
        is_relative = is_date and relative_date(value, spot.day, self.said_before(spot))
        found = self._from_results(value, spot, by_name=bool(is_relative))
        if found or isinstance(value, dict | list) or is_date:
            return found
        return self._from_prose(value, spot) or self._from_outside(value, spot)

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
            rivals = self._places_of(value, spot, words_in(spot.name))
            is_new = any(as_text(value) not in source.echoes for source, _ in rivals)
            if is_new and not around & words_in(spot.name) and not isinstance(value, str):
                return None
        return self.give(value, spot)

    def _places_of(self, value: Any, spot: Spot, words: set[str]) -> list[tuple[Source, Path]]:
        """Those that hold `value` under a name that agrees with `words`."""
        return [
            (source, path)
            for source in self.results_before(spot)
            for path in source.paths_of(value)
            if _agrees(words, spot.tool, source, path)
        ]

    def _from_results(
        self, value: Any, spot: Spot, words: set[str] | None = None, *, by_name: bool = False
    ) -> Found | None:
        """A reference to `value`, if one can be trusted to give what is meant in later runs."""
        places = self._places_of(value, spot, words_in(spot.name) if words is None else words)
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

    def _from_prose(self, value: Any, spot: Spot) -> Found | None:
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
            return self._file(text, spot, ".id")
        if self._is_secret(value, spot) and not SECRET.search(text):
            return self.ask(value, spot, "")
        if is_time(spot.name, value, spot.day):
            return self.ask(value, spot, "The model worked this time out.")
        if _is_prose(text) and not any(each.paths_of(value) for each in results):
            return None
        is_id = bool(words_in(spot.name) & _ID_WORDS)
        for source in (each for each in results if each.mentions(text)):
            if source.paths_of(value) and text in source.echoes:
                continue
            if is_id or is_distinct(value) or (isinstance(value, str) and source.paths_of(value)):
                return self.ask(value, spot, _why_unreachable(source, value))
            if self._places_of(value, spot, words_in(spot.name)):
                return self.ask(value, spot, _why_unreachable(source, value))
        return None

    # Lists and objects

    def _trace_container(self, value: Any, spot: Spot) -> Traced:
        if not value:
            return fixed(value, spot)
        if isinstance(value, list) and (found := self._mapped(value, spot)):
            return _whole(spot, found)
        before, is_list = dict(self.inputs), isinstance(value, list)
        steps = range(len(value)) if is_list else list(value)
        children: list[Traced] = []
        is_picked = False
        for step in steps:
            children.append(self._trace(value[step], spot.child(step)))
            if is_picked := is_list and len(value) > 1 and any(e.is_asked for e in children[-1][1]):
                break
        origins = [origin for child in children for origin in child.origins]
        if is_picked or (not is_list and any(self._is_outside_key(key, spot) for key in value)):
            self.inputs = before
            return _whole(spot, self.ask(value, spot, "The model put it together from results."))
        templates = [child.template for child in children]
        template = templates if is_list else dict(zip(value, templates, strict=True))
        if all(each.why == FIXED for each in origins):
            origins = [Origin(spot.place, template, FIXED)]
        return Traced(template, origins)

    def _is_outside_key(self, key: str, spot: Spot) -> bool:
        is_theirs = was_said(key, self.said_before(spot))
        is_data = bool(re.search(r"[\d@]", key)) and is_distinct(key) and not is_theirs
        return is_data and any(each.paths_of(key) for each in self.results_before(spot))

    def lists_before(self, spot: Spot) -> Iterator[tuple[Source, Path, list[Any]]]:
        for source in (each for each in self.results_before(spot) if each.root):
            yield from ((source, path, items) for path, items in source.lists)

    def _mapped(self, values: list[Any], spot: Spot) -> Found | None:
        """For a list with one value, or one row, for each item of a result's list."""
        has_header = len(values) > 1 and all(isinstance(each, list) for each in values)
        for source, path, items in self.lists_before(spot):
            is_headed = has_header and len(items) == len(values) - 1
            rows = values[is_headed:]
            if len(items) != len(rows) or not (each := mapping_of(rows, items)):
                continue
            if len(rows) == 1 and not (is_headed or is_distinct(rows[0])):
                continue
            if each != literal(rows[0]) and (found := self.reach(source, path, spot)):
                mapped = f"map(&{each}, {found.expression})"
                mapped = f"[[{literal(values[0])}], {mapped}][]" if is_headed else mapped
                return replace(found, expression=mapped, why=f"{found.why} One for each item.")
        return None

    # Texts

    def _trace_text(self, text: str, spot: Spot) -> Traced:
        is_code = True
        if parse_json(text):
            parts = self._split_code(text, spot, _JSON_TOKEN, "to_json", json.loads)
        elif _SQL.match(text):
            function = "soql_literal" if "soql" in words_in(spot.tool, spot.name) else "sql_literal"
            parts = self._split_code(text, spot, _SQL_TOKEN, function, _read_sql)
        else:
            parts, is_code = self._split(text, spot), False
        found = [each for each in parts if isinstance(each, Found)]
        rest = " ".join(each for each in parts if isinstance(each, str))
        whys = list(dict.fromkeys(each.why for each in found))
        is_composed = bool(self.results_before(spot)) and not is_code and _is_prose(rest)
        copied = self.copied_in(rest, spot)
        if is_composed or copied:
            whys.append(PARTLY_COMPOSED if found else COMPOSED)
        if addresses := self.outside_addresses(rest, spot):
            whys.append(f"It holds {addresses[0]}, which you did not give.")
        template = as_template(parts)
        origin = Origin(
            spot.place,
            template,
            " ".join(whys) or FIXED,
            bool(is_composed or copied or addresses or any(each.is_doubtful for each in found)),
            any(each.is_asked for each in found),
            bool(addresses),
        )
        return Traced(template, [origin])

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
        return [e for e in ADDRESS.findall(text) if not was_said(_origin(e), said)]

    def _split_code(
        self,
        text: str,
        spot: Spot,
        tokens: re.Pattern[str],
        function: str,
        read: Callable[..., Any],
    ) -> Parts:
        """For JSON and SQL, where a value stands only in a literal, and must be escaped."""
        spans = []
        for token in (each for each in tokens.finditer(text) if not each[0].endswith(":")):
            before = text[max(token.start() - 80, 0) : token.start()]
            name = re.search(r"""(?i)(\w+)"?\s*(?:[:=<>!]+| i?like| in)?[\s(\[]*$""", before)
            inner, inputs = spot.part(name[1] if name else spot.name), dict(self.inputs)
            with suppress(ValueError):
                value = read(token[0])
                found = self._find(value, inner)
                if not found and isinstance(value, str):
                    found = join_parts(self._split(value, inner))
                found = found and found.through(function)
                if found and self.gives(as_template([found]), token[0], spot):
                    spans.append((*token.span(), found))
                    continue
            self.inputs = inputs
        return cut_text(text, spans)

    def _split(self, text: str, spot: Spot) -> Parts:
        """`text`, with the values in it that come from elsewhere."""
        taken: list[tuple[int, int, Found]] = []
        is_taken = bytearray(len(text))
        whole = [each.span() for each in ADDRESS.finditer(text) if "://" not in each[0]]
        urls = [each.span() for each in ADDRESS.finditer(text) if "://" in each[0]]
        for start, end, find in self._candidates(text, spot):
            self.check_time()
            if 1 in is_taken[start:end]:
                continue
            if any(since <= start < to and end - start < to - since for since, to in whole):
                continue
            before, part = dict(self.inputs), text[start:end]
            found = find()
            if found and any(since < start < to for since, to in urls):
                is_encoded = quote(unquote(part), safe="") == part
                found = found.through("url_encode") if is_encoded else found
            if found and self.gives(as_template(["-", found]), f"-{part}", spot):
                taken.append((start, end, found))
                is_taken[start:end] = b"\1" * (end - start)
            else:
                self.inputs = before
        return cut_text(text, taken)

    def _candidates(self, text: str, spot: Spot) -> Iterator[Candidate]:
        """The parts of `text` that may come from elsewhere. Of two that overlap, the first wins."""
        for secret in self.secrets_in(text):
            inner = spot.part(self.names.get(secret, "secret"))
            yield from _each_of(secret, text, partial(self._secret, secret, inner))
        for each in (each for each in re.findall(ID, text) if each in self.files):
            yield from _each_of(each, text, partial(self._file_id, each, spot))
        for file in (file for each in reversed(self.said_before(spot)) for file in each.files):
            yield from _each_of(file["name"], text, partial(self._file, file["id"], spot, ".name"))
        values = [*self._own_values_in(text, spot), *self._other_values_in(text, spot)]
        yield from sorted(values, key=lambda each: each[0] - each[1])  # the longest first
        for part in () if _is_prose(text) else map(_origin, self.outside_addresses(text, spot)):
            inner = spot if part == text else spot.part("site" if "://" in part else "address")
            why = "You did not give this address."
            yield from _each_of(part, text, partial(self.ask, part, inner, why))

    def _own_values_in(self, text: str, spot: Spot) -> Iterator[Candidate]:
        """Those of the loop's item, and the person's."""
        for part in spot.item.scalars_within(f"{unquote(text)} {text}") if spot.item else ():
            yield from _each_of(part, text, partial(self._find, part, spot))
        said = self.said_before(spot)
        phrases = [each for one in said for each in one.phrases]
        phrases += [e for e in self.names if e in text and is_distinct(e) and was_said(e, said)]
        for part in dict.fromkeys(phrases):
            yield from _each_of(part, text, partial(self._phrase, part, spot))

    def _other_values_in(self, text: str, spot: Spot) -> Iterator[Candidate]:
        """Those of results, and dates."""
        quoted = (e for source in self.results_before(spot) for e in source.scalars_within(text))
        for span in (span for part in dict.fromkeys(quoted) for span in spans_of(part, text)):
            yield *span, partial(self._quoted, text, *span, spot)
        for match in ISO_DATE.finditer(text):
            yield *match.span(), partial(self._any_date, match, spot)
        said = self.said_before(spot)
        for part, moving in ways_to_write(spot.day, said):
            if part in text and not was_said(part, said):
                yield from _each_of(part, text, partial(replace, moving))
        for part in written_times(text, spot.day):
            yield from _each_of(part, text, partial(self._unmoving_date, part, spot))
        for part in dict.fromkeys(re.findall(r"(?<![\w.+@-])[\w.+@-]*\w", text)):
            if re.search(r"[\d@]", part) and is_distinct(part) and not ISO_DATE.search(part):
                yield from _each_of(part, text, partial(self._from_prose, part, spot))

    def _phrase(self, part: str, spot: Spot) -> Found:
        keys = (path[-1] for each in self.sources for path in each.paths_of(part) if path)
        kind = "date" if ISO_DATE.fullmatch(part) else "address" if ADDRESS.match(part) else "name"
        kind = "number" if part.isdigit() else kind
        name = self.names.get(part) or next((e for e in keys if isinstance(e, str)), kind)
        return self.give(part, spot.part(name))

    def _quoted(self, text: str, start: int, end: int, spot: Spot) -> Found | None:
        """A result's value within `text`. One that may be there by chance needs its name nearby."""
        part = text[start:end]
        opens_sentence = re.search(r"(?:^|[.!?] |\n)$", text[max(start - 2, 0) : start])
        is_word = part.isalpha() and opens_sentence and _is_prose(text)
        if ISO_DATE.fullmatch(part):
            return None
        if is_distinct(part) and not is_word:
            return self._from_results(part, spot)
        for word in sorted(words_around(text, start, end)):
            for words in ({word}, {word, "id"}, {word, "count"}):
                if found := self._from_results(part, spot, words, by_name=True):
                    return found
        return None

    def _any_date(self, match: re.Match[str], spot: Spot) -> Found:
        if moving := relative_date(match[0], spot.day, self.said_before(spot)):
            return with_time_of_day(moving, match.string[match.end() :])
        return self._unmoving_date(match[0], spot)

    def _unmoving_date(self, text: str, spot: Spot) -> Found:
        inner = spot if "date" in words_in(spot.name) else spot.part(f"{spot.name}_date")
        if was_said(text, self.said_before(spot)):
            return self.give(text, inner)
        return (
            self._from_results(text, spot)
            or self._from_prose(text, spot)
            or self.ask(text, inner, "Nothing says how the model came to this date.")
        )

    # Inputs

    def secrets_in(self, text: str) -> list[str]:
        named = (e for e, name in self.names.items() if _SECRET_NAME.search(name) and len(e) > 3)
        said = (each.text for each in self.said)
        shaped = ("".join(groups) for each in (text, *said) for groups in SECRET.findall(each))
        return [each for each in dict.fromkeys((*named, *shaped)) if each in text]

    def _is_secret(self, value: Any, spot: Spot) -> bool:
        return bool(_SECRET_NAME.search(spot.name)) or any(
            self.secrets_in(as_text(each)) or _SECRET_NAME.search(str(path[-1:] and path[-1]))
            for path, each in scalars_of(value)
        )

    def _secret(self, value: str, spot: Spot) -> Found:
        return self._from_results(value, spot) or self.ask(value, spot, "")

    def _file_id(self, file_id: str, spot: Spot) -> Found:
        found = self._from_results(file_id, spot) or self._from_prose(file_id, spot)
        return found or self._file(file_id, spot, ".id")

    def _file(self, file_id: str, spot: Spot, part: str) -> Found:
        why = f"A file, in place of {self.files[file_id]['name']}. {ASKED}"
        file = Input("file", self.files[file_id], {"type": "file"}, why, is_given=False)
        found = self._add(file)
        return replace(found, expression=found.expression + part, is_asked=False)

    def give(self, value: Any, spot: Spot) -> Found:
        """An input for a value of the person's."""
        why = FROM_THE_PERSON + " A date stays as it is." * bool(ISO_DATE.match(as_text(value)))
        return self._add(self._input(value, spot, why, is_given=True))

    def ask(self, value: Any, spot: Spot, why: str) -> Found:
        """An input without a default."""
        return self._add(self._input(value, spot, f"{why} {ASKED}", is_given=False))

    def _input(self, value: Any, spot: Spot, why: str, *, is_given: bool) -> Input:
        name = spot.name
        if name in _VAGUE_NAMES and len(spot.place) == 1 and spot.tool.count("_") > 1:
            name = f"{spot.tool.rpartition('_')[2]}_{name}"
        name = re.sub(r"[^a-z0-9]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
        name = re.sub(r"^[^a-z]+", "", name)[:34].strip("_") or "value"
        schema = _input_schema(value, spot.shape)
        if self._is_secret(value, spot):
            why = f"It looks like a secret, so the draft does not hold it. {ASKED}"
            return Input(name, value, schema, why, is_given=False, is_secret=True)
        return Input(name, value, schema, why, is_given)

    def _add(self, new: Input) -> Found:
        """One input serves equal values, unless they may be equal by chance."""
        for each in self.inputs.values():
            is_kin = is_distinct(new.value) or re.sub(r"_\d+$", "", each.name) == new.name
            if is_kin and is_same(each.value, new.value):
                break
        else:
            names = (new.name, *(f"{new.name}_{n}" for n in range(2, len(self.inputs) + 2)))
            each = replace(new, name=next(name for name in names if name not in self.inputs))
            self.inputs[each.name] = each
        return Found(f"inputs.{each.name}", each.why, not each.is_given, not each.is_given)


def fixed(value: Any, spot: Spot) -> Traced:
    template = as_template([value]) if isinstance(value, str) else value
    return Traced(template, [Origin(spot.place, template, FIXED)])


def _each_of(part: str, text: str, find: Callable[[], Found | None]) -> Iterator[Candidate]:
    """Each place of `part` in `text`, also as a URL writes it."""
    for form in dict.fromkeys((part, quote(part, safe="", errors="replace"))):
        yield from ((*span, find) for span in spans_of(form, text))


def _whole(spot: Spot, found: Found) -> Traced:
    template = as_template([found])
    origin = Origin(spot.place, template, found.why, found.is_doubtful, found.is_asked)
    return Traced(template, [origin])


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
            return not _is_prose(value)
    return False


def _why_unreachable(source: Source, value: Any) -> str:
    if not source.root:
        return f"It came from {source.label}, which is not a step."
    if any(isinstance(step, int) for path in source.paths_of(value) for step in path):
        return f"The model picked it from a list in {source.label}, and nothing says how."
    return f"It is in {source.label}, but no reference is sure to find it there."


def _input_schema(value: Any, shape: Shape) -> dict[str, Any]:
    """The type of `value`, with the limits that its tool sets."""
    kind = json_type(value)
    is_whole = isinstance(value, int) and "number" not in shape.types()
    schema: dict[str, Any] = {"type": "integer" if kind == "number" and is_whole else kind}
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        schema["items"] = {"type": "string"}
    if isinstance(value, str) and ISO_DATE.fullmatch(value):
        schema["format"] = "date"
    limits = {
        name: shape.keywords[name]
        for name in ("minimum", "maximum", "minLength", "maxLength")
        if type(shape.keywords.get(name)) is int
    }
    if choices := [each for each, _ in shape.choices()]:
        limits["enum"] = choices
    return schema if schema_errors(value, schema | limits) else schema | limits


def _is_prose(text: str) -> bool:
    return len(re.findall(r"(?<!\S)[^\W\d_]+[.,:!?]?(?!\S)", text)) >= PROSE_WORDS


def _origin(address: str) -> str:
    """A URL without its path. A mail address stays whole."""
    return re.sub(r"(://[^/?#]*).*", r"\1", address)


def _read_sql(token: str) -> Any:
    return token[1:-1].replace("''", "'") if token.startswith("'") else json.loads(token)
