"""Vectors: storing them, and the arithmetic of learning from use.

A *trace* is the sum of the requests after which one member used one tool: a single vector of
bounded length, however much they search.
"""

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]

_STORED_TYPE = "<f4"


def normalize(vectors: NDArray[np.floating]) -> Vector:
    """A vector, or each row of a matrix, at length 1. Zero stays zero."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return (vectors / np.maximum(lengths, 1e-9)).astype(np.float32)


def to_bytes(vector: Vector) -> bytes:
    return vector.astype(_STORED_TYPE).tobytes()


def from_bytes(stored: bytes | memoryview) -> Vector:
    return np.frombuffer(stored, dtype=_STORED_TYPE)


# A member counts for at most this many like requests. Past it, old requests fade.
MAX_TRACE_LENGTH = 5.0
# Only this many documents gain in one search, so none loses more than this many places.
MAX_PROMOTED = 4


def add_to_trace(trace: Vector | None, request: Vector) -> Vector:
    total = normalize(request) if trace is None else trace + normalize(request)
    length = min(float(np.linalg.norm(total)), MAX_TRACE_LENGTH)
    return (length * normalize(total)).astype(np.float32)


def apply_learned_scores(
    scores: NDArray[np.float64], learned: NDArray[np.float64]
) -> NDArray[np.float64]:
    """`scores`, in which the few that `learned` raises most are replaced. No score falls."""
    raised = np.flatnonzero(learned > scores)
    best = raised[np.argsort(-learned[raised], kind="stable")[:MAX_PROMOTED]]
    promoted = scores.copy()
    promoted[best] = learned[best]
    return promoted
