"""Finding the values within a text that come from elsewhere: in prose, URLs, JSON and SQL."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import quote, unquote

from tools.artifacts import ID
from workflows.from_chat.dates import (
    ISO_DATE,
    relative_date,
    ways_to_write,
    with_time_of_day,
    written_times,
)
from workflows.from_chat.finder import Finder
from workflows.from_chat.sources import (
    ADDRESS,
    Spot,
    is_distinct,
    is_prose,
    parse_json,
    spans_of,
    was_said,
    without_path,
    words_around,
    words_in,
)
from workflows.from_chat.templates import Found, Parts, as_template, cut_text, join_parts

_SQL = re.compile(r"(?is)\s*(select\b.*\bfrom|insert into|update\b.*\bset|delete from|with\b.* as)")
_SQL_TOKEN = re.compile(r"'(?:[^']|'')*'|(?<![\w.])\d+(?:\.\d+)?(?![\w.])")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"(?:\s*:)?|-?\d[\d.eE+-]*')

# A part of a text, by its start and end, and what looks for its expression.
Candidate = tuple[int, int, Callable[[], Found | None]]


def split_code(finder: Finder, text: str, spot: Spot) -> Parts | None:
    """The parts of JSON or SQL. None for any other text."""
    if parse_json(text):
        return _split_literals(finder, text, spot, _JSON_TOKEN, "to_json", json.loads)
    if _SQL.match(text):
        function = "soql_literal" if "soql" in words_in(spot.tool, spot.name) else "sql_literal"
        return _split_literals(finder, text, spot, _SQL_TOKEN, function, _read_sql)
    return None


def _split_literals(
    finder: Finder,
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
        inner, inputs = spot.part(name[1] if name else spot.name), dict(finder.inputs)
        with suppress(ValueError):
            value = read(token[0])
            found = finder.find(value, inner)
            if not found and isinstance(value, str):
                found = join_parts(split_text(finder, value, inner))
            found = found and found.through(function)
            if found and finder.gives(as_template([found]), token[0], spot):
                spans.append((*token.span(), found))
                continue
        finder.inputs = inputs
    return cut_text(text, spans)


def split_text(finder: Finder, text: str, spot: Spot) -> Parts:
    """`text`, with the values in it that come from elsewhere."""
    taken: list[tuple[int, int, Found]] = []
    is_taken = bytearray(len(text))
    whole = [each.span() for each in ADDRESS.finditer(text) if "://" not in each[0]]
    urls = [each.span() for each in ADDRESS.finditer(text) if "://" in each[0]]
    for start, end, find in _candidates(finder, text, spot):
        finder.check_time()
        if 1 in is_taken[start:end]:
            continue
        if any(since <= start < to and end - start < to - since for since, to in whole):
            continue
        before, part = dict(finder.inputs), text[start:end]
        found = find()
        if found and any(since < start < to for since, to in urls):
            is_encoded = quote(unquote(part), safe="") == part
            found = found.through("url_encode") if is_encoded else found
        if found and finder.gives(as_template(["-", found]), f"-{part}", spot):
            taken.append((start, end, found))
            is_taken[start:end] = b"\1" * (end - start)
        else:
            finder.inputs = before
    return cut_text(text, taken)


def _candidates(finder: Finder, text: str, spot: Spot) -> Iterator[Candidate]:
    """The parts of `text` that may come from elsewhere. Of two that overlap, the first wins."""
    for secret in finder.secrets_in(text):
        inner = spot.part(finder.names.get(secret, "secret"))
        yield from _each_of(secret, text, partial(_secret, finder, secret, inner))
    for each in (each for each in re.findall(ID, text) if each in finder.files):
        yield from _each_of(each, text, partial(_file_id, finder, each, spot))
    for file in (file for each in reversed(finder.said_before(spot)) for file in each.files):
        yield from _each_of(
            file["name"], text, partial(finder.ask_for_file, file["id"], spot, ".name")
        )
    values = [*_own_values_in(finder, text, spot), *_other_values_in(finder, text, spot)]
    yield from sorted(values, key=lambda each: each[0] - each[1])  # the longest first
    for part in () if is_prose(text) else map(without_path, finder.outside_addresses(text, spot)):
        inner = spot if part == text else spot.part("site" if "://" in part else "address")
        why = "You did not give this address."
        yield from _each_of(part, text, partial(finder.ask, part, inner, why))


def _own_values_in(finder: Finder, text: str, spot: Spot) -> Iterator[Candidate]:
    """Those of the loop's item, and the person's."""
    for part in spot.item.scalars_within(f"{unquote(text)} {text}") if spot.item else ():
        yield from _each_of(part, text, partial(finder.find, part, spot))
    said = finder.said_before(spot)
    phrases = [each for one in said for each in one.phrases]
    phrases += [e for e in finder.names if e in text and is_distinct(e) and was_said(e, said)]
    for part in dict.fromkeys(phrases):
        yield from _each_of(part, text, partial(_phrase, finder, part, spot))


def _other_values_in(finder: Finder, text: str, spot: Spot) -> Iterator[Candidate]:
    """Those of results, and dates."""
    quoted = (e for source in finder.results_before(spot) for e in source.scalars_within(text))
    for span in (span for part in dict.fromkeys(quoted) for span in spans_of(part, text)):
        yield *span, partial(_quoted, finder, text, *span, spot)
    for match in ISO_DATE.finditer(text):
        yield *match.span(), partial(_any_date, finder, match, spot)
    said = finder.said_before(spot)
    for part, moving in ways_to_write(spot.day, said):
        if part in text and not was_said(part, said):
            yield from _each_of(part, text, partial(replace, moving))
    for part in written_times(text, spot.day):
        yield from _each_of(part, text, partial(_unmoving_date, finder, part, spot))
    for part in dict.fromkeys(re.findall(r"(?<![\w.+@-])[\w.+@-]*\w", text)):
        if re.search(r"[\d@]", part) and is_distinct(part) and not ISO_DATE.search(part):
            yield from _each_of(part, text, partial(finder.from_prose, part, spot))


def _phrase(finder: Finder, part: str, spot: Spot) -> Found:
    keys = (path[-1] for each in finder.sources for path in each.paths_of(part) if path)
    kind = "date" if ISO_DATE.fullmatch(part) else "address" if ADDRESS.match(part) else "name"
    kind = "number" if part.isdigit() else kind
    name = finder.names.get(part) or next((e for e in keys if isinstance(e, str)), kind)
    return finder.give(part, spot.part(name))


def _quoted(finder: Finder, text: str, start: int, end: int, spot: Spot) -> Found | None:
    """A result's value within `text`. One that may be there by chance needs its name nearby."""
    part = text[start:end]
    opens_sentence = re.search(r"(?:^|[.!?] |\n)$", text[max(start - 2, 0) : start])
    is_word = part.isalpha() and opens_sentence and is_prose(text)
    if ISO_DATE.fullmatch(part):
        return None
    if is_distinct(part) and not is_word:
        return finder.from_results(part, spot)
    for word in sorted(words_around(text, start, end)):
        for words in ({word}, {word, "id"}, {word, "count"}):
            if found := finder.from_results(part, spot, words, by_name=True):
                return found
    return None


