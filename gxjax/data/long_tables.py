"""Pivoting a long table, which has a row for each gene and sample."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.data.matrix import Matrix
from gxjax.errors import InputError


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
    about_genes = _constant_within(table, gene).drop(columns=about_samples.columns, errors="ignore")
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
    """One column of values, with a row for each pair of the labels in two of the first columns."""
    if rows.shape[1] > 1 or rows.genes.columns.empty:
        return
    labels = [rows.genes.index.to_series(), *(cells for _, cells in rows.genes.iloc[:, :2].items())]
    for (first, one), (second, other) in itertools.combinations(map(pd.factorize, labels), 2):
        is_grid = len(one) * len(other) == len(first) and min(len(one), len(other)) > 1
        if is_grid and pd.Index(first * len(other) + second).is_unique:
            raise InputError(
                f"{name} is a long table, with a row for each pair such as {one[0]!r} and "
                f"{other[0]!r}. Head its column of genes 'gene' and its column of samples "
                "'sample', and it is pivoted."
            )
