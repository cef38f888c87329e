"""What `gxjax info` says about a matrix."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from gxjax.data.formats.cls import read_cls
from gxjax.data.formats.gmt import read_gmt
from gxjax.data.matrix import Matrix
from gxjax.data.text import open_lines, suffix_of
from gxjax.data.values import row_ranges


@np.errstate(over="ignore", invalid="ignore")
def describe(matrix: Matrix) -> dict[str, Any]:
    n_missing, row_sums = 0, np.empty(matrix.shape[0])
    for rows in row_ranges(matrix.values):
        block = matrix.values[rows]
        row_sums[rows] = block.sum(1, np.float64)
        if np.isnan(row_sums[rows]).any():
            n_missing += int(np.count_nonzero(np.isnan(block)))
            row_sums[rows] = np.nansum(block, axis=1, dtype=np.float64)
    return {
        "n_genes": matrix.shape[0],
        "n_samples": matrix.shape[1],
        "first_gene": matrix.genes.index[0],
        "first_sample": matrix.samples.index[0],
        "n_missing": n_missing,
        "sum": float(row_sums.sum()),
        "scale": matrix.scale,
        "gene_annotations": list(matrix.genes.columns),
        "sample_annotations": list(matrix.samples.columns),
        "notes": list(matrix.notes),
    }


def describe_labels(path: Path) -> dict[str, Any] | None:
    """The facts of a CLS or GMT file, which has labels but no values. None for other files."""
    if suffix_of(path) not in (".cls", ".gmt"):
        return None
    with open_lines(path) as text:
        if suffix_of(path) == ".gmt":
            genes, columns = read_gmt(text)
            return {
                "n_genes": len(set(genes)),
                "first_gene": genes[0],
                "n_sets": len(set(columns["set"])),
                "first_set": columns["set"][0],
                "n_memberships": len(genes),
            }
        columns = read_cls(text)
    facts = {"n_samples": len(next(iter(columns.values()))), "sample_annotations": list(columns)}
    return facts | ({"classes": dict(Counter(columns["class"]))} if "class" in columns else {})
