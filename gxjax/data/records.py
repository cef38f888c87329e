"""Parsing the rows under a text table's header into a Matrix, once each column has its role.

A block of regular rows is split in bulk. Any other is split row by row, which can name a fault.
"""

import itertools
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute
from numpy.typing import NDArray

from gxjax.data.cells import (
    NotANumber,
    could_be_thousands,
    missing_words,
    pc,
    to_numbers,
)
from gxjax.data.header import Row, TextTable, trimmed
from gxjax.data.headings import is_id_heading
from gxjax.data.labels import annotations, as_labels, as_text, clean_annotations, distinct
from gxjax.data.matrix import Matrix
from gxjax.data.text import Text
from gxjax.data.values import NewSink, count_no_signal, no_signal_notes
from gxjax.errors import InputError
from gxjax.machine import in_order
from gxjax.options.common import InputOptions

ParsedRows = tuple[list[pa.Array], NDArray[np.float64]]
_NEWLINE, _QUOTE = b'\n"'
# A point cannot be a decimal mark where commas are, so it is made unreadable.
_POINT_FOR_COMMA = bytes.maketrans(b".,", b"?.")

_CELLS_TO_JUDGE = 2**14
# A bare 0, and a word for a gap such as n.d., say nothing of the decimal mark.
_shows_decimal_mark = re.compile(r"\d.|[1-9]").search


def read_rows(
    table: TextTable,
    ids: int | None,
    labelled: Sequence[int],
    measured: Sequence[int],
    options: InputOptions,
    new_sink: NewSink,
    *,
    about_samples: Mapping[str, Any] | None = None,
    no_label: Sequence[str] = (),
    decimal_comma: bool | None = None,
    filter_rows: Callable[[ParsedRows], ParsedRows] = lambda parsed: parsed,
) -> Matrix:
    """Read the table's remaining rows as a Matrix, whose values go to a new sink.

    `ids`, `labelled` and `measured` are the columns of ids, annotations and values. Rows without
    ids are numbered. `no_label` marks a missing annotation, but not a missing value.
    """
    place = f"{table.text.name}, line {table.header_line}"
    names = [table.header[column] for column in measured]
    if not names:
        raise InputError(f"{place}: the header names no samples.")
    if "" in names:
        column = measured[names.index("")] + 1
        raise InputError(f"{place}: column {column} has no name. Name it in the header.")
    if decimal_comma is None:
        decimal_comma = uses_decimal_comma(table, measured)
    texts = labelled if ids is None else [ids, *labelled]
    records = RowParser(table, texts, measured, ids, missing_words(options.missing), decimal_comma)
    sink, pieces, n_rows, n_silent = new_sink(len(measured)), [], 0, 0
    for labels, numbers in map(filter_rows, records):
        pieces.append(labels)
        n_rows, n_silent = n_rows + len(numbers), n_silent + (found := count_no_signal(numbers))
        sink.append(np.where(numbers == -np.inf, np.nan, numbers) if found else numbers)
    if n_rows == 0:
        raise InputError(f"{table.text.name} has no genes.")
    columns = list(map(pa.chunked_array, zip(*pieces, strict=True)))
    row_ids = as_text(np.arange(n_rows)) if ids is None else columns.pop(0)
    headings = distinct(table.header[column] or f"column {column + 1}" for column in labelled)
    return Matrix(
        sink.finish(),
        annotations(
            row_ids, "gene", as_labels(dict(zip(headings, columns, strict=True)), no_label)
        ),
        clean_annotations(names, "sample", about_samples or {}, no_label),
        notes=no_signal_notes(n_silent),
    )


def first_rows(table: TextTable) -> list[Row]:
    """The table's next rows, left in place. Refuses a table that has none."""
    if not (preview := table.preview()):
        raise InputError(
            f"{table.text.name} has no rows under its header (line {table.header_line})."
        )
    return preview


def sample_rows(table: TextTable, count: int, first: int) -> dict[str, Row]:
    """Take the next rows as annotations of the samples, which start in column `first`."""
    taken = zip(range(count), table.rows(), strict=False)
    rows = [table.fitted(row, short_allowed=True) for _, row in taken]
    names = distinct(row[0].strip() for row in rows)
    return {name: row[first:] for name, row in zip(names, rows, strict=True)}


def check_count(matrix: Matrix, stated: int, name: str) -> Matrix:
    """Refuse a matrix with another number of rows than its file states."""
    if matrix.shape[0] != stated:
        raise InputError(
            f"{name} says that it has {stated:,} rows, but has {matrix.shape[0]:,}. "
            "If it is not cut off, correct the count near its top."
        )
    return matrix


def uses_decimal_comma(table: TextTable, measured: Sequence[int]) -> bool:
    """Whether the first rows mark decimals with a comma. Refuses a mark that is ambiguous."""
    found = (row[column] for row in first_rows(table) for column in measured if column < len(row))
    cells = list(itertools.islice(filter(_shows_decimal_mark, found), _CELLS_TO_JUDGE))
    marked = {mark: [cell for cell in cells if mark in cell] for mark in ",."}
    mark = "," if len(marked[","]) > len(marked["."]) else "."
    usual = "," if table.delimiter == ";" else "."
    if not marked[mark]:
        return usual == ","
    # Counts with thousands separators, such as 1.234, stand beside unmarked ones, such as 567.
    suspect = mark != usual or any(len(cell) == 3 and cell.isdecimal() for cell in cells)
    if suspect and all(could_be_thousands(cell, mark) for cell in marked[mark]):
        raise InputError(
            f"{table.text.name}: the {mark!r} in {marked[mark][0]!r} could mark decimals or "
            "thousands. Save the file with no thousands separators, or with more decimals."
        )
    return mark == ","


