"""Values that stay in memory while small, and move to a nameless temporary file when large."""

import tempfile
import threading
import weakref
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gxjax.data.values import Values, row_ranges

_SPILL_BYTES = 2**25


class Scratch:
    """Rows of a fixed width, written at any position."""

    def __init__(self, width: int, dtype: np.dtype[Any], folder: Path | None = None) -> None:
        self.shape, self.dtype = (0, width), dtype
        place = str(folder) if folder else None
        self._file = tempfile.SpooledTemporaryFile(_SPILL_BYTES, dir=place)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def write(self, start: int, block: NDArray[Any]) -> None:
        with self._lock:
            if (start + len(block)) * self._row_bytes > _SPILL_BYTES:
                self._file.rollover()
            self._file.seek(start * self._row_bytes)
            self._file.write(np.ascontiguousarray(block, self.dtype).data)
            self.shape = max(self.shape[0], start + len(block)), self.shape[1]

    def append(self, block: NDArray[Any]) -> None:
        self.write(self.shape[0], block)

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        start, stop, _ = rows.indices(self.shape[0])
        block = np.empty((max(stop - start, 0), self.shape[1]), self.dtype)
        with self._lock:
            self._file.seek(start * self._row_bytes)
            self._file.readinto(block.data)
        return block

    @property
    def _row_bytes(self) -> int:
        return self.shape[1] * self.dtype.itemsize


class Transposed:
    """The transpose of other values, made in one pass and kept as side-by-side panels."""

    def __init__(self, base: Values, folder: Path | None = None) -> None:
        self.shape, self.dtype = base.shape[::-1], base.dtype
        self._panels = list(row_ranges(base, _SPILL_BYTES))
        self._cells = Scratch(1, base.dtype, folder)
        for rows in self._panels:
            self._cells.append(base[rows].T.reshape(-1, 1))

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        start, stop, _ = rows.indices(self.shape[0])
        pieces = []
        for panel in self._panels:
            first, width = panel.start * self.shape[0], panel.stop - panel.start
            cells = self._cells[first + start * width : first + stop * width]
            pieces.append(cells.reshape(-1, width))
        return np.concatenate(pieces, axis=1)


def gather(values: Values, rows: NDArray[np.intp], memory: int) -> Values:
    """Distinct rows in any order, in one pass. Past `memory` bytes they go to a temporary file."""
    width = values.shape[1]
    fits = len(rows) * width * values.dtype.itemsize <= memory
    out = np.empty((len(rows), width), values.dtype) if fits else Scratch(width, values.dtype)
    place = np.full(values.shape[0], -1)
    place[rows] = np.arange(len(rows))
    for span in row_ranges(values):
        wanted = place[span] >= 0
        if not wanted.any():
            continue
        places, block = place[span][wanted], values[span][wanted]
        if isinstance(out, Scratch):
            for where, row in zip(places.tolist(), block, strict=True):
                out.write(where, row[None])
        else:
            out[places] = block
    return out
