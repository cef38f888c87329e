"""Values that are cheap to read only in large, fixed ranges of rows."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

_BANDS_KEPT = 3


@dataclass(frozen=True)
class Bands:
    """`load` gives the rows from one edge to the next."""

    edges: NDArray[np.intp]
    load: Callable[[slice], Any]


def even_edges(n_rows: int, height: int) -> NDArray[np.intp]:
    return np.append(np.arange(0, n_rows, height), n_rows)


class Banded:
    """Gives any range of rows. The last few bands are kept, so a pass loads each of them once.

    `prepare` may take a pass over a file, so it waits for the first read.
    """

    def __init__(
        self, shape: tuple[int, ...], dtype: np.dtype[Any], prepare: Callable[[], Bands]
    ) -> None:
        self.shape, self.dtype = shape, dtype
        self._prepare = prepare
        self._bands: Bands | None = None
        self._kept: dict[int, Any] = {}
        self._lock = threading.RLock()

    @property
    def bands(self) -> Bands:
        with self._lock:
            self._bands = self._bands or self._prepare()
            return self._bands

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        start, stop, _ = rows.indices(self.shape[0])
        block = np.empty((max(stop - start, 0), *self.shape[1:]), self.dtype)
        edges, done = self.bands.edges, start
        while done < stop:
            index = int(np.searchsorted(edges, done, side="right")) - 1
            top, end = int(edges[index]), min(int(edges[index + 1]), stop)
            self._copy(self._band(index)[done - top : end - top], block[done - start : end - start])
            done = end
        return block

    def _copy(self, rows: Any, out: NDArray[Any]) -> None:
        out[:] = rows

    def _band(self, index: int) -> Any:
        with self._lock:
            if index not in self._kept:
                if len(self._kept) == _BANDS_KEPT:
                    del self._kept[next(iter(self._kept))]
                self._kept[index] = self.bands.load(slice(*self.bands.edges[index : index + 2]))
            return self._kept[index]
