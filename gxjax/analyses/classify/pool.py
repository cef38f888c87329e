"""The genes that change most, which are all that the classifier sees."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gxjax.analyses.classify.changes import Changes
from gxjax.analyses.classify.markers import Markers
from gxjax.engine import Engine
from gxjax.methods.classify.vote import NO_CLASS
from gxjax.preparation.profiles import unit_rows
from gxjax.preparation.scale import Block

# Markers are padded to a multiple of this, so that studies share compiled programs.
_MARKER_STEP = 128
_NOBODY = -1


class Profiles(NamedTuple):
    """Unit profiles, with their classes and ranks.

    A profile never meets a marker with the same owner.
    """

    unit: Block
    owners: NDArray[np.int32]
    codes: NDArray[np.int32]
    ranks: NDArray[np.intp]

    def at(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> "Profiles":
        return Profiles._make(part[rows] for part in self)

    def padded(self) -> "Profiles":
        """With rows of no class added."""
        extra = max(-len(self.unit) % _MARKER_STEP, _MARKER_STEP * (not len(self.unit)))
        return Profiles._make(
            np.concatenate([part, np.full((extra, *part.shape[1:]), fill, part.dtype)])
            for part, fill in zip(self, (0, _NOBODY, NO_CLASS, 0), strict=True)
        )


@dataclass(frozen=True)
class Pool:
    """Profiles of the matrix's `rows`, in name order. A level N holds those ranked below N.

    `flat` rows rank high enough, but their profiles are level and so correlate with nothing.
    """

    rows: NDArray[np.intp]
    flat: NDArray[np.intp]
    log_ratios: Block
    profiles: Profiles
    levels: tuple[int, ...]
    controls: list[int]

    @property
    def is_blank(self) -> NDArray[np.bool_]:
        return self.profiles.codes == NO_CLASS

    @functools.cached_property
    def markers(self) -> NDArray[np.intp]:
        """Their places in the pool, by rank, so that each level has the first few."""
        places = np.flatnonzero(~self.is_blank)
        return places[np.argsort(self.profiles.ranks[places])]

    @functools.cached_property
    def voters(self) -> Profiles:
        return self.profiles.at(self.markers).padded()

    @functools.cached_property
    def ends(self) -> NDArray[np.int32]:
        """How many markers each level has."""
        return np.searchsorted(self.profiles.ranks[self.markers], self.levels).astype(np.int32)

    def has_controls(self, level: int) -> bool:
        return bool(np.isin(self.voters.codes[: self.ends[level]], self.controls).any())

    def blanks(self, level: int) -> NDArray[np.bool_]:
        return self.is_blank & (self.profiles.ranks < self.levels[level])


def gather_pool(
    changes: Changes, markers: Markers, levels: tuple[int, ...], by_gene: bool, engine: Engine
) -> Pool:
    """`by_gene` keeps the probes of one gene from vouching for each other."""
    rows = changes.study.in_name_order(changes.study.usable & (changes.rank < levels[-1]))
    ratios = changes.log_ratios(rows, engine)
    flat = np.ptp(ratios, axis=1) <= 1e-9 * np.abs(ratios).max(1).clip(1)
    rows, flat, ratios = rows[~flat], rows[flat], ratios[~flat]
    owners = markers.genes[rows] if by_gene else rows.astype(np.int32)
    unit = unit_rows(changes.profiles(ratios))
    profiles = Profiles(unit, owners, markers.codes[rows], changes.rank[rows])
    return Pool(rows, flat, ratios, profiles, levels, markers.controls)
