"""Parsing the rows under a header into labels and numbers, a block at a time.

A block of regular rows is split in bulk. Any other is split row by row, which can name a fault.
"""

import itertools
import shlex
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from gxjax.data.bulk import Grid, NotANumber, pc, to_numbers
from gxjax.data.header import Row, Table, trimmed
from gxjax.data.headings import heads_ids
from gxjax.data.text import Text
from gxjax.data.threads import in_order
from gxjax.errors import InputError

Parsed = tuple[list[pa.Array], NDArray[np.float64]]


@dataclass(frozen=True)
class Records:
    """A table whose `labelled` columns are text, and whose `measured` are values.

    Rows with values must be whole, and have something in the column `ids`. Values are as
    `to_numbers` gives them.
    """

    table: Table
    labelled: Sequence[int]
    measured: Sequence[int] = ()
    ids: int | None = None
    also_missing: Set[str] = frozenset()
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
            return labels, grid.numbers(self._is_measured, self.also_missing, self.decimal_comma)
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
        if self.ids is not None and not row[self.ids].strip():
            filled = (table.header[c] for c in self.labelled if row[c].strip())
            other = next((heading for heading in filled if heading and heads_ids(heading)), None)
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


def _is_footnote(row: Row) -> bool:
    return len(trimmed(row)) == 1 and " " in row[0].strip()
