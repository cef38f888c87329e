"""How well the clusters of one partition reappear in another."""

import numpy as np
from numpy.typing import NDArray

Labels = NDArray[np.intp]


def best_matches(ours: Labels, theirs: Labels, size: int) -> tuple[NDArray[np.float64], Labels]:
    """For each of our `size` clusters, the best Jaccard index with one of theirs, and which one.

    An empty cluster's index is NaN.
    """
    width = int(theirs.max()) + 1
    both = np.bincount(ours * width + theirs, minlength=size * width).reshape(size, width)
    either = both.sum(1, keepdims=True) + both.sum(0, keepdims=True) - both
    jaccard = both / either.clip(1)
    return np.where(both.any(1), jaccard.max(1), np.nan), jaccard.argmax(1)
