"""Which rows are markers, of which class, and which rows are probes of one gene."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.data.columns import classes_of, column_of, levels_of
from gxjax.data.gene_lists import NO_NAME, read_gene_list
from gxjax.data.matrix import Matrix
from gxjax.data.sheets import Sheet
from gxjax.errors import InputError, some
from gxjax.methods.classify.vote import NO_CLASS
from gxjax.options.classify import ClassifyOptions

_GENE_COLUMNS = ("gene", "gene_id", "symbol", "gene_symbol")
_ONLY_CLASS = "listed"


@dataclass(frozen=True)
class Markers:
    """For each row of the matrix, its class as a place in `classes`, and its gene as a number."""

    classes: list[str]
    controls: list[int]
    codes: NDArray[np.int32]
    genes: NDArray[np.int32]
    notes: list[str]


def read_markers(matrix: Matrix, options: ClassifyOptions) -> Markers:
    """Match the markers to rows, by id or by a gene's name, which marks all its probes."""
    ids = matrix.genes.index
    sheet = read_gene_list(options.markers, matrix.genes, "marker")
    column = _gene_column(matrix.genes, options)
    column = column if options.gene_column else column or sheet.column
    names = None if column is None else _gene_names(matrix.genes.loc[:, column])
    keys = [part.to_numpy(object) for part in (ids, names) if part is not None]
    labels = _labels(sheet, options)
    pairs = _rows_of(labels, keys)
    if pairs.empty:
        Sheet(labels.to_frame(), sheet.name).lists(ids)

    if column is None and (column := _gene_column(sheet.table, options)) is not None:
        names = _gene_names(sheet.table.groupby(level=0).first().reindex(ids).loc[:, column])
    if column is None and options.gene_column is not None:
        column_of(matrix.genes, options.gene_column)
    found, pairs = set(pairs["id"].tolist()), pairs.drop_duplicates(["row", "class"])
    shared = pairs["row"].duplicated(keep=False)
    absent = sorted(set(map(str, labels.index)) - found)
    notes = _notes(absent, sorted(set(ids[pairs.loc[shared, "row"]])), column)
    pairs, classes = pairs.loc[~shared], levels_of(pairs.loc[:, "class"])
    codes = np.full(len(ids), NO_CLASS, np.int32)
    codes[pairs["row"]] = pd.Index(classes).get_indexer(pairs["class"])
    _check_sought(levels_of(pairs.loc[:, "class"]), sheet, options)
    controls = [code for code, name in enumerate(classes) if name in options.controls]
    return Markers(classes, controls, codes, _gene_numbers(ids, names), [*sheet.notes, *notes])


def _check_sought(classes: list[str], sheet: Sheet, options: ClassifyOptions) -> None:
    sought = [name for name in classes if name not in options.controls]
    if not sought:
        raise InputError(
            f"{sheet.name} leaves no class to look for: every marker is a control or is in several "
            "classes. See --controls and --classes."
        )
    if options.tune is not None and options.tune not in sought:
        raise InputError(f"--tune {options.tune!r}: choose one of the classes {some(sought)}.")


def _gene_column(table: pd.DataFrame, options: ClassifyOptions) -> str | None:
    if options.gene_column is not None:
        return options.gene_column if options.gene_column in table.columns else None
    spelt = {name.lower().replace(" ", "_"): name for name in table.columns}
    usual = (spelt[name] for name in _GENE_COLUMNS if name in spelt)
    return next((name for name in usual if name != options.marker_column), None)


def _gene_names(column: pd.Series) -> pd.Series:
    return column.mask(column.isin(NO_NAME))


def _gene_numbers(ids: pd.Index, names: pd.Series | None) -> NDArray[np.int32]:
    """Number the genes. Rows with no gene name are told apart by their ids."""
    by_id = pd.factorize(ids)[0]
    if names is None:
        return by_id.astype(np.int32)
    by_name = pd.factorize(names)[0]
    return np.where(by_name < 0, by_id, len(ids) + by_name).astype(np.int32)


def _labels(sheet: Sheet, options: ClassifyOptions) -> pd.Series:
    """The class of each listed id, which may be listed more than once. A plain list is one."""
    gene_column = _gene_column(sheet.table, options)
    columns = [name for name in sheet.table.columns if name != gene_column]
    if sheet.table.columns.empty:
        sheet, columns = Sheet(sheet.table.assign(**{"class": _ONLY_CLASS}), sheet.name), ["class"]
    called_class = next((name for name in columns if name.lower() == "class"), "class")
    name = options.marker_column or (columns[0] if len(columns) == 1 else called_class)
    if name not in columns:
        raise InputError(
            f"{sheet.name} has no column {name!r}. Name its column of classes with "
            f"--marker-column; beside the ids it has {some(sheet.table.columns, 12) or 'none'}."
        )
    labels = classes_of(sheet.only(name).table, name)
    if labels.empty and len(sheet.table):
        raise InputError(f"Column {name!r} of {sheet.name} is empty. Give each marker its class.")
    for flag, named in {"--controls": options.controls, "--classes": options.classes}.items():
        if unknown := sorted(set(named) - set(labels)):
            raise InputError(
                f"{flag} {some(unknown)}: the classes are {some(levels_of(labels), 12)}."
            )
    if options.classes:
        return labels.loc[labels.isin([*options.classes, *options.controls])]
    return labels


def _rows_of(labels: pd.Series, keys: list[NDArray[np.object_]]) -> pd.DataFrame:
    """Each pair of a row and a class, with the id by which it was listed."""
    listed = defaultdict(list)
    for name, label in zip(labels.index.tolist(), labels.tolist(), strict=True):
        listed[name].append(label)
    pairs = [
        (names[row], row, label)
        for names in keys
        for row in np.flatnonzero(np.fromiter(map(listed.__contains__, names), bool, len(names)))
        for label in listed[names[row]]
    ]
    return pd.DataFrame(pairs, columns=pd.Index(["id", "row", "class"]))


def _notes(absent: list[str], shared: list[str], column: str | None) -> list[str]:
    notes = []
    if absent:
        notes.append(f"Markers that the matrix lacks: {some(absent)}.")
    if shared:
        notes.append(f"Listed in several classes, so classified like other genes: {some(shared)}.")
    if column is not None:
        notes.append(f"Rows that agree in column {column!r} are probes of one gene.")
    return notes
