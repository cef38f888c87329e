"""Reading a network: hubs, merged nodes, modules, doubtful edges, and overlap with a reference."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special
from scipy.cluster import hierarchy

from gxjax.methods.network.paths import Sparse, between_genes, numbered_alike
from gxjax.methods.network.regression import standardised
from gxjax.methods.network.snapshot import filled
from gxjax.numerics.driver import Driver
from gxjax.preparation.scale import Block

COLLINEAR = 0.8  # a correlation at which either of two regulators could be the cause
_MOST_CLUSTERED = 2000
_HUB_LEVEL = 0.05


class GeneRoles(NamedTuple):
    """For each gene, how many regulators and targets it has, whether it is a hub, and its node.

    A hub has more targets than any regulator is likely to get by chance. Genes with the same signs
    in their row and column share a node, and unlinked ones have node 0.
    """

    regulators: NDArray[np.intp]
    targets: NDArray[np.intp]
    hub: NDArray[np.bool_]
    node: NDArray[np.intp]


def gene_roles(network: Sparse, n_regulators: int) -> GeneRoles:
    links = between_genes(network)
    incoming, outgoing = np.diff(links.indptr), np.bincount(links.indices, minlength=links.shape[0])
    by_chance = special.pdtrc((outgoing - 1).clip(0), links.nnz / n_regulators)
    hub = (outgoing > 1) & (n_regulators * by_chance < _HUB_LEVEL)
    both: Sparse = sparse.hstack([links, network[:, links.shape[0] :], links.T], format="csr")
    both.sort_indices()
    signed = np.split((both.indices + 1) * np.sign(both.data), both.indptr[1:-1])
    return GeneRoles(incoming, outgoing, hub, numbered_alike([np.zeros(0), *signed])[1:])


def find_modules(driver: Driver, values: Any, n_modules: int) -> NDArray[np.intp]:
    """Cluster the standardised profiles by Ward's method, and number the modules from the largest.

    Of very many genes only some are clustered, and the rest join the nearest cluster's mean.
    """
    n_genes, n_points = values.shape
    every = -(-n_genes // _MOST_CLUSTERED)
    clustered = _profiles(driver.gather(values, np.arange(0, n_genes, every))[:])
    module = found = hierarchy.fcluster(hierarchy.ward(clustered), n_modules, "maxclust") - 1
    if every > 1:
        means = np.array([clustered[found == i].mean(0) for i in range(found.max() + 1)])

        def nearest(block: Any) -> NDArray[np.intp]:
            return (2 * _profiles(block) @ means.T - np.square(means).sum(1)).argmax(1)

        blocks = driver.blocks(values, work_per_row=32 * n_points, most_rows=1024)
        module = driver.map(nearest, blocks, label="Finding modules")
        module[::every] = found
    return np.argsort(-np.bincount(module), kind="stable").argsort()[module] + 1


def _profiles(values: Any) -> Block:
    complete = filled(np.asarray(values))
    return standardised(complete - complete.mean(1, keepdims=True)).rows


def count_collinear_edges(
    driver: Driver, network: Sparse, values: Any, regulators: NDArray[np.intp]
) -> int:
    """Count the edges whose regulator another follows closely, its own targets aside."""
    targets = between_genes(network)[:, regulators].T.tocsr()
    if not len(used := np.flatnonzero(n_targets := np.diff(targets.indptr))):
        return 0
    profiles, count = _profiles(driver.gather(values, regulators)[:]), 0
    for some in np.array_split(used, len(used) // 256 + 1):
        alike = np.abs(profiles[some] @ profiles.T) > COLLINEAR * profiles.shape[1]
        alike &= targets[some][:, regulators].toarray() == 0
        count += n_targets[some][alike.sum(1) > 1].sum()
    return int(count)


def incidence(rows: NDArray[Any], columns: NDArray[Any], shape: tuple[int, int]) -> Sparse:
    """A matrix with 1 at the given cells."""
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape)


@dataclass(frozen=True)
class KnownPairs:
    """A reference. `true` is targets × regulators, among the `n_pairs` that a network could link.

    Without direction, each pair is held once.
    """

    true: Sparse
    directed: bool
    n_pairs: int

    @staticmethod
    def of(links: Sparse, regulators: NDArray[np.intp], directed: bool) -> "KnownPairs":
        """Keep the links, genes × genes, that these regulators could make."""
        n_genes, count = links.shape[0], len(regulators)
        possible = sparse.csr_array(links @ incidence(regulators, regulators, links.shape))
        both_ways = 0 if directed else count * (count - 1) // 2
        return KnownPairs(
            _pairs(possible, directed) > 0, directed, count * (n_genes - 1) - both_ways
        )

    def split(self, network: Sparse) -> tuple[Block, Block]:
        """The sizes of a network's pairs that the reference has, and of those that it has not."""
        pairs = _pairs(network, self.directed)
        true = pairs * self.true
        return true.data, (pairs - true).data


def _pairs(network: Sparse, directed: bool) -> Sparse:
    """The size of each link between two genes; without direction, the larger of the two."""
    sizes = abs(between_genes(network))
    return sizes if directed else sparse.triu(sizes.maximum(sizes.T), format="csr")


def most_precise(sensitivity: Block, precision: Block, least: float) -> int:
    """Choose the most precise network with the `least` sensitivity, or else the most sensitive."""
    enough = sensitivity >= min(least, sensitivity.max())
    return int(np.argmax(np.where(enough, np.nan_to_num(precision), -1)))
