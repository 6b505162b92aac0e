"""Where each value of a call came from, and the template that gives it in a workflow.

A value is one of these, in this order: the person's, and so an input; part of a result, and so a
reference; a date near the day of the call; asked for, if it came from outside by a way that cannot
be repeated; or else fixed. Whatever is in doubt says so.
"""

import re
from dataclasses import replace
from typing import Any, NamedTuple

from workflows.from_chat.finder import Finder
from workflows.from_chat.sources import Spot, is_distinct, is_prose, was_said, words_in
from workflows.from_chat.templates import Found, as_template, literal, mapping_of
from workflows.from_chat.texts import split_code, split_text
from workflows.references import Place

FIXED = "The same each time."
COMPOSED = "The model wrote this. It stays the same each time, whatever the results are."
PARTLY_COMPOSED = "The model wrote the rest, which stays the same each time."


class Origin(NamedTuple):
    """For the person: where the value at `place` comes from."""

    place: Place
    template: Any
    why: str
    is_doubtful: bool = False
    is_asked: bool = False
    holds_outside_address: bool = False


class Explained(NamedTuple):
    template: Any
    origins: list[Origin]


def explain_value(finder: Finder, value: Any, spot: Spot) -> Explained:
    """The template for `value`. With this conversation's data, it gives exactly `value`."""
    before = dict(finder.inputs)
    explained = _explain(finder, value, spot)
    if finder.gives(explained.template, value, spot):
        return explained
    finder.inputs = before
    return _whole(spot, finder.ask(value, spot, "No reference gives exactly this."))


def _explain(finder: Finder, value: Any, spot: Spot) -> Explained:
    if found := finder.find(value, spot):
        return _whole(spot, found)
    if isinstance(value, dict | list):
        return _explain_container(finder, value, spot)
    if isinstance(value, str) and not spot.shape.choices():
        return _explain_text(finder, value, spot)
    results = finder.results_before(spot)
    is_number = type(value) in (int, float)
    alike = [each for each, _ in finder.places_of(value, spot, words_in(spot.name))]
    if alike := alike or [each for each in results if is_number and each.paths_of(value)]:
        why = f"{FIXED} It was also in {alike[0].label}, which may be chance."
    elif is_number and is_distinct(value) and results:
        why = "The model worked this out. It stays the same each time."
    else:
        return fixed(value, spot)
    template = fixed(value, spot).template
    return Explained(template, [Origin(spot.place, template, why, is_doubtful=True)])


def _explain_container(finder: Finder, value: Any, spot: Spot) -> Explained:
    if not value:
        return fixed(value, spot)
    if isinstance(value, list) and (found := _mapped(finder, value, spot)):
        return _whole(spot, found)
    before, is_list = dict(finder.inputs), isinstance(value, list)
    steps = range(len(value)) if is_list else list(value)
    children: list[Explained] = []
    is_picked = False
    for step in steps:
        children.append(_explain(finder, value[step], spot.child(step)))
        if is_picked := is_list and len(value) > 1 and any(e.is_asked for e in children[-1][1]):
            break
    origins = [origin for child in children for origin in child.origins]
    if is_picked or (not is_list and any(_is_outside_key(finder, key, spot) for key in value)):
        finder.inputs = before
        return _whole(spot, finder.ask(value, spot, "The model put it together from results."))
    templates = [child.template for child in children]
    template = templates if is_list else dict(zip(value, templates, strict=True))
    if all(each.why == FIXED for each in origins):
        origins = [Origin(spot.place, template, FIXED)]
    return Explained(template, origins)


def _is_outside_key(finder: Finder, key: str, spot: Spot) -> bool:
    is_theirs = was_said(key, finder.said_before(spot))
    is_data = bool(re.search(r"[\d@]", key)) and is_distinct(key) and not is_theirs
    return is_data and any(each.paths_of(key) for each in finder.results_before(spot))


def _mapped(finder: Finder, values: list[Any], spot: Spot) -> Found | None:
    """For a list with one value, or one row, for each item of a result's list."""
    has_header = len(values) > 1 and all(isinstance(each, list) for each in values)
    for source, path, items in finder.lists_before(spot):
        is_headed = has_header and len(items) == len(values) - 1
        rows = values[is_headed:]
        if len(items) != len(rows) or not (each := mapping_of(rows, items)):
            continue
        if len(rows) == 1 and not (is_headed or is_distinct(rows[0])):
            continue
        if each != literal(rows[0]) and (found := finder.reach(source, path, spot)):
            mapped = f"map(&{each}, {found.expression})"
            mapped = f"[[{literal(values[0])}], {mapped}][]" if is_headed else mapped
            return replace(found, expression=mapped, why=f"{found.why} One for each item.")
    return None


def _explain_text(finder: Finder, text: str, spot: Spot) -> Explained:
    code = split_code(finder, text, spot)
    parts = split_text(finder, text, spot) if code is None else code
    found = [each for each in parts if isinstance(each, Found)]
    rest = " ".join(each for each in parts if isinstance(each, str))
    whys = list(dict.fromkeys(each.why for each in found))
    is_composed = bool(finder.results_before(spot)) and code is None and is_prose(rest)
    copied = finder.copied_in(rest, spot)
    if is_composed or copied:
        whys.append(PARTLY_COMPOSED if found else COMPOSED)
    if addresses := finder.outside_addresses(rest, spot):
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
    return Explained(template, [origin])


def fixed(value: Any, spot: Spot) -> Explained:
    template = as_template([value]) if isinstance(value, str) else value
    return Explained(template, [Origin(spot.place, template, FIXED)])


def _whole(spot: Spot, found: Found) -> Explained:
    template = as_template([found])
    origin = Origin(spot.place, template, found.why, found.is_doubtful, found.is_asked)
    return Explained(template, [origin])
