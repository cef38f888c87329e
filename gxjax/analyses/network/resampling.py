"""What shifting time and resampling series say about the lasso's edges."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from gxjax.analyses.network.larna import LassoFit
from gxjax.analyses.network.model import Sparse
from gxjax.analyses.network.profiles import Profiles
from gxjax.analyses.network.solving import solve
from gxjax.analyses.subjects import named_subjects
from gxjax.engine import Engine
from gxjax.methods.network.entry import entry_penalties
from gxjax.methods.network.lasso import group_size
from gxjax.preparation.regression import standardised
from gxjax.preparation.scale import Block
from gxjax.preparation.subjects import Codes, bootstrap_counts

_SHIFTS = 19
_FEWEST_SERIES = 4


class Chance(NamedTuple):
    """The edges that chance would give at each penalty.

    `z` says how far the data stand out as a whole, in standard deviations of the shifts.
    """

    n_edges: Block
    z: float


def subjects_of_points(profiles: Profiles, column: str | None) -> Codes:
    """A number for each measured point, shared by a series and by all the series of a subject."""
    series = profiles.courses.series
    if (subjects := named_subjects(profiles.study.matrix.samples, column)) is None:
        return series
    of_samples = pd.Index(profiles.series_names).get_indexer(profiles.samples["series"])
    seen = pd.Series(subjects.codes).groupby(of_samples)
    # A series that took each time from another subject is a unit of its own.
    owner = seen.first().where(seen.nunique() == 1, -2 - seen.first().index.to_numpy())
    return owner.loc[series].to_numpy()


def chance_edges(fit: LassoFit, subjects: Codes, seed: int, engine: Engine) -> Chance:
    """Shift the regulators' measured points against the targets, and interpolate them afresh.

    That keeps their smoothness, their levels in each series and their correlation with each other.
    Only each target's first edge is found, which takes one product. Chance edges are taken as
    Poisson, so the share of targets without one gives their number.
    """
    model, profiles, y = fit.model, fit.model.profiles, fit.model.problem.y.rows
    adjustment, random = model.adjustment(), np.random.default_rng([seed, 0])
    # The hub factors were fitted to the real data, so `z` omits them.
    factors = np.stack([fit.factors, np.ones_like(fit.factors)]).astype(np.float32)
    blocks = engine.blocks(
        y.astype(np.float32),
        model.first_twin[: len(y)],
        work_per_row=12 * len(model.source),
        most_rows=4 * group_size(),
        reused=True,
    )

    def entries(x: Block) -> Block:
        shared = (x.astype(np.float32), model.source, factors)
        return engine.map(entry_penalties, blocks, *shared, label="Shifting time").T.astype(float)

    def shifted() -> Block:
        sources = profiles.sources(profiles.courses.rotation(random, subjects))
        return standardised(adjustment.removed_from(model.inputs(sources))).rows

    favoured, plain = np.stack([entries(shifted()) for _ in range(_SHIFTS)], axis=1)
    n_targets = max(y.any(1).sum(), 1)
    with_edges = (favoured[:, :, None] > fit.path.settings).sum(1).mean(0)
    # The 4-norm responds to a few strong edges as well as to many weak ones.
    real, by_luck = (
        np.linalg.norm(e, 4, axis=-1) for e in (entries(model.problem.x.rows)[1], plain)
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        n_edges = n_targets * np.log(n_targets / (n_targets - with_edges))
        return Chance(n_edges, float((real - by_luck.mean()) / by_luck.std(ddof=1)))


def stability(
    fit: LassoFit, subjects: Codes, level: int, n_resamples: int, seed: int, engine: Engine
) -> Sparse:
    """The share of bootstrap samples whose network at this level's penalty has each edge.

    Whole `subjects` are drawn, or measured intervals where those are too few.
    """
    model, grid = fit.model, fit.model.profiles.transitions
    series = subjects[grid.left[grid.before]]
    units = series if len(np.unique(series)) >= _FEWEST_SERIES else grid.left[grid.before]
    unit = np.unique(units, return_inverse=True)[1]
    random = np.random.default_rng([seed, 1])
    sources, found = model.profiles.sources(), sparse.csr_array(fit.path.score.shape)
    for counts in bootstrap_counts(unit, n_resamples, random).astype(float):
        problem = model.posed(sources, counts)
        (weights,) = solve(problem, fit.path.settings[[level]], fit.factors, engine).weights
        found += model.slopes(weights) != 0
    found.data /= n_resamples
    return found
