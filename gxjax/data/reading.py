"""From whatever the user has to an annotated, selected Matrix."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from gxjax.data.cells import missing_numbers, missing_words
from gxjax.data.columns import classes_of, levels_of
from gxjax.data.gaps import Masked
from gxjax.data.ids import date_like, repeated
from gxjax.data.joining import join_sheets
from gxjax.data.labels import described
from gxjax.data.matrix import Matrix
from gxjax.data.opening import open_matrix
from gxjax.data.scratch import Scratch
from gxjax.data.values import NewSink
from gxjax.errors import InputError, some
from gxjax.options.common import InputOptions


def read_matrix(source: Any, options: InputOptions, new_sink: NewSink = Scratch) -> Matrix:
    """`new_sink` is used only for values that the options leave as they are parsed."""
    selects = options.keep or options.drop_unmatched or options.drop_genes or options.columns
    changed = selects or options.transpose or missing_numbers(options.missing)
    matrix = open_matrix(source, options, Scratch if changed else new_sink)
    if options.transpose:
        matrix = matrix.transposed()
    matrix = _with_gaps(join_sheets(_check_ids(matrix), options), options.missing)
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


def _with_gaps(matrix: Matrix, tokens: tuple[str, ...]) -> Matrix:
    """Numbers are looked for among the values only, since 0 is also a code for an event."""
    if numbers := missing_numbers(tokens):
        matrix = replace(matrix, values=Masked(matrix.values, numbers))
    if words := missing_words(tokens):
        genes, samples = (
            described(table.index, str(table.index.name), dict(table), words)
            for table in (matrix.genes, matrix.samples)
        )
        matrix = replace(matrix, genes=genes, samples=samples)
    return matrix.with_note(f"Read as missing: {some(tokens)}.") if tokens else matrix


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

    Takes the options `layer`, `samples`, `genes`, `keep`, `drop_genes`, `transpose`, `id_column`,
    `columns`, `missing`, `drop_unmatched` and `scale`.
    """
    return read_matrix(source, InputOptions.from_keywords(options))
