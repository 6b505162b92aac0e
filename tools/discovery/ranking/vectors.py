"""Vectors, in memory and as stored."""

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
