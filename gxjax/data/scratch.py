"""Values that stay in memory while small, and move to a nameless temporary file when large."""

import contextlib
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gxjax.data.values import Banded, Bands, Values, even_edges, row_ranges

_SPILL_BYTES = 2**25
_FOLDER: ContextVar[str | None] = ContextVar("scratch folder", default=None)
# Gives the values in a range of rows and a range of columns.
Tiles = Callable[[slice, slice], NDArray[Any]]


class Scratch:
    """`Values` and a `Sink` with rows of a fixed width, which may be written at any position."""

    def __init__(self, width: int, dtype: DTypeLike = np.float64) -> None:
        self.shape, self.dtype = (0, width), np.dtype(dtype)
        self._file = tempfile.SpooledTemporaryFile(_SPILL_BYTES, dir=_FOLDER.get())  # noqa: SIM115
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

    def finish(self) -> Values:
        return self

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


@contextlib.contextmanager
def scratch_in(folder: Path) -> Iterator[None]:
    """Put this thread's temporary files in a folder other than the system's."""
    token = _FOLDER.set(str(folder))
    try:
        yield
    finally:
        _FOLDER.reset(token)


def gather(values: Values, rows: NDArray[np.intp], memory: int) -> Values:
    """Copy distinct rows, in any order, in one pass. Past `memory` bytes they go to a file."""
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


class Transposed(Banded):
    """The transpose of other values, made in one pass when it is first read."""

    def __init__(self, base: Values) -> None:
        shape, dtype = base.shape[::-1], base.dtype
        super().__init__(
            shape,
            dtype,
            lambda: in_panels(lambda _, columns: base[columns].T, shape, dtype, (shape[0], 1)),
        )


def in_panels(
    tiles: Tiles, shape: tuple[int, ...], dtype: np.dtype[Any], chunk: tuple[int, int]
) -> Bands:
    """Bands of rows from values that are cheap to read only in whole chunks of another shape.

    Each chunk is read once, into side-by-side panels whose rows are contiguous.
    """
    (n_rows, n_columns), n_cells = shape, _SPILL_BYTES // dtype.itemsize
    width = chunk[1] * max(n_cells // (n_rows * chunk[1]), 1)
    height = chunk[0] * max(n_cells // (chunk[0] * width), 1)
    panels = [slice(left, min(left + width, n_columns)) for left in range(0, n_columns, width)]
    cells = Scratch(1, dtype)
    for panel in panels:
        for top in range(0, n_rows, height):
            cells.append(tiles(slice(top, min(top + height, n_rows)), panel).reshape(-1, 1))

    def load(rows: slice) -> NDArray[Any]:
        band = np.empty((rows.stop - rows.start, n_columns), dtype)
        for panel in panels:
            first, width = panel.start * n_rows, panel.stop - panel.start
            piece = cells[first + rows.start * width : first + rows.stop * width]
            band[:, panel] = piece.reshape(-1, width)
        return band

    return Bands(even_edges(n_rows, max(n_cells // n_columns, 1)), load)
