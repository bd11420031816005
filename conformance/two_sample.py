"""Tests of whether two samples come from one distribution."""

import collections
import math
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike

# Height, width, top and left.
Box = Sequence[int]


def same_numbers(ours: ArrayLike, theirs: ArrayLike) -> float:
    """The p-value of the Kolmogorov-Smirnov test."""
    # Explanations give six digits, which must not split a value that both sides draw often.
    a, b = (np.sort(np.asarray(s, float).ravel().round(4)) for s in (ours, theirs))
    points = np.concatenate([a, b])
    gaps = a.searchsorted(points, "right") / a.size - b.searchsorted(points, "right") / b.size
    x = float(np.abs(gaps).max()) * math.sqrt(a.size * b.size / points.size)
    if x < 0.2:
        return 1
    terms = [math.exp(-2 * (k * x) ** 2) for k in range(1, 101)]
    return min(1, 2 * (sum(terms[::2]) - sum(terms[1::2])))


def same_frequencies(ours: Sequence[Hashable], theirs: Sequence[Hashable]) -> float:
    """The least p-value of a test of two proportions for each outcome, times their number."""
    a, b = collections.Counter(ours), collections.Counter(theirs)
    outcomes = a.keys() | b.keys()
    least = 1.0
    for outcome in outcomes:
        pooled = (a[outcome] + b[outcome]) / (len(ours) + len(theirs))
        variance = pooled * (1 - pooled) * (1 / len(ours) + 1 / len(theirs))
        if variance > 0:
            gap = abs(a[outcome] / len(ours) - b[outcome] / len(theirs))
            least = min(least, math.erfc(gap / math.sqrt(2 * variance)))
    return min(1, least * len(outcomes))


def same_boxes(ours: Sequence[Box], theirs: Sequence[Box]) -> dict[str, float]:
    def quantities(boxes: Sequence[Box]) -> dict[str, np.ndarray]:
        height, width, top, left = np.array(boxes).T
        aspect = width / np.maximum(height, 1)
        return {"area": height * width, "aspect": aspect, "top": top, "left": left}

    a, b = quantities(ours), quantities(theirs)
    return {name: same_numbers(a[name], b[name]) for name in a}


def box_around(mask: np.ndarray) -> Box:
    """The least box that holds all that is true in a [height, width] mask."""
    rows, columns = np.flatnonzero(mask.any(1)), np.flatnonzero(mask.any(0))
    if rows.size == 0:
        return (0, 0, 0, 0)
    return (rows[-1] - rows[0] + 1, columns[-1] - columns[0] + 1, rows[0], columns[0])
