"""One pass's worth of facts about a matrix, enough to judge its scale."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Survey(NamedTuple):
    """Missing values count for nothing."""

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
