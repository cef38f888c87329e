"""Looking for the best mixture of all sizes.

Real data have many optima within a few nats of each other, with quite different clusters, and
restarts alone seldom find the same one twice. So the best optima are improved in turn, by dropping
and splitting their components, until that stops paying.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gxjax.analyses.cluster.agreement import Labels, best_matches
from gxjax.analyses.cluster.explorer import Explorer, Sizes
from gxjax.analyses.cluster.moves import neighbours_of
from gxjax.methods.cluster.ascent import Fits

_MOVES = 32
_PATIENCE, _MOST_ROUNDS = 20, 80
# Optima are worth improving within so many nats of the best, or so many for each point.
_WINDOW, _WINDOW_PER_POINT = 10.0, 2e-3
_REAL_GAIN = 0.5
_SAME_CLUSTER, _POINTS_COMPARED = 0.8, 2000
_RUNNERS_UP = 3


@dataclass
class _Optimum:
    size: int
    free_energy: float
    statistics: NDArray[np.float32]
    densities: NDArray[np.float32]
    labels: Labels
    tried: bool = False


def find_finalists(
    explorer: Explorer, restarts: int, random: np.random.Generator
) -> tuple[NDArray[np.float32], Sizes]:
    """The log densities and sizes of the best fit of each size, and of a few runners-up."""
    pool = _Pool(explorer)
    sizes = np.repeat(np.arange(1, explorer.n_slots + 1, dtype=np.int32), restarts)
    pool.add(explorer.fit(explorer.seeded(sizes, random), sizes), sizes)
    record, last_gain = pool.optima[0].free_energy, 0
    for turn in range(1, _MOST_ROUNDS + 1 if explorer.n_slots > 1 else 0):
        parent = pool.next_to_try()
        if parent is None or turn > last_gain + _PATIENCE:
            break
        parent.tried = True
        d = explorer.points.shape[1]
        statistics, sizes = neighbours_of(parent.statistics, parent.size, d, _MOVES, random)
        pool.add(explorer.fit(explorer.resumed(statistics, sizes), sizes), sizes)
        if pool.optima[0].free_energy > record + _REAL_GAIN:
            record, last_gain = pool.optima[0].free_energy, turn
    finalists = pool.finalists()
    sizes = np.array([finalist.size for finalist in finalists], np.int32)
    return np.stack([finalist.densities for finalist in finalists]), sizes


class _Pool:
    """Distinct optima, best first: those near the best of all, and the best of each size."""

    def __init__(self, explorer: Explorer) -> None:
        self.optima: list[_Optimum] = []
        self._window = max(_WINDOW, _WINDOW_PER_POINT * len(explorer.points))
        points = explorer.points[:: -(-len(explorer.points) // _POINTS_COMPARED)]
        extended = np.column_stack([np.ones(len(points)), points])
        row, column = np.triu_indices(extended.shape[1])
        self._features = extended[:, row] * extended[:, column]

    def add(self, fits: Fits, sizes: Sizes) -> None:
        energies = np.nan_to_num(np.asarray(fits.free_energy, float), nan=-np.inf)
        for i in np.argsort(-energies, kind="stable"):
            size, energy = int(sizes[i]), float(energies[i])
            rivals = [optimum for optimum in self.optima if optimum.size == size]
            if rivals and energy <= min(rivals[0].free_energy, self._floor):
                continue
            statistics, densities = np.asarray(fits.statistics[i]), np.asarray(fits.densities[i])
            labels = (self._features @ densities[:size].T).argmax(1)
            found = _Optimum(size, energy, statistics, densities, labels)
            twin = next((rival for rival in rivals if _alike(found, rival)), None)
            if twin is not None:
                if energy <= twin.free_energy:
                    continue
                found.tried = twin.tried and energy < twin.free_energy + _REAL_GAIN
            self.optima = [optimum for optimum in self.optima if optimum is not twin] + [found]
            self.optima.sort(key=lambda optimum: -optimum.free_energy)

    def next_to_try(self) -> _Optimum | None:
        near = (optimum for optimum in self.optima if optimum.free_energy >= self._floor)
        return next((optimum for optimum in near if not optimum.tried), None)

    def finalists(self) -> list[_Optimum]:
        best_of_size = {optimum.size: optimum for optimum in reversed(self.optima)}
        others = [o for o in self.optima[: 1 + _RUNNERS_UP] if o is not best_of_size[o.size]]
        return [best_of_size[size] for size in sorted(best_of_size)] + others

    @property
    def _floor(self) -> float:
        return self.optima[0].free_energy - self._window


def _alike(first: _Optimum, second: _Optimum) -> bool:
    jaccard, _ = best_matches(first.labels, second.labels, first.size)
    return float(np.nanmin(jaccard)) >= _SAME_CLUSTER
