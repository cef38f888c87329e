"""Reading and writing the chunks of a two-dimensional HDF5 dataset.

HDF5 inflates under one global lock. Taking the raw chunks lets zlib run on every core instead.
"""

import itertools
import math
import zlib
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from gxjax.data.hdf5 import damage_reported
from gxjax.data.threads import in_order

# Under this size, handing a chunk to a thread costs more than inflating it.
_LEAST_CHUNK_BYTES = 2**15


class ChunkedValues:
    """An HDF5 dataset as `Values`."""

    def __init__(self, dataset: h5py.Dataset, path: Path | str) -> None:
        self.shape, self.dtype = dataset.shape, dataset.dtype
        self._dataset, self._path = dataset, path
        self._chunk: Any = dataset.chunks
        # Raw reads know only plain gzip, and fail on chunks that were never written.
        self._inflates = (
            dataset.compression == "gzip"
            and dataset.id.get_create_plist().get_nfilters() == 1
            and dataset.id.get_type() == h5py.h5t.py_create(self.dtype)
            and math.prod(self._chunk) * self.dtype.itemsize >= _LEAST_CHUNK_BYTES
            and dataset.id.get_num_chunks()
            == math.prod(-(-n // side) for n, side in zip(self.shape, self._chunk, strict=True))
        )

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        start, stop, _ = rows.indices(self.shape[0])
        return self.tile(slice(start, max(start, stop)), slice(0, self.shape[1]))

    def tile(self, rows: slice, columns: slice) -> NDArray[Any]:
        with damage_reported(self._path):
            return self._inflated(rows, columns) if self._inflates else self._dataset[rows, columns]

    def _inflated(self, *spans: slice) -> NDArray[Any]:
        tile = np.empty([span.stop - span.start for span in spans], self.dtype)
        n_bytes = math.prod(self._chunk) * tile.itemsize

        def place(corner: tuple[int, ...]) -> None:
            skipped, raw = self._dataset.id.read_direct_chunk(corner)
            try:
                raw = raw if skipped else zlib.decompress(raw, bufsize=n_bytes)
                chunk = np.frombuffer(raw, self.dtype).reshape(self._chunk)
            except (zlib.error, ValueError) as error:
                raise OSError(f"the chunk at row {corner[0] + 1}: {error}") from None
            in_tile, in_chunk = [], []
            for span, origin, side in zip(spans, corner, self._chunk, strict=True):
                first, last = max(origin, span.start), min(origin + side, span.stop)
                in_tile.append(slice(first - span.start, last - span.start))
                in_chunk.append(slice(first - origin, last - origin))
            tile[tuple(in_tile)] = chunk[tuple(in_chunk)]

        list(in_order(place, _corners(spans, self._chunk)))
        return tile


def write_rows(dataset: h5py.Dataset, start: int, block: NDArray[Any]) -> None:
    """Write a block that begins on a chunk boundary, and ends on one or at the last row."""
    shape: Any = dataset.chunks
    level = dataset.compression_opts

    def packed(corner: tuple[int, ...]) -> Any:
        top, left = corner[0] - start, corner[1]
        chunk = block[top : top + shape[0], left : left + shape[1]]
        if chunk.shape != shape:
            chunk = np.pad(chunk, [(0, shape[0] - len(chunk)), (0, shape[1] - chunk.shape[1])])
        raw = np.ascontiguousarray(chunk).data
        return raw if level is None else zlib.compress(raw, level)

    corners = _corners((slice(start, start + len(block)), slice(0, block.shape[1])), shape)
    chunks = map(packed, corners) if level is None else in_order(packed, corners)
    for corner, chunk in zip(corners, chunks, strict=True):
        dataset.id.write_direct_chunk(corner, chunk)


def _corners(spans: tuple[slice, ...], chunk: Any) -> list[tuple[int, ...]]:
    firsts = (
        range(span.start - span.start % side, span.stop, side)
        for span, side in zip(spans, chunk, strict=True)
    )
    return list(itertools.product(*firsts))
