"""Time courses in which a few classes of genes share a shape."""

from typing import Any

import numpy as np
import pandas as pd

from gxjax.simulate.scores import discovery_scores
from gxjax.simulate.simulation import Simulation, log_matrix, numbered


def classify(
    seed: int = 0,
    *,
    n_genes: int = 2500,
    n_times: int = 12,
    n_classes: int = 4,
    class_size: int = 60,
    n_markers: int = 30,
) -> Simulation:
    """`n_markers` genes of each class are labelled; the rest are to be found among noise."""
    random = np.random.default_rng(seed)
    shapes = random.normal(size=(n_classes, n_times))
    members = random.choice(n_genes, (n_classes, class_size), replace=False)
    values = random.normal(0, 0.35, (n_genes, n_times))
    values[members] += random.uniform(0.8, 2, (*members.shape, 1)) * shapes[:, None]
    matrix = log_matrix(values, time=range(n_times))
    truth = pd.DataFrame(
        {
            "gene": matrix.genes.index[members.ravel()],
            "class": np.repeat(numbered("class_", n_classes), class_size),
            "marker": np.tile(np.arange(class_size) < n_markers, n_classes),
        }
    )

    def pairs(genes: pd.DataFrame) -> set[object]:
        return set(zip(genes["gene"], genes["class"], strict=True))

    def score(result: Any) -> dict[str, float]:
        assigned = result.genes.loc[result.genes["status"] == "assigned"]
        return discovery_scores(pairs(assigned), pairs(truth.loc[~truth["marker"]]))

    return Simulation(
        matrix, {"markers": truth.loc[truth["marker"], ["gene", "class"]]}, truth, score
    )
