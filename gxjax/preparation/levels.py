"""Measuring values from their sample's median, and the assay limits of Muro et al. (2003)."""

import math

import numpy as np
from numpy.typing import NDArray

from gxjax.preparation.scale import LOG_BASES, Block

# The assay is trusted from 1/20 to 20 times the sample's median.
LOG10_LIMIT = math.log10(20)
MOST_CLIPPED, MOST_MISSING = 5, 4
# The median of a few chosen genes follows their biology, not the amount of sample.
FEWEST_FOR_MEDIANS = 100
_TINY = 1e-300


def row_medians(block: Block) -> NDArray[np.float64]:
    """Over the values that each row has; NaN if it has none."""
    count = np.count_nonzero(~np.isnan(block), axis=1)
    middle = np.column_stack([(count - 1) // 2, count // 2])
    return np.take_along_axis(np.sort(block, axis=1), middle, 1).mean(1)


def about_row_medians(block: Block) -> Block:
    return block - row_medians(block)[:, None]


def about_row_means(block: Block) -> Block:
    return block - np.nanmean(block, axis=1, keepdims=True)


def log10_ratios(block: Block, medians: NDArray[np.float64], scale: str) -> Block:
    """Each value over its sample's median. One with no logarithm lies far below the limit."""
    if scale in LOG_BASES:
        return (block - medians) * math.log10(LOG_BASES[scale])
    return np.log10(np.maximum(block / medians, _TINY))


def clipped(ratios: Block) -> Block:
    return ratios.clip(-LOG10_LIMIT, LOG10_LIMIT)


def count_clipped(ratios: Block) -> NDArray[np.intp]:
    """Values at the limit count, since a file may have been clipped already."""
    return np.count_nonzero(np.abs(ratios) >= LOG10_LIMIT - 1e-9, axis=1)
