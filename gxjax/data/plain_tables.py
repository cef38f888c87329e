"""From a table's rows as they stand to the matrix that they mean.

This serves delimited text, DataFrames and Parquet alike. It leaves out read counters' tallies,
pivots long tables, and names samples that have no ids.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from gxjax.data.cells import NotANumber, is_missing, looks_numeric, missing_words, pc, to_numbers
from gxjax.data.headings import (
    UNNAMED,
    holds_ids,
    is_numeric_id_heading,
    is_sample_heading,
    is_summary,
    is_time_heading,
)
from gxjax.data.labels import TEXT, as_text, clean_annotations, distinct
from gxjax.data.layout import TableLayout, find_layout
from gxjax.data.matrix import Matrix
from gxjax.data.values import Values
from gxjax.errors import InputError, some
from gxjax.options.common import InputOptions

# What htseq-count and STAR list among the genes.
_TALLIES = (
    *(f"__{why}" for why in ("no_feature", "ambiguous", "too_low_aQual", "not_aligned")),
    *("__alignment_not_unique", "N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"),
)

_MOST_COLUMNS_OF_NUMBERS, _IDS_TO_JUDGE = 8, 64

_CELLS_TO_JUDGE = 300
# Gives some columns as values, with notes, from their keys, those parsed from text, and the ids.
ReadValues = Callable[[list[Any], dict[Any, Any], pd.Index], tuple[Values, tuple[str, ...]]]


@dataclass(frozen=True)
class TypedColumn:
    """A column of a DataFrame or a Parquet file. `key` is what its own library knows it by."""

    heading: str
    is_number: bool
    key: Any

    @property
    def holds_ids(self) -> bool:
        """Whether it would hold the ids, as a table's first column."""
        return self.heading in UNNAMED or holds_ids(self.heading, self.is_number)


@dataclass(frozen=True)
class TypedTable:
    """A table whose columns have types, as a DataFrame's and a Parquet file's do.

    `cells` reads a column by its key. The `index` has ids, unless it only counts the rows.
    """

    name: str
    index: list[TypedColumn]
    columns: list[TypedColumn]
    cells: Callable[[Any], Any]
    values: ReadValues

    def read(self, options: InputOptions) -> Matrix:
        index = [] if self._has_better_ids(options) else self.index
        columns, words = [*index, *self.columns], missing_words(options.missing)
        header = [column.heading for column in columns]
        first_cells = [self._first_cells(column, place) for place, column in enumerate(columns)]
        labels = {
            position
            for position, (column, cells) in enumerate(zip(columns, first_cells, strict=True))
            if not column.is_number
            and not any(looks_numeric(c) or _is_gap(c, words) for c in cells)
        }
        layout = find_layout(
            header, first_cells, options, self.name, n_index=len(index), labels=labels
        )
        # Where pandas took an id such as `nan` for a missing value, it is `nan` again.
        source = self.index[0] if layout.ids is None else columns[layout.ids]
        ids = as_text(self.cells(source.key)).fill_null("nan")
        headings = distinct(header[c] or f"column {c + 1}" for c in layout.annotations)
        about = (self.cells(columns[c].key) for c in layout.annotations)
        genes = clean_annotations(ids, "gene", dict(zip(headings, about, strict=True)))
        measured = [columns[c] for c in layout.measured]
        parsed = {c.key: self._parsed(c, words) for c in measured if not c.is_number}
        values, notes = self.values([column.key for column in measured], parsed, genes.index)
        samples = clean_annotations([column.heading for column in measured], "sample", {})
        kept, tallies = find_tallies(ids, layout)
        matrix = Matrix(values, genes, samples, notes=notes).select(genes=kept)
        return finish_table(matrix, layout, options, self.name, tallies)

    def _first_cells(self, column: TypedColumn, position: int) -> list[str]:
        # No rule looks at the numbers of a later column, unless they could be ids.
        could_be_ids = is_numeric_id_heading(column.heading) or is_sample_heading(column.heading)
        if column.is_number and position > 1 and not could_be_ids:
            return ["1"]
        return as_text(self.cells(column.key)[:_CELLS_TO_JUDGE]).fill_null("").to_pylist()

    def _has_better_ids(self, options: InputOptions) -> bool:
        level, *further = self.index
        counts_rows = not further and level.is_number and not level.heading
        return counts_rows and (self.columns[0].holds_ids or options.id_column is not None)

    def _parsed(self, column: TypedColumn, words: frozenset[str]) -> NDArray[np.float64]:
        """Parse a column of numbers saved as text, if a word for a gap shows why they were."""
        text = as_text(self.cells(column.key)).fill_null("")
        kinds = text.unique().to_pylist()
        try:
            numbers, odd = to_numbers(text, words), max(kinds)
            if any(_is_gap(cell, words) for cell in kinds):
                return numbers
        except NotANumber as fault:
            odd = text[fault.position].as_py()
        raise InputError(
            f"{self.name} has text in column {column.heading!r}, such as {odd!r}. "
            "Make it a column of numbers, or remove it."
        )


