"""Which genes an analysis can use."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

OK, CONSTANT, ALL_MISSING, HAS_GAPS = "ok", "constant", "all_missing", "has_gaps"
LOW_COUNT, REFERENCE = "low_count", "reference"


class GeneFacts(NamedTuple):
    """Over the values that each gene has."""

    n_missing: NDArray[np.int64]
    mean: NDArray[np.float64]
    sum_of_squares: NDArray[np.float64]

    @classmethod
    def joined(cls, parts: list["GeneFacts"]) -> "GeneFacts":
        """Those of consecutive blocks of genes, as one."""
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def at(self, rows: NDArray[np.intp]) -> "GeneFacts":
        return GeneFacts(self.n_missing[rows], self.mean[rows], self.sum_of_squares[rows])

    def status(self, *, gaps_allowed: bool) -> NDArray[np.object_]:
        status = np.array([OK], object).repeat(len(self.mean))  # one string, not one for each gene
        status[(self.n_missing > 0) & (not gaps_allowed)] = HAS_GAPS
        status[self.sum_of_squares == 0] = CONSTANT
        status[np.isnan(self.mean)] = ALL_MISSING
        return status


def gene_facts(block: NDArray[np.float64]) -> GeneFacts:
    # Measured from the least value, a constant gene is exactly zero.
    least = np.fmin.reduce(block, axis=1)
    shifted = block - least[:, None]
    gaps = np.isnan(shifted)
    n_missing = gaps.sum(1) if gaps.any() else np.zeros(len(block), np.int64)
    if n_missing.any():
        shifted[gaps] = 0
    total, count = shifted.sum(1), (block.shape[1] - n_missing).clip(1)
    squares = np.einsum("gs,gs->g", shifted, shifted) - total**2 / count
    return GeneFacts(n_missing, least + total / count, squares)
