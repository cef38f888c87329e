"""TSV and CSV, as R, pandas, spreadsheets and read counters save them."""

import re
from collections import Counter
from dataclasses import dataclass

import pyarrow as pa

from gxjax.data.bulk import pc
from gxjax.data.cells import is_missing, looks_numeric
from gxjax.data.header import Row, Table, find_table, table_here
from gxjax.data.headings import (
    heads_annotations,
    heads_ids,
    holds_ids,
    is_row_numbers,
    never_heads_ids,
    words_of,
)
from gxjax.data.matrix import Matrix
from gxjax.data.records import Parsed
from gxjax.data.tabular import first_rows, read_rows, uses_decimal_comma
from gxjax.data.text import Text
from gxjax.data.values import NewSink
from gxjax.errors import InputError, some

# As a file's first cell, it says that every row is a gene and every other column a sample.
LITERAL_CORNER = "gene\\sample"
_SUMMARY = re.compile(r"((grand |row )?totals?|sum|mean|average):?", re.IGNORECASE)
# What htseq-count and STAR list among the genes.
_TALLIES = pa.array(
    [f"__{why}" for why in ("no_feature", "ambiguous", "too_low_aQual", "not_aligned")]
    + ["__alignment_not_unique", "N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"]
)


@dataclass(frozen=True)
class Layout:
    """The columns of ids and annotations, and of samples."""

    table: Table
    labelled: list[int]
    measured: list[int]
    decimal_comma: bool


def read_delimited(text: Text, new_sink: NewSink) -> Matrix:
    """One column holds ids, columns of words are annotations, and the rest are samples."""
    if is_literal(text):
        table = table_here(text)
        first_rows(table)
        comma = None if table.delimiter == ";" else False
        return read_rows(table, [0], range(1, len(table.header)), new_sink, decimal_comma=comma)
    found, tallies = find_layout(text), []

    def without_tallies(parsed: Parsed) -> Parsed:
        labels, numbers = parsed
        if not pc.any(is_tally := pc.is_in(labels[0], _TALLIES)).as_py():
            return parsed
        tallies.extend(labels[0].filter(is_tally).to_pylist())
        kept = ~is_tally.to_numpy(zero_copy_only=False)
        return [column.filter(kept) for column in labels], numbers[kept]

    matrix = read_rows(
        found.table,
        found.labelled,
        found.measured,
        new_sink,
        decimal_comma=found.decimal_comma,
        sift=without_tallies,
    )
    refuse_summary_row(matrix, text.name)
    if tallies:
        matrix = matrix.with_note(f"Left out, as tallies of unassigned reads: {some(tallies)}.")
    return with_annotations_noted(matrix)


def refuse_summary_row(matrix: Matrix, name: str) -> None:
    if _SUMMARY.fullmatch(last := str(matrix.genes.index[-1])):
        raise InputError(f"{name}: the last row, {last!r}, is a summary, not a gene. Remove it.")


def is_literal(text: Text) -> bool:
    return text.peek().lstrip('"').startswith(LITERAL_CORNER)


def with_annotations_noted(matrix: Matrix) -> Matrix:
    names = matrix.genes.columns
    note = f"Read as annotations, not values: {some(names)}."
    return matrix.with_note(note) if len(names) else matrix


def lists_other_rows(ids: list[str]) -> bool:
    """Whether any of these would be taken for a tally or a summary."""
    return bool(_SUMMARY.fullmatch(ids[-1])) or not set(_TALLIES.to_pylist()).isdisjoint(ids)


def find_layout(text: Text) -> Layout:
    table = find_table(text, holds_values)
    preview, header = first_rows(table), table.header
    cells = [[row[c] for row in preview if c < len(row)] for c in range(len(header))]
    used = [c for c, name in enumerate(header) if name or any(map(str.strip, cells[c]))]
    if len(used) > 2 and is_row_numbers(header[used[0]], cells[used[0]]):
        used = used[1:] if holds_ids(header[used[1]], not _are_names(cells[used[1]])) else used
    ids = _id_column(header, cells, used)
    described, measured = _sort_columns(header, {c: cells[c] for c in used if c != ids})
    if not measured:
        raise InputError(
            f"{text.name}: no column under the header (line {table.header_line}) holds numbers. "
            "Give ids in the first column and one column of values for each sample, "
            "separated by tabs, commas or semicolons."
        )
    _check_header(table, header[ids], cells[ids], [header[column] for column in measured])
    return Layout(table, [ids, *described], measured, uses_decimal_comma(table, measured, preview))


def holds_values(row: Row) -> bool:
    filled = (position for position, cell in enumerate(row) if cell.strip())
    return any(map(looks_numeric, row[next(filled, 0) + 1 :]))


def _are_names(cells: list[str]) -> bool:
    return 2 * len(words_of(cells)) > len(cells)


def _id_column(header: Row, cells: list[list[str]], used: list[int]) -> int:
    """The first, unless it holds something else and a later one is headed as ids."""
    first, second = [*used, 0, 0][:2]
    if never_heads_ids(header[first]) or _is_sample(header[first], cells[first], header[second]):
        headed = (c for c in used if header[c] and heads_ids(header[c]))
        later = (c for c in headed if holds_ids(header[c], not words_of(cells[c])))
        return next((c for c in later if not never_heads_ids(header[c])), first)
    return first


def _is_sample(heading: str, cells: list[str], neighbour: str) -> bool:
    """Whether a column holds fractions, or any numbers under a name like its neighbour's."""
    if heads_ids(heading) or not all(looks_numeric(cell) or is_missing(cell) for cell in cells):
        return False
    stem, other = (re.sub(r"\d+", "", name) for name in (heading, neighbour))
    alike = stem == other or (len(stem) > 4 and stem[:-1] == other[:-1])
    return alike or not all(cell.strip().isdecimal() for cell in cells)


def _sort_columns(header: Row, cells: dict[int, list[str]]) -> tuple[list[int], list[int]]:
    """The positions of the annotation columns, and of the samples."""
    words = {c: len(words_of(cells[c])) for c in cells if not heads_annotations(header[c])}
    # A heading that is repeated over an empty column is a stray, not a sample.
    uses = Counter(header)
    numeric = [c for c in words if not words[c] and (uses[header[c]] == 1 or any(cells[c]))]
    # One word all the way down a column amid the samples is a failed sample, not an annotation.
    failed = [c for c in words if numeric and numeric[0] < c < numeric[-1] and words[c] == 1]
    measured = sorted({*numeric, *failed})
    return sorted(set(cells) - set(measured)), measured


def _check_header(table: Table, corner: str, ids: list[str], samples: list[str]) -> None:
    place = f"{table.text.name}, line {table.header_line}"
    if _SUMMARY.fullmatch(samples[-1]):
        raise InputError(f"{place}: {samples[-1]!r} is a summary, not a sample. Remove the column.")
    if not corner and samples[0].lower() in ("gene", "genes", "probe", "id_ref"):
        raise InputError(f"{place}: the header is one name short. Name every sample in it.")
    if _is_sample(corner, ids, samples[0]):
        raise InputError(
            f"{place}: the first column, {corner!r}, looks like a sample. Put the gene "
            "ids first; if these numbers are the ids, call the column 'gene'."
        )
    if not heads_ids(corner) and all(looks_numeric(name) or is_missing(name) for name in samples):
        raise InputError(
            f"{place} looks like values, not a header. Add a header with the sample ids; "
            f"if these numbers are the ids, write 'gene' in place of {corner!r}."
        )
