"""A tumour study like that of Muro et al. (2003), whose smallest cluster predicts the outcome."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.simulate.scores import adjusted_rand_index
from gxjax.simulate.simulation import Simulation, log_matrix

# How each cluster loads on three factors: being a tumour, a tumour's grade, and its subtype.
_LOADINGS = np.array([[0.45, 0.25, 0], [-0.45, 0.2, 0], [0, 0, 1.6]])
_SPREADS = np.array(
    [
        [[0.12, 0, 0], [0.05, 0.22, 0], [0, 0, 0.1]],
        [[0.12, 0, 0], [-0.05, 0.22, 0], [0, 0, 0.1]],
        [[0.06, 0, 0], [0, 0.06, 0], [0.12, 0.12, 0.15]],
    ]
)
_SURVIVAL_AT_FIVE_YEARS = 0.857, 0.576
_METASTATIC = 7 / 51, 21 / 48


def cluster(
    seed: int = 0,
    *,
    cluster_sizes: tuple[int, int, int] = (820, 686, 30),
    n_samples: int = 111,
    missing: float = 0.01,
) -> Simulation:
    """A tenth of the samples are normal tissue, and a share of the values is `missing`.

    The two large clusters tell tumours from normal tissue. The third is high in half of the
    tumours, which have the paper's rates of metastasis and death. No cluster follows `lymph_node`.
    """
    random = np.random.default_rng(seed)
    member = random.permutation(np.repeat(np.arange(3), cluster_sizes))
    tumour = np.arange(n_samples) >= n_samples // 10
    poor = tumour & (random.permutation(n_samples) % 2 == 0)
    factors = random.normal(size=(3, n_samples)) * [[0.7], [1], [0.3]]
    factors += np.array([2.5 * tumour, 0 * tumour, 2 * poor])
    factors -= factors.mean(1, keepdims=True)
    own = np.einsum("gij,gj->gi", _SPREADS[member], random.normal(size=(len(member), 3)))
    values = (_LOADINGS[member] + own) @ factors
    values += random.normal(0, 0.6, values.shape) + random.normal(0, 0.3, n_samples)
    values[random.random(values.shape) < missing] = np.nan

    matrix = log_matrix(values, tissue=np.where(tumour, "tumour", "normal"))
    for name, column in _outcomes(poor.astype(int), random).items():
        matrix.samples[name] = pd.Series(column, matrix.samples.index).astype(str).where(tumour)

    def score(result: Any) -> dict[str, float]:
        found = result.genes.set_index("gene").loc[matrix.genes.index, "cluster"]
        return {"adjusted_rand_index": adjusted_rand_index(found.fillna(0), member)}

    truth = pd.DataFrame({"gene": matrix.genes.index, "cluster": member + 1})
    options = {"clinical": ("tissue", "metastasis", "lymph_node"), "permutations": 999}
    return Simulation(matrix, options, truth, score)


def _outcomes(poor: NDArray[np.intp], random: np.random.Generator) -> dict[str, NDArray[Any]]:
    n = len(poor)
    metastasis = random.random(n) < np.array(_METASTATIC)[poor]
    lymph_node = random.random(n) < 0.5
    death = random.exponential(-5 / np.log(_SURVIVAL_AT_FIVE_YEARS)[poor])
    follow_up = random.uniform(2, 8, n)
    return {
        "metastasis": metastasis.astype(int),
        "lymph_node": lymph_node.astype(int),
        "stage": np.where(metastasis, "D", np.where(lymph_node, "C", "B")),
        "years": np.minimum(death, follow_up).round(2),
        "died": (death <= follow_up).astype(int),
    }
