"""Hybrid ranking: one index for an organization, searched within what the caller may use."""

import copy
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from tools.discovery.ranking.documents import Document
from tools.discovery.ranking.embedder import Embedder
from tools.discovery.ranking.lexical import LexicalIndex, LexicalScores, search_terms
from tools.discovery.ranking.vectors import Vector, apply_learned_scores, normalize

# BM25 is added to the cosine unscaled. Scaling each to its best would make a weak match in one
# look strong, and would leave nothing to tell that no document fits.
BM25_WEIGHT = 0.03
# Confidence is a logistic curve: 0.5 at the midpoint, 0.73 one spread above it.
HYBRID_MIDPOINT, HYBRID_SPREAD = 0.44, 0.1
LEXICAL_MIDPOINT, LEXICAL_SPREAD = 0.33, 0.1


@dataclass(frozen=True, eq=False)
class Query:
    """A request, prepared once for any number of indexes. `vector` is what learning keeps."""

    terms: Collection[str]
    vector: Vector | None


def make_query(request: str, embedder: Embedder | None) -> Query:
    vector = embedder.embed(request) if embedder and request.strip() else None
    return Query(sorted(set(search_terms(request))), vector)


@dataclass(frozen=True)
class Match:
    id: str
    confidence: float


class Index:
    """Safe to search from many threads.

    `vectors` maps ids to `Embedder.embed_document` vectors, and may lack some or all.
    """

    def __init__(
        self, documents: Sequence[Document], vectors: Mapping[str, Vector] | None = None
    ) -> None:
        self._ids = [document.id for document in documents]
        self._rows = {id_: row for row, id_ in enumerate(self._ids)}
        self._lexical = LexicalIndex(documents)
        self._set_vectors(vectors or {})

    def with_vectors(self, vectors: Mapping[str, Vector]) -> "Index":
        """A copy with these vectors and no traces, which shares the lexical index."""
        index = copy.copy(self)
        index._set_vectors(vectors)
        return index

    def _set_vectors(self, vectors: Mapping[str, Vector]) -> None:
        self._embedded = np.array([id_ in vectors for id_ in self._ids], dtype=bool)
        missing = np.zeros(len(next(iter(vectors.values()), ())))
        rows = [vectors.get(id_, missing) for id_ in self._ids]
        self._vectors = np.array(rows, dtype=np.float32).reshape(len(rows), len(missing))
        self._learned = (np.zeros(0, dtype=int), self._vectors[:0])

    def set_traces(self, traces: Mapping[str, Iterable[Vector]]) -> None:
        """Replace what was learned with these traces, by document id. `{}` forgets everything."""
        # One assignment, so that a search in another thread sees the old or the new.
        self._learned = self._learned_from(traces)

    def update_traces(self, traces: Mapping[str, Iterable[Vector]]) -> None:
        """Replace the traces of these documents, and keep those of the others."""
        (rows, vectors), (new_rows, new_vectors) = self._learned, self._learned_from(traces)
        kept = ~np.isin(rows, new_rows)
        self._learned = (np.r_[rows[kept], new_rows], np.r_[vectors[kept], new_vectors])

    def _learned_from(
        self, traces: Mapping[str, Iterable[Vector]]
    ) -> tuple[NDArray[np.int_], Vector]:
        rows = [self._rows[id_] for id_ in traces if id_ in self._rows]
        rows = [row for row in rows if self._embedded[row]]
        pulls = np.zeros_like(self._vectors[rows])
        for pull, row in zip(pulls, rows, strict=True):
            for trace in traces[self._ids[row]]:
                pull += trace
        # Each document's vector, drawn toward the requests that it served.
        return np.array(rows, dtype=int), normalize(self._vectors[rows] + pulls)

    def search(
        self, query: Query, allowed: Iterable[str] | None = None, limit: int = 10
    ) -> list[Match]:
        """The best matches among the allowed ids (all, if `None`), best first."""
        mask = self._mask(allowed)
        if not mask.any():
            return []
        lexical = self._lexical.score(query.terms, mask)
        # Log-odds put documents with and without a vector on one scale.
        odds = (lexical.evidence - LEXICAL_MIDPOINT) / LEXICAL_SPREAD
        candidates = lexical.bm25 > 0
        if query.vector is not None and self._embedded.any():
            hybrid = self._hybrid_scores(query.vector, lexical, mask)
            odds = np.where(self._embedded, (hybrid - HYBRID_MIDPOINT) / HYBRID_SPREAD, odds)
            candidates |= self._embedded
        rows = np.flatnonzero(candidates & mask)
        if len(rows) > limit > 0:
            rows = rows[odds[rows] >= np.partition(odds[rows], -limit)[-limit]]
        best = rows[np.argsort(-odds[rows], kind="stable")[: max(limit, 0)]]
        return [
            Match(self._ids[row], round(float(1 / (1 + np.exp(-odds[row]))), 3)) for row in best
        ]

    def _mask(self, allowed: Iterable[str] | None) -> NDArray[np.bool_]:
        mask = np.full(len(self._ids), allowed is None)
        if allowed is not None:
            rows = np.fromiter(map(self._rows.get, allowed, repeat(-1)), dtype=int)
            mask[rows[rows >= 0]] = True
        return mask

    def _hybrid_scores(
        self, request: Vector, lexical: LexicalScores, mask: NDArray[np.bool_]
    ) -> NDArray[np.float64]:
        words = BM25_WEIGHT * lexical.bm25
        scores = self._vectors @ request + words
        rows, vectors = self._learned
        if not len(rows):
            return scores
        learned = scores.copy()
        learned[rows] = vectors @ request + words[rows]
        return apply_learned_scores(scores, np.where(mask, learned, scores))
