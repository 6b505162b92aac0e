"""BM25 over weighted fields, with its statistics taken from the allowed documents alone."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tools.discovery.ranking.documents import Document
from tools.discovery.ranking.words import terms

FIELD_WEIGHTS = {
    "name": 2.0,
    "description": 1.0,
    "group": 1.0,
    "parameters": 0.5,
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
                found = terms(getattr(document, field))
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
            rows, counts = self._postings.get(term, _NOWHERE)
            worth = _rarity(int(allowed[rows].sum()), size)
            bm25[rows] += worth * counts / (counts + damping[rows])
            attainable += worth
        return LexicalScores(bm25, bm25 / math.sqrt(max(attainable, 1) * _rarity(0, size)))


_NOWHERE = (np.zeros(0, dtype=int), np.zeros(0))


def _rarity(holders: int, size: int) -> float:
    return math.log(1 + (size - holders + 0.5) / (holders + 0.5))
