"""Ranking by words: splitting text into terms, and BM25 over the allowed documents' fields."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import regex
from numpy.typing import NDArray
from Stemmer import Stemmer

from tools.discovery.ranking.documents import MAX_TEXT_LENGTH, Document

# Thai, Lao, Burmese, Khmer, Kana, Han and Hangul, which do not mark the ends of words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# Many scripts write vowels as combining marks, which `re` does not take for parts of a word.
_WORD = regex.compile(
    rf"([{_UNSPACED}]+)|([\p{{L}}\p{{N}}--[{_UNSPACED}]][\p{{L}}\p{{N}}\p{{M}}--[{_UNSPACED}]]+)",
    regex.VERSION1,
)
# What people leave out as they type: Hebrew and Arabic vowel signs, and invisible hints.
_OPTIONAL = regex.compile(
    r"[[\u0590-\u06ff]&&\p{Mn}]|[\u00ad\u0640\u200d\ufe00-\ufe0f]", regex.VERSION1
)
_CAMEL_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_SEPARATORS = re.compile(r"[\s_./-]+")
_FUNCTION_WORDS = """
    an the this that these those some any each all both few more most other such same own no not
    me my mine myself we us our ours you your yours he him his she her it its itself they them their
    am is are was were be been being have has had having do does did doing can could will would
    should ll ve re don doesn didn isn aren what which who whom when where why how here there
    and but or nor if because as so than then too very just only also again once now please
    of at by for with about against between into through during before after above below
    to from up down in out on off over under until while further
"""
_STOP_WORDS = frozenset(_FUNCTION_WORDS.split())


def split_identifier(name: str) -> str:
    """`jira_getIssue` as `jira get Issue`."""
    return _SEPARATORS.sub(" ", _CAMEL_HUMP.sub(" ", name[:MAX_TEXT_LENGTH])).strip()


def search_terms(text: str) -> list[str]:
    """Stemmed words without function words; unspaced scripts as overlapping pairs."""
    words: list[str] = []
    text = _OPTIONAL.sub("", unicodedata.normalize("NFKC", text[:MAX_TEXT_LENGTH]))
    for unspaced, word in _WORD.findall(text):
        if unspaced:
            words += [unspaced[start : start + 2] for start in range(max(len(unspaced) - 1, 1))]
            continue
        # The whole word stays beside its parts, so that "github" finds "GitHub".
        parts = _CAMEL_HUMP.split(word)
        words += [word, *parts] if len(parts) > 1 else parts
    folded = (word.casefold() for word in words)
    # A stemmer is not thread-safe, and without its cache it costs little to make.
    return Stemmer("english", 0).stemWords([word for word in folded if word not in _STOP_WORDS])


# A group's description counts for less, as it is said of every document in the group.
FIELD_WEIGHTS = {
    **dict.fromkeys(("name", "description", "group", "parameters"), 1.0),
    "group_description": 0.25,
}
SATURATION = 1.2  # BM25's k1
LENGTH_PENALTY = 0.75  # BM25's b
# Among a handful of documents no word is rare, and even a perfect match would score little.
MIN_COLLECTION_SIZE = 100


@dataclass(frozen=True)
class LexicalScores:
    bm25: NDArray[np.float64]
    # BM25 on a scale that depends little on the size of the request or of the collection.
    evidence: NDArray[np.float64]


class LexicalIndex:
    def __init__(self, documents: Sequence[Document]) -> None:
        counts: dict[str, dict[int, float]] = defaultdict(lambda: defaultdict(float))
        self._lengths = np.zeros(len(documents))
        for row, document in enumerate(documents):
            for field, weight in FIELD_WEIGHTS.items():
                found = search_terms(getattr(document, field))
                self._lengths[row] += weight * len(found)
                for term in found:
                    counts[term][row] += weight
        self._postings = {
            term: (np.array(list(by_row)), np.array(list(by_row.values())))
            for term, by_row in counts.items()
        }

    def score(self, asked: Iterable[str], allowed: NDArray[np.bool_]) -> LexicalScores:
        """Scores for a request's terms. At least one document must be allowed."""
        size = max(int(allowed.sum()), MIN_COLLECTION_SIZE)
        relative_lengths = self._lengths / max(self._lengths[allowed].mean(), 1)
        damping = SATURATION * (1 - LENGTH_PENALTY + LENGTH_PENALTY * relative_lengths)
        bm25 = np.zeros(len(allowed))
        attainable = 0.0
        for term in asked:
            rows, counts = self._postings.get(term, _NO_POSTINGS)
            worth = _inverse_frequency(int(allowed[rows].sum()), size)
            bm25[rows] += worth * counts / (counts + damping[rows])
            attainable += worth
        return LexicalScores(
            bm25, bm25 / math.sqrt(max(attainable, 1) * _inverse_frequency(0, size))
        )


_NO_POSTINGS = (np.zeros(0, dtype=int), np.zeros(0))


def _inverse_frequency(holders: int, size: int) -> float:
    return math.log(1 + (size - holders + 0.5) / (holders + 0.5))
