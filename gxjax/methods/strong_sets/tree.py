"""Where the listed genes fall in an average-linkage clustering by Pearson correlation."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

_MOST_GENES = 3000
_BYTES_PER_PAIR = 20
_CUT = 0.5


class GeneTree(NamedTuple):
    """The leaves in order: their `rows`, and their `cluster` from 1 at a correlation of 0.5.

    `next_correlation` is the mean correlation at which a gene's branch joins the next gene's.
    """

    rows: NDArray[np.intp]
    cluster: NDArray[np.intp]
    next_correlation: NDArray[np.float64]


def gene_tree(values: NDArray[np.float64], first: NDArray[np.intp], memory: int) -> GeneTree:
    """Cluster the genes `first`, and then the most variable, for as many as a tree can hold."""
    most = min(_MOST_GENES, math.isqrt(memory // _BYTES_PER_PAIR))
    by_variance = np.argsort(-values.var(1), kind="stable")
    rows = np.sort(np.concatenate([first, by_variance[~np.isin(by_variance, first)]])[:most])
    leaves, joins = np.zeros(1, np.intp), np.full(len(rows), np.nan)
    if len(rows) > 1:
        distances = squareform(1 - np.corrcoef(values[rows]), checks=False).clip(0)
        merges = hierarchy.linkage(distances, "average")
        leaves, last_leaf = hierarchy.leaves_list(merges), list(range(len(rows)))
        for left, right, distance, _ in merges.tolist():
            joins[last_leaf[int(left)]] = 1 - distance
            last_leaf.append(last_leaf[int(right)])
    cluster = np.append(1, 1 + np.cumsum(joins[leaves][:-1] < _CUT))
    return GeneTree(rows[leaves], cluster, joins[leaves])
