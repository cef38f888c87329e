"""A matrix's numbers, read a range of rows at a time, and lazy views of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

_STREAM_BYTES = 2**22


class Values(Protocol):
    """Anything that gives a range of its rows as an array, from any thread. An array qualifies."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, rows: slice, /) -> NDArray[Any]: ...


class Sink(Protocol):
    """Where a reader puts rows as it parses them."""

    def append(self, block: NDArray[Any], /) -> None: ...

    def finish(self) -> Values: ...


# Makes a sink for float64 rows of a given width.
NewSink = Callable[[int], Sink]


def float_type(stored: np.dtype[Any]) -> np.dtype[Any]:
    """What values of a stored type are read as."""
    return np.dtype(np.float32 if stored.kind == "f" and stored.itemsize <= 4 else np.float64)


def row_ranges(values: Values, block_bytes: int = _STREAM_BYTES) -> Iterator[slice]:
    """Consecutive ranges of rows, each of a modest size."""
    step = max(block_bytes // (8 * values.shape[1]), 1)
    return (slice(i, min(i + step, values.shape[0])) for i in range(0, values.shape[0], step))


@dataclass(frozen=True)
class Selected:
    """Some rows and some columns of other values, both in rising order."""

    base: Values
    rows: NDArray[np.intp]
    columns: NDArray[np.intp]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.columns)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.base.dtype

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        wanted = self.rows[rows]
        block = np.empty((len(wanted), len(self.columns)), self.dtype)
        # The wanted rows may be far apart, so read in pieces of bounded size.
        reach, done = next(row_ranges(self.base)).stop, 0
        while done < len(wanted):
            near = wanted[done : np.searchsorted(wanted, wanted[done] + reach)]
            piece = self.base[slice(near[0], near[-1] + 1)]
            piece = piece if len(piece) == len(near) else piece[near - near[0]]
            whole = len(self.columns) == piece.shape[1]
            block[done : done + len(near)] = piece if whole else piece.take(self.columns, axis=1)
            done += len(near)
        return block


@dataclass(frozen=True)
class Picked:
    """Rows of other values in any order, where a row may come several times."""

    base: Values
    rows: NDArray[np.intp]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.base.shape[1]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.base.dtype

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        distinct, place = np.unique(self.rows[rows], return_inverse=True)
        return Selected(self.base, distinct, np.arange(self.shape[1]))[:][place]


@dataclass(frozen=True)
class Transformed:
    """Other values in float64, passed through a function that treats each row on its own."""

    base: Values
    function: Callable[[NDArray[np.float64]], NDArray[np.float64]] = np.asarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.base.shape

    @property
    def dtype(self) -> np.dtype[np.float64]:
        return np.dtype(np.float64)

    def __getitem__(self, rows: slice) -> NDArray[np.float64]:
        # In one memory order, sums round alike whether the values came from a file or a frame.
        return self.function(self.base[rows].astype(np.float64, order="C", copy=False))
