"""Joining the sample sheet and the gene sheet to a matrix."""

from dataclasses import replace
from typing import Any

import pandas as pd

from gxjax.data.matrix import Matrix
from gxjax.data.sheets import read_sheet
from gxjax.errors import InputError, some
from gxjax.options.common import InputOptions


def join_sheets(matrix: Matrix, options: InputOptions) -> Matrix:
    """Add the columns of the sheets that the options name to the matrix's annotations."""
    if options.samples is not None:
        matrix = _add_samples(matrix, options.samples)
    if options.genes is not None:
        sheet = read_sheet(options.genes, matrix.genes.index, "gene")
        matrix = replace(matrix, genes=_with(matrix.genes, sheet.aligned(matrix.genes.index)))
    return matrix


def _add_samples(matrix: Matrix, source: Any) -> Matrix:
    ids = matrix.samples.index
    sheet = read_sheet(source, ids, "sample")
    listed = ids.isin(sheet.table.index)
    if not listed.all() and matrix.genes.index.isin(sheet.table.index).mean() > 0.5:
        raise InputError(
            f"The ids in {sheet.name} are the rows of {matrix.name}, not its columns. "
            "If the samples are in rows, add --transpose."
        )
    across = [*sheet.table.columns, *sheet.table.head(1).to_numpy().ravel()]
    if not listed.all() and ids[~listed].isin(across).all():
        raise InputError(
            f"{sheet.name} has sample {some(ids[~listed])} along its first row. "
            "Give each sample a row of its own."
        )
    aligned = sheet.aligned(ids)
    if not listed.all():
        raise InputError(f"{sheet.name} has no row for sample {some(ids[~listed])}. Add it.")
    return replace(matrix, samples=_with(matrix.samples, aligned))


def _with(table: pd.DataFrame, extra: pd.DataFrame) -> pd.DataFrame:
    """A sheet's columns replace those of the same name."""
    return pd.concat([table.drop(columns=extra.columns, errors="ignore"), extra], axis=1)