def _any_date(finder: Finder, match: re.Match[str], spot: Spot) -> Found:
    if moving := relative_date(match[0], spot.day, finder.said_before(spot)):
        return with_time_of_day(moving, match.string[match.end() :])
    return _unmoving_date(finder, match[0], spot)


def _unmoving_date(finder: Finder, text: str, spot: Spot) -> Found:
    inner = spot if "date" in words_in(spot.name) else spot.part(f"{spot.name}_date")
    if was_said(text, finder.said_before(spot)):
        return finder.give(text, inner)
    return (
        finder.from_results(text, spot)
        or finder.from_prose(text, spot)
        or finder.ask(text, inner, "Nothing says how the model came to this date.")
    )


def _secret(finder: Finder, value: str, spot: Spot) -> Found:
    return finder.from_results(value, spot) or finder.ask(value, spot, "")


def _file_id(finder: Finder, file_id: str, spot: Spot) -> Found:
    found = finder.from_results(file_id, spot) or finder.from_prose(file_id, spot)
    return found or finder.ask_for_file(file_id, spot, ".id")


def _each_of(part: str, text: str, find: Callable[[], Found | None]) -> Iterator[Candidate]:
    """Each place of `part` in `text`, also as a URL writes it."""
    for form in dict.fromkeys((part, quote(part, safe="", errors="replace"))):
        yield from ((*span, find) for span in spans_of(form, text))


def _read_sql(token: str) -> Any:
    return token[1:-1].replace("''", "'") if token.startswith("'") else json.loads(token)
