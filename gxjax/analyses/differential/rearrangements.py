"""The rearrangements that a permutation test or a wild bootstrap goes through."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.integer]


class Resamples(NamedTuple):
    """Each row gives every sample a code. The first row is the observed one.

    If there are no more `distinct` rows than were asked for, each is listed once.
    """

    codes: Codes
    distinct: int


def shuffles(codes: Codes, strata: NDArray[np.intp], count: int, seed: int) -> Resamples:
    """Exchange the codes of samples in the same stratum."""
    codes = codes.astype(np.min_scalar_type(codes.max()))
    members = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
    distinct = math.prod(_count_orders(codes[samples]) for samples in members)
    random = np.random.default_rng(seed)
    if distinct > count:
        drawn = np.tile(codes, (count + 1, 1))
        for samples in members:
            drawn[1:, samples] = random.permuted(drawn[1:, samples], axis=1)
        return Resamples(drawn, distinct)
    every, stride = np.empty((distinct, len(codes)), codes.dtype), 1
    for samples in members:
        orders = _every_order(codes[samples])
        every[:, samples] = orders[np.arange(distinct) // stride % len(orders)]
        stride *= len(orders)
    return Resamples(_observed_first(every, codes, random), distinct)


def sign_flips(units: NDArray[np.intp], count: int, seed: int) -> Resamples:
    """Sample k has code k, or n + k if its sign is changed. Changing all is the same as none.

    Samples with the same number in `units` change together.
    """
    n_units, random = int(units.max()) + 1, np.random.default_rng(seed)
    distinct, kind = 2 ** (n_units - 1), np.min_scalar_type(2 * len(units))
    own, step = np.arange(len(units), dtype=kind), kind.type(len(units))
    if distinct > count:
        flipped = random.integers(0, 2, (count + 1, n_units), kind)
        flipped[0] = 0
        return Resamples(own + flipped[:, units] * step, distinct)
    flipped = (np.arange(distinct)[:, None] >> units & 1).astype(kind)
    return Resamples(_observed_first(own + flipped * step, own, random), distinct)


def _count_orders(codes: Codes) -> int:
    repeats = np.unique(codes, return_counts=True)[1]
    return math.factorial(len(codes)) // math.prod(map(math.factorial, repeats.tolist()))


def _every_order(codes: Codes) -> Codes:
    values, left = np.unique(codes, return_counts=True)
    orders, left = np.empty((1, 0), codes.dtype), left[None]
    for _ in codes:
        parent, choice = np.nonzero(left)
        orders, left = np.column_stack([orders[parent], values[choice]]), left[parent]
        left[np.arange(len(left)), choice] -= 1
    return orders


def _observed_first(every: Codes, observed: Codes, random: np.random.Generator) -> Codes:
    """The rest are shuffled, so that the first few are a fair sample."""
    return np.vstack([observed, random.permutation(every[(every != observed).any(1)])])
