"""From a plain table's rows as they stand to a matrix: tallies, totals and missing sample ids."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from gxjax.data.bulk import pc
from gxjax.data.dtypes import TEXT
from gxjax.data.headings import heads_times
from gxjax.data.layout import Layout
from gxjax.data.long_tables import pivoted, refuse_unmarked_long_table
from gxjax.data.matrix import Matrix
from gxjax.data.measures import SUMMARY
from gxjax.errors import InputError, some
from gxjax.options.common import InputOptions

# What htseq-count and STAR list among the genes.
_TALLIES = (
    *(f"__{why}" for why in ("no_feature", "ambiguous", "too_low_aQual", "not_aligned")),
    *("__alignment_not_unique", "N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"),
)


def sift_tallies(ids: Any, layout: Layout) -> tuple[NDArray[np.bool_], list[str]]:
    """Which of these rows to keep, and the ids of the tallies, which are the rest."""
    is_tally = pc.is_in(ids, pa.array(() if layout.ids is None else _TALLIES, ids.type))
    return ~is_tally.to_numpy(zero_copy_only=False), ids.filter(is_tally).to_pylist()


def tidied(
    matrix: Matrix, layout: Layout, options: InputOptions, name: str, left_out: Sequence[str]
) -> Matrix:
    """The matrix that the rows stand for, with notes. `left_out` are the tallies that it had."""
    if not matrix.shape[0]:
        raise InputError(f"{name} has no genes.")
    matrix = replace(matrix, notes=(*layout.notes, *matrix.notes))
    if layout.is_long:
        matrix = pivoted(matrix, name)
    elif layout.ids is None:
        matrix = _with_sample_ids(matrix, layout)
    elif not options.transpose and (options.columns is None or matrix.shape[1] == 1):
        refuse_unmarked_long_table(matrix, name)
    if options.transpose:
        matrix = _with_series(matrix)
    refuse_summary_row(matrix, name)
    if left_out:
        matrix = matrix.with_note(f"Left out, as tallies of unassigned reads: {some(left_out)}.")
    if len(names := matrix.genes.columns):
        matrix = matrix.with_note(f"Read as annotations, not values: {some(names)}.")
    return matrix


def refuse_summary_row(matrix: Matrix, name: str) -> None:
    if SUMMARY.fullmatch(last := str(matrix.genes.index[-1])):
        raise InputError(f"{name}: the last row, {last!r}, is a summary, not a gene. Remove it.")


def lists_other_rows(ids: list[str]) -> bool:
    """Whether any of these would be taken for a tally or a summary."""
    return bool(SUMMARY.fullmatch(ids[-1])) or not set(_TALLIES).isdisjoint(ids)


def _with_sample_ids(matrix: Matrix, layout: Layout) -> Matrix:
    """The rows are samples. A first column that tells them apart, as times may, names them."""
    rows = matrix.genes
    leads = layout.described and layout.described[0] < layout.measured[0]
    if leads and (first := rows.iloc[:, 0]).is_unique and not first.hasnans:
        return replace(matrix, genes=rows.set_axis(pd.Index(first, name="gene")))
    return matrix.with_note("The samples have no ids, so they are numbered from 0.")


def _with_series(matrix: Matrix) -> Matrix:
    """Where the rows have nothing but times, and those start again, so does a time course."""
    rows = matrix.genes
    if len(rows.columns) != 1 or not heads_times(str(rows.columns[0])):
        return matrix
    times = np.asarray(pd.to_numeric(rows.iloc[:, 0].str.replace(",", "."), errors="coerce"), float)
    restarts = np.append(True, (times[1:] < times[:-1]) & (times[1:] == times[0]))
    if restarts.sum() == 1:
        return matrix
    matrix = replace(
        matrix, genes=rows.assign(series=pd.array(restarts.cumsum().astype(str), TEXT))
    )
    return matrix.with_note(f"The times start {restarts.sum()} times; 'series' numbers the runs.")
