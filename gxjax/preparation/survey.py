"""One pass's worth of facts about a matrix, enough to judge its scale."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Survey(NamedTuple):
    """Missing values count for nothing."""

    least: float
    most: float
    n_negative: int
    whole: bool
    sample_sums: NDArray[np.float64]
    sample_counts: NDArray[np.int64]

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
    least = float(np.fmin.reduce(block, axis=None, initial=np.inf))
    return Survey(
        least=least,
        most=float(np.fmax.reduce(block, axis=None, initial=-np.inf)),
        n_negative=int(np.count_nonzero(block < 0)) if least < 0 else 0,
        whole=not any((rows > np.floor(rows)).any() for rows in (block[:1], block)),
        sample_sums=sums,
        sample_counts=counts,
    )


def merge_surveys(first: Survey, second: Survey) -> Survey:
    return Survey(
        least=min(first.least, second.least),
        most=max(first.most, second.most),
        n_negative=first.n_negative + second.n_negative,
        whole=first.whole and second.whole,
        sample_sums=first.sample_sums + second.sample_sums,
        sample_counts=first.sample_counts + second.sample_counts,
    )
