"""Pivoting a long table, which has a row for each gene and sample."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.data.matrix import Matrix
from gxjax.errors import InputError, some

_MOST_COLUMNS_OF_NUMBERS, _IDS_TO_JUDGE = 8, 64


def pivoted(rows: Matrix, name: str) -> Matrix:
    """From one column of values, whose first annotation names each row's sample.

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


def refuse_unmarked_long_table(rows: Matrix, name: str) -> None:
    """Nearly all ids repeat, and columns with few distinct cells tell an id's rows apart.

    The genes of a melted table may be in its first annotation, after row numbers or wells.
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
