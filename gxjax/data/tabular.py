"""A Matrix from the rows of a text table, once its format has said what each column is."""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gxjax.data.cells import could_be_thousands, missing_words
from gxjax.data.gaps import count_no_signal, no_signal_notes
from gxjax.data.header import Row, Table
from gxjax.data.labels import as_labels, as_text, described, distinct
from gxjax.data.matrix import Matrix, annotations
from gxjax.data.records import Parsed, Records
from gxjax.data.values import NewSink
from gxjax.errors import InputError
from gxjax.options.common import InputOptions

_CELLS_TO_JUDGE = 2**14
# A bare 0, and a word for a gap such as n.d., say nothing of the decimal mark.
_is_telling = re.compile(r"\d.|[1-9]").search


def read_rows(
    table: Table,
    ids: int | None,
    labelled: Sequence[int],
    measured: Sequence[int],
    options: InputOptions,
    new_sink: NewSink,
    *,
    about_samples: Mapping[str, Any] | None = None,
    no_label: Sequence[str] = (),
    decimal_comma: bool | None = None,
    sift: Callable[[Parsed], Parsed] = lambda parsed: parsed,
) -> Matrix:
    """Rows without `ids` are numbered. `no_label` marks a missing annotation, but not a value."""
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
    records = Records(table, texts, measured, ids, missing_words(options.missing), decimal_comma)
    sink, pieces, n_rows, n_silent = new_sink(len(measured)), [], 0, 0
    for labels, numbers in map(sift, records):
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
        described(names, "sample", about_samples or {}, no_label),
        notes=no_signal_notes(n_silent),
    )


def first_rows(table: Table) -> list[Row]:
    if not (preview := table.preview()):
        raise InputError(
            f"{table.text.name} has no rows under its header (line {table.header_line})."
        )
    return preview


def sample_rows(table: Table, count: int, first: int) -> dict[str, Row]:
    """Take the next rows as annotations of the samples, which start in column `first`."""
    taken = zip(range(count), table.rows(), strict=False)
    rows = [table.fitted(row, short_allowed=True) for _, row in taken]
    names = distinct(row[0].strip() for row in rows)
    return {name: row[first:] for name, row in zip(names, rows, strict=True)}


def check_count(matrix: Matrix, stated: int, name: str) -> Matrix:
    """For formats that state their number of rows."""
    if matrix.shape[0] != stated:
        raise InputError(
            f"{name} says that it has {stated:,} rows, but has {matrix.shape[0]:,}. "
            "If it is not cut off, correct the count near its top."
        )
    return matrix


def uses_decimal_comma(table: Table, measured: Sequence[int]) -> bool:
    found = (row[column] for row in first_rows(table) for column in measured if column < len(row))
    cells = list(itertools.islice(filter(_is_telling, found), _CELLS_TO_JUDGE))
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
