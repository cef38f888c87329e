"""Reading a network: merged nodes, hubs, modules and the signs between them."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse, special
from scipy.cluster import hierarchy

from gxjax.analyses.network.model import Sparse
from gxjax.analyses.network.paths import between_genes
from gxjax.preparation.regression import standardised
from gxjax.preparation.scale import Block

_MOST_CLUSTERED = 2000
_HUB_LEVEL = 0.05


def gene_roles(network: Sparse, n_regulators: int) -> pd.DataFrame:
    """A hub has more targets than any regulator is likely to get by chance."""
    links = between_genes(network)
    incoming, outgoing = np.diff(links.indptr), np.bincount(links.indices, minlength=links.shape[0])
    by_chance = special.pdtrc((outgoing - 1).clip(0), links.nnz / n_regulators)
    hub = (outgoing > 1) & (n_regulators * by_chance < _HUB_LEVEL)
    table = {"regulators": incoming, "targets": outgoing, "hub": hub, "node": _nodes(network)}
    return pd.DataFrame(table)


def _nodes(network: Sparse) -> NDArray[np.intp]:
    """Genes with the same signs in their row and column share a number. Unlinked ones have 0."""
    links = between_genes(network)
    both: Sparse = sparse.hstack([links, network[:, links.shape[0] :], links.T], format="csr")
    both.sort_indices()
    signed = np.split((both.indices + 1) * np.sign(both.data), both.indptr[1:-1])
    return pd.factorize(np.array([row.tobytes() or None for row in signed], object))[0] + 1


def find_modules(points: Block, n_modules: int) -> NDArray[np.intp]:
    """Ward clusters of the standardised profiles, numbered from the largest.

    Of very many genes only some are clustered, and the rest join the nearest cluster's mean.
    """
    profiles = standardised(points - points.mean(1, keepdims=True)).rows
    every = -(-len(profiles) // _MOST_CLUSTERED)
    clustered = profiles[::every]
    found = hierarchy.fcluster(hierarchy.linkage(clustered, "ward"), n_modules, "maxclust") - 1
    means = np.array([clustered[found == i].mean(0) for i in range(found.max() + 1)])
    module = (2 * profiles @ means.T - np.square(means).sum(1)).argmax(1)
    module[::every] = found
    return np.argsort(-np.bincount(module), kind="stable").argsort()[module] + 1


def module_links(
    network: Sparse, module: NDArray[np.intp], names: NDArray[np.object_]
) -> pd.DataFrame:
    """The edges from each module to each, their sign, and the regulator with most of them."""
    links = between_genes(network).tocoo()
    edges = pd.DataFrame(
        {
            "from_module": module[links.col],
            "to_module": module[links.row],
            "activating": links.data > 0,
            "inhibiting": links.data < 0,
            "regulator": names[links.col],
        }
    )
    pair = ["from_module", "to_module"]
    table = pd.DataFrame(edges.groupby(pair)[["activating", "inhibiting"]].sum())
    one_way = [table["inhibiting"] == 0, table["activating"] == 0]
    table["sign"] = np.select(one_way, ["positive", "negative"], "mixed").astype(object)
    counts = pd.Series(edges.groupby([*pair, "regulator"]).size()).sort_values(
        ascending=False, kind="stable"
    )
    main = counts.reset_index().drop_duplicates(pair).set_index(pair)
    return table.assign(main_regulator=main["regulator"]).reset_index()
