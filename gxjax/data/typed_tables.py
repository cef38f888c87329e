"""A Matrix from a table whose columns have types, as a DataFrame's and a Parquet file's do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.data.bulk import NotANumber, to_numbers
from gxjax.data.cells import is_missing, looks_numeric, missing_words
from gxjax.data.headings import UNNAMED, heads_sample_names, holds_ids
from gxjax.data.labels import as_text, described, distinct
from gxjax.data.layout import find_layout
from gxjax.data.matrix import Matrix
from gxjax.data.plain_tables import sift_tallies, tidied
from gxjax.data.values import Values
from gxjax.errors import InputError
from gxjax.options.common import InputOptions

_CELLS_TO_JUDGE = 300
# Gives some columns as values, with notes, from their keys, those parsed from text, and the ids.
ReadValues = Callable[[list[Any], dict[Any, Any], pd.Index], tuple[Values, tuple[str, ...]]]


@dataclass(frozen=True)
class Column:
    """`key` is what the table's own library knows it by."""

    heading: str
    is_number: bool
    key: Any

    @property
    def holds_ids(self) -> bool:
        """Whether it does, if it is a table's first."""
        return self.heading in UNNAMED or holds_ids(self.heading, self.is_number)


@dataclass(frozen=True)
class TypedTable:
    """`cells` reads a column by its key. The `index` has ids, unless it only counts the rows."""

    name: str
    index: list[Column]
    columns: list[Column]
    cells: Callable[[Any], Any]
    values: ReadValues

    def read(self, options: InputOptions) -> Matrix:
        index = [] if self._has_better_ids(options) else self.index
        columns, words = [*index, *self.columns], missing_words(options.missing)
        header = [column.heading for column in columns]
        # No rule looks at the numbers of a later column, unless they could be ids.
        first_cells = [
            ["1"]
            if column.is_number and position > 1 and not _could_head_ids(column.heading)
            else as_text(self.cells(column.key)[:_CELLS_TO_JUDGE]).fill_null("").to_pylist()
            for position, column in enumerate(columns)
        ]
        labels = {
            position
            for position, (column, cells) in enumerate(zip(columns, first_cells, strict=True))
            if not column.is_number
            and not any(looks_numeric(c) or _is_gap(c, words) for c in cells)
        }
        layout = find_layout(
            header, first_cells, options, self.name, n_index=len(index), labels=labels
        )
        # Where pandas took an id such as `nan` for a missing value, it is `nan` again.
        source = self.index[0] if layout.ids is None else columns[layout.ids]
        ids = as_text(self.cells(source.key)).fill_null("nan")
        headings = distinct(header[c] or f"column {c + 1}" for c in layout.described)
        about = (self.cells(columns[c].key) for c in layout.described)
        genes = described(ids, "gene", dict(zip(headings, about, strict=True)))
        measured = [columns[c] for c in layout.measured]
        parsed = {c.key: self._parsed(c, words) for c in measured if not c.is_number}
        values, notes = self.values([column.key for column in measured], parsed, genes.index)
        samples = described([column.heading for column in measured], "sample", {})
        kept, tallies = sift_tallies(ids, layout)
        matrix = Matrix(values, genes, samples, notes=notes).select(genes=kept)
        return tidied(matrix, layout, options, self.name, tallies)

    def _has_better_ids(self, options: InputOptions) -> bool:
        level, *further = self.index
        counts_rows = not further and level.is_number and not level.heading
        return counts_rows and (self.columns[0].holds_ids or options.id_column is not None)

    def _parsed(self, column: Column, words: frozenset[str]) -> NDArray[np.float64]:
        """Numbers saved as text could be labels, unless a word for a gap shows why they were."""
        text = as_text(self.cells(column.key)).fill_null("")
        kinds = text.unique().to_pylist()
        try:
            numbers, odd = to_numbers(text, words), max(kinds)
            if any(_is_gap(cell, words) for cell in kinds):
                return numbers
        except NotANumber as fault:
            odd = text[fault.position].as_py()
        raise InputError(
            f"{self.name} has text in column {column.heading!r}, such as {odd!r}. "
            "Make it a column of numbers, or remove it."
        )


def _is_gap(cell: str, words: frozenset[str]) -> bool:
    """Whether a word stands in place of a number."""
    return bool(cell) and (is_missing(cell) or cell.lower() in words)


def _could_head_ids(heading: str) -> bool:
    return holds_ids(heading, numeric=True) or heads_sample_names(heading)
