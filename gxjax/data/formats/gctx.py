"""GCTX, the Connectivity Map's HDF5 form of GCT. It stores samples × genes."""

from typing import Any

from gxjax.data.formats.gct import NO_METADATA
from gxjax.data.hdf5 import vectors
from gxjax.data.in_place import dense_values
from gxjax.data.labels import described
from gxjax.data.layers import refuse_layer
from gxjax.data.matrix import Matrix

_MATRIX = "0/DATA/0/matrix"


def is_gctx(file: Any) -> bool:
    return _MATRIX in file


def read_gctx(file: Any, layer: str | None) -> Matrix:
    refuse_layer(layer, file.filename)
    values = dense_values(file[_MATRIX], genes_first=False)
    tables = []
    for group, axis, length in zip(("ROW", "COL"), ("gene", "sample"), values.shape, strict=True):
        columns = vectors(file[f"0/META/{group}"], length)
        tables.append(described(columns.pop("id"), axis, columns, NO_METADATA))
    return Matrix(values, *tables)
