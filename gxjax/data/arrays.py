"""A Matrix from a DataFrame, an AnnData object, or a dense or sparse array."""

from collections.abc import Mapping
from typing import Any

import h5py
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.data.cells import is_missing, looks_numeric
from gxjax.data.formats.h5ad import stored_values
from gxjax.data.headings import UNNAMED, annotation_marks, holds_ids, words_of
from gxjax.data.labels import as_text, described, distinct
from gxjax.data.layers import choose_layer, refuse_layer
from gxjax.data.matrix import Matrix, annotations
from gxjax.data.plain_tables import tidied
from gxjax.data.sparse import compressed_rows
from gxjax.data.values import Values, float_type
from gxjax.errors import InputError, some

_CELLS_TO_JUDGE = 300


def from_anndata(source: Any, layer: str | None) -> Matrix:
    layers = [name for name in source.layers if name is not None]
    has_x = "X" in source.file if source.isbacked else source.X is not None
    names = [*["X"] * has_x, *layers, *["raw"] * (source.raw is not None)]
    name, notes = choose_layer(names, layer, "The AnnData object", usual="X")
    holder = source.raw if name == "raw" and name not in layers else source
    stored = source.layers[name] if name in layers else holder.X
    on_disk = getattr(stored, "group", stored)  # what a backed sparse matrix reads from
    values = (
        stored_values(on_disk)
        if isinstance(on_disk, h5py.HLObject)
        else _values(stored.T, holder.var.index)
    )
    genes, cells = (
        described(_ids(table.index), axis, {str(name): cells for name, cells in table.items()})
        for table, axis in ((holder.var, "gene"), (source.obs, "sample"))
    )
    return Matrix(values, genes, cells, notes=notes)


def from_array(source: Any, layer: str | None) -> Matrix:
    """Rows are genes. An array's genes and samples are numbered from 0."""
    refuse_layer(layer, f"This {type(source).__name__}")
    if isinstance(source, pd.DataFrame):
        return _from_frame(source)
    values = _values(source, None)
    genes, samples = (as_text(np.arange(length)) for length in values.shape)
    return Matrix(values, annotations(genes, "gene"), annotations(samples, "sample"))


def gene_table(ids: Any, columns: Mapping[str, Any], name: str) -> pd.DataFrame:
    """Annotations from a typed table. Numbers that were saved as text are a fault, not a label."""
    genes = described(ids, "gene", columns)
    marks = annotation_marks(genes.columns.tolist())
    for (heading, column), marked in zip(genes.items(), marks, strict=True):
        cells = column.dropna().head(_CELLS_TO_JUDGE).tolist()
        if marked or holds_ids(str(heading), True) or words_of(cells):
            continue
        odd = (cell for cell in column.dropna() if not (looks_numeric(cell) or is_missing(cell)))
        if any(map(looks_numeric, cells)):
            raise InputError(
                f"{name} has text in column {heading!r}, such as {next(odd, cells[0])!r}. "
                "Make it a column of numbers, or remove it."
            )
    return genes


def check_finite(values: NDArray[Any], genes: Any, name: str) -> None:
    if (infinite := np.isinf(values).any(1)).any():
        raise InputError(
            f"{name} has an infinite value for gene {some(np.asarray(genes)[infinite])}. "
            "Correct it, or use NaN if it is missing."
        )


def _from_frame(frame: pd.DataFrame) -> Matrix:
    """The ids are in the index, or in the first column if the index only counts the rows."""
    names = [str(name) for name in frame.columns]
    numeric = [pd.api.types.is_any_real_numeric_dtype(kind) for kind in frame.dtypes]
    counted = frame.index.name is None and pd.api.types.is_integer_dtype(frame.index)
    unnamed = counted and bool(names) and names[0] in UNNAMED  # a saved index, read back
    if unnamed and numeric[:2] == [True, False] and holds_ids(names[1], numeric=True):
        return _from_frame(frame.iloc[:, 1:])
    ids_first = unnamed or (counted and bool(names) and holds_ids(names[0], numeric[0]))
    others, marks = range(ids_first, len(names)), annotation_marks(names)
    measured = [c for c in others if numeric[c] and not marks[c]]
    labelled = sorted(set(others) - set(measured))
    ids = frame.iloc[:, 0] if ids_first else frame.index.get_level_values(0)
    levels = range(1, frame.index.nlevels)
    headings = [*(str(frame.index.names[n] or n) for n in levels), *(names[c] for c in labelled)]
    cells = [*map(frame.index.get_level_values, levels), *(frame.iloc[:, c] for c in labelled)]
    columns = dict(zip(distinct(headings), cells, strict=True))
    genes = gene_table(_ids(ids), columns, "The DataFrame")
    numbers = frame.iloc[:, measured]
    single = all(kind == np.float32 for kind in numbers.dtypes)
    values = _values(numbers.to_numpy(np.float32 if single else np.float64, na_value=np.nan), ids)
    samples = described([names[column] for column in measured], "sample", {})
    return tidied(Matrix(values, genes, samples), "The DataFrame")


def _ids(ids: Any) -> Any:
    """Where pandas took an id such as `nan` for a missing value, it is `nan` again."""
    return as_text(ids).fill_null("nan")


def _values(source: Any, genes: Any) -> Values:
    sparse = hasattr(source, "tocsr")
    values = source if sparse else np.asarray(source)
    if values.dtype.name == "bfloat16":
        values = values.astype(np.float32)
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        raise InputError(
            f"Cannot take this {type(source).__name__} as a matrix. Give a path, a DataFrame, "
            "an AnnData object, or a genes × samples array of numbers."
        )
    if 0 in values.shape:
        raise InputError("The matrix is empty: {} genes × {} samples.".format(*values.shape))
    if sparse:
        return _sparse_rows(source.T).T if source.format == "csc" else _sparse_rows(source.tocsr())
    values = values.astype(float_type(values.dtype), copy=False)
    if np.ma.is_masked(source):
        values = np.where(source.mask, np.nan, values)
    check_finite(values, np.arange(len(values)) if genes is None else genes, "The matrix")
    return values


def _sparse_rows(csr: Any) -> Any:
    def entries(span: slice) -> tuple[NDArray[Any], NDArray[Any]]:
        return csr.data[span], csr.indices[span]

    return compressed_rows(csr.shape, csr.indptr, entries, csr.dtype, "The sparse matrix")
