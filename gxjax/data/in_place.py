"""Dense and sparse HDF5 matrices as `Values`, in linear time however they are laid out."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gxjax.data.bands import Banded, Bands, even_edges
from gxjax.data.chunks import ChunkedValues
from gxjax.data.damage import damage_reported
from gxjax.data.hdf5 import checked, checked_shape, vector
from gxjax.data.scratch import in_panels
from gxjax.data.sparse import BAND_ENTRIES, SparseValues, compressed_rows, infinite_value
from gxjax.data.values import Values, float_type
from gxjax.errors import InputError

_USUAL_BAND_BYTES, _MOST_BAND_BYTES = 2**23, 2**26
_MISSING_IN_R = -(2**31)


def dense_values(dataset: Any, *, genes_first: bool) -> Values:
    """Read where it lies, unless a range of genes touches too much: then it is copied once."""
    name = dataset.file.filename
    stored = ChunkedValues(_numbers(dataset), name)
    step = 1 if genes_first else -1
    shape = checked_shape(dataset.shape, name)[::step]
    chunk: Any = tuple(map(min, dataset.chunks or (1, dataset.shape[1]), dataset.shape))[::step]
    dtype = float_type(dataset.dtype)

    def tiles(genes: slice, samples: slice) -> NDArray[Any]:
        rows, columns = (genes, samples)[::step]
        tile = stored.tile(rows, columns).astype(dtype, copy=False)
        if stored.dtype == np.int32:
            tile[tile == _MISSING_IN_R] = np.nan
        if np.isinf(tile).any():
            row, column = np.argwhere(np.isinf(tile))[0]
            raise infinite_value(name, rows.start + row, columns.start + column)
        return tile if genes_first else tile.T

    def prepare() -> Bands:
        least = chunk[0] * shape[1] * dtype.itemsize
        if least > _MOST_BAND_BYTES:
            return in_panels(tiles, shape, dtype, chunk)
        height = chunk[0] * max(_USUAL_BAND_BYTES // least, 1)
        return Bands(even_edges(shape[0], height), lambda rows: tiles(rows, slice(0, shape[1])))

    return Banded(shape, dtype, prepare)


def sparse_rows(group: Any, shape: Any) -> SparseValues:
    """A group of `data`, `indices` and `indptr`, taken as CSR of the given shape."""
    name = group.file.filename
    shape = checked_shape(shape, name)
    values, columns = (_in_ranges(_numbers(group[part])) for part in ("data", "indices"))

    def entries(span: slice) -> tuple[NDArray[Any], NDArray[Any]]:
        with damage_reported(name):
            return values[span], columns[span]

    offsets = vector(group["indptr"], shape[0] + 1)
    if values.shape != columns.shape or len(values.shape) != 1 or offsets[-1] > values.shape[0]:
        raise ValueError(f"the parts of {group.name} differ in length")
    return compressed_rows(shape, offsets, entries, values.dtype, name)


def _numbers(item: Any) -> Any:
    dataset = checked(item)
    if dataset.dtype.kind not in "biuf":
        raise InputError(f"{dataset.file.filename}: {dataset.name} does not hold real numbers.")
    return dataset


def _in_ranges(dataset: Any) -> Values:
    """Some writers put a whole vector in one chunk, which must not be inflated for each range."""
    if not dataset.chunks or dataset.chunks[0] <= BAND_ENTRIES:
        return dataset
    bands = Bands(even_edges(len(dataset), dataset.chunks[0]), dataset.__getitem__)
    return Banded(dataset.shape, dataset.dtype, lambda: bands)
