"""From whatever the user has to an annotated, selected Matrix."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from gxjax.data.columns import classes_of, levels_of
from gxjax.data.ids import date_like, repeated
from gxjax.data.joining import join_sheets
from gxjax.data.matrix import Matrix
from gxjax.data.opening import open_matrix
from gxjax.data.scratch import Scratch
from gxjax.data.values import NewSink
from gxjax.errors import InputError, some
from gxjax.options.common import InputOptions


def read_matrix(source: Any, options: InputOptions, new_sink: NewSink = Scratch) -> Matrix:
    """`new_sink` is used only for values that the options leave as they are parsed."""
    changed = options.transpose or options.keep or options.drop_genes is not None
    matrix = open_matrix(source, options.layer, Scratch if changed else new_sink)
    if options.transpose:
        matrix = matrix.transposed()
    matrix = join_sheets(_check_ids(matrix), options)
    matrix = _drop_genes(_keep_samples(matrix, options.keep), options.drop_genes)
    return replace(matrix, scale=options.scale or matrix.scale)


def _check_ids(matrix: Matrix) -> Matrix:
    genes, samples = matrix.genes.index, matrix.samples.index
    if len(twice := repeated(samples)):
        raise InputError(
            f"{matrix.name} has two samples called {some(twice)}. Give each its own id."
        )
    notes = []
    if len(twice := repeated(genes)):
        notes.append(f"Gene ids on more than one row, kept apart: {some(twice)}.")
    if dates := date_like(genes):
        notes.append(f"Gene ids that a spreadsheet may have turned into dates: {some(dates)}.")
    return replace(matrix, notes=tuple(dict.fromkeys([*matrix.notes, *notes])))


def _keep_samples(matrix: Matrix, conditions: tuple[str, ...]) -> Matrix:
    wanted = defaultdict(list)
    for condition in conditions:
        name, _, value = condition.partition("=")
        wanted[name.strip()].append(value.strip())
    kept = np.ones(matrix.shape[1], bool)
    for name, values in wanted.items():
        column = classes_of(matrix.samples, name, complete=False)
        if absent := set(values) - set(levels_of(column)):
            raise InputError(
                f"--keep: column {name!r} has no value {some(absent)}; "
                f"it has {some(levels_of(column), 12)}."
            )
        kept &= column.isin(values).to_numpy()
    if not kept.any():
        raise InputError(f"--keep: no sample meets all of {some(conditions)}.")
    return matrix.select(samples=kept)


def _drop_genes(matrix: Matrix, pattern: str | None) -> Matrix:
    if pattern is None:
        return matrix
    search = re.compile(pattern).search
    dropped = np.array([search(gene) is not None for gene in matrix.genes.index])
    if dropped.all():
        raise InputError(f"--drop-genes {pattern!r} matches every gene.")
    note = f"Dropped {dropped.sum():,} genes that match {pattern!r}."
    return matrix.select(genes=~dropped).with_note(note)


def read(source: Any, **options: Any) -> Matrix:
    """Read an expression file, or wrap a DataFrame, AnnData object or array, as a Matrix.

    Takes the options `layer`, `samples`, `genes`, `keep`, `drop_genes`, `transpose` and `scale`.
    """
    return read_matrix(source, InputOptions.from_keywords(options))
