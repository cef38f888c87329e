"""How far the clusters can be trusted: their return in bootstrap refits, and their overlap."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gxjax.analyses.cluster.agreement import Labels, best_matches
from gxjax.analyses.cluster.explorer import Explorer
from gxjax.analyses.cluster.model import Model
from gxjax.preparation.subjects import Codes, bootstrap_counts

_STARTS = 3


def bootstrap(
    model: Model,
    points: NDArray[np.float64],
    labels: Labels,
    explorer: Explorer,
    subjects: Codes,
    n_resamples: int,
    random: np.random.Generator,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each cluster's mean Jaccard index with its match, and how often each point stays in it.

    A resample is fitted from the chosen model, and from fresh starts in case it has a better fit.
    The explorer's points are drawn by their `subjects`.
    """
    if n_resamples == 0:
        return np.full(model.size, np.nan), np.full(len(points), np.nan)
    sizes = np.full(_STARTS * n_resamples, model.size, np.int32)
    starts = explorer.seeded(sizes, random)
    starts[::_STARTS] = explorer.resumed(model.statistics[None], sizes[:1])
    weights = bootstrap_counts(subjects, n_resamples, random).astype(np.float32)
    fits = explorer.fit(starts, sizes, weights.repeat(_STARTS, axis=0))
    best = np.nanargmax(np.reshape(fits.free_energy, (-1, _STARTS)), axis=1)

    of_clusters, of_points = np.zeros(model.size), np.zeros(len(points))
    for statistics in np.asarray(fits.statistics, float)[best + _STARTS * np.arange(n_resamples)]:
        refit = replace(model, statistics=statistics)
        again = refit.probabilities(points, explorer.engine).argmax(1)
        jaccard, match = best_matches(labels, again, model.size)
        of_clusters += jaccard
        of_points += again == match[labels]
    return of_clusters / n_resamples, of_points / n_resamples


def overlaps(probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
    """For each pair of components, the mass that they share over the mass of the smaller."""
    columns = np.ascontiguousarray(probabilities.T)
    shared = np.array([np.minimum(column, columns).sum(1) for column in columns])
    mass = np.diagonal(shared)
    return (shared - np.diag(mass)) / np.minimum.outer(mass, mass).clip(1e-300)
