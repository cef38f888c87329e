"""AnnData's h5ad, in every layout since version 0.5. Only the chosen matrix is touched."""

from typing import Any

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa

from gxjax.data.hdf5 import checked, text_attribute, vector
from gxjax.data.in_place import dense_values, sparse_rows
from gxjax.data.labels import as_text, described
from gxjax.data.layers import choose_layer
from gxjax.data.matrix import Matrix
from gxjax.data.values import Values


def is_h5ad(file: Any) -> bool:
    return "obs" in file and "var" in file


def read_h5ad(file: Any, layer: str | None) -> Matrix:
    """`raw` is a layer like the others, but has its own genes."""
    places = {"X": ("X", "var")}
    places |= {name: (f"layers/{name}", "var") for name in file.get("layers", ())}
    raw = "raw." if "raw.X" in file else "raw/"
    places["raw.X" if "raw" in places else "raw"] = f"{raw}X", f"{raw}var"
    places = {name: place for name, place in places.items() if _is_matrix(file.get(place[0]))}
    name, notes = choose_layer(list(places), layer, file.filename, usual="X")
    matrix, genes = places[name]
    values = stored_values(file[matrix])
    n_genes, n_cells = values.shape
    tables = _table(file[genes], n_genes, "gene"), _table(file["obs"], n_cells, "sample")
    return Matrix(values, *tables, notes=notes)


def stored_values(item: Any) -> Values:
    """Genes × cells, from a dataset or a sparse group of cells × genes."""
    if isinstance(item, h5py.Dataset):
        return dense_values(item, genes_first=False)
    shape = item.attrs["shape" if "shape" in item.attrs else "h5sparse_shape"]
    layout = text_attribute(item, "encoding-type") or text_attribute(item, "h5sparse_format")
    if not layout.startswith(("csr", "csc")):
        raise ValueError(f"{item.name} has the unknown encoding {layout!r}")
    return (
        sparse_rows(item, shape).T if layout.startswith("csr") else sparse_rows(item, shape[::-1])
    )


def _is_matrix(item: Any) -> bool:
    return isinstance(item, h5py.Group) or (item is not None and len(item.shape or ()) == 2)


def _table(item: Any, length: int, axis: str) -> pd.DataFrame:
    if isinstance(item, h5py.Dataset):
        return _old_table(item, length, axis)
    index = text_attribute(item, "_index") or "_index"
    order = as_text(np.atleast_1d(item.attrs.get("column-order", []))).to_pylist()
    columns = {name: _column(item, name, length) for name in order if name in item}
    readable = {name: cells for name, cells in columns.items() if cells is not None}
    return described(_column(item, index, length), axis, readable)


def _old_table(dataset: Any, length: int, axis: str) -> pd.DataFrame:
    """Before version 0.7, a table was one compound dataset, with its categories under `uns`."""
    records: Any = vector(dataset, length)
    index, *names = records.dtype.names
    columns = {}
    for name in (name for name in names if records[name].ndim == 1):
        categories = dataset.file.get(f"uns/{name}_categories")
        coded = categories is not None and records[name].dtype.kind == "i"
        cells = np.ascontiguousarray(records[name])
        columns[name] = _decoded(cells, categories) if coded else cells
    return described(np.ascontiguousarray(records[index]), axis, columns)


def _column(table: Any, name: str, length: int) -> Any:
    """None for a kind of column that is not one label for each row."""
    item = table[name]
    if isinstance(item, h5py.Dataset):
        if "categories" in item.attrs:  # version 0.7
            return _decoded(vector(item, length), table[f"__categories/{name}"])
        return vector(item, length) if item.ndim == 1 else None
    if "codes" in item:
        return _decoded(vector(item["codes"], length), item["categories"])
    if "mask" not in item:
        return None
    present = ~vector(item["mask"], length).astype(bool)
    return _at(as_text(vector(item["values"], length)), np.where(present, np.arange(length), -1))


def _decoded(codes: Any, categories: Any) -> Any:
    names = categories["values"] if isinstance(categories, h5py.Group) else categories
    return _at(as_text(np.atleast_1d(checked(names)[...])), codes)


def _at(labels: Any, positions: Any) -> Any:
    """A negative position is a missing label."""
    return labels.take(pa.array(positions, mask=positions < 0))
