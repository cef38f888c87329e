"""Where the listed genes fall in an average-linkage clustering by Pearson correlation."""

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

_MOST_GENES = 3000
_BYTES_PER_PAIR = 20
_CUT = 0.5


def choose_genes(
    values: NDArray[np.float64], first: NDArray[np.intp], memory: int
) -> NDArray[np.intp]:
    """The genes `first`, then the most variable, for as many as a tree can hold."""
    most = min(_MOST_GENES, math.isqrt(memory // _BYTES_PER_PAIR))
    ranked = np.concatenate([first, np.argsort(-values.var(1), kind="stable")])
    return np.sort(np.asarray(pd.unique(ranked))[:most])


def gene_tree(values: NDArray[np.float64]) -> pd.DataFrame:
    """A row for each gene, indexed by its row in `values`, in the order of the leaves.

    `next_correlation` is the mean correlation at which a gene's branch joins the next gene's.
    """
    n_genes = len(values)
    if n_genes == 1:
        return pd.DataFrame({"position": [1], "cluster": [1], "next_correlation": [np.nan]})
    distances = squareform(1 - np.corrcoef(values), checks=False).clip(0)
    merges = hierarchy.linkage(distances, "average")
    leaves, last_leaf = hierarchy.leaves_list(merges), list(range(n_genes))
    joins = np.full(n_genes, np.nan)
    for left, right, distance, _ in merges.tolist():
        joins[last_leaf[int(left)]] = 1 - distance
        last_leaf.append(last_leaf[int(right)])
    cluster = np.append(1, 1 + np.cumsum(joins[leaves][:-1] < _CUT))
    columns = {"position": np.arange(1, n_genes + 1), "cluster": cluster}
    return pd.DataFrame(columns | {"next_correlation": joins[leaves]}, index=leaves)