def finish_table(
    matrix: Matrix, layout: TableLayout, options: InputOptions, name: str, left_out: Sequence[str]
) -> Matrix:
    """The matrix that the rows stand for, with notes. `left_out` are the tallies that it had."""
    if not matrix.shape[0]:
        raise InputError(f"{name} has no genes.")
    matrix = replace(matrix, notes=(*layout.notes, *matrix.notes))
    if layout.is_long:
        matrix = _pivoted(matrix, name)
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


def find_tallies(ids: Any, layout: TableLayout) -> tuple[NDArray[np.bool_], list[str]]:
    """A mask of the rows to keep, and the ids of the rest, which are tallies of reads."""
    is_tally = pc.is_in(ids, pa.array(() if layout.ids is None else _TALLIES, ids.type))
    return ~is_tally.to_numpy(zero_copy_only=False), ids.filter(is_tally).to_pylist()


def has_tally_or_summary(ids: list[str]) -> bool:
    """Whether any of these genes would be taken for a tally or a summary."""
    return is_summary(ids[-1]) or not set(_TALLIES).isdisjoint(ids)


def refuse_summary_row(matrix: Matrix, name: str) -> None:
    """Refuse a last row such as Total."""
    if is_summary(last := str(matrix.genes.index[-1])):
        raise InputError(f"{name}: the last row, {last!r}, is a summary, not a gene. Remove it.")


def refuse_unmarked_long_table(rows: Matrix, name: str) -> None:
    """Refuse a long table whose headings do not show that it is one.

    In such a table nearly all ids repeat, and columns with few distinct cells tell an id's rows
    apart. Its genes may be in its first annotation, after row numbers or wells.
    """
    if rows.shape[1] > _MOST_COLUMNS_OF_NUMBERS:
        return
    ids = rows.genes.index.to_series()
    keys = _keys_beside(ids, rows, replicated=True)
    if not keys and rows.shape[1] <= 2 and len(rows.genes.columns):
        keys = _keys_beside(ids := rows.genes.iloc[:, 0], rows, replicated=False)
    # Beside several samples, words such as a spot's block do no harm as annotations.
    if keys and (rows.shape[1] == 1 or rows.samples.index.isin(keys).any()):
        raise InputError(
            f"{name} is a long table: ids such as {ids.iloc[0]!r} have a row for each "
            f"{some(keys)}. Give it a column 'gene', a column 'sample' with an id for each sample "
            "and one column of values, and it is pivoted."
            + " If every column of numbers is a sample, give --columns ."
            * (rows.shape[1] > 1)
        )


def _with_sample_ids(matrix: Matrix, layout: TableLayout) -> Matrix:
    """Name samples in rows by a first column that tells them apart, as times may."""
    rows = matrix.genes
    leads = layout.annotations and layout.annotations[0] < layout.measured[0]
    if leads and (first := rows.iloc[:, 0]).is_unique and not first.hasnans:
        return replace(matrix, genes=rows.set_axis(pd.Index(first, name="gene")))
    return matrix.with_note("The samples have no ids, so they are numbered from 0.")


