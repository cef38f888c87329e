"""Reading an expression matrix from TSV or CSV, in a stream."""

import itertools
import re
from collections import Counter
from pathlib import Path

import numpy as np

from gxjax.data.cells import could_be_thousands, is_missing, looks_numeric
from gxjax.data.header import Row, Table, find_table
from gxjax.data.matrix import Matrix, annotations
from gxjax.data.records import Layout
from gxjax.data.scratch import Scratch
from gxjax.data.text import open_lines
from gxjax.errors import InputError, some

_CELLS_AT_ONCE = 2**18
# Columns that describe genes even when they hold numbers or nothing.
_ANNOTATION = re.compile(
    r"(gene|transcript|feature|effective|eff)?[ ._]?"
    r"(chr|chrom|chromosome|start|end|stop|strand|length|description|name|symbol|id|biotype)"
    r"|.*call|entrez.*|gweight|gorder|uniqid",
    re.IGNORECASE,
)
_ID_HEADING = re.compile(
    r"|x|.*(gene|probe|feature|transcript|protein|sample|symbol|name|time|entrez).*"
    r"|(.*[ ._#])?(id|id_ref|orf|mz)",
    re.IGNORECASE,
)
_SUMMARY_ROW = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)


def read_delimited(path: Path, scratch_folder: Path | None = None) -> Matrix:
    """The first column holds ids, columns of words are annotations, and the rest are samples."""
    with open_lines(path) as lines:
        table = find_table(lines, path, _holds_values)
        described, measured = _sort_columns(table, path)
        _check_header(table, measured, path)
        comma = _uses_decimal_comma(table, measured, path)
        values = Scratch(len(measured), np.dtype(np.float64), scratch_folder)
        labels: list[Row] = []
        layout = Layout(table, path, [0, *described], measured, comma)
        while block := list(itertools.islice(table.records, _CELLS_AT_ONCE // len(measured) + 1)):
            new_labels, numbers = layout.parse(block)
            labels += new_labels
            values.append(numbers)

    ids, *columns = zip(*labels, strict=True)
    if _SUMMARY_ROW.fullmatch(ids[-1]):
        raise InputError(f"{path}: the last row, {ids[-1]!r}, is a summary, not a gene. Remove it.")
    names = _distinct([table.header[column] or f"column {column + 1}" for column in described])
    notes = [[None if is_missing(cell) else cell for cell in column] for column in columns]
    genes = annotations(ids, "gene", dict(zip(names, notes, strict=True)))
    samples = annotations([table.header[column] for column in measured], "sample")
    matrix = Matrix(values, genes, samples, path=path)
    return matrix.with_note(f"Read as annotations, not values: {some(names)}.") if names else matrix


def _holds_values(row: Row) -> bool:
    return any(map(looks_numeric, row[1:])) and bool(row[0].strip())


def _sort_columns(table: Table, path: Path) -> tuple[list[int], list[int]]:
    """The positions of the annotation columns, and of the samples."""
    if not table.preview:
        raise InputError(f"{path} has no rows under its header (line {table.header_line}).")
    columns = range(1, len(table.header))
    words = {c: _words([row[c] for row in table.preview if c < len(row)]) for c in columns}
    named = {c for c in columns if _ANNOTATION.fullmatch(table.header[c])}
    numeric = [c for c in columns if c not in named and not words[c]]
    # One word all the way down a column amid the samples is a failed sample, not an annotation.
    failed = [c for c in columns if numeric and numeric[0] < c < numeric[-1] and len(words[c]) == 1]
    measured = sorted({*numeric, *failed} - named)
    described = sorted(set(columns) - set(measured))
    if not measured:
        raise InputError(
            f"{path}: no column under the header (line {table.header_line}) holds numbers. "
            "Give ids in the first column and one column of values for each sample, "
            "separated by tabs, commas or semicolons."
        )
    return described, measured


def _words(cells: list[str]) -> set[str]:
    """The distinct words of a column of text. A few among numbers are faults to report instead."""
    if all(map(looks_numeric, cells[:8])):
        return set()
    words = {cell for cell in cells if not looks_numeric(cell) and not is_missing(cell)}
    return words if len(words) > sum(map(looks_numeric, cells)) else set()


def _check_header(table: Table, measured: list[int], path: Path) -> None:
    place = f"{path}, line {table.header_line}"
    names = [table.header[column] for column in measured]
    if "" in names:
        column = measured[names.index("")] + 1
        raise InputError(f"{place}: column {column} has no name. Name it in the header.")
    if not _ID_HEADING.fullmatch(table.header[0]) and _heads_a_sample(table, names):
        raise InputError(
            f"{place}: the first column, {table.header[0]!r}, looks like a sample. Put the gene "
            "ids first; if these numbers are the ids, call the column 'gene'."
        )
    numbered = all(looks_numeric(name) or is_missing(name) for name in names)
    if numbered and not _ID_HEADING.fullmatch(table.header[0]):
        raise InputError(
            f"{place} looks like values, not a header. Add a header with the sample ids; "
            f"if these numbers are the ids, write 'gene' in place of {table.header[0]!r}."
        )


def _heads_a_sample(table: Table, samples: list[str]) -> bool:
    """Whether the first column holds numbers, under a name like the next column's."""
    stem, other = (re.sub(r"\d+", "", name) for name in (table.header[0], samples[0]))
    return stem == other and all(looks_numeric(row[0]) for row in table.preview)


def _uses_decimal_comma(table: Table, measured: list[int], path: Path) -> bool:
    cells = [row[column] for row in table.preview for column in measured if column < len(row)]
    marked = {mark: [cell for cell in cells if mark in cell] for mark in ",."}
    mark = "," if len(marked[","]) > len(marked["."]) else "."
    usual = "," if table.delimiter == ";" else "."
    if not marked[mark]:
        return usual == ","
    if mark != usual and all(could_be_thousands(cell, mark) for cell in marked[mark]):
        raise InputError(
            f"{path}: the {mark!r} in {marked[mark][0]!r} could mark decimals or thousands. "
            "Save the file as TSV with decimal points and no thousands separators."
        )
    return mark == ","


def _distinct(names: list[str]) -> list[str]:
    """Repeated annotation headings, such as `call`, get their position added."""
    uses = Counter(names)
    return [f"{name} ({i + 1})" if uses[name] > 1 else name for i, name in enumerate(names)]
