"""Which genes of a count matrix are expressed, and the effective size of each sample's library."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.data.matrix import Matrix
from gxjax.data.scratch import Transposed
from gxjax.data.values import Selected, Transformed, Values
from gxjax.engine import Engine
from gxjax.errors import InputError, some
from gxjax.preparation.counts import (
    Vector,
    are_cells,
    depth_profile,
    detected,
    expressed,
    log_counts,
    tmm_factors,
    typical_sample,
)
from gxjax.preparation.scale import Block

_SHALLOWER = 0.05  # the share of cells that may fall short of the common depth


@dataclass(frozen=True)
class Libraries:
    """`reads` counts the `expressed` genes only. `reference` has TMM's counts for those genes.

    `factors` have a geometric mean of 1, and `reference_factor` is the reference's own. Cells
    have a `depth` to be compared at, and their mean as the reference, but no TMM.
    """

    expressed: NDArray[np.bool_]
    reads: Vector
    factors: Vector
    reference: Vector
    reference_factor: float
    depth: float | None = None

    @property
    def sizes(self) -> Vector:
        return self.reads * self.factors

    def to_logs(self, counts: Block) -> Block:
        return log_counts(counts, self.sizes, self.depth)


def fit_libraries(
    matrix: Matrix, totals: Vector, engine: Engine, *, smallest_group: float, tmm: bool
) -> Libraries:
    _check_reads(matrix, totals, "no reads")

    def filters(counts: Block) -> tuple[NDArray[Any], ...]:
        passed = expressed(counts, totals, smallest_group), detected(counts, smallest_group)
        return *passed, np.nansum(counts, 1), (counts != 0).sum(1)

    blocks = engine.host_blocks(Transformed(matrix.values))
    in_bulk, in_cells, sums, n_detecting = engine.map(filters, blocks, label="Filtering")
    of_cells = are_cells(sums, n_detecting, matrix.shape[1])
    kept = in_cells if of_cells else in_bulk
    if not kept.any():
        raise InputError(
            f"No gene of {matrix.name} has 10 reads in {np.ceil(smallest_group):g} samples. "
            "If the samples are cells, add --subject; if these are not counts, set --scale."
        )
    samples = _samples_in_rows(matrix, np.flatnonzero(kept))
    blocks = engine.host_blocks(samples)
    reads, *profile = engine.map(depth_profile, blocks, label="Measuring libraries")
    _check_reads(matrix, reads, "no reads in any expressed gene")
    if of_cells:
        means, depth = sums[kept] / len(reads), float(np.quantile(reads, _SHALLOWER))
        return Libraries(kept, reads, np.ones(len(reads)), means, 1.0, depth)
    chosen = typical_sample(reads, *profile)
    reference = samples[chosen : chosen + 1][0]
    factors = (
        engine.map(tmm_factors, blocks, reference, label="Normalising") if tmm else reads / reads
    )
    factors /= np.exp(np.log(factors).mean())
    return Libraries(kept, reads, factors, reference, float(factors[chosen]))


def sizes_against(
    reference: pd.Series, reference_factor: float, matrix: Matrix, engine: Engine, *, tmm: bool
) -> Vector:
    """Effective sizes of new samples, on the scale of the study that `reference` came from."""
    rows = np.flatnonzero(matrix.genes.index.isin(reference.index))
    if 2 * len(rows) < len(reference):
        raise InputError(
            f"{matrix.name} has {len(rows):,} of the study's {len(reference):,} expressed genes. "
            "Counts are normalised over all of them, so give the whole matrix."
        )
    shared = reference.loc[matrix.genes.index[rows]].to_numpy(float)
    blocks = engine.host_blocks(_samples_in_rows(matrix, rows))
    reads = engine.map(depth_profile, blocks, label="Measuring libraries")[0]
    _check_reads(matrix, reads, "no reads in any expressed gene")
    factors = engine.map(tmm_factors, blocks, shared, label="Normalising") if tmm else 1
    return reads * factors * reference_factor * reference.sum() / np.nansum(shared)


def _samples_in_rows(matrix: Matrix, rows: NDArray[np.intp]) -> Values:
    return Transformed(Transposed(Selected(matrix.values, rows, np.arange(matrix.shape[1]))))


def _check_reads(matrix: Matrix, reads: Vector, lack: str) -> None:
    if (reads == 0).any():
        empty = some(matrix.samples.index[reads == 0])
        raise InputError(f"In {matrix.name}, sample {empty} has {lack}. Leave it out with --keep.")
