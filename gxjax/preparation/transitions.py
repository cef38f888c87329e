"""Which samples follow which in a set of time courses."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.errors import InputError


def transitions(
    samples: pd.Index, times: NDArray[np.float64], series: NDArray[np.object_]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The positions of each sample and of the next in its series."""
    order = np.lexsort((times, series.astype(str)))
    same_series = series[order[:-1]] == series[order[1:]]
    before, after = order[:-1][same_series], order[1:][same_series]
    steps = times[after] - times[before]
    if len(steps) < 3:
        raise InputError(f"The time courses have {len(steps)} steps in all; 3 are the fewest.")

    def pair(i: np.intp) -> str:
        return f"{samples[before[i]]!r} and {samples[after[i]]!r}"

    if (steps == 0).any():
        raise InputError(
            f"Samples {pair(steps.argmin())} have the same time in one series. "
            "Name the column that tells time courses or replicates apart with --series."
        )
    if steps.max() > 1.05 * steps.min():
        raise InputError(
            f"Times must be evenly spaced, but {pair(steps.argmin())} are {steps.min():g} apart, "
            f"and {pair(steps.argmax())} {steps.max():g}. Choose even times with --keep."
        )
    return before, after
