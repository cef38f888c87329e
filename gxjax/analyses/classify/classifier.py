"""The filter and the vote together, for every setting of a grid at once."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gxjax.analyses.classify.changes import Changes
from gxjax.analyses.classify.filtering import CorrelationFilter, Tests
from gxjax.analyses.classify.pool import Pool, Profiles
from gxjax.analyses.classify.spurious import Calls
from gxjax.analyses.classify.voting import draw_voters, vote
from gxjax.engine import Engine
from gxjax.methods.classify.vote import NO_CLASS
from gxjax.options.classify import ClassifyOptions
from gxjax.preparation.decoys import flipped, noise_axes
from gxjax.preparation.profiles import unit_rows

_DECOY_COPIES = 3
# Leaving the finds out would hide the noise that resembles a class; counting them in full would
# turn the classes themselves into axes.
_WEIGHT_OF_FINDS = 0.4


class Grid(NamedTuple):
    """Rising values of N, k and P₀."""

    levels: tuple[int, ...]
    sizes: tuple[int, ...]
    cuts: tuple[float, ...]

    @property
    def settings(self) -> list["Setting"]:
        return [Setting(*places) for places in np.ndindex(*map(len, self))]


class Setting(NamedTuple):
    """Places in a grid."""

    level: int
    size: int
    cut: int


class Outcome(NamedTuple):
    """Profiles × levels, and × sizes for the votes of those that pass the loosest cut."""

    tests: Tests
    votes: NDArray[np.int32]

    def at(self, rows: NDArray[np.bool_]) -> "Outcome":
        return Outcome(Tests._make(part[rows] for part in self.tests), self.votes[rows])


@dataclass(frozen=True)
class Classifier:
    """A marker is classified without its own gene, so one run is also the cross-validation."""

    changes: Changes
    pool: Pool
    grid: Grid
    filter: CorrelationFilter
    options: ClassifyOptions
    engine: Engine

    def run(self) -> Outcome:
        profiles, stop_early = self.pool.profiles, not self.options.every_permutation
        tests = self.filter.test(profiles, self.grid.cuts, stop_early=stop_early)
        return Outcome(tests, self._votes(profiles, tests.p))

    def run_decoys(self, found: NDArray[np.bool_], stream: int) -> list[Outcome]:
        """Several decoys of each blank. Those `found` shape the noise's axes only a little."""
        blanks = self.pool.profiles.at(self.pool.is_blank)
        ratios = self.pool.log_ratios[self.pool.is_blank]
        axes = noise_axes(ratios, np.where(found, _WEIGHT_OF_FINDS, 1))
        random, outcomes = np.random.default_rng([self.options.seed, stream]), []
        for _ in range(_DECOY_COPIES):
            profiles = self.changes.profiles(flipped(ratios, axes, random))
            decoys = blanks._replace(unit=unit_rows(profiles))
            tests = self.filter.rough_test(decoys, self.grid.cuts[0])
            outcomes.append(Outcome(tests, self._votes(decoys, tests.p)))
        return outcomes

    def calls(self, outcome: Outcome, setting: Setting) -> Calls:
        passed = outcome.tests.p[:, setting.level] <= self.grid.cuts[setting.cut]
        votes = outcome.votes[:, setting.level, setting.size]
        return Calls(np.where(passed, votes, NO_CLASS), outcome.tests.r_max[:, setting.level])

    @functools.cached_property
    def _voters(self) -> list[Profiles]:
        return [draw_voters(self.pool, i, self.options) for i in range(len(self.grid.levels))]

    def _votes(self, profiles: Profiles, p: NDArray[np.float64]) -> NDArray[np.int32]:
        sizes, weighted = self.grid.sizes, self.options.vote == "weighted"
        by_level = [
            vote(profiles, passed, voters, sizes, weighted, self.engine)
            for passed, voters in zip((p <= self.grid.cuts[-1]).T, self._voters, strict=True)
        ]
        return np.stack(by_level, axis=1)