def _with_series(matrix: Matrix) -> Matrix:
    """Number the time courses, where the rows have nothing but times and those start again."""
    rows = matrix.genes
    if len(rows.columns) != 1 or not is_time_heading(str(rows.columns[0])):
        return matrix
    times = np.asarray(pd.to_numeric(rows.iloc[:, 0].str.replace(",", "."), errors="coerce"), float)
    restarts = np.append(True, (times[1:] < times[:-1]) & (times[1:] == times[0]))
    if restarts.sum() == 1:
        return matrix
    matrix = replace(
        matrix, genes=rows.assign(series=pd.array(restarts.cumsum().astype(str), TEXT))
    )
    return matrix.with_note(f"The times start {restarts.sum()} times; 'series' numbers the runs.")


def _pivoted(rows: Matrix, name: str) -> Matrix:
    """Pivot a long table: one column of values, whose first annotation names each row's sample.

    Other annotations are kept where they describe the genes, or else the samples.
    """
    table, by = rows.genes.iloc[:, 1:], rows.genes.iloc[:, 0]
    if by.hasnans:
        raise InputError(f"{name} has a row with no {by.name!r}. Fill it in or remove it.")
    (gene, genes), (sample, samples) = pd.factorize(table.index), pd.factorize(by)
    if (again := pd.Index(gene * len(samples) + sample).duplicated()).any():
        raise InputError(
            f"{name} is a long table with several rows for {table.index[again][0]!r} in "
            f"{by[again].iloc[0]!r}. Average the replicates, or give each its own sample id."
        )
    if 2 * len(table) < len(genes) * len(samples):
        raise InputError(
            f"{name} is a long table that lacks most pairs of a gene and a sample, which could "
            "be zeros or missing. Pivot it, or save it as Matrix Market if they are zeros."
        )
    values = np.full((len(genes), len(samples)), np.nan, rows.values.dtype)
    values[gene, sample] = rows.values[:][:, 0]
    about_samples = _constant_within(table, sample)
    about_genes = _constant_within(table, gene).drop(columns=list(about_samples), errors="ignore")
    return replace(
        rows,
        values=values,
        genes=about_genes,
        samples=about_samples.set_axis(pd.Index(samples, name="sample")),
    ).with_note(f"Pivoted a long table: the values of {rows.samples.index[0]!r}, by {by.name!r}.")


def _constant_within(table: pd.DataFrame, groups: NDArray[np.intp]) -> pd.DataFrame:
    """The first row of each group, in the columns that never vary within one."""
    constant = table.groupby(groups).nunique(dropna=False).max() == 1
    return table.iloc[np.unique(groups, return_index=True)[1], constant.to_numpy()]


def _keys_beside(ids: pd.Series, rows: Matrix, *, replicated: bool) -> list[str]:
    """The columns with few distinct cells that vary within nearly every id, judged on some ids.

    Unless the table may be `replicated`, an id must have each cell only once.
    """
    picks = np.random.default_rng(0).choice(len(ids), min(len(ids), _IDS_TO_JUDGE), replace=False)
    chosen = ids.isin(ids.iloc[picks]).to_numpy()
    gene, genes = pd.factorize(ids[chosen], use_na_sentinel=False)
    if len(genes) < 2 or 3 * len(genes) > 2 * len(gene):
        return []
    part, keys = rows.select(genes=chosen), []
    columns = [*part.genes.items(), *zip(part.samples.index, part.to_numpy().T, strict=True)]
    for position, (heading, cells) in enumerate(columns):
        level, levels = pd.factorize(cells, use_na_sentinel=False)
        pairs = np.unique(gene * len(levels) + level)
        varies = (np.bincount(pairs // len(levels))[gene] > 1).mean() >= 0.8
        # Counts have few distinct values too, but do not fill a grid with the ids.
        is_grid = len(genes) * len(levels) <= 1.5 * len(pairs)
        if replicated:
            fits = is_grid or position < part.genes.shape[1]
        else:
            fits = is_grid and len(pairs) == len(gene)
        if varies and fits and 3 * len(levels) <= 2 * len(gene):
            keys.append(str(heading))
    return keys


def _is_gap(cell: str, words: frozenset[str]) -> bool:
    """Whether a word stands in place of a number."""
    return bool(cell) and (is_missing(cell) or cell.lower() in words)
