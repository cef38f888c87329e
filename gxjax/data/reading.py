"""`read`: from whatever the user has to a Matrix, with its sheets joined and its parts chosen."""

import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gxjax.data.cells import missing_numbers, missing_words
from gxjax.data.columns import classes_of, levels_of
from gxjax.data.labels import clean_annotations, date_like, repeated
from gxjax.data.matching import among
from gxjax.data.matrix import Matrix
from gxjax.data.opening import open_matrix
from gxjax.data.scratch import Scratch
from gxjax.data.sheets import Sheet, read_sheet
from gxjax.data.values import Masked, NewSink
from gxjax.errors import InputError, some
from gxjax.options.common import InputOptions

# Of the ids that have several rows, the share whose rows may differ in a column that is kept.
_MOST_DISAGREEING = 0.05


def read(source: Any, **options: Any) -> Matrix:
    """Read an expression file, or wrap a DataFrame, AnnData object or array, as a Matrix.

    Args:
        source: A path, or a DataFrame or array of genes × samples, or an AnnData object.
        **options: Any of `layer`, `samples`, `genes`, `keep`, `drop_genes`, `transpose`,
            `id_column`, `columns`, `missing`, `drop_unmatched` and `scale`, which every analysis
            takes too. A sheet may be a path, a DataFrame, a Series, a list or a dict.

    Returns:
        A `Matrix` with the sheets' columns as annotations. Its `notes` say how it was read.

    Example:
        >>> import gxjax, pandas as pd
        >>> frame = pd.DataFrame({"a": [7.1, 2.4], "b": [6.8, 3.0]}, index=["ACTB", "TP53"])
        >>> matrix = gxjax.read(frame, samples={"a": "tumour", "b": "normal"}, scale="log2")
        >>> matrix.samples["class"].tolist()
        ['tumour', 'normal']
    """
    return read_matrix(source, InputOptions.from_keywords(options))


def read_matrix(source: Any, options: InputOptions, new_sink: NewSink = Scratch) -> Matrix:
    """Do what `read` does, from checked options.

    `new_sink` is used only for values that the options leave as they are parsed.
    """
    selects = options.keep or options.drop_unmatched or options.drop_genes or options.columns
    changed = selects or options.transpose or missing_numbers(options.missing)
    matrix = open_matrix(source, options, Scratch if changed else new_sink)
    if options.transpose:
        matrix = matrix.transposed()
    matrix = _mask_missing(_join_sheets(_check_ids(matrix), options), options.missing)
    matrix = _drop_genes(_keep_samples(matrix, options.keep), options.drop_genes)
    return replace(matrix, scale=options.scale or matrix.scale)


def _check_ids(matrix: Matrix) -> Matrix:
    """Refuse repeated sample ids, and note repeated or date-like gene ids."""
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


def _join_sheets(matrix: Matrix, options: InputOptions) -> Matrix:
    """Add the columns of the sheets that the options name to the matrix's annotations."""
    if options.samples is not None:
        sheet = read_sheet(options.samples, matrix.samples.index, "sample")
        _check_direction(matrix, sheet)
        sheet = _merged_rows(_listed_rows(sheet, matrix.samples.index))
        matrix = _keep_listed_samples(matrix, sheet, drop_unmatched=options.drop_unmatched)
        samples = _joined(matrix.samples, sheet)
        matrix = replace(matrix, samples=samples, notes=(*matrix.notes, *sheet.notes))
    if options.genes is not None:
        sheet = _listed_rows(
            read_sheet(options.genes, matrix.genes.index, "gene"), matrix.genes.index
        )
        # A gene may have several rows in the matrix, and so in its sheet.
        repeats = sheet.table.reset_index(allow_duplicates=True).duplicated().to_numpy()
        genes = _joined(matrix.genes, replace(sheet, table=sheet.table.loc[~repeats]))
        matrix = replace(matrix, genes=genes, notes=(*matrix.notes, *sheet.notes))
    return matrix


def _check_direction(matrix: Matrix, sheet: Sheet) -> None:
    """Refuse a matrix or a sample sheet that is the wrong way round."""
    ids = matrix.samples.index
    if len(unlisted := ids[~among(ids, sheet.table.index)]) == 0:
        return
    if among(matrix.genes.index, sheet.table.index).mean() > 0.5:
        raise InputError(
            f"The ids in {sheet.name} are the rows of {matrix.name}, not its columns. "
            "If the samples are in rows, add --transpose."
        )
    if unlisted.isin([*sheet.table.columns, *sheet.table.head(1).to_numpy().ravel()]).all():
        raise InputError(
            f"{sheet.name} has sample {some(unlisted)} along its first row. "
            "Give each sample a row of its own."
        )


def _listed_rows(sheet: Sheet, ids: pd.Index) -> Sheet:
    sheet.lists(ids)
    return replace(sheet, table=sheet.table.loc[among(sheet.table.index, ids)])


def _merged_rows(sheet: Sheet) -> Sheet:
    """Merge each id's rows if most ids have several, as the GDC has one for each treatment."""
    ids = sheet.table.index
    if 2 * ids[ids.duplicated()].nunique() <= ids.nunique():
        return sheet
    rows = sheet.table.groupby(level=0, sort=False)
    differ = rows.nunique() > 1
    varied = differ.mean() > _MOST_DISAGREEING
    table = rows.first().mask(differ).loc[:, ~varied]
    if not (table.nunique() > 1).any():
        return sheet
    notes = [*sheet.notes, f"{sheet.name} has several rows for an id, which were merged."]
    if varied.any():
        notes.append(
            f"Columns left out, since those rows disagree: {some(differ.loc[:, varied].columns)}."
        )
    if (few := differ.any() & ~varied).any():
        notes.append(
            f"Cells left empty, since those rows disagree, in: {some(differ.loc[:, few].columns)}."
        )
    return Sheet(table, sheet.name, tuple(notes))


def _keep_listed_samples(matrix: Matrix, sheet: Sheet, *, drop_unmatched: bool) -> Matrix:
    """Refuse the samples that have no row in the sheet, or with `drop_unmatched` drop them."""
    listed = among(matrix.samples.index, sheet.table.index)
    if listed.all():
        return matrix
    unlisted = some(matrix.samples.index[~listed])
    if not drop_unmatched:
        raise InputError(
            f"{sheet.name} has no row for sample {unlisted}. "
            "Add it, or leave such samples out with --drop-unmatched."
        )
    note = f"Samples left out, having no row in {sheet.name}: {unlisted}."
    return matrix.select(samples=listed).with_note(note)


def _joined(table: pd.DataFrame, sheet: Sheet) -> pd.DataFrame:
    """Add a sheet's columns, which replace any of the same name and are empty for ids it lacks."""
    ids = sheet.table.index
    if len(repeated := ids[ids.duplicated()].unique()):
        raise InputError(f"{sheet.name} lists {some(repeated)} twice. Keep one row for each.")
    extra = sheet.table.reindex(table.index)
    return pd.concat([table.drop(columns=list(extra.columns), errors="ignore"), extra], axis=1)


def _mask_missing(matrix: Matrix, tokens: tuple[str, ...]) -> Matrix:
    """Apply `--missing`. Numbers apply to values only, since 0 is also a code for an event."""
    if numbers := missing_numbers(tokens):
        matrix = replace(matrix, values=Masked(matrix.values, numbers))
    if words := missing_words(tokens):
        genes, samples = (
            clean_annotations(table.index, str(table.index.name), dict(table), words)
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
