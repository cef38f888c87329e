"""Time courses of a sparse network."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from gxjax.simulate.network_models import MODELS
from gxjax.simulate.scores import average_precision, discovery_scores
from gxjax.simulate.simulation import Simulation, log_matrix


def network(
    seed: int = 0,
    *,
    n_genes: int = 100,
    n_series: int = 10,
    n_times: int = 21,
    n_regulators: int = 2,
    model: Literal["linear", "sigmoid", "discrete", "pathway", "modules", "kinetic"] = "linear",
    hubs: bool = False,
) -> Simulation:
    """Each gene follows `n_regulators` other genes, with noise at every step.

    With `hubs`, a few genes regulate many. `pathway` and `modules` have a wiring of their own.
    """
    random = np.random.default_rng(seed)
    target = np.repeat(np.arange(n_genes), n_regulators)
    fame = 1 / (1 + random.permutation(n_genes)) if hubs else None

    def regulators_of(gene: int) -> np.ndarray:
        others = None if fame is None else np.roll(fame, -gene)[1:]
        chances = None if others is None else others / others.sum()
        return (gene + 1 + random.choice(n_genes - 1, n_regulators, False, chances)) % n_genes

    regulator = np.concatenate([regulators_of(gene) for gene in range(n_genes)])
    weight = random.choice([-1, 1], len(target)) * random.uniform(0.45, 0.7, len(target))
    wiring = sparse.csr_array((weight / n_regulators, (target, regulator)), (n_genes, n_genes))
    courses, wiring = MODELS[model](
        random, wiring, random.normal(size=(n_genes, n_series, n_times))
    )
    series, times = np.mgrid[1 : n_series + 1, :n_times].reshape(2, -1)
    matrix = log_matrix(courses.reshape(n_genes, -1), series=series, time=times)
    truth = edge_list(wiring, matrix.genes.index)
    return Simulation(matrix, {"time": "time", "series": "series"}, truth, edge_scorer(truth))


def edge_list(wiring: sparse.csr_array, names: pd.Index) -> pd.DataFrame:
    links = wiring.tocoo()
    return pd.DataFrame(
        {"regulator": names[links.col], "target": names[links.row], "weight": links.data}
    )


def edge_scorer(truth: pd.DataFrame) -> Callable[[Any], dict[str, float]]:
    def pairs(edges: pd.DataFrame) -> list[object]:
        return list(zip(edges["regulator"], edges["target"], strict=True))

    def score(result: Any) -> dict[str, float]:
        edges, genes = result.edges, result.genes["gene"]
        edges = edges.loc[edges["regulator"].isin(genes) & (edges["regulator"] != edges["target"])]
        true, chosen = set(pairs(truth)), edges.loc[edges["weight"] != 0]
        ranking = {"average_precision": average_precision(pairs(edges), true)}
        return ranking | discovery_scores(set(pairs(chosen)), true)

    return score
