"""How the built-in router reads a message: by its words, with no understanding."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import regex
import Stemmer

from agents.llm.messages import ToolOffer
from core.schemas.shapes import Shape

MAX_READ_CHARACTERS = 2_000
NAME_WEIGHT = 3  # a word in a tool's name or title, against one in its description
LEAST_SHARE_OF_BEST = 0.3

_IGNORED = re.compile(
    "a|about|all|an|and|any|are|as|at|be|by|can|could|do|does|for|from|have|how|i|in|is|it|me|my"
    "|of|on|or|our|please|s|that|the|this|to|us|want|we|what|which|with|would|you|your"
)
# People and tool makers have different words for the same few actions.
_SAME_ACTION = {
    **dict.fromkeys(("add", "make", "new"), "create"),
    **dict.fromkeys(("display", "see", "show", "view"), "list"),
    **dict.fromkeys(("find", "look", "lookup"), "search"),
    **dict.fromkeys(("change", "edit", "mark", "move"), "update"),
    **dict.fromkeys(("erase", "remove"), "delete"),
    **dict.fromkeys(("summarise", "summarize"), "summary"),
}
_NAMED = re.compile(r'["“]([^"”\n]+)["”]|\b(?:for|called|named) ([A-Z][\w&-]*(?: [A-Z][\w&-]*)*)')


def best_matches(message: str, tools: Sequence[ToolOffer]) -> list[ToolOffer]:
    """The tools that share words with the message, best first. A rare word counts for more."""
    stemmer = Stemmer.Stemmer("english")  # one a call, as it is not thread-safe
    asked = _word_stems(message, stemmer)
    names = [_word_stems(f"{tool.name} {tool.title}", stemmer) for tool in tools]
    shared = [
        asked & (name | _word_stems(tool.description, stemmer))
        for tool, name in zip(tools, names, strict=True)
    ]
    tools_with = Counter(word for words in shared for word in words)

    def score(index: int) -> float:
        name = names[index]
        total = sum(
            math.log(1 + len(tools) / tools_with[word]) * (NAME_WEIGHT if word in name else 1)
            for word in sorted(shared[index])
        )
        return total * (1 + len(name & asked) / max(len(name), 1))

    scores = [score(index) for index in range(len(tools))]
    least = max(scores, default=0) * LEAST_SHARE_OF_BEST
    ranked = sorted(zip(scores, tools, strict=True), key=lambda pair: -pair[0])
    return [tool for points, tool in ranked if points > least]


def prefill_form(form: dict[str, Any], message: str) -> dict[str, Any]:
    """The form, with defaults for what the message plainly names: a choice, a number, a name."""
    message = message[:MAX_READ_CHARACTERS]
    unused: dict[str, list[Any]] = {
        "integer": [
            int(number) for number in re.findall(r"(?<!\S)#?(\d{1,15})(?![.,]?\w)", message)
        ],
        "string": [quoted or named for quoted, named in _NAMED.findall(message)],
    }
    unused["number"] = unused["integer"]
    fields = dict(form["properties"])
    for name, field in fields.items():
        if not isinstance(field, dict):
            continue
        if choices := _enum_values(field):
            said = [c for c in choices if re.search(rf"\b{re.escape(c)}\b", message, re.I)]
            if len(said) == 1:
                fields[name] = {**field, "default": said[0]}
        elif name in form.get("required", []) and (values := unused.get(str(field.get("type")))):
            fields[name] = {**field, "default": values.pop(0)}
    return {**form, "properties": fields}


def prefill_from_labels(form: dict[str, Any], text: str) -> dict[str, Any]:
    """The form, with defaults from the lines of `text` that read "<a field's name>: <value>"."""
    lines = (line.partition(":") for line in reversed(text.splitlines()))
    labelled = {_letters(label): value.strip() for label, _, value in lines if value.strip()}
    fields = dict(form.get("properties", {}))
    for name, field in fields.items():
        value: Any = labelled.get(_letters(name))
        types = Shape.of(field, form).types()
        if value and types & {"number", "integer"}:
            # Only where the separators leave no doubt.
            number = re.fullmatch(
                r"[^\d-]{0,4}(\d{1,3}(?:,\d{3})*\.\d\d|\d+(?:\.\d\d)?)\D{0,4}", value
            )
            value = number and float(number[1].replace(",", ""))
        if value and isinstance(field, dict) and types & {"string", "number", "integer"}:
            fields[name] = {**field, "default": value}
    return {**form, "properties": fields}


def _letters(label: str) -> str:
    return re.sub(r"[\W_]+", "", label.casefold())


def _enum_values(field: dict[str, Any]) -> list[str]:
    branches = [field, *(branch for branch in field.get("anyOf", []) if isinstance(branch, dict))]
    values = (value for branch in branches for value in branch.get("enum", []))
    return [value for value in values if value and isinstance(value, str)]


def _word_stems(text: str, stemmer: Stemmer.Stemmer) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text[:MAX_READ_CHARACTERS]).casefold()
    # Unlike `re`, this takes combining marks for parts of a word.
    words = (word for word in regex.findall(r"[^\W_]+", spaced) if not _IGNORED.fullmatch(word))
    return set(stemmer.stemWords([_SAME_ACTION.get(word, word) for word in words]))
