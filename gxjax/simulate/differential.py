"""Two groups on arrays that differ in offset and scale."""

from typing import Any

import numpy as np
import pandas as pd

from gxjax.simulate.scores import discovery_scores
from gxjax.simulate.simulation import Simulation, log_matrix


def differential(
    seed: int = 0,
    *,
    n_genes: int = 5000,
    group_sizes: tuple[int, int] = (12, 12),
    changed: float = 0.05,
) -> Simulation:
    """A share `changed` of the genes moves up or down by 1.5 to 3 of its standard deviations."""
    random = np.random.default_rng(seed)
    treated = np.repeat([0, 1], group_sizes)
    sd = 0.4 * np.sqrt(6 / random.chisquare(6, n_genes))
    effect = np.zeros(n_genes)
    moved = random.choice(n_genes, round(changed * n_genes), replace=False)
    effect[moved] = (
        random.choice([-1, 1], len(moved)) * random.uniform(1.5, 3, len(moved)) * sd[moved]
    )
    clean = random.normal(8, 2, (n_genes, 1)) + np.outer(effect, treated)
    clean += sd[:, None] * random.normal(size=clean.shape)
    values = random.normal(0, 0.3, len(treated)) + random.uniform(0.85, 1.15, len(treated)) * clean
    matrix = log_matrix(values, group=np.where(treated, "treated", "control"))

    def score(result: Any) -> dict[str, float]:
        called = result.genes.loc[result.genes["q"] <= 0.05, "gene"]
        return discovery_scores(set(called), set(matrix.genes.index[moved]))

    truth = pd.DataFrame({"gene": matrix.genes.index, "effect": effect})
    return Simulation(matrix, {"test": "group"}, truth, score)
