"""Passages as a search answers with them, and those of them that an answer used."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import Any

from core.json_values import as_text
from core.web.links import public_url
from tools.models import ToolCall
from tools.resources.models import Passage

SEARCH = "knowledge-base_search"

Citation = dict[str, Any]

_SENTENCE_END = re.compile(r"[.!?]\s|[\n。\uff01\uff1f]")


def cite(passage: Passage) -> Citation:
    return {
        "document": passage.document.name,
        "page": passage.page,
        "section": passage.heading or None,
        "text": passage.text,
        "url": public_url("resources:passage", passage.pk),
    }


def citations_in(records: Iterable[ToolCall], answer: Any) -> list[Citation]:
    """Of the passages that these calls found, those that `answer` used, each with its `id`.

    They are the ones that it links to. If it links to none, they are the ones whose words it
    repeats. A passage that no search found is never among them, whatever a model makes up.
    """
    searches = [e for e in records if e.name == SEARCH and e.status == ToolCall.Status.SUCCEEDED]
    found = {
        passage["url"].split("/")[-2]: passage
        for record in searches
        if record.started_at  # a test's sample is no source, and may have any form
        for passage in record.result.value["passages"]
    }
    if not found or not answer:
        return []
    text = as_text(answer, indent=0)
    asked = " ".join(str(record.arguments.get("query", "")) for record in searches)
    used = {key for key in found if key in text} or _repeated(found, text, asked)
    return [passage | {"id": key} for key, passage in found.items() if key in used]


def name_source(citation: Citation) -> str:
    """Where the passage is, in words that someone with only the document can follow."""
    if citation["page"]:
        return f"{citation['document']}, page {citation['page']}"
    return ": ".join(filter(None, (citation["document"], citation["section"])))


def _repeated(found: dict[str, Citation], answer: str, asked: str) -> set[str]:
    """For each sentence, the passage that holds most of its words, or a figure with a word."""
    # "The handbook has nothing on X" repeats the question and a name, and uses no passage.
    names = " ".join({PurePosixPath(each["document"]).stem for each in found.values()})
    given = _words(asked) | _words(names)
    held = {key: _words(each["text"]) for key, each in found.items()}
    used = set()
    for sentence in _SENTENCE_END.split(answer):
        said = _words(sentence) - given
        best, shared = max(((key, said & held[key]) for key in held), key=lambda each: len(each[1]))
        if len(shared) > 1 and (len(shared) * 2 > len(said) or any(map(str.isdigit, shared))):
            used.add(best)
    return used


def _words(text: str) -> set[str]:
    # Imported here to keep NumPy out of start-up.
    from tools.discovery.ranking.lexical import search_terms

    return {*search_terms(text), *re.findall(r"\b\d\b", text)}
