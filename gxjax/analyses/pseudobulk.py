"""Summing cells to donors, because cells from one donor are not independent samples."""

import re
from dataclasses import fields, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.data.columns import classes_of
from gxjax.data.matrix import Matrix, annotations
from gxjax.engine import Engine
from gxjax.errors import InputError, some
from gxjax.options.common import RunOptions


def sum_cells(matrix: Matrix, options: RunOptions, engine: Engine) -> Matrix:
    """One sample for each combination of the `pseudobulk` columns, with what its cells share.

    It is an error for cells of one sample to differ in a column that the analysis names.
    """
    columns = options.pseudobulk
    if matrix.scale not in (None, "counts", "linear"):
        raise InputError(f"--pseudobulk sums counts, but the scale is {matrix.scale}.")
    cells = matrix.samples.groupby([classes_of(matrix.samples, name) for name in columns])
    mixed = [name for name in matrix.samples if np.max(cells[name].nunique(dropna=False)) > 1]
    if lost := [name for name in mixed if _is_named(name, options)]:
        raise InputError(
            f"Cells with the same {some(columns)} differ in {some(lost)}. "
            "Add that column to --pseudobulk, or choose one value with --keep."
        )
    group = cells.ngroup().to_numpy()
    order = np.argsort(group, kind="stable")
    starts = np.searchsorted(group[order], np.arange(cells.ngroups))
    shared = matrix.samples.iloc[order[starts]].drop(columns=mixed)
    ids = pd.Index([" / ".join(row) for row in shared.loc[:, list(columns)].to_numpy()])
    if ids.has_duplicates:
        raise InputError(f"--pseudobulk would name two samples {some(ids[ids.duplicated()])}.")

    blocks = engine.host_blocks(matrix.values)
    sums, are_counts = engine.map(_summed, blocks, order, starts, label="Summing cells")
    if matrix.scale is None and not are_counts.all():
        raise InputError(
            f"--pseudobulk sums counts, but {matrix.name} has fractions or negative values. "
            "Give the raw counts, or --scale linear if these may be summed."
        )
    kept = {name: column.to_numpy() for name, column in shared.items()}
    sizes = np.bincount(group)
    note = (
        f"Summed {len(group):,} cells to {len(ids):,} samples of {sizes.min():,} to "
        f"{sizes.max():,} cells." + (f" Columns that vary within one: {some(mixed)}." * bool(mixed))
    )
    samples = annotations(ids, "sample", {"cells": sizes.astype(str)} | kept)
    summed = replace(matrix, values=sums, samples=samples, scale=matrix.scale or "counts")
    return summed.with_note(note)


def _is_named(column: str, options: RunOptions) -> bool:
    """By one of the analysis's own options, alone or within a formula."""
    own = {field.name for field in fields(options)} - {field.name for field in fields(RunOptions)}
    word = re.compile(rf"(?<![\w.]){re.escape(column)}(?![\w.(])")
    values = (getattr(options, name) for name in own)
    return any(word.search(value) for value in values if isinstance(value, str))


def _summed(
    block: NDArray[np.floating], order: NDArray[np.intp], starts: NDArray[np.intp]
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    sums = np.add.reduceat(block.take(order, axis=1), starts, axis=1, dtype=np.float64)
    return sums, np.count_nonzero((sums < 0) | (sums > np.floor(sums)), axis=1) == 0
