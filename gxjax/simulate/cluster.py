"""Genes in clusters that load differently on three hidden factors."""

from typing import Any

import numpy as np
import pandas as pd

from gxjax.simulate.scores import adjusted_rand_index
from gxjax.simulate.simulation import Simulation, log_matrix


def cluster(
    seed: int = 0, *, cluster_sizes: tuple[int, ...] = (700, 450, 250, 100), n_samples: int = 60
) -> Simulation:
    """Each cluster is a Gaussian of its own shape, around a point on a sphere."""
    random = np.random.default_rng(seed)
    n_clusters = len(cluster_sizes)
    member = random.permutation(np.repeat(np.arange(n_clusters), cluster_sizes))
    height = 1 - (2 * np.arange(n_clusters) + 1) / n_clusters
    turn = np.pi * (3 - np.sqrt(5)) * np.arange(n_clusters)  # the golden angle spaces them evenly
    radius = np.sqrt(1 - height**2)
    centres = np.column_stack([radius * np.cos(turn), radius * np.sin(turn), height])
    shapes = 0.1 * random.normal(size=(n_clusters, 3, 3)) + 0.12 * np.eye(3)
    loadings = centres[member] + np.einsum(
        "gij,gj->gi", shapes[member], random.normal(size=(len(member), 3))
    )
    values = loadings @ random.normal(size=(3, n_samples))
    matrix = log_matrix(values + random.normal(0, 0.5, values.shape))

    def score(result: Any) -> dict[str, float]:
        found = result.genes.set_index("gene").loc[matrix.genes.index, "cluster"]
        return {"adjusted_rand_index": adjusted_rand_index(found, member)}

    truth = pd.DataFrame({"gene": matrix.genes.index, "cluster": member + 1})
    return Simulation(matrix, {}, truth, score)
