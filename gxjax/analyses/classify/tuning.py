"""Choosing N, k and P₀ for one class, and how much that choice flatters its rates."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.analyses.classify.classifier import Grid, Setting
from gxjax.analyses.classify.filtering import least_p
from gxjax.analyses.classify.rates import Checks, Floats, false_share, sensitivity_and_fp_cv
from gxjax.analyses.classify.spurious import Spurious
from gxjax.options.classify import ClassifyOptions

_LEVELS = (250, 500, 1000, 1500, 2000, 2500, 3500, 5000, 7500, 10_000)
_SIZES = range(1, 11)
_CUTS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05)
_RESAMPLES = 400


class Choice(NamedTuple):
    """`optimism` is what to take from the sensitivity, and add to FP_cv."""

    setting: Setting
    optimism: tuple[float, float]
    table: pd.DataFrame


def grid_for(options: ClassifyOptions, n_genes: int, length: int) -> Grid:
    """The options' own setting, and the usual range around it when tuning."""
    levels, sizes, cuts = {options.most_variable}, {options.n_neighbours}, {options.p0}
    if options.tune is not None:
        levels |= set(_LEVELS)
        sizes |= set(_SIZES if options.vote == "plain" else ())
        cuts |= {cut for cut in _CUTS if cut >= least_p(length, options)}
    levels = {min(level, n_genes) for level in levels}
    return Grid(tuple(sorted(levels)), tuple(sorted(sizes)), tuple(sorted(cuts)))


def choose(grid: Grid, checks: Checks, finds: Spurious, options: ClassifyOptions) -> Choice:
    """`checks` and `finds` are for the class being tuned, at each of the grid's settings.

    The best of many settings owes something to luck with the markers. So the choice is repeated
    on resampled marker genes, and each time judged on the genes that the resample left out.
    """
    weights = np.random.default_rng(options.seed).poisson(size=(1 + _RESAMPLES, len(checks.own)))
    weights[0] = 1
    sensitivity, fp_cv = sensitivity_and_fp_cv(checks, weights.astype(np.float64))
    fp_rate = false_share(fp_cv, finds.expected, finds.assigned)
    best = _most_sensitive(sensitivity, fp_rate, options.target_fp)
    unseen_sensitivity, unseen_fp_cv = sensitivity_and_fp_cv(checks, 1.0 * (weights == 0))

    def luck(rate: Floats, unseen: Floats) -> float:
        """Over the resamples that inform the rate."""
        gain = np.nan_to_num(rate[0, best[0]]) - unseen[np.arange(len(best)), best]
        return max(float(np.nansum(gain)) / max(np.count_nonzero(~np.isnan(gain)), 1), 0)

    settings = pd.MultiIndex.from_product(grid, names=["most_variable", "neighbours", "p0"])
    table = settings.to_frame(index=False).assign(
        assigned=finds.assigned.astype(int),
        sensitivity=sensitivity[0],
        fp_cv=fp_cv[0],
        fp_u=false_share(fp_cv[0], finds.by_chance, finds.assigned),
        fp_rate=fp_rate[0],
        chosen=np.arange(len(settings)) == best[0],
    )
    optimism = luck(sensitivity, unseen_sensitivity), luck(-fp_cv, -unseen_fp_cv)
    return Choice(grid.settings[best[0]], optimism, table)


def _most_sensitive(sensitivity: Floats, fp_rate: Floats, target: float) -> NDArray[np.intp]:
    """Of each row's settings that meet the target, or come closest. The lower rate breaks a tie."""
    fp_rate = np.nan_to_num(fp_rate, nan=2)
    return np.lexsort((fp_rate, -np.nan_to_num(sensitivity), np.maximum(fp_rate, target)))[:, 0]
