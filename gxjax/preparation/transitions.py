"""Time courses as regression problems: each sample predicts the next of its series."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.linalg
from numpy.typing import NDArray

from gxjax.errors import InputError
from gxjax.preparation.scale import Block


@dataclass(frozen=True)
class Transitions:
    """The positions of the samples before and after each step.

    `nuisance` is an orthonormal basis of the unpenalised inputs that all targets share. Without
    it the problem is the published one: nothing is removed or scaled.
    """

    before: NDArray[np.intp]
    after: NDArray[np.intp]
    nuisance: Block | None

    def inputs(self, values: Block) -> tuple[Block, Block]:
        """Genes × transitions, and what each row was divided by."""
        if self.nuisance is None:
            return values[:, self.before], np.ones(len(values))
        return _standardised(_without(values[:, self.before], self.nuisance))

    def targets(self, values: Block) -> tuple[Block, Block, Block]:
        """Genes × transitions; each gene's unpenalised own past; and what it was divided by."""
        after = values[:, self.after]
        if self.nuisance is None:
            return after, np.zeros_like(after), np.ones(len(values))
        past, after = self.inputs(values)[0], _without(after, self.nuisance)
        change = _cleaned(after - past * (past * after).mean(1, keepdims=True), after)
        scaled, scale = _standardised(change)
        return scaled, past, scale


def _without(rows: Block, basis: Block) -> Block:
    rows = rows - rows[:, :1]  # the basis spans constants, and this keeps large levels accurate
    return _cleaned(rows - rows @ basis @ basis.T, rows)


def _cleaned(residuals: Block, rows: Block) -> Block:
    """Zero the residuals that are only rounding error, which scaling would blow up."""
    return residuals * (np.abs(residuals).max(1) > 1e-10 * np.abs(rows).max(1))[:, None]


def _standardised(rows: Block) -> tuple[Block, Block]:
    scale = np.sqrt(np.square(rows).mean(1))
    scale[scale == 0] = 1
    return rows / scale[:, None], scale


def find_transitions(
    samples: pd.Index, times: Block, series: NDArray[np.object_], unpenalised: Block | None
) -> Transitions:
    """`unpenalised` is samples × inputs, to which an intercept is added; None is as published."""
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
    if unpenalised is None:
        return Transitions(before, after, None)
    shared = np.column_stack([np.ones(len(before)), unpenalised[before]])
    return Transitions(before, after, scipy.linalg.orth(shared))
