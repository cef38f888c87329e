"""Starts next to a fit: with a component dropped, one split in two, or both."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Statistics = NDArray[np.floating]

# Each half of a Gaussian that is cut through its centre has its mean this many SD from the cut.
_HALF_MEAN = np.sqrt(2 / np.pi)
_SPLITS = ("long axis", "any direction", "core and halo")


def neighbours_of(
    statistics: Statistics, size: int, d: int, most: int, random: np.random.Generator
) -> tuple[Statistics, NDArray[np.int32]]:
    """Up to `most` sets of sufficient statistics (starts × slots × features), with their sizes."""
    moves = list(_moves(size, len(statistics), random))
    moves = [moves[i] for i in random.permutation(len(moves))[:most]]
    starts = np.zeros((len(moves), *statistics.shape), statistics.dtype)
    sizes = np.empty(len(moves), np.int32)
    for place, (dropped, split, how) in enumerate(moves):
        parts = [statistics[k] for k in range(size) if k not in (dropped, split)]
        parts += [] if split is None else _halves(statistics[split], d, how, random)
        starts[place, : len(parts)], sizes[place] = parts, len(parts)
    return starts, sizes


def _moves(
    size: int, n_slots: int, random: np.random.Generator
) -> Iterator[tuple[int | None, int | None, str]]:
    for k in range(size):
        if size < n_slots:
            yield from ((None, k, how) for how in _SPLITS)
        if size > 1:
            yield k, None, ""
            for other in random.integers(1, size, 2):
                yield k, (k + other) % size, str(random.choice(_SPLITS))


def _halves(
    statistics: Statistics, d: int, how: str, random: np.random.Generator
) -> list[Statistics]:
    """Two components whose statistics add up to these."""
    upper = np.triu_indices(d + 1)
    sums = np.zeros((d + 1, d + 1))
    sums[upper] = sums.T[upper] = statistics
    count = max(sums[0, 0], 1e-9)
    mean = sums[0] / count
    covariance = sums / count - np.outer(mean, mean)
    if how == "core and halo":
        change = 0.5 * covariance
    else:
        variances, axes = np.linalg.eigh(covariance[1:, 1:])
        direction = np.eye(d)[-1] if how == "long axis" else random.normal(size=d)
        shift = axes * np.sqrt(variances.clip(0)) @ direction / np.linalg.norm(direction)
        change = np.outer(mean, _HALF_MEAN * np.r_[0, shift])
        change = change + change.T
    return [(statistics + sign * count * change[upper]) / 2 for sign in (1, -1)]
