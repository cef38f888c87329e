"""Putting the samples on one level, for `cluster` and `survival`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gxjax.analyses.study import Study
from gxjax.data.scratch import Transposed
from gxjax.data.values import Selected
from gxjax.engine import Engine
from gxjax.errors import InputError, some
from gxjax.preparation.levels import (
    FEWEST_FOR_MEDIANS,
    about_row_medians,
    clipped,
    log10_ratios,
    row_medians,
)
from gxjax.preparation.scale import LOG_BASES, Block


@dataclass(frozen=True)
class Levelling:
    """As published, values on `scale` become log10 ratios to their medians, and are clipped."""

    medians: NDArray[np.float64]
    scale: str
    as_published: bool

    def unclipped(self, block: Block) -> Block:
        if self.as_published:
            return log10_ratios(block, self.medians, self.scale)
        return block - self.medians

    def __call__(self, block: Block) -> Block:
        return self._limited(self.unclipped(block))

    def about_gene_medians(self, block: Block) -> Block:
        """The paper's preparation for Ward's clustering and for survival."""
        return self._limited(about_row_medians(self.unclipped(block)))

    @property
    def notes(self) -> list[str]:
        if self.as_published:
            taken = f" (from {self.scale})" if self.scale in LOG_BASES else ""
            return [f"Values are log10 ratios to their sample's median{taken}, held to 0.05–20."]
        return ["Each sample's median was subtracted."] if self.medians.any() else []

    def _limited(self, block: Block) -> Block:
        return clipped(block) if self.as_published else block


def fit_levelling(study: Study, engine: Engine, *, as_published: bool, wanted: bool) -> Levelling:
    """Unless medians are `wanted`, only the paper's procedure takes them."""
    rows, samples = np.flatnonzero(study.usable), study.matrix.samples.index
    if not (as_published or (wanted and len(rows) >= FEWEST_FOR_MEDIANS)):
        return Levelling(np.zeros(len(samples)), study.scale, as_published)
    columns = Transposed(Selected(study.values, rows, np.arange(len(samples))))
    medians = engine.map(row_medians, engine.host_blocks(columns), label="Finding medians")
    if as_published and study.scale not in LOG_BASES and (medians <= 0).any():
        raise InputError(
            f"--as-published divides by each sample's median, which is not positive for "
            f"{some(samples[medians <= 0])}. Drop the unexpressed genes, or --as-published."
        )
    return Levelling(np.nan_to_num(medians, nan=1), study.scale, as_published)
