"""Parsing the rows under a header into labels and numbers, a block at a time."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gxjax.data.bulk import Grid, pc, to_numbers
from gxjax.data.cells import to_number
from gxjax.data.header import Row, Table, trimmed
from gxjax.data.text import Text
from gxjax.data.threads import in_order
from gxjax.errors import InputError

Parsed = tuple[list[pa.Array], NDArray[np.float64]]


@dataclass(frozen=True)
class Records:
    """A table whose `labelled` columns are text, the ids first, and whose `measured` are values.

    Rows with values must be whole and have an id.
    """

    table: Table
    labelled: Sequence[int]
    measured: Sequence[int] = ()
    decimal_comma: bool = False

    def __iter__(self) -> Iterator[Parsed]:
        name, line = self.table.text.name, self.table.text.line
        tried = in_order(lambda block: (block, self._in_bulk(block)), self.table.text.rest())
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
            yield self._row_by_row(replace(self.table, text=text))
            line = text.line

    @cached_property
    def _is_measured(self) -> NDArray[np.bool_]:
        return np.isin(np.arange(len(self.table.header)), self.measured)

    def _in_bulk(self, block: bytes) -> Parsed | None:
        width, spaced = len(self.table.header), self.table.delimiter == " "
        try:
            grid = Grid(block, self.table.delimiter)
            if grid.shape[1] < width or not grid.is_empty(slice(width, None)).all():
                return None
            first = grid.column(0)
            labels = [first if column == 0 else grid.column(column) for column in self.labelled]
            if (
                pc.any(pc.starts_with(first, "#")).as_py()
                or pc.any(pc.equal(labels[0] if labels else first, "")).as_py()
                or (spaced and grid.is_empty(slice(width)).any())
            ):
                return None
            if not self.measured:
                return labels, np.empty((grid.shape[0], 0))
            return labels, grid.numbers(self._is_measured, self.decimal_comma)
        except ValueError:
            return None

    def _row_by_row(self, table: Table) -> Parsed:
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

    def _checked(self, table: Table, row: Row) -> Row:
        if len(row) != len(table.header):
            row = table.fitted(row, short_allowed=not self.measured)
        if self.measured and self.labelled and not row[self.labelled[0]].strip():
            raise InputError(f"{table.place()}: the row has no id. Add one or remove it.")
        return row

    def _numbers(self, rows: list[Row], lines: list[int]) -> NDArray[np.float64]:
        cells = pa.array([row[column] for row in rows for column in self.measured], pa.string())
        if self.decimal_comma:
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
        try:
            numbers = to_numbers(pc.utf8_trim_whitespace(cells))
            if not np.isinf(numbers).any():
                return numbers
        except ValueError:
            pass
        return np.array([self._cell_by_cell(*found) for found in zip(rows, lines, strict=True)])

    def _cell_by_cell(self, row: Row, line: int) -> list[float]:
        numbers = []
        for column in self.measured:
            try:
                numbers.append(to_number(row[column], self.decimal_comma))
            except ValueError:
                raise InputError(
                    f"{self.table.text.name}, line {line}, column {column + 1} "
                    f"({self.table.header[column]!r}): {row[column][:60]!r} is not a finite "
                    "number. Correct it, or write NA if it is missing."
                ) from None
        return numbers


def _is_footnote(row: Row) -> bool:
    return len(trimmed(row)) == 1 and " " in row[0].strip()
