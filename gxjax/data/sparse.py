"""Sparse matrices as `Values`. Only the rows asked for are ever made dense."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gxjax.data.scratch import Scratch
from gxjax.data.values import Banded, Bands, finite, float_type, stored_at
from gxjax.errors import InputError

BAND_ENTRIES = 2**22


class SparseValues(Banded):
    """Values whose bands are SciPy CSR arrays."""

    @property
    def T(self) -> "SparseValues":
        def pieces() -> Iterator[Any]:
            for top, bottom in pairwise(self.bands.edges.tolist()):
                piece = self.bands.load(slice(top, bottom)).tocsc()
                yield _csr(piece.data, piece.indices + top, piece.indptr, self.shape[0])

        return SparseValues(
            self.shape[::-1], self.dtype, lambda: regrouped(pieces(), self.shape[::-1], self.dtype)
        )

    def _copy(self, rows: Any, out: NDArray[Any]) -> None:
        rows.toarray(out=out)


def compressed_rows(
    shape: tuple[int, int],
    offsets: NDArray[Any],
    entries: Callable[[slice], tuple[NDArray[Any], NDArray[Any]]],
    stored_type: np.dtype[Any],
    name: str,
) -> SparseValues:
    """Wrap a CSR matrix where it lies. `entries` gives a range of its values and their columns."""
    offsets, dtype = offsets.astype(np.int64), float_type(stored_type)
    damaged = InputError(f"{name} is damaged: its sparse indices do not fit it. Make it again.")
    counts = np.diff(offsets)
    if len(counts) != shape[0] or offsets[0] != 0 or counts.min() < 0 or counts.max() >= 2**31:
        raise damaged

    def load(rows: slice) -> Any:
        first, last = int(offsets[rows.start]), int(offsets[rows.stop])
        values, columns = entries(slice(first, last))
        if not len(values) == len(columns) == last - first or columns.dtype.kind not in "iu":
            raise damaged
        if len(columns) and not 0 <= columns.min() <= columns.max() < shape[1]:
            raise damaged
        starts = offsets[rows.start : rows.stop + 1] - first

        def place(entry: int) -> str:
            row = rows.start + int(np.searchsorted(starts, entry, side="right")) - 1
            return stored_at(row, int(columns[entry]))

        values = finite(values, name, place)
        return _csr(values.astype(dtype, copy=False), columns, starts, shape[1])

    return SparseValues(shape, dtype, lambda: Bands(_edges(offsets), load))


def regrouped(pieces: Iterable[Any], shape: tuple[int, ...], dtype: np.dtype[Any]) -> Bands:
    """Bands of the sum of CSR pieces that each have all the rows, kept in temporary files."""
    offsets, columns, values = Scratch(1, np.int64), Scratch(1, np.int32), Scratch(1, dtype)
    totals = np.zeros(shape[0] + 1, np.int64)
    for piece in pieces:
        offsets.append(piece.indptr.astype(np.int64)[:, None] + values.shape[0])
        columns.append(piece.indices[:, None])
        values.append(piece.data[:, None])
        totals += piece.indptr

    def load(rows: slice) -> Any:
        firsts = range(0, offsets.shape[0], shape[0] + 1)
        spans = np.array([offsets[at + rows.start : at + rows.stop + 1][:, 0] for at in firsts])
        data, indices = (
            np.concatenate([kept[span[0] : span[-1]][:, 0] for span in spans])
            for kept in (values, columns)
        )
        stacked = _csr(data, indices, np.append(0, np.diff(spans).cumsum()), shape[1])
        # With each row's parts from all the pieces next to each other, they are one row.
        parts = stacked[np.arange(stacked.shape[0]).reshape(len(spans), -1).T.ravel()]
        return _csr(parts.data, parts.indices, parts.indptr[:: len(spans)], shape[1])

    # A band's work grows with its entries, and with its rows' parts, of which some are empty.
    n_pieces = offsets.shape[0] // (shape[0] + 1)
    return Bands(_edges(totals + n_pieces * np.arange(shape[0] + 1)), load)


def _edges(offsets: NDArray[np.int64]) -> NDArray[np.intp]:
    """The edges of bands that have about `BAND_ENTRIES` entries each."""
    inner = np.searchsorted(offsets, np.arange(0, offsets[-1], BAND_ENTRIES))
    return np.unique([0, *inner, len(offsets) - 1])


def _csr(values: Any, columns: Any, offsets: Any, width: int) -> Any:
    from scipy.sparse import csr_array

    indices = (np.ascontiguousarray(part, np.int32) for part in (columns, offsets))
    return csr_array((values, *indices), shape=(len(offsets) - 1, width))
