"""Reducing the profiles to their leading factors."""

import functools
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.analyses.cluster.profiles import Profiles
from gxjax.engine import Engine
from gxjax.errors import InputError
from gxjax.numerics.moments import merge_moments
from gxjax.options.cluster import ClusterOptions
from gxjax.preparation import components

_REPORTED = 10
# With fewer points for each factor, noise splits into clusters.
_POINTS_PER_FACTOR = 10


@dataclass(frozen=True)
class Factors:
    """`scores` and `axes` are those of the kept factors; `table` describes a few more."""

    scores: NDArray[np.float64]
    mean: NDArray[np.float64]
    axes: NDArray[np.float64]
    table: pd.DataFrame
    note: str


def find_factors(profiles: Profiles, options: ClusterOptions, engine: Engine) -> Factors:
    n_points, n_features = profiles.values.shape
    most = n_points // _POINTS_PER_FACTOR
    if (options.factors or 0) > most:
        raise InputError(f"{n_points} {profiles.kind}s support --factors {most} at most.")
    # Each worker holds a scatter matrix of its own, beside the merged one.
    blocks = engine.holding(16 * n_features**2).blocks(
        profiles.values, np.ones(n_points), work_per_row=32 * n_features
    )
    summarise = functools.partial(components.summarise_profiles, own_level=profiles.own_level)
    summary = engine.fold(summarise, merge_moments, blocks, label="Finding factors")
    mean, axes, shares = components.leading_components(
        summary, max(options.factors or 0, _REPORTED)
    )
    if len(shares) == 0:
        raise InputError(f"All {profiles.kind}s have one profile, so there is nothing to cluster.")
    blocks = engine.host_blocks(profiles.values)
    scores = engine.map(
        components.factor_scores, blocks, mean, axes, profiles.own_level, label="Scoring"
    )

    departure = components.departure_from_normal(scores)
    if options.factors is not None:
        count, why = options.factors, ""
    elif options.as_published:
        count = components.count_by_normality(departure["p_normal"])
        why = f", up to the last of the first {len(shares)} that is not normal"
    else:
        count, why = components.count_by_variance(shares), ""
    count = min(count, len(shares), most)
    number = np.arange(1, len(shares) + 1)
    table = {"factor": number, "variance_share": shares, **departure, "kept": number <= count}
    note = f"Factors: {count}{why}, holding {shares[:count].sum():.0%} of the variance."
    return Factors(scores[:, :count].copy(), mean, axes[:, :count], pd.DataFrame(table), note)
