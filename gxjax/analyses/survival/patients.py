"""One sample for each patient, whose outcome must count once."""

import re

import numpy as np
import pandas as pd

from gxjax.analyses.pseudobulk import merge_replicates
from gxjax.analyses.subjects import Subjects, codes_of, find_subjects
from gxjax.data.columns import column_of, declared_column
from gxjax.data.matrix import Matrix
from gxjax.engine import Engine
from gxjax.errors import some
from gxjax.options.survival import SurvivalOptions

# In TCGA's barcodes, the sample types 10 to 19 are normal tissue.
_NORMAL_TISSUE = r"TCGA\W\w\w\W\w{4}\W1\d"
_HEADS_PATIENTS = re.compile(r"_?patient([ ._]?id)?( \(\d+\))?", re.IGNORECASE)


def by_patient(matrix: Matrix, options: SurvivalOptions, engine: Engine) -> Matrix:
    """The matrix with each patient's samples merged, and notes that say so."""
    matrix = _without_normal_tissue(matrix, options.event)
    outcome = [*filter(None, [options.time, options.follow_up, options.event])]
    unasked = not (options.subject or options.independent or options.as_published)
    if unasked and (column := _patient_column(matrix.samples, outcome)):
        subjects = Subjects(column, codes_of(matrix.samples.loc[:, column]), named=False)
    else:
        subjects = find_subjects(matrix, [options.time, options.event], options, engine)
    others = filter(None, [options.strata, *options.covariates, *options.clinical])
    shared = [*outcome, *(declared_column(matrix.samples, text)[0] for text in others)]
    return merge_replicates(matrix, subjects, engine, shared=shared)


def _without_normal_tissue(matrix: Matrix, event: str) -> Matrix:
    """Joined to a sheet of patients, it would stand in for their tumours."""
    ids, status = matrix.samples.index, column_of(matrix.samples, event, complete=False)
    normal = np.asarray(ids.str.match(_NORMAL_TISSUE), bool) & status.notna().to_numpy()
    if not normal.any() or normal.sum() == status.count():
        return matrix
    note = f"Samples left out, being normal tissue by their TCGA barcodes: {some(ids[normal])}."
    return matrix.select(samples=~normal).with_note(note)


def _patient_column(samples: pd.DataFrame, outcome: list[str]) -> str | None:
    """One that is headed so and whose repeats have one outcome, which needs no other evidence."""
    outcomes = [column_of(samples, name, complete=False) for name in outcome]
    for name in filter(_HEADS_PATIENTS.fullmatch, samples.columns):
        column = samples.loc[:, name]
        n_distinct = len(pd.concat([column, *outcomes], axis=1).drop_duplicates())
        if not column.hasnans and n_distinct == column.nunique() < len(column):
            return name
    return None
