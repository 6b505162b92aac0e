"""What trusted people wrote for a run, and so which destinations they gave."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any
from urllib.parse import unquote_plus

from runs.models import Run, Surface
from tools.calls.addresses import (
    KEY,
    Destination,
    Kind,
    addresses_in,
    find_addresses,
    find_values,
    plain_value,
    values_in,
    without_punctuation,
)
from tools.calls.destinations import find_destinations

# A trigger's payload, whatever else the run says.
PAYLOADS: dict[str, str] = {
    Surface.EMAIL: "the mail that started this run",
    Surface.WEBHOOK: "the webhook’s request",
    Surface.APP_EVENT: "the event that started this run",
    Surface.AGENT_API: "the caller’s request",
    Surface.A2A: "the caller’s request",
}
_WORD = re.compile(r"\d+|[^\W\d_]+")
_REFERENCE = re.compile(r"\{\{(?:(?!\{\{).)*?\}\}", re.DOTALL)
_LITERAL = re.compile(r"'([^']*)'|`([^`]*)`")


def words_of(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(unquote_plus(unquote_plus(text)).casefold()))


def has_outside_input(run: Run) -> bool:
    return run.trusted_input is not None or run.surface in PAYLOADS


class PeoplesText:
    """What trusted people wrote for a run: messages, inputs, instructions and steps."""

    def __init__(self, runs: Sequence[Run], authored: Iterable[Any]) -> None:
        self.runs = runs
        inputs = [_own_input(run) for run in runs if run.replaced_at is None]
        written = strings_in([*authored, *inputs])
        self.texts = [part for text in written for part in _fixed_parts(text)]
        self.addresses = find_addresses(self.texts)

    def gives(self, destination: Destination) -> bool:
        key = destination.key
        if destination.kind is not Kind.OTHER:
            return key in self.addresses
        if key in self._values:
            return True
        is_phrase = not re.fullmatch(r"[\w.@-]*", key)
        return is_phrase and bool(re.search(rf"(?<!\S){re.escape(key)}[.,;:!?]?(?!\S)", self._all))

    @cached_property
    def words(self) -> set[str]:
        return {word for text in self.texts for word in words_of(text)}

    @cached_property
    def _values(self) -> set[str]:
        return find_values(self.texts)

    @cached_property
    def _all(self) -> str:
        return "\n".join(map(plain_value, self.texts))


def fixed_addresses(definition: dict[str, Any]) -> list[Destination]:
    """Those that `PeoplesText` would take from it, less bare names such as a script's row.name."""
    texts = PeoplesText([], [definition]).texts
    hosts = {e.key for n, text in values_in(definition) for e in find_destinations({n: text}, {})}
    found = {
        each.written: each
        for text in texts
        for each in addresses_in(text)
        if each.kind is Kind.MAIL or "/" in each.written or each.key in hosts
    }
    # Not also with the punctuation behind it.
    return [each for text, each in found.items() if found.keys().isdisjoint(forms_of(text)[1:])]


def _fixed_parts(text: str) -> list[str]:
    """With a gap for each reference, whose names (item.email) are no hosts; and their literals."""
    literals = (a or b for each in _REFERENCE.findall(text) for a, b in _LITERAL.findall(each))
    return [_REFERENCE.sub("{}", text), *literals]


def _own_input(run: Run) -> Any:
    if has_outside_input(run):
        return run.trusted_input
    # Others may have named the files.
    return run.input.get("message") if run.program == "agent" else run.input


def strings_in(value: Any) -> list[str]:
    return [text for name, text in values_in(value) if name != KEY]


def forms_of(text: str) -> list[str]:
    return list(without_punctuation(text.strip()))
