"""Dense and sparse matrices in HDF5 or zarr as `Values`, in linear time whatever their layout."""

from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from gxjax.data.bands import Banded, Bands, even_edges
from gxjax.data.chunks import ChunkedValues
from gxjax.data.damage import Watch
from gxjax.data.gaps import finite, stored_at
from gxjax.data.hdf5 import checked, checked_shape, watch
from gxjax.data.scratch import Tiles, in_panels
from gxjax.data.sparse import BAND_ENTRIES, SparseValues, compressed_rows
from gxjax.data.values import Values, float_type
from gxjax.errors import InputError

_USUAL_BAND_BYTES, _MOST_BAND_BYTES = 2**23, 2**26
_MISSING_IN_R = -(2**31)


def dense_values(dataset: Any, *, genes_first: bool) -> Values:
    """Read where it lies, unless a range of genes touches too much: then it is copied once."""
    name, read = source_of(dataset), _tile_reader(_numbers(dataset))
    step = 1 if genes_first else -1
    shape = checked_shape(dataset.shape, name)[::step]
    chunk: Any = tuple(map(min, dataset.chunks or (1, dataset.shape[1]), dataset.shape))[::step]
    dtype = float_type(dataset.dtype)

    def tiles(genes: slice, samples: slice) -> NDArray[Any]:
        rows, columns = (genes, samples)[::step]
        tile = read(rows, columns).astype(dtype, copy=False)
        if dataset.dtype == np.int32:
            tile[tile == _MISSING_IN_R] = np.nan
        tile = finite(tile, name, lambda i, j: stored_at(rows.start + i, columns.start + j))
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
    name, guard = source_of(group), _watch(group)
    shape = checked_shape(shape, name)
    values, columns = (_in_ranges(_numbers(group[part])) for part in ("data", "indices"))

    def entries(span: slice) -> tuple[NDArray[Any], NDArray[Any]]:
        with guard.reading():
            return values[span], columns[span]

    if group["indptr"].size != shape[0] + 1:
        raise ValueError(f"the offsets of {group.name} do not fit its shape")
    offsets = _numbers(group["indptr"])[...].ravel()
    if values.shape != columns.shape or len(values.shape) != 1 or offsets[-1] > values.shape[0]:
        raise ValueError(f"the parts of {group.name} differ in length")
    return compressed_rows(shape, offsets, entries, values.dtype, name)


def source_of(item: Any) -> str:
    """The HDF5 file, or the folder of the zarr store, that holds an array or a group."""
    return item.file.filename if isinstance(item, h5py.HLObject) else str(item.store.root)


def _watch(item: Any) -> Watch:
    return watch(item) if isinstance(item, h5py.HLObject) else Watch(source_of(item), lambda: True)


def _tile_reader(dataset: Any) -> Tiles:
    if isinstance(dataset, h5py.Dataset):
        return ChunkedValues(dataset).tile
    return _watch(dataset).reading()(lambda rows, columns: dataset[rows, columns])


def _numbers(item: Any) -> Any:
    dataset = checked(item) if isinstance(item, h5py.HLObject) else item
    if dataset.dtype.kind not in "biuf":
        raise InputError(f"{source_of(dataset)}: {dataset.name} does not hold real numbers.")
    return dataset


def _in_ranges(dataset: Any) -> Values:
    """Some writers put a whole vector in one chunk, which must not be inflated for each range."""
    if not dataset.chunks or dataset.chunks[0] <= BAND_ENTRIES:
        return dataset
    bands = Bands(even_edges(dataset.shape[0], dataset.chunks[0]), dataset.__getitem__)
    return Banded(dataset.shape, dataset.dtype, lambda: bands)
