"""What `gxjax info` says about a matrix."""

import math
from typing import Any

import numpy as np

from gxjax.data.matrix import Matrix
from gxjax.data.values import row_ranges


def describe(matrix: Matrix) -> dict[str, Any]:
    n_missing, row_sums = 0, np.empty(matrix.shape[0])
    for rows in row_ranges(matrix.values):
        block = matrix.values[rows]
        n_missing += int(np.isnan(block).sum())
        row_sums[rows] = np.nansum(block, axis=1, dtype=np.float64)
    return {
        "n_genes": matrix.shape[0],
        "n_samples": matrix.shape[1],
        "first_gene": matrix.genes.index[0],
        "first_sample": matrix.samples.index[0],
        "n_missing": n_missing,
        "sum": math.fsum(row_sums),
        "scale": matrix.scale,
        "gene_annotations": list(matrix.genes.columns),
        "sample_annotations": list(matrix.samples.columns),
        "notes": list(matrix.notes),
    }
