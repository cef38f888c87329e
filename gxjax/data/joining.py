"""Joining the sample sheet and the gene sheet to a matrix."""

from dataclasses import replace

import pandas as pd

from gxjax.data.matching import among
from gxjax.data.matrix import Matrix
from gxjax.data.sheets import Sheet, read_sheet
from gxjax.errors import InputError, some
from gxjax.options.common import InputOptions

# Of the ids that have several rows, the share whose rows may differ in a column that is kept.
_MOST_DISAGREEING = 0.05


def join_sheets(matrix: Matrix, options: InputOptions) -> Matrix:
    """Add the columns of the sheets that the options name to the matrix's annotations."""
    if options.samples is not None:
        sheet = read_sheet(options.samples, matrix.samples.index, "sample")
        _check_direction(matrix, sheet)
        sheet = _merged_rows(_listed_rows(sheet, matrix.samples.index))
        matrix = _with_a_row(matrix, sheet, drop_unmatched=options.drop_unmatched)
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
    """One row for each id, where most have several, as the GDC has one for each treatment."""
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


def _with_a_row(matrix: Matrix, sheet: Sheet, *, drop_unmatched: bool) -> Matrix:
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
    """A sheet's columns replace those of the same name, and are empty for ids that it lacks."""
    ids = sheet.table.index
    if len(repeated := ids[ids.duplicated()].unique()):
        raise InputError(f"{sheet.name} lists {some(repeated)} twice. Keep one row for each.")
    extra = sheet.table.reindex(table.index)
    return pd.concat([table.drop(columns=list(extra.columns), errors="ignore"), extra], axis=1)
