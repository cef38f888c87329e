"""The genes to search, and their values as fitted on all of the samples or on some."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.analyses.centring import centre_on_reference
from gxjax.analyses.imputation import impute
from gxjax.analyses.study import Study
from gxjax.data.columns import classes_of
from gxjax.data.gene_lists import read_gene_list
from gxjax.engine import Engine
from gxjax.errors import InputError, some
from gxjax.options.strong_sets import StrongSetsOptions

Rows = NDArray[np.intp]
NEIGHBOURS = 10


@dataclass(frozen=True)
class Candidates:
    """The forced genes, then the others by id. Samples are in the order of their ids.

    `pool` has their values with gaps, and below them those of other genes that may fill the gaps.
    """

    names: NDArray[np.object_]
    pool: NDArray[np.float64]

    @property
    def measured(self) -> NDArray[np.float64]:
        return self.pool[: len(self.names)]

    def filled(self, fitted: NDArray[np.bool_], engine: Engine) -> NDArray[np.float64]:
        """Values that owe nothing to the samples that are not `fitted`, which become 0."""
        if not np.isnan(self.measured).any():
            return self.measured if fitted.all() else self.measured * fitted
        values = np.zeros_like(self.measured)
        values[:, fitted] = _imputed(self.pool[:, fitted], engine)[: len(values)]
        return values


def check_measured(candidates: Candidates, samples: pd.Index) -> None:
    """An empty sample would be imputed whole, and then count as evidence."""
    if len(empty := samples[np.flatnonzero(np.isnan(candidates.pool).all(0))]):
        raise InputError(
            f"Sample {some(empty)} has no value for any usable gene. "
            "Remove it from the matrix, or choose the other samples with --keep COLUMN=VALUE."
        )


def _imputed(values: NDArray[np.float64], engine: Engine) -> NDArray[np.float64]:
    """Neighbours are genes of like shape, whatever their level. A flat gene becomes all 0."""
    varies = np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)
    genes, filled = values[varies], np.zeros_like(values)
    mean, sd = np.nanmean(genes, 1, keepdims=True), np.nanstd(genes, 1, keepdims=True)
    estimates = mean + sd * impute((genes - mean) / sd, NEIGHBOURS, engine)[:]
    filled[varies] = np.where(np.isnan(genes), estimates, genes)
    return filled


def standardised(values: NDArray[np.float64], fitted: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Each gene over its SD among the `fitted` samples. One that is flat there becomes 0."""
    known = values[:, fitted]
    sd = (known - known[:, :1]).std(1, ddof=1, keepdims=True)
    return np.divide(values, sd, out=np.zeros_like(values), where=sd > 0)


def levelled_study(study: Study, options: StrongSetsOptions, engine: Engine) -> Study:
    """With the samples on one level, so that the classifiers hold for another cohort."""
    if options.as_published:
        return study
    named, _ = _named_rows(study, options.reference_genes, "--reference-genes", options)
    if len(named):
        return centre_on_reference(study, engine, named=named)
    return centre_on_reference(
        study, engine, classes=classes_of(study.matrix.samples, options.label)
    )


def choose_rows(study: Study, options: StrongSetsOptions) -> tuple[Rows, Rows, list[str]]:
    """The rows to search, the rows that only help to fill their gaps, and notes."""
    n_missing, ids = study.facts.n_missing, study.matrix.genes.index
    usable = _searchable(study, options)
    forced, notes = _named_rows(study, options.include, "--include", options)
    wanted = np.ones(len(ids), bool)
    if options.candidates is not None:
        wanted, listed = _candidates(options.candidates, study.matrix.genes)
        notes += listed
    if n_sparse := (wanted & study.usable & ~usable).sum():
        notes += [f"Genes left out for gaps, past --most-missing: {n_sparse:,}."]
    free, others = wanted & usable, ~wanted & usable
    free[forced] = others[forced] = False
    rows = np.concatenate([forced, study.in_name_order(free)])
    if not len(rows):
        raise InputError(
            "No gene is left to search: each is constant, barely expressed or has too many gaps. "
            "Widen --candidates or raise --most-missing."
        )
    n_gaps = int(n_missing[rows].sum())
    if n_gaps:
        notes += [f"Gaps imputed from the {NEIGHBOURS} nearest genes: {n_gaps:,}."]
    return rows, study.in_name_order(others & (n_gaps > 0)), notes


def _candidates(source: Path, genes: pd.DataFrame) -> tuple[NDArray[np.bool_], list[str]]:
    sheet = read_gene_list(source, genes, "candidates")
    listed, absent = sheet.lists(genes.index), sheet.table.index.difference(genes.index)
    unknown = f"; not in the matrix: {some(absent)}" if len(absent) else ""
    return listed, [f"Candidates: {listed.sum():,}{unknown}.", *sheet.notes]


def _searchable(study: Study, options: StrongSetsOptions) -> NDArray[np.bool_]:
    return study.usable & (study.facts.n_missing <= options.most_missing * study.matrix.shape[1])


def _named_rows(
    study: Study, names: tuple[str, ...], flag: str, options: StrongSetsOptions
) -> tuple[Rows, list[str]]:
    """The one row of each gene, and a note for each that is not named by its id."""
    usable, rows, notes = _searchable(study, options), [], []
    for name in names:
        if not (named := study.names == name).any():
            ids = read_gene_list([name], study.matrix.genes, flag).table.index
            named = study.matrix.genes.index.isin(ids)
            notes.append(f"{flag} {name!r} is the matrix's {ids[0]!r}.")
        if named.sum() != 1:
            choices = f"is on several rows; name one of {some(study.names[named])}"
            absent = f"is not among the genes, whose ids are like {some(study.names[:3])}"
            raise InputError(f"{flag} {name!r} {choices if named.any() else absent}.")
        if (row := named.argmax()) in rows:
            raise InputError(f"{flag} names {study.names[row]!r} twice. Leave one out.")
        if not usable[row]:
            why = "more gaps than --most-missing" if study.usable[row] else study.status[row]
            raise InputError(f"{flag} {name!r} cannot be used ({why}). Leave it out.")
        rows.append(row)
    return np.array(rows, np.intp), notes
