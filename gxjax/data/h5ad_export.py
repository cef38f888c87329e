"""Writing a Matrix as h5ad, by AnnData's on-disk specification."""

import contextlib
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa

from gxjax.data.hdf5 import new_hdf5
from gxjax.data.labels import as_text, distinct
from gxjax.data.matrix import Matrix
from gxjax.data.scratch import Transposed
from gxjax.data.sparse import SparseValues
from gxjax.data.values import Selected, Values, row_ranges

_CHUNK_ENTRIES = 2**16
_VERSIONS = {"anndata": "0.1.0", "csc_matrix": "0.1.0"}


def write_h5ad(matrix: Matrix, path: Path) -> None:
    """X is cells × genes, and sparse if the values were."""
    values = matrix.values
    while isinstance(values, Selected):
        values = values.base
    with new_hdf5(path) as file:
        _marked(file, "anndata")
        (_write_sparse if isinstance(values, SparseValues) else _write_dense)(file, matrix.values)
        _write_table(file.create_group("obs"), matrix.samples)
        _write_table(file.create_group("var"), matrix.genes)


def _write_dense(file: h5py.File, values: Values) -> None:
    cells = Transposed(values)
    dataset = _marked(file.create_dataset("X", cells.shape, cells.dtype), "array")
    for rows in row_ranges(cells):
        dataset[rows] = cells[rows]


def _write_sparse(file: h5py.File, values: Values) -> None:
    group = _marked(file.create_group("X"), "csc_matrix")
    group.attrs["shape"] = values.shape[::-1]
    data, indices = (
        group.create_dataset(name, (0,), kind, maxshape=(None,), chunks=(_CHUNK_ENTRIES,))
        for name, kind in (("data", values.dtype), ("indices", np.int32))
    )
    counts = np.zeros(values.shape[0] + 1, np.int64)
    for rows in row_ranges(values):
        block = values[rows]
        stored = block != 0
        counts[1:][rows] = stored.sum(1)
        places = np.flatnonzero(stored)
        for dataset, entries in ((data, block.take(places)), (indices, places % block.shape[1])):
            dataset.resize((len(dataset) + len(entries),))
            dataset[len(dataset) - len(entries) :] = entries
    group["indptr"] = counts.cumsum()


def _write_table(group: h5py.Group, table: pd.DataFrame) -> None:
    """A column's name is its path, so it cannot have a slash."""
    safe = (name.replace("/", "_") if name.strip(".") else "_" for name in table.columns)
    index, *names = distinct(["_index", *safe])
    _marked(group, "dataframe").attrs["_index"] = index
    group.attrs.create("column-order", names, dtype=h5py.string_dtype())
    _write_strings(group, index, table.index)
    for name, (_, column) in zip(names, table.items(), strict=True):
        if (numbers := _as_numbers(column)) is not None:
            _marked(group.create_dataset(name, data=numbers), "array")
            continue
        codes, categories = column.factorize(sort=True)
        labels = _marked(group.create_group(name), "categorical")
        labels.attrs["ordered"] = False
        _marked(labels.create_dataset("codes", data=codes.astype(np.int32)), "array")
        _write_strings(labels, "categories", categories)


def _as_numbers(column: pd.Series) -> Any:
    """None unless the numbers give the same text again, as 007 would not."""
    text = as_text(column)
    for kind in (pa.int64(), pa.float64()):
        with contextlib.suppress(pa.ArrowInvalid):
            numbers = text.cast(kind).to_numpy(zero_copy_only=False)
            if as_text(numbers).to_pylist() == text.to_pylist():
                return numbers
    return None


def _write_strings(group: h5py.Group, name: str, texts: Any) -> None:
    dataset = group.create_dataset(name, data=np.asarray(texts, object), dtype=h5py.string_dtype())
    _marked(dataset, "string-array")


def _marked(item: Any, encoding: str) -> Any:
    item.attrs["encoding-type"] = encoding
    item.attrs["encoding-version"] = _VERSIONS.get(encoding, "0.2.0")
    return item
