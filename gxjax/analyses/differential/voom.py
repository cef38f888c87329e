"""The trend of variance with count that gives log-CPM values their weights (Law et al. 2014)."""

import jax.numpy as jnp
import numpy as np

from gxjax.analyses.differential.fitting import Fit
from gxjax.analyses.differential.pvalues import Vector
from gxjax.methods.differential.model import VarianceTrend
from gxjax.preparation.counts import log_millions

_SPAN, _GRID = 0.5, 4096
_FEWEST_GENES = 10


def fit_trend(unweighted: Fit, mean_log_cpm: Vector, sizes: Vector) -> VarianceTrend | None:
    """None if there are too few genes to show a trend."""
    from statsmodels.nonparametric.smoothers_lowess import lowess

    millions, known = log_millions(sizes), unweighted.df > 0
    level, root_sd = mean_log_cpm[known] + millions.mean(), unweighted.variance[known] ** 0.25
    if len(np.unique(level)) < _FEWEST_GENES:
        return None
    x, y = lowess(root_sd, level, frac=_SPAN, delta=0.01 * np.ptp(level)).T
    grid = np.linspace(x[0], x[-1], _GRID)
    # A smoother may dip to zero where most genes fit exactly, and a weight would be infinite.
    smooth = np.interp(grid, x, y).clip(0.05 * root_sd.mean())
    return VarianceTrend(*map(jnp.asarray, (grid[0], grid[1] - grid[0], smooth, millions)))
