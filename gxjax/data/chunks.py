"""Reading and writing the chunks of a two-dimensional HDF5 dataset.

HDF5 inflates under one global lock. Taking the raw chunks lets zlib run on every core instead.
"""

import itertools
import math
import zlib
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from gxjax.data.hdf5 import watch
from gxjax.data.threads import in_order

# Under this size, handing a chunk to a thread costs more than inflating it.
_LEAST_CHUNK_BYTES = 2**15


class ChunkedValues:
    """An HDF5 dataset as `Values`. `checksums` has the CRC-32 of each chunk as it is stored."""

    def __init__(self, dataset: h5py.Dataset, checksums: NDArray[Any] | None = None) -> None:
        self.shape, self.dtype = dataset.shape, dataset.dtype
        self._dataset, self._watch = dataset, watch(dataset)
        self._chunk: Any = dataset.chunks
        self._checksums, self._gzipped = checksums, dataset.compression == "gzip"
        # Raw reads know only plain gzip, and fail on chunks that were never written.
        self._reads_raw = checksums is not None or (
            self._gzipped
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
        with self._watch.reading():
            return (
                self._from_raw(rows, columns) if self._reads_raw else self._dataset[rows, columns]
            )

    def _from_raw(self, *spans: slice) -> NDArray[Any]:
        tile = np.empty([span.stop - span.start for span in spans], self.dtype)

        def place(corner: tuple[int, ...]) -> None:
            chunk = self._chunk_at(corner)
            in_tile, in_chunk = [], []
            for span, origin, side in zip(spans, corner, self._chunk, strict=True):
                first, last = max(origin, span.start), min(origin + side, span.stop)
                in_tile.append(slice(first - span.start, last - span.start))
                in_chunk.append(slice(first - origin, last - origin))
            tile[tuple(in_tile)] = chunk[tuple(in_chunk)]

        list((in_order if self._gzipped else map)(place, _corners(spans, self._chunk)))
        return tile

    def _chunk_at(self, corner: tuple[int, ...]) -> NDArray[Any]:
        skipped, raw = self._dataset.id.read_direct_chunk(corner)
        place = corner[0] // self._chunk[0], corner[1] // self._chunk[1]
        try:
            if self._checksums is not None and zlib.crc32(raw) != self._checksums[place]:
                raise ValueError("its checksum does not match")
            if self._gzipped and not skipped:
                raw = zlib.decompress(raw, bufsize=math.prod(self._chunk) * self.dtype.itemsize)
            return np.frombuffer(raw, self.dtype).reshape(self._chunk)
        except (zlib.error, ValueError) as error:
            raise OSError(f"the chunk at row {corner[0] + 1}: {error}") from None


def write_rows(dataset: h5py.Dataset, start: int, block: NDArray[Any]) -> list[int]:
    """Write a block that begins on a chunk boundary, and ends on one or at the last row.

    Returns its chunks' checksums.
    """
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
    checksums = []
    for corner, chunk in zip(corners, chunks, strict=True):
        dataset.id.write_direct_chunk(corner, chunk)
        checksums.append(zlib.crc32(chunk))
    return checksums


def _corners(spans: tuple[slice, ...], chunk: Any) -> list[tuple[int, ...]]:
    firsts = (
        range(span.start - span.start % side, span.stop, side)
        for span, side in zip(spans, chunk, strict=True)
    )
    return list(itertools.product(*firsts))
