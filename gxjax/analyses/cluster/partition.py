"""From factor scores to clusters: the search, the chosen mixture, and how far to trust it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.analyses.cluster.agreement import Labels
from gxjax.analyses.cluster.explorer import MOST_POINTS, Explorer
from gxjax.analyses.cluster.model import Model, choose_model
from gxjax.analyses.cluster.search import find_finalists
from gxjax.analyses.cluster.stability import bootstrap, overlaps
from gxjax.analyses.subjects import codes_of
from gxjax.engine import Engine
from gxjax.methods.cluster.whitening import frame_of, whiten
from gxjax.options.cluster import ClusterOptions
from gxjax.preparation.subjects import Codes

# A larger mixture must win by a Bayes factor of e⁵, or 150, conventionally "very strong".
_VERY_STRONG = 5.0
# Two equal Gaussians share this much when they are 3.3 SD apart.
_OVERLAPPING = 0.1
# Clusters that return with a lower Jaccard index are not to be trusted.
_STABLE = 0.6


@dataclass(frozen=True)
class Partition:
    """Clusters are numbered from the largest: from 0 in `labels`, and from 1 in the tables."""

    model: Model
    probabilities: NDArray[np.float64]
    labels: Labels
    stability: NDArray[np.float64]
    models: pd.DataFrame
    clusters: pd.DataFrame

    @property
    def headline(self) -> str:
        listed = ", ".join(f"{size:,}" for size in self.clusters["size"])
        if self.model.size == 1:
            return "The free energy supports one component: there are no clusters."
        return f"The free energy supports {self.model.size} components. Cluster sizes: {listed}."

    @property
    def notes(self) -> list[str]:
        clusters, models, notes = self.clusters, self.models, []
        if touching := _listed(clusters.loc[clusters["overlap"] > _OVERLAPPING, "cluster"]):
            notes.append(f"Clusters that overlap another, and may be parts of a group: {touching}.")
        if unstable := _listed(clusters.loc[clusters["stability"] < _STABLE, "cluster"]):
            notes.append(f"Clusters that do not return in bootstrap refits: {unstable}.")
        top = models.loc[models["converged"]].set_index("components")["free_energy"]
        if (largest := top.idxmax()) != self.model.size:
            lead = top[largest] - top[self.model.size]
            notes.append(
                f"{largest} fit better by {lead:.1f} nats, short of the {_VERY_STRONG:g} needed."
            )
        if largest == len(models):
            notes.append(f"{largest} is the most that were tried; see --max-components.")
        if unfinished := _listed(models.loc[~models["converged"], "components"]):
            notes.append(f"Sizes that did not converge, and were passed over: {unfinished}.")
        return notes


def partition(
    points: NDArray[np.float64], subjects: Codes | None, options: ClusterOptions, engine: Engine
) -> Partition:
    """Points that are samples may have `subjects`, which the bootstrap then draws whole."""
    random, frame = np.random.default_rng(options.seed), frame_of(points)
    whitened = np.asarray(whiten(points, frame))
    chosen = np.arange(len(points))
    if len(points) > MOST_POINTS:
        chosen = random.choice(len(points), MOST_POINTS, replace=False)
    sample = whitened[chosen]
    units = np.arange(len(chosen)) if subjects is None else codes_of(subjects[chosen])
    root = np.asarray(frame.root)
    root = root / root.max()  # so that float32 holds its squares, whatever the units
    n_slots = min(options.max_components, len(points) // 2)
    explorer = Explorer(sample.astype(np.float32), root.astype(np.float32), n_slots, engine)
    finalists = find_finalists(explorer, options.restarts, random)
    margin = 0 if options.as_published else _VERY_STRONG
    model, models = choose_model(whitened, frame, finalists, margin, engine)

    probabilities = model.probabilities(points, engine)
    counts = np.bincount(probabilities.argmax(1), minlength=model.size)
    # Equal sizes are ordered by position, which the seed does not change.
    order = np.lexsort((model.statistics[: model.size, 1], -counts))
    model, probabilities = model.reordered(order), probabilities[:, order]
    labels = probabilities.argmax(1)
    of_clusters, of_points = bootstrap(
        model, points, labels, explorer, units, options.resamples, random
    )

    shared = overlaps(probabilities)
    clusters = pd.DataFrame({"cluster": np.arange(1, model.size + 1), "size": counts[order]})
    clusters["stability"] = of_clusters
    clusters["nearest"] = pd.Series(shared.argmax(1) + 1, dtype="Int64").where(shared.any(1))
    clusters["overlap"] = shared.max(1)
    return Partition(model, probabilities, labels, of_points, models, clusters)


def _listed(numbers: pd.Series) -> str:
    return ", ".join(map(str, numbers))
