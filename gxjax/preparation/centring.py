"""Median centring of samples, and the assay limits of Muro et al. (2003).

The functions of blocks take NumPy arrays or JAX arrays. A command applies them as it reads the
file, and a pure function traces them.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import NDArray
from scipy import special

from gxjax.facts.common import CentringFacts
from gxjax.numerics.order_statistics import row_medians
from gxjax.preparation.scale import LOG_BASES, Block

AnyBlock = Float[Any, "genes samples"]

# The assay is trusted from 1/20 to 20 times the sample's median.
LOG10_LIMIT = math.log10(20)
MOST_CLIPPED, MOST_MISSING = 5, 4
# The median of a few chosen genes follows their biology, not the amount of sample.
FEWEST_FOR_MEDIANS = 100
_BEYOND_CHANCE = 0.001
_SHARE_ABOVE_FLOOR = 0.95


@dataclass(frozen=True)
class MedianCentring:
    """Measures each sample's values, which are on `scale`, from its median.

    With `clipped_ratios`, as published, they become log10 ratios within the assay's limits.
    """

    medians: Float[Any, " samples"]
    scale: str = "log2"
    clipped_ratios: bool = False

    def __call__(self, block: AnyBlock) -> AnyBlock:
        return self._limited(self.unclipped(block))

    def unclipped(self, block: AnyBlock) -> AnyBlock:
        """Centre a block. A value with no logarithm lies far below the limit."""
        if not self.clipped_ratios:
            return block - self.medians
        if self.scale in LOG_BASES:
            return (block - self.medians) * math.log10(LOG_BASES[self.scale])
        ratios = block / self.medians
        xp = ratios.__array_namespace__()
        return xp.log10(xp.maximum(ratios, xp.finfo(ratios.dtype).tiny))

    def about_gene_medians(self, block: AnyBlock) -> AnyBlock:
        """Centre the samples and then the genes, as the paper does for Ward's tree and survival."""
        return self._limited(about_row_medians(self.unclipped(block)))

    @property
    def facts(self) -> CentringFacts | None:
        if self.clipped_ratios:
            of_logs = self.scale if self.scale in LOG_BASES else None
            return CentringFacts(clipped_ratios=True, from_scale=of_logs)
        return CentringFacts() if self.medians.any() else None

    def _limited(self, block: AnyBlock) -> AnyBlock:
        return block.clip(-LOG10_LIMIT, LOG10_LIMIT) if self.clipped_ratios else block


def about_row_medians(block: AnyBlock) -> AnyBlock:
    return block - row_medians(block)[:, None]


def about_row_means(block: AnyBlock) -> AnyBlock:
    return block - block.__array_namespace__().nanmean(block, axis=1, keepdims=True)


def count_clipped(ratios: AnyBlock) -> Int[Any, " genes"]:
    """Count the values at or beyond the limits, since a file may have been clipped already."""
    return (abs(ratios) >= LOG10_LIMIT - 1e-9).sum(1)


def least_and_mean(logs: Block) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Find each gene's least logarithm, and the mean of its finite ones."""
    finite = np.isfinite(logs)
    return np.fmin.reduce(logs, axis=1), np.where(finite, logs, 0).sum(1) / finite.sum(1).clip(1)


def touch_floor(least: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Mark the genes that reach zero, or a least value that genes share. It follows no sample."""
    lowest = least == np.nanmin(least)
    return lowest & (lowest.sum() > 1) | np.isinf(least)


def median_departures(logs: Float[Any, "samples genes"], typical: Float[Any, " genes"]) -> Any:
    """Find each sample's median log ratio to the `typical` logs; NaN if it has few of the genes."""
    offsets, xp = row_medians(logs - typical), logs.__array_namespace__()
    enough = (~xp.isnan(logs)).sum(1) >= min(FEWEST_FOR_MEDIANS, len(typical) / 2)
    return xp.where(xp.isfinite(offsets) & enough, offsets, xp.nan)


def common_floor(least: float, offsets: NDArray[np.float64]) -> float:
    """Find a floor for centred samples that covers where most samples' own floors have moved."""
    return least - float(np.quantile(offsets, 1 - _SHARE_ABOVE_FLOOR))


def offsets_follow_classes(
    offsets: NDArray[np.float64], classes: NDArray[np.intp], gene_sds: NDArray[np.float64]
) -> bool:
    """Test whether the classes' offsets differ by half a typical gene's SD, and beyond chance."""
    means = (np.bincount(classes, offsets) / np.bincount(classes))[classes]
    between, within = classes.max(), len(offsets) - classes.max() - 1
    critical = special.fdtri(between, within, 1 - _BEYOND_CHANCE)
    beyond_chance = means.var() * within > critical * between * (offsets - means).var()
    return bool(np.ptp(means) > np.median(gene_sds) / 2 and beyond_chance)
