"""What one read shows of a matrix: its range, its samples' sums, and which genes can be used."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

OK, CONSTANT, ALL_MISSING, HAS_GAPS = "ok", "constant", "all_missing", "has_gaps"
LOW_COUNT, REFERENCE, MOSTLY_MISSING = "low_count", "reference", "mostly_missing"


class Survey(NamedTuple):
    """The range and sums of a matrix's values, in which missing ones count for nothing."""

    n_negative: int
    whole: bool
    sample_sums: NDArray[np.float64]
    sample_counts: NDArray[np.int64]
    sample_least: NDArray[np.float64]
    sample_most: NDArray[np.float64]

    @property
    def least(self) -> float:
        return float(self.sample_least.min())

    @property
    def most(self) -> float:
        return float(self.sample_most.max())

    @property
    def reach(self) -> float:
        """The greatest distance of a value from zero."""
        return max(self.most, -self.least)

    @property
    def n_values(self) -> int:
        return int(self.sample_counts.sum())

    @property
    def mean(self) -> float:
        return float(self.sample_sums.sum() / self.n_values)


def survey(block: NDArray[np.float64]) -> Survey:
    sums, counts = block.sum(0), np.full(block.shape[1], len(block))
    if np.isnan(sums).any():
        present = ~np.isnan(block)
        sums, counts = np.where(present, block, 0).sum(0), present.sum(0)
    least = np.fmin.reduce(block, axis=0, initial=np.inf)
    return Survey(
        n_negative=int(np.count_nonzero(block < 0)) if least.min() < 0 else 0,
        whole=not any((rows > np.floor(rows)).any() for rows in (block[:1], block)),
        sample_sums=sums,
        sample_counts=counts,
        sample_least=least,
        sample_most=np.fmax.reduce(block, axis=0, initial=-np.inf),
    )


def merge_surveys(first: Survey, second: Survey) -> Survey:
    return Survey(
        n_negative=first.n_negative + second.n_negative,
        whole=first.whole and second.whole,
        sample_sums=first.sample_sums + second.sample_sums,
        sample_counts=first.sample_counts + second.sample_counts,
        sample_least=np.minimum(first.sample_least, second.sample_least),
        sample_most=np.maximum(first.sample_most, second.sample_most),
    )


class GeneFacts(NamedTuple):
    """Each gene's gaps, and its moments over the values that it has."""

    n_missing: NDArray[np.int64]
    mean: NDArray[np.float64]
    sum_of_squares: NDArray[np.float64]

    @classmethod
    def joined(cls, parts: list["GeneFacts"]) -> "GeneFacts":
        """Those of consecutive blocks of genes, as one."""
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def at(self, rows: NDArray[np.intp]) -> "GeneFacts":
        return GeneFacts(self.n_missing[rows], self.mean[rows], self.sum_of_squares[rows])

    def sds(self, n_samples: int, ddof: int = 1) -> NDArray[np.float64]:
        return np.sqrt(self.sum_of_squares.clip(0) / (n_samples - self.n_missing - ddof).clip(1))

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


class VariableGenes(NamedTuple):
    """Some genes' values, with their sums of squares and the `ranks` that break ties."""

    values: NDArray[np.float64]
    sum_of_squares: NDArray[np.float64]
    ranks: NDArray[np.intp]

    @classmethod
    def best_of(cls, parts: list["VariableGenes"], count: int) -> "VariableGenes":
        """Keep the genes that vary most, in that order."""
        joined = cls._make(map(np.concatenate, zip(*parts, strict=True)))
        best = np.lexsort((joined.ranks, -joined.sum_of_squares))[:count]
        return cls._make(part[best] for part in joined)
