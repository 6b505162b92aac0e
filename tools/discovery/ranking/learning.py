"""Learning from use, over vectors alone.

A *trace* is the sum of the requests after which one member used one tool: a single vector of
bounded length, however much they search.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from tools.discovery.ranking.vectors import Vector, unit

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
