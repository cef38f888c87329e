"""Time courses of a sparse, stable linear network."""

from typing import Any

import numpy as np
import pandas as pd

from gxjax.simulate.scores import average_precision, discovery_scores
from gxjax.simulate.simulation import Simulation, log_matrix


def network(
    seed: int = 0,
    *,
    n_genes: int = 100,
    n_series: int = 10,
    n_times: int = 21,
    n_regulators: int = 2,
) -> Simulation:
    """Each gene follows its own past and `n_regulators` other genes, with noise at every step."""
    random = np.random.default_rng(seed)
    target = np.repeat(np.arange(n_genes), n_regulators)
    offsets = [1 + random.choice(n_genes - 1, n_regulators, replace=False) for _ in range(n_genes)]
    regulator = (target + np.concatenate(offsets)) % n_genes
    # Absolute weights sum to under 1 for each target, which makes the network stable.
    weight = (
        random.choice([-1, 1], len(target)) * random.uniform(0.45, 0.7, len(target)) / n_regulators
    )
    courses = random.normal(size=(n_genes, n_series, n_times))
    for time in range(1, n_times):
        past = courses[:, :, time - 1]
        pushed = (weight[:, None] * past[regulator]).reshape(n_genes, n_regulators, -1).sum(1)
        courses[:, :, time] = 0.25 * past + pushed + 0.5 * courses[:, :, time]
    series, times = np.mgrid[1 : n_series + 1, :n_times].reshape(2, -1)
    matrix = log_matrix(courses.reshape(n_genes, -1), series=series, time=times)
    names = matrix.genes.index
    truth = pd.DataFrame({"regulator": names[regulator], "target": names[target], "weight": weight})

    def pairs(edges: pd.DataFrame) -> list[object]:
        return list(zip(edges["regulator"], edges["target"], strict=True))

    def score(result: Any) -> dict[str, float]:
        true, chosen = set(pairs(truth)), result.edges.loc[result.edges["weight"] != 0]
        ranking = {"average_precision": average_precision(pairs(result.edges), true)}
        return ranking | discovery_scores(set(pairs(chosen)), true)

    return Simulation(matrix, {"time": "time", "series": "series"}, truth, score)
