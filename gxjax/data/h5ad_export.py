"""Writing a Matrix as h5ad. X is written a block at a time, and the rest by anndata."""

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


def write_h5ad(matrix: Matrix, path: Path) -> None:
    """X is cells × genes, and sparse if the values were."""
    from anndata.io import write_elem

    values = matrix.values
    while isinstance(values, Selected):
        values = values.base
    with new_hdf5(path) as file:
        _marked(file, "anndata")
        (_write_sparse if isinstance(values, SparseValues) else _write_dense)(file, matrix.values)
        write_elem(file, "obs", _typed(matrix.samples))
        write_elem(file, "var", _typed(matrix.genes))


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


def _typed(table: pd.DataFrame) -> pd.DataFrame:
    """A column's name is its path, so it cannot have a slash."""
    safe = (name.replace("/", "_") if name.strip(".") else "_" for name in table.columns)
    names = distinct(["_index", *safe])[1:]
    columns = {
        name: _typed_column(cells) for name, (_, cells) in zip(names, table.items(), strict=True)
    }
    return pd.DataFrame(columns, pd.Index(table.index.tolist(), dtype=object))


def _typed_column(column: pd.Series) -> Any:
    """Numbers or booleans if they give the same text again, as 007 would not; else categories."""
    text = as_text(column)
    for kind in (pa.int64(), pa.float64(), pa.bool_()):
        with contextlib.suppress(pa.ArrowInvalid):
            cells = text.cast(kind).to_numpy(zero_copy_only=False)
            if as_text(cells).to_pylist() == text.to_pylist():
                return pd.array(cells, "boolean") if cells.dtype == object else cells
    codes, categories = column.factorize(sort=True)
    return pd.Categorical.from_codes(codes, pd.Index(categories.tolist(), dtype=object))


def _marked(item: Any, encoding: str) -> Any:
    item.attrs["encoding-type"] = encoding
    item.attrs["encoding-version"] = "0.2.0" if encoding == "array" else "0.1.0"
    return item
