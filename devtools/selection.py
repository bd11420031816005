"""The rules of a source's `labels` in NumPy, to hold the server against."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def numpy_selection(
    probabilities: NDArray[np.float32],
    min_confidence: float | Sequence[float] = 0.0,
    per_class: int | None = None,
    balance: bool = False,
    max_confidence: float | Sequence[float] = 1.0,
) -> NDArray[np.int64]:
    """The sorted indexes of one pass, with repeats."""
    label, confidence = probabilities.argmax(1), probabilities.max(1)
    lowest, highest = (
        np.broadcast_to(np.asarray(limit, np.float32), probabilities.shape[1])[label]
        for limit in (min_confidence, max_confidence)
    )
    best_first = np.argsort(-confidence, kind="stable")
    best_first = best_first[((confidence >= lowest) & (confidence <= highest))[best_first]]
    classes = [best_first[label[best_first] == c][:per_class] for c in np.unique(label[best_first])]
    if balance:
        classes = [np.resize(kept, per_class or max(map(len, classes))) for kept in classes]
    return np.sort(np.concatenate(classes))
