"""Samples as time courses: replicates averaged, a shared start, and gaps filled along time."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gxjax.preparation.scale import Block

SHARED = -1


@dataclass(frozen=True)
class Courses:
    """The measured points, in order of series and time. `members` marks each point's samples.

    A `borrowed` point is a start whose samples belong to no series, or to another.
    """

    series: NDArray[np.intp]
    times: Block
    members: sparse.csr_array
    borrowed: NDArray[np.bool_]

    @property
    def follows(self) -> NDArray[np.bool_]:
        """Whether each point has an earlier one in its series."""
        return np.diff(self.series, prepend=SHARED) == 0

    def means(self, values: Block) -> Block:
        """From rows × samples to rows × points. A point with no value is missing."""
        present = ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            return (np.where(present, values, 0) @ self.members.T) / (present @ self.members.T)

    def filled(self, points: Block) -> Block:
        """Interpolate each gap within its series. At either end, the nearest value is held."""
        gappy = np.flatnonzero(np.isnan(points).any(1))
        points = points.copy()
        for series in np.unique(self.series):
            within = np.flatnonzero(self.series == series)
            cells = np.ix_(gappy, within)
            points[cells] = _filled(points[cells], self.times[within])
        return points

    def rotation(self, random: np.random.Generator, subjects: NDArray[np.intp]) -> NDArray[np.intp]:
        """An order of the points that shifts each series round in time, by its own random amount.

        Unless a series is too short, no point stays in place or takes that of the one before.
        Series whose points have the same number in `subjects` shift together.
        """
        _, first, inverse, length = np.unique_all(self.series)
        _, leader, subject = np.unique(subjects[first], return_index=True, return_inverse=True)
        shift = random.integers(np.where(length > 3, 2, 0), length)[leader[subject]][inverse]
        first, length = first[inverse], length[inverse]
        return first + (np.arange(len(first)) - first + shift) % length


def find_courses(series: NDArray[np.intp], times: Block, start: NDArray[np.intp]) -> Courses:
    """`series` is each sample's number, or SHARED. Series that begin later borrow the `start`."""
    sample = np.flatnonzero(series != SHARED)
    owner = series[sample]
    for number in np.unique(owner) if len(start) else ():
        first = times[series == number].min()
        if first > times[start[0]] or (first == times[start[0]] and series[start[0]] == SHARED):
            sample, owner = np.append(sample, start), np.append(owner, [number] * len(start))
    keys, point = np.unique(np.column_stack([owner, times[sample]]), axis=0, return_inverse=True)
    members = sparse.csr_array((np.ones(len(sample)), (point, sample)), (len(keys), len(series)))
    borrowed = np.bincount(point, series[sample] == owner) == 0
    return Courses(keys[:, 0].astype(np.intp), keys[:, 1].astype(float), members, borrowed)


def _filled(course: Block, times: Block) -> Block:
    place, last, present = np.arange(len(times)), len(times) - 1, ~np.isnan(course)
    left = np.maximum.accumulate(np.where(present, place, -1), axis=1)
    right = np.minimum.accumulate(np.where(present, place, last + 1)[:, ::-1], axis=1)[:, ::-1]
    left, right = np.where(left < 0, right, left), np.where(right > last, left, right)
    left, right = left.clip(0, last), right.clip(0, last)
    span = times[right] - times[left]
    share = np.divide(times - times[left], span, out=np.zeros_like(span), where=span > 0)
    low, high = (np.take_along_axis(course, side, axis=1) for side in (left, right))
    return low + share * (high - low)
