"""Co-expression: the genes of a cluster are all linked, and clusters are not."""

import numpy as np
from numpy.typing import NDArray
from scipy.cluster import hierarchy


def closeness(distances: NDArray[np.floating], linkage: str) -> NDArray[np.float64]:
    """For each pair, the most clusters that the tree can be cut into with the two together.

    Both are condensed, as `scipy.spatial.distance.pdist` gives them.
    """
    tree = hierarchy.linkage(distances, linkage)
    tree[:, 2] = np.arange(len(tree))  # heights may tie or fall, but the order of merges cannot
    return len(tree) - np.asarray(hierarchy.cophenet(tree))
