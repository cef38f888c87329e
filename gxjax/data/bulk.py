"""Splitting and parsing a block of regular rows with no Python work for each row or cell.

CSV libraries pay for every column of every block, which is most of their time on a wide matrix.
Here NumPy finds the delimiters and Arrow converts the cells where they lie. Anything irregular
raises ValueError, and is left to the reader that goes row by row and can name a fault.
"""

from collections.abc import Set
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute
from numpy.typing import NDArray

from gxjax.data.cells import FINITE, MISSING, NO_SIGNAL

pc: Any = pyarrow.compute  # its functions are made at import, out of a type checker's sight
_NEWLINE, _QUOTE = b'\n"'
_NO_SIGNAL = pa.array(sorted(NO_SIGNAL))
# A point cannot be a decimal mark where commas are, so it is made unreadable.
_POINT_FOR_COMMA = bytes.maketrans(b".,", b"?.")


class NotANumber(ValueError):
    """Says which of some cells is the first that holds neither a finite number nor a gap."""

    def __init__(self, position: int) -> None:
        self.position = position


class Grid:
    """The cells of lines that have equally many.

    As an Arrow array, cell k of the block is entry 2k, and the delimiter after it is entry 2k + 1.
    """

    def __init__(self, block: bytes, delimiter: str) -> None:
        self._block, self._bytes = block, np.frombuffer(block, np.uint8)
        separates = self._bytes == _NEWLINE
        n_rows = int(np.count_nonzero(separates))
        separates |= self._bytes == ord(delimiter)
        ends = np.flatnonzero(separates)
        self._has_quotes = b'"' in block
        if self._has_quotes:
            ends = _outside_quotes(ends, np.flatnonzero(self._bytes == _QUOTE), separates)
        self.shape = ends.reshape(n_rows, -1).shape
        if (self._bytes[ends[self.shape[1] - 1 :: self.shape[1]]] != _NEWLINE).any():
            raise ValueError("the rows differ in width")
        self._offsets = np.empty(2 * len(ends) + 1, np.int64)
        self._offsets[0], self._offsets[1::2] = 0, ends
        np.add(ends, 1, out=self._offsets[2::2])

    def is_empty(self, columns: slice) -> NDArray[np.bool_]:
        starts, ends = self._offsets[:-1:2], self._offsets[1::2]
        return starts.reshape(self.shape)[:, columns] == ends.reshape(self.shape)[:, columns]

    def column(self, column: int) -> pa.Array:
        entries = 2 * np.arange(column, self.shape[0] * self.shape[1], self.shape[1])
        return self._bare(self._entries(self._block).take(entries))

    def numbers(
        self, measured: NDArray[np.bool_], also_missing: Set[str], decimal_comma: bool
    ) -> NDArray[np.float64]:
        """The columns that are marked, as `to_numbers` gives them."""
        block = self._block.translate(_POINT_FOR_COMMA) if decimal_comma else self._block
        wanted = np.zeros(self.shape, bool)
        wanted[:, : len(measured)] = measured
        # Only what starts with a sign, a point or a digit is cast in place.
        plain = self._bytes.take(self._offsets[:-1:2]) - np.uint8(ord("-")) <= ord("9") - ord("-")
        plain &= wanted.ravel()
        try:
            parsed = self._entries(block, plain).cast(pa.float64())
            numbers = np.frombuffer(parsed.buffers()[1], count=len(parsed))[::2]
        except pa.ArrowInvalid:
            plain, numbers = np.zeros_like(plain), np.empty(len(plain))
        if len(others := np.flatnonzero(wanted.ravel() ^ plain)):
            numbers, cells = numbers.copy(), self._bare(self._entries(self._block).take(2 * others))
            numbers[others] = to_numbers(cells, also_missing, decimal_comma)
        columns = np.flatnonzero(measured)
        together = columns[-1] - columns[0] + 1 == len(columns)
        chosen = slice(columns[0], columns[-1] + 1) if together else columns
        numbers = np.ascontiguousarray(numbers.reshape(self.shape)[:, chosen])
        if (numbers == np.inf).any():
            raise ValueError("an infinite value")
        return numbers

    def _bare(self, cells: pa.Array) -> pa.Array:
        return pc.utf8_trim_whitespace(pc.ascii_trim(cells, '"') if self._has_quotes else cells)

    def _entries(self, block: bytes, valid_cells: NDArray[np.bool_] | None = None) -> pa.Array:
        valid = None
        if valid_cells is not None:
            with_delimiters = valid_cells.astype("<u2").view(np.uint8)
            valid = pa.py_buffer(np.packbits(with_delimiters, bitorder="little"))
        offsets = pa.py_buffer(self._offsets)
        return pa.LargeStringArray.from_buffers(
            len(self._offsets) - 1, offsets, pa.py_buffer(block), valid
        )


def to_numbers(
    cells: Any, also_missing: Set[str], decimal_comma: bool = False
) -> NDArray[np.float64]:
    """NaN for a missing value, and minus infinity for one that says that there was no signal."""
    words = pc.utf8_lower(cells)
    no_signal = pc.is_in(words, _NO_SIGNAL)
    absent = pc.or_(no_signal, pc.is_in(words, pa.array([*MISSING, *also_missing])))
    for old, new in [("−", "-"), *[(".", "?"), (",", ".")] * decimal_comma]:
        words = pc.replace_substring(words, old, new)
    words = pc.if_else(absent, None, words)
    try:
        numbers = words.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        is_number = pc.match_substring_regex(words, f"^{FINITE}$")
        raise NotANumber(pc.index(is_number, False).as_py()) from None
    if (infinite := numbers == np.inf).any():
        raise NotANumber(int(infinite.argmax()))
    return np.where(no_signal.to_numpy(zero_copy_only=False), -np.inf, numbers)


def _outside_quotes(
    ends: NDArray[np.intp], quotes: NDArray[np.intp], separates: NDArray[np.bool_]
) -> NDArray[np.intp]:
    opening, closing = quotes.reshape(-1, 2).T
    # Before the block's first byte, index -1 finds its last line feed.
    if not (separates[opening - 1].all() and separates[closing + 1].all()):
        raise ValueError("a quotation mark inside a cell")
    first, last = np.searchsorted(ends, opening), np.searchsorted(ends, closing)
    return ends if (first == last).all() else ends[np.searchsorted(quotes, ends) % 2 == 0]
