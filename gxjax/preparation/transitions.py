"""Time courses on an even grid, where each point predicts the next of its series."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gxjax.errors import InputError
from gxjax.preparation.courses import Courses
from gxjax.preparation.scale import Block

_FEWEST_STEPS = 3
_JITTER = 1.05
# Transitions for each measured interval: the most that the default step makes, and that any may.
_USUAL_FINENESS, _MOST_FINENESS = 5, 100


@dataclass(frozen=True)
class Transitions:
    """Each grid point lies `share` of the way from the measured point `left` to the next.

    A transition leads from the grid point `before` to the one after it.
    """

    step: float
    series: NDArray[np.intp]
    times: Block
    left: NDArray[np.intp]
    share: Block
    n_measured: int

    @property
    def before(self) -> NDArray[np.intp]:
        return np.flatnonzero(np.diff(self.series) == 0)

    @property
    def n_observations(self) -> int:
        """Interpolation adds rows, but no information."""
        return min(self.n_measured, len(self.before))

    @property
    def points_used(self) -> NDArray[np.intp]:
        """A step longer than the shortest interval can pass over measured points."""
        return np.union1d(self.left, self.left + (self.share > 0))

    def on_grid(self, points: Block) -> Block:
        """From rows × measured points to rows × grid points."""
        if not self.share.any():
            return points[:, self.left]
        low, high = points[:, self.left], points[:, self.left + (self.share > 0)]
        return low + self.share * (high - low)


def find_transitions(courses: Courses, step: float | None) -> Transitions:
    """The default step is the shortest interval, unless that would make the grid very fine."""
    intervals = np.diff(courses.times)[courses.follows[1:]]
    if len(intervals) < _FEWEST_STEPS:
        raise InputError(
            f"The time courses have {len(intervals)} steps in all; {_FEWEST_STEPS} are the fewest. "
            "Check --time and --series: a series is a set of samples followed through time."
        )
    if step is None and intervals.max() <= _JITTER * intervals.min():
        place, step = np.arange(len(courses.times)), float(intervals.mean())
        return Transitions(
            step, courses.series, courses.times, place, np.zeros(len(place)), len(intervals)
        )
    step = step or float(max(intervals.min(), intervals.mean() / _USUAL_FINENESS))
    if step < (finest := intervals.mean() / _MOST_FINENESS):
        raise InputError(f"--step {step:g} is too fine for these times. Use {finest:.3g} or more.")
    parts = [_grid(courses, series, step) for series in np.unique(courses.series)]
    series, times, left, share = map(np.concatenate, zip(*parts, strict=True))
    transitions = Transitions(step, series, times, left, share, len(intervals))
    if len(transitions.before) < _FEWEST_STEPS:
        raise InputError(f"--step {step:g} leaves under {_FEWEST_STEPS} steps. Make it smaller.")
    return transitions


def _grid(
    courses: Courses, series: int, step: float
) -> tuple[NDArray[np.intp], Block, NDArray[np.intp], Block]:
    within = np.flatnonzero(courses.series == series)
    measured = courses.times[within]
    times = measured[0] + step * np.arange(int((measured[-1] - measured[0]) / step + 1e-6) + 1)
    # Rounding puts a grid point that misses a measured one by floating-point error right on it.
    left, share = np.divmod(np.interp(times, measured, within).round(9), 1)
    return np.full(len(times), series), times, left.astype(np.intp), share
