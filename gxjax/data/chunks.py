"""Reading and writing the chunks of a two-dimensional HDF5 dataset.

HDF5 inflates under one global lock. Taking the raw chunks lets zlib run on every core instead.
"""

import itertools
import os
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from gxjax.data.frames import damage_reported

_THREADS = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="gxjax-zlib")


class ChunkedValues:
    """An HDF5 dataset as `Values`."""

    def __init__(self, dataset: h5py.Dataset, path: Path) -> None:
        self.shape, self.dtype = dataset.shape, dataset.dtype
        self._dataset, self._path = dataset, path
        self._chunk: Any = dataset.chunks
        # Raw reads know only plain gzip, and fail on chunks that were never written.
        plain_gzip = (
            dataset.compression == "gzip" and dataset.id.get_create_plist().get_nfilters() == 1
        )
        self._inflates = plain_gzip and dataset.id.get_num_chunks() == len(
            _corners(0, self.shape[0], self.shape[1], self._chunk)
        )

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        start, stop, _ = rows.indices(self.shape[0])
        with damage_reported(self._path):
            return self._inflated(start, stop) if self._inflates else self._dataset[start:stop]

    def _inflated(self, start: int, stop: int) -> NDArray[Any]:
        block = np.empty((max(stop - start, 0), self.shape[1]), self.dtype)
        height, width = self._chunk

        def place(corner: tuple[int, int]) -> None:
            top, left = corner
            skipped, raw = self._dataset.id.read_direct_chunk(corner)
            try:
                raw = (
                    raw
                    if skipped
                    else zlib.decompress(raw, bufsize=height * width * block.itemsize)
                )
                chunk = np.frombuffer(raw, self.dtype).reshape(self._chunk)
            except (zlib.error, ValueError) as error:
                raise OSError(f"the chunk at row {top + 1}: {error}") from None
            first, last = max(top, start), min(top + height, stop)
            inside = chunk[first - top : last - top, : self.shape[1] - left]
            block[first - start : last - start, left : left + width] = inside

        list(_THREADS.map(place, _corners(start, stop, self.shape[1], self._chunk)))
        return block


def write_rows(dataset: h5py.Dataset, start: int, block: NDArray[Any]) -> None:
    """Write a block that begins on a chunk boundary, and ends on one or at the last row."""
    if dataset.compression is None:
        dataset[start : start + len(block)] = block
        return
    shape: Any = dataset.chunks
    level = dataset.compression_opts

    def deflate(corner: tuple[int, int]) -> bytes:
        top, left = corner[0] - start, corner[1]
        inside = block[top : top + shape[0], left : left + shape[1]]
        chunk = np.zeros(shape, block.dtype)
        chunk[: inside.shape[0], : inside.shape[1]] = inside
        return zlib.compress(chunk.data, level)

    corners = _corners(start, start + len(block), block.shape[1], shape)
    for corner, packed in zip(corners, _THREADS.map(deflate, corners), strict=True):
        dataset.id.write_direct_chunk(corner, packed)


def _corners(start: int, stop: int, n_columns: int, chunk: Any) -> list[tuple[int, int]]:
    tops = range(start - start % chunk[0], stop, chunk[0])
    return list(itertools.product(tops, range(0, n_columns, chunk[1])))
