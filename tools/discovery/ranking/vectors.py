"""Vectors, in memory and as stored."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]

_STORED_TYPE = "<f4"


def unit(vectors: NDArray[np.floating]) -> Vector:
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


def remember(trace: Vector | None, request: Vector) -> Vector:
    """A member's trace for a tool, after one more request that the tool served."""
    total = unit(request) if trace is None else trace + unit(request)
    length = min(float(np.linalg.norm(total)), MAX_TRACE_LENGTH)
    return (length * unit(total)).astype(np.float32)


def learned_vector(own: Vector, traces: Iterable[Vector]) -> Vector:
    """A document's vector, drawn toward the requests that it served."""
    return unit(np.sum([own, *traces], axis=0))


def promote(scores: NDArray[np.float64], learned: NDArray[np.float64]) -> NDArray[np.float64]:
    """The scores, with the best few that use has raised replaced. No score ever falls."""
    raised = np.flatnonzero(learned > scores)
    best = raised[np.argsort(-learned[raised], kind="stable")[:MAX_PROMOTED]]
    promoted = scores.copy()
    promoted[best] = learned[best]
    return promoted
