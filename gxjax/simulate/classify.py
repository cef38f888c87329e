"""Time courses in which a few classes of genes share a shape."""

import functools
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.data.matrix import Matrix, annotations
from gxjax.simulate.scores import discovery_scores
from gxjax.simulate.simulation import Simulation, log_matrix, numbered

Background = Literal["independent", "random_walk"]


def classify(
    seed: int = 0,
    *,
    n_genes: int = 2500,
    n_times: int = 12,
    n_classes: int = 4,
    class_size: int = 60,
    n_markers: int = 30,
    noise: float = 0.35,
    background: Background = "independent",
) -> Simulation:
    """`n_markers` genes of each class are labelled; the rest are to be found among noise."""
    random = np.random.default_rng(seed)
    shapes = random.normal(size=(n_classes, n_times))
    members = random.choice(n_genes, (n_classes, class_size), replace=False)
    values = noise * _drift(random, (n_genes, n_times), background)
    if background == "random_walk":  # smooth noise misleads only where the classes are smooth too
        shapes = _walk(shapes)
    values[members] += random.uniform(0.8, 2, (*members.shape, 1)) * shapes[:, None]
    matrix = log_matrix(values, time=range(n_times))
    truth = pd.DataFrame(
        {
            "gene": matrix.genes.index[members.ravel()],
            "class": np.repeat(numbered("class_", n_classes), class_size),
            "marker": np.tile(np.arange(class_size) < n_markers, n_classes),
        }
    )
    # At the usual P₀, the genes that pass by chance could all but account for classes this small.
    options = {"markers": truth.loc[truth["marker"], ["gene", "class"]], "p0": 0.002}
    return Simulation(matrix, options, truth, functools.partial(_score, truth))


class _Pathway(NamedTuple):
    """Its markers, the genes to be found, the share that respond, and their log2 ratios."""

    marker_probes: int
    marker_genes: int
    hidden_genes: int
    responding: float
    response: tuple[tuple[float, ...], tuple[float, ...]]


_HOURS = (4, 8, 24, 48, 72, 96)
_UNMOVED = ((0,) * 6, (0,) * 6)
_PATHWAYS = {
    "Bone": _Pathway(
        83, 28, 160, 0.65, ((0.4, 0.8, 1.5, 2.1, 2.4, 2.4), (0.3, 0.4, 0.3, 0.1, 0, 0))
    ),
    "Muscle": _Pathway(
        121, 32, 200, 0.3, ((0, -0.2, -0.8, -1.6, -2, -2.2), (0, -0.2, -0.6, -1, -1, -0.8))
    ),
    "Adipocyte": _Pathway(
        48, 19, 60, 0.2, ((-0.9, -1.2, -1, -0.6, -0.4, -0.3), (-0.5, -0.9, -1.2, -1.2, -1, -1))
    ),
    "Tubulin": _Pathway(110, 53, 0, 0, _UNMOVED),
    "Hsp": _Pathway(119, 84, 0, 0, _UNMOVED),
}


def osteogenesis(
    seed: int = 0, *, n_probes: int = 34_130, background: Background = "independent"
) -> Simulation:
    """A study shaped like Theilhaber et al.'s: intensities under BMP-2, TGF-β and their solvent.

    Each has six times in duplicate. Of 481 marker probes in five classes, Tubulin and Hsp are
    negative controls. Every gene also drifts on its own, and its probes drift together.
    """
    random = np.random.default_rng(seed)
    genes = _genes(random, n_probes)
    response = np.zeros((len(genes), 2, len(_HOURS)))
    for name, pathway in _PATHWAYS.items():
        responds = (genes["class"] == name) & (random.random(len(genes)) < pathway.responding)
        response[responds] = (
            random.uniform(0.6, 1.6, (np.count_nonzero(responds), 1, 1)) * pathway.response
        )
    restlessness = random.lognormal(np.log(0.25), 0.5, (len(genes), 1, 1))
    change = response + restlessness * _drift(random, response.shape, background)

    gene = random.permutation(np.repeat(genes.index, genes["probes"]))
    level = random.lognormal(np.log(250), 1.2, len(genes))[gene] * random.lognormal(
        0, 0.4, n_probes
    )
    true = level[:, None, None] * 2 ** np.pad(change[gene], [(0, 0), (0, 1), (0, 0)])
    true = np.repeat(true.reshape(n_probes, -1), 2, axis=1)
    values = random.normal(true, np.hypot(0.25 * true, random.uniform(20, 40, true.shape[1])))

    design = pd.MultiIndex.from_product([("BMP-2", "TGF-b1", "solvent"), _HOURS, (1, 2)])
    columns = {
        "treatment": list(design.get_level_values(0)),
        "hours": list(design.get_level_values(1)),
    }
    samples = annotations(["{}_{}h_{}".format(*sample) for sample in design], "sample", columns)
    probes = annotations(
        numbered("p", n_probes), "gene", {"symbol": numbered("g", len(genes))[gene]}
    )
    truth = genes.loc[gene, ["class", "marker"]].set_axis(probes.index).dropna().reset_index()
    options = {
        "markers": truth.loc[truth["marker"], ["gene", "class"]],
        "controls": ("Tubulin", "Hsp"),
        "treatment": "treatment",
        "reference": "solvent",
        "time": "hours",
    }
    matrix = Matrix(values, probes, samples, "linear")
    return Simulation(matrix, options, truth, functools.partial(_score, truth))


def _genes(random: np.random.Generator, n_probes: int) -> pd.DataFrame:
    """Each gene's class, whether it is a marker, and its number of probes."""
    groups = []
    for name, pathway in _PATHWAYS.items():
        n_genes = pathway.marker_genes
        spare = random.multinomial(pathway.marker_probes - n_genes, np.full(n_genes, 1 / n_genes))
        hidden = 1 + random.poisson(spare.mean(), pathway.hidden_genes)
        groups.append(pd.DataFrame({"class": name, "marker": True, "probes": 1 + spare}))
        groups.append(pd.DataFrame({"class": name, "marker": False, "probes": hidden}))
    n_left = n_probes - sum(group["probes"].sum() for group in groups)
    if n_left < 1:
        raise ValueError(f"The five classes alone have {n_probes - n_left:,} probes.")
    n_genes = int(np.ceil(0.85 * n_left))
    spare = np.bincount(random.integers(n_genes, size=n_left - n_genes), minlength=n_genes)
    groups.append(pd.DataFrame({"marker": False, "probes": 1 + spare}))
    return pd.concat(groups, ignore_index=True)


def _drift(
    random: np.random.Generator, shape: tuple[int, ...], background: Background
) -> NDArray[np.float64]:
    """Noise along the last axis, with a mean square of 1."""
    steps = random.normal(size=shape)
    return {"independent": np.asarray, "random_walk": _walk}[background](steps)


def _walk(steps: NDArray[np.float64]) -> NDArray[np.float64]:
    return steps.cumsum(-1) / np.sqrt((steps.shape[-1] + 1) / 2)


def _score(truth: pd.DataFrame, result: Any) -> dict[str, float]:
    def pairs(genes: pd.DataFrame) -> set[object]:
        return set(zip(genes["gene"], genes["class"], strict=True))

    assigned = result.genes.loc[result.genes["status"] == "assigned"]
    return discovery_scores(pairs(assigned), pairs(truth.loc[~truth["marker"]]))
