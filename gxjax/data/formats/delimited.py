"""TSV and CSV, as R, pandas, spreadsheets and read counters save them."""

import re
from dataclasses import replace

import pyarrow as pa

from gxjax.data.alignment import check_alignment
from gxjax.data.cells import is_missing, looks_numeric, missing_words
from gxjax.data.header import Row, Table, find_table, table_here
from gxjax.data.layout import Layout, find_layout
from gxjax.data.matrix import Matrix
from gxjax.data.plain_tables import sift_tallies, tidied
from gxjax.data.records import Parsed
from gxjax.data.scratch import Scratch
from gxjax.data.table_text import unescape_formulas
from gxjax.data.tabular import first_rows, read_rows
from gxjax.data.text import Text
from gxjax.data.values import NewSink
from gxjax.options.common import InputOptions

# As a file's first cell, it says that every row is a gene and every other column a sample.
LITERAL_CORNER = "gene\\sample"
LITERAL = re.compile(rf'\A"*{re.escape(LITERAL_CORNER)}')


def read_delimited(text: Text, options: InputOptions, new_sink: NewSink) -> Matrix:
    """One column holds ids, columns of words are annotations, and the rest are samples."""
    (table, layout), tallies = find_columns(text, options), []

    def sift(parsed: Parsed) -> Parsed:
        labels, numbers = [*map(unescape_formulas, parsed[0])], parsed[1]
        if not labels:
            return parsed
        kept, found = sift_tallies(labels[0], layout)
        tallies.extend(found)
        return ([c.filter(kept) for c in labels], numbers[kept]) if found else (labels, numbers)

    matrix = read_rows(
        replace(table, header=unescape_formulas(pa.array(table.header)).to_pylist()),
        layout.ids,
        layout.described,
        layout.measured,
        options,
        Scratch if layout.is_long else new_sink,
        sift=sift,
    )
    return tidied(matrix, layout, options, text.name, tallies)


def read_literal(text: Text, options: InputOptions, new_sink: NewSink) -> Matrix:
    """A table that starts with `LITERAL_CORNER`."""
    table = table_here(text)
    first_rows(table)
    comma, measured = None if table.delimiter == ";" else False, range(1, len(table.header))
    return read_rows(table, 0, (), measured, options, new_sink, decimal_comma=comma)


def find_columns(text: Text, options: InputOptions) -> tuple[Table, Layout]:
    words = missing_words(options.missing)
    table = find_table(text, lambda row: holds_values(row) or row[-1].strip().lower() in words)
    preview, header = first_rows(table), table.header
    cells = [[row[c] for row in preview if c < len(row)] for c in range(len(header))]
    layout = find_layout(header, cells, options, f"{text.name}, line {table.header_line}")
    check_alignment(table, preview)
    return table, layout


def holds_values(row: Row) -> bool:
    filled = (position for position, cell in enumerate(row) if cell.strip())
    cells = row[next(filled, 0) + 1 :]
    return any(map(looks_numeric, cells)) or (any(cells) and all(map(is_missing, cells)))
