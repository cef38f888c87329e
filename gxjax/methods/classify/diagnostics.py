"""What a classification looks like: concentration, principal components and typical profiles.

These are computed once, on the few genes that are markers or finds, so they stay on the host.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import smirnov

from gxjax.preparation.scale import Block

_COMPONENTS = 3


class MarkerComponents(NamedTuple):
    """Up to three principal components of the markers, and every profile's `scores` on them."""

    centre: NDArray[np.float64]
    axes: Block
    variance_shares: NDArray[np.float64]
    scores: Block


def concentration(
    ranks: NDArray[np.intp], genes: NDArray[np.int32], n_ranked: int
) -> dict[str, float]:
    """Measure how some probes gather among those that change most. `ranks` count from 0.

    The concentration is ½ over their median rank as a share, and `ks` is Kolmogorov and Smirnov's
    distance from uniform ranks. Probes of one gene are not independent, so the test takes the
    first of each of the `genes`.
    """
    ranked = ranks < n_ranked
    if not ranked.any():
        return dict.fromkeys(("concentration", "ks", "ks_p"), np.nan)
    shares = (ranks[ranked] + 1) / n_ranked
    sample = np.sort(shares[np.unique(genes[ranked], return_index=True)[1]])
    steps = np.arange(len(sample) + 1) / len(sample)
    ks = max((steps[1:] - sample).max(), (sample - steps[:-1]).max())
    # Twice the exact one-sided tail: never below the two-sided p, and equal to it where small.
    ks_p = min(1, 2 * smirnov(len(sample), ks))
    return {"concentration": float(0.5 / np.median(shares)), "ks": ks, "ks_p": ks_p}


def marker_components(unit: Block, is_marker: NDArray[np.bool_]) -> MarkerComponents:
    """Project unit profiles, scaled to an SD of 1, on the markers' principal components."""
    standard = _with_unit_sd(unit)
    centre = standard[is_marker].mean(0)
    _, spreads, axes = np.linalg.svd(standard[is_marker] - centre, full_matrices=False)
    count = min(_COMPONENTS, np.count_nonzero(spreads > 1e-9))
    axes = axes[:count].T
    axes *= np.sign(axes[np.abs(axes).argmax(0), np.arange(count)])
    shares = np.square(spreads[:count]) / np.square(spreads).sum()
    return MarkerComponents(centre, axes, shares, (standard - centre) @ axes)


def quartile_profiles(unit: Block) -> Block:
    """The quartiles at each point of unit profiles scaled to an SD of 1: points × 3."""
    return np.quantile(_with_unit_sd(unit), [0.25, 0.5, 0.75], axis=0).T


def _with_unit_sd(unit: Block) -> Block:
    return unit * np.sqrt(unit.shape[1])
