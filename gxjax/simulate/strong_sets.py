"""Two classes that three genes separate together, and much less alone or in pairs."""

from typing import Any

import numpy as np
import pandas as pd

from gxjax.simulate.simulation import Simulation, log_matrix


def strong_sets(seed: int = 0, *, n_genes: int = 250, n_samples: int = 40) -> Simulation:
    """The triple's sum carries the class; the genes' own variation cancels in that sum."""
    random = np.random.default_rng(seed)
    tumour = np.arange(n_samples) % 2
    values = random.normal(size=(n_genes, n_samples))
    triple = np.sort(random.choice(n_genes, 3, replace=False))
    values[triple] -= 0.9 * values[triple].mean(0)
    values[triple] += 1.1 * tumour
    matrix = log_matrix(values + 8, tissue=np.where(tumour, "tumour", "normal"))
    truth = pd.DataFrame({"gene": matrix.genes.index[triple]})

    def score(result: Any) -> dict[str, float]:
        triples = result.sets.loc[result.sets["size"] == 3, ["gene_1", "gene_2", "gene_3"]]
        found = np.flatnonzero((triples.to_numpy() == truth["gene"].to_numpy()).all(1))
        return {"rank_of_true_triple": float(found[0] + 1) if len(found) else float("inf")}

    return Simulation(matrix, {"label": "tissue"}, truth, score)
