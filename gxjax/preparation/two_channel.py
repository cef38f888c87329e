"""Two-channel arrays with a common reference, measured from the untreated state at time zero."""

import numpy as np
from numpy.typing import NDArray

from gxjax.preparation.scale import LOG_BASES, Block


def intensities(values: Block, scale: str) -> Block:
    """On the linear scale. One that is not positive has no ratio, and becomes missing."""
    linear = LOG_BASES[scale] ** values if scale in LOG_BASES else values
    return np.where(linear > 0, linear, np.nan)


def baseline(values: Block, start: NDArray[np.intp]) -> Block:
    """Each gene's mean over the samples at the start that have a value, as a column."""
    present = ~np.isnan(values[:, start])
    with np.errstate(invalid="ignore"):
        return (values[:, start].sum(1, where=present) / present.sum(1))[:, None]


def balanced_ratios(signal: Block, control: Block, start: NDArray[np.intp]) -> Block:
    """log₂[(Cy5/Cy5₀)/(Cy3/Cy3₀)], from intensities."""
    return np.log2(signal / baseline(signal, start) / (control / baseline(control, start)))