@dataclass(frozen=True)
class RowParser:
    """Parses a table block by block: `labelled` columns as text, and `measured` as numbers.

    Rows with values must be whole, and have something in the column `ids`. Values are as
    `to_numbers` gives them.
    """

    table: TextTable
    labelled: Sequence[int]
    measured: Sequence[int] = ()
    ids: int | None = None
    also_missing: Set[str] = frozenset()
    decimal_comma: bool = False

    def __iter__(self) -> Iterator[ParsedRows]:
        name, line = self.table.text.name, self.table.text.line
        tried = in_order(lambda block: (block, self._parse_in_bulk(block)), self.table.text.rest())
        for block, parsed in tried:
            if parsed is not None:
                line += len(parsed[1])
                yield parsed
                continue
            if block.isspace():
                line += block.count(b"\n")
                continue
            # A quoted cell may run on into the next blocks.
            text = Text(itertools.chain([block], (more for more, _ in tried)), name, line)
            yield self._parse_row_by_row(replace(self.table, text=text))
            line = text.line

    @cached_property
    def _is_measured(self) -> NDArray[np.bool_]:
        return np.isin(np.arange(len(self.table.header)), self.measured)

    def _parse_in_bulk(self, block: bytes) -> ParsedRows | None:
        """Parse a block of regular rows, or give None if any is not."""
        width, spaced = len(self.table.header), self.table.delimiter == " "
        try:
            cells = _CellBlock(block, self.table.delimiter)
            if cells.shape[1] < width or not cells.is_empty(slice(width, None)).all():
                return None
            first = cells.column(0)
            labels = [first if column == 0 else cells.column(column) for column in self.labelled]
            if (
                pc.any(pc.starts_with(first, "#")).as_py()
                or pc.any(pc.equal(labels[0] if labels else first, "")).as_py()
                or (spaced and cells.is_empty(slice(width)).any())
            ):
                return None
            if not self.measured:
                return labels, np.empty((cells.shape[0], 0))
            return labels, cells.numbers(self._is_measured, self.also_missing, self.decimal_comma)
        except ValueError:
            return None

    def _parse_row_by_row(self, table: TextTable) -> ParsedRows:
        """Parse the rows up to the end of a block."""
        rows, lines, after_gap = [], [], False
        while (row := table.take_row()) is not None:
            after_gap = not row or (after_gap and bool(self.measured) and _is_footnote(row))
            if not after_gap:
                rows.append(self._checked(table, row))
                lines.append(table.text.line)
            if table.text.between_blocks:
                break
        labels = [
            pa.array([row[c].strip() for row in rows], pa.large_string()) for c in self.labelled
        ]
        return labels, self._numbers(rows, lines).reshape(len(rows), len(self.measured))

    def _checked(self, table: TextTable, row: Row) -> Row:
        if len(row) != len(table.header):
            row = table.fitted(row, short_allowed=not self.measured)
        if self.ids is not None and not row[self.ids].strip():
            filled = (table.header[c] for c in self.labelled if row[c].strip())
            other = next(
                (heading for heading in filled if heading and is_id_heading(heading)), None
            )
            instead = f", or give --id-column {shlex.quote(other)}" if other else ""
            raise InputError(f"{table.place()}: the row has no id. Add one or remove it{instead}.")
        return row

    def _numbers(self, rows: list[Row], lines: list[int]) -> NDArray[np.float64]:
        cells = pa.array([row[column] for row in rows for column in self.measured], pa.string())
        try:
            return to_numbers(pc.utf8_trim_whitespace(cells), self.also_missing, self.decimal_comma)
        except NotANumber as fault:
            row, position = divmod(fault.position, len(self.measured))
            column = self.measured[position]
            raise InputError(
                f"{self.table.text.name}, line {lines[row]}, column {column + 1} "
                f"({self.table.header[column]!r}): {rows[row][column][:60]!r} is not a finite "
                "number. Correct it, or name it with --missing if it stands for no value."
            ) from None


class _CellBlock:
    """Splits lines of equally many cells, with no Python work for each row or cell.

    CSV libraries pay for every column of every block, which is most of their time on a wide matrix.
    Here NumPy finds the delimiters, and Arrow converts the cells where they lie: cell k is entry 2k
    of an Arrow array, and the delimiter after it is entry 2k + 1. Anything irregular raises
    ValueError.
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
        """Parse the columns that are marked, as `to_numbers` would."""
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


def _is_footnote(row: Row) -> bool:
    return len(trimmed(row)) == 1 and " " in row[0].strip()


def _outside_quotes(
    ends: NDArray[np.intp], quotes: NDArray[np.intp], separates: NDArray[np.bool_]
) -> NDArray[np.intp]:
    """The delimiters that are not inside a quoted cell."""
    opening, closing = quotes.reshape(-1, 2).T
    # Before the block's first byte, index -1 finds its last line feed.
    if not (separates[opening - 1].all() and separates[closing + 1].all()):
        raise ValueError("a quotation mark inside a cell")
    first, last = np.searchsorted(ends, opening), np.searchsorted(ends, closing)
    return ends if (first == last).all() else ends[np.searchsorted(quotes, ends) % 2 == 0]
