"""What shuffling time and resampling series say about the lasso's edges."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gxjax.analyses.network.larna import LassoFit
from gxjax.analyses.network.model import Problem
from gxjax.analyses.network.solving import entry_penalties, solve
from gxjax.engine import Engine
from gxjax.preparation.scale import Block

_SHUFFLES = 39
_FEWEST_SERIES = 4


class Chance(NamedTuple):
    """For each penalty: the edges expected of shuffled data, and whether the data beat them all."""

    n_edges: Block
    beaten: NDArray[np.bool_]


def shuffled_edges(fit: LassoFit, seed: int, engine: Engine) -> Chance:
    """Shuffle the measured points of each series, all genes together, and prepare them afresh.

    Only each target's first edge is found, which takes one product. Chance edges are taken as
    Poisson, so the share of targets without one gives their number.
    """
    model, penalties = fit.model, fit.path.settings
    profiles, random = model.profiles, np.random.default_rng([seed, 0])
    # The hub factors were fitted to the real data, so the contest with the shuffles omits them.
    factors = np.stack([fit.factors, np.ones_like(fit.factors)])

    def targets_with_edges(problem: Problem) -> NDArray[np.intp]:
        return (entry_penalties(problem, factors, engine)[:, :, None] > penalties).sum(0)

    orders = (profiles.courses.shuffle(random) for _ in range(_SHUFFLES))
    counts = np.array([targets_with_edges(model.posed(profiles.sources(o))) for o in orders])
    n_targets = max(model.problem.y.rows.any(1).sum(), counts.max(), 1)
    with np.errstate(divide="ignore"):
        n_edges = n_targets * np.log(n_targets / (n_targets - counts[:, 0].mean(0)))
    return Chance(n_edges, targets_with_edges(model.problem)[1] > counts[:, 1].max(0))


def stability(
    fit: LassoFit, level: int, n_resamples: int, seed: int, engine: Engine
) -> sparse.csr_array:
    """The share of bootstrap samples whose network at this level's penalty has each edge.

    Whole series are drawn, or measured intervals where the series are too few.
    """
    model, grid = fit.model, fit.model.profiles.transitions
    series = grid.series[grid.before]
    units = series if len(np.unique(series)) >= _FEWEST_SERIES else grid.left[grid.before]
    unit = np.unique(units, return_inverse=True)[1]
    n_units, random = unit.max() + 1, np.random.default_rng([seed, 1])
    sources, found = model.profiles.sources(), sparse.csr_array(fit.path.score.shape)
    for _ in range(n_resamples):
        counts = random.multinomial(n_units, np.full(n_units, 1 / n_units))[unit]
        problem = model.posed(sources, counts)
        (weights,) = solve(problem, fit.path.settings[[level]], fit.factors, engine).weights
        found += abs(model.slopes(weights).sign())
    return found / n_resamples
