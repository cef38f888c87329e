"""TSV and CSV, as R, pandas, spreadsheets and read counters save them, and Cluster's tables."""

import re
from dataclasses import replace

import pyarrow as pa

from gxjax.data.cells import is_missing, looks_numeric, missing_words
from gxjax.data.header import Row, TextTable, find_table, table_at_next_row, trimmed
from gxjax.data.headings import annotation_mask, is_id_heading, named_alike, words_of
from gxjax.data.layout import TableLayout, find_layout
from gxjax.data.matrix import Matrix
from gxjax.data.plain_tables import find_tallies, finish_table, refuse_summary_row
from gxjax.data.records import ParsedRows, first_rows, read_rows, sample_rows
from gxjax.data.scratch import Scratch
from gxjax.data.table_text import unescape_formulas
from gxjax.data.text import Text
from gxjax.data.values import NewSink
from gxjax.errors import InputError
from gxjax.options.common import InputOptions

# As a file's first cell, it says that every row is a gene and every other column a sample.
LITERAL_CORNER = "gene\\sample"
LITERAL = re.compile(rf'\A"*{re.escape(LITERAL_CORNER)}')

# GID and AID are also the names of genes, so they count only above their kind of id.
CDT_SIGNATURE = re.compile(
    r'^"?e(weight|order)"?[\t,;]|[\t,;]"?g(weight|order)"?[\t,;]'
    r'|^"?gid\W.*\n"?gene\d+x|^"?aid\W+arry\d+x',
    re.IGNORECASE | re.MULTILINE,
)


def read_delimited(text: Text, options: InputOptions, new_sink: NewSink) -> Matrix:
    """Read a table in which one column holds ids, words are annotations, and the rest samples."""
    (table, layout), tallies = find_columns(text, options), []

    def filter_rows(parsed: ParsedRows) -> ParsedRows:
        labels, numbers = [*map(unescape_formulas, parsed[0])], parsed[1]
        if not labels:
            return parsed
        kept, found = find_tallies(labels[0], layout)
        tallies.extend(found)
        return ([c.filter(kept) for c in labels], numbers[kept]) if found else (labels, numbers)

    matrix = read_rows(
        replace(table, header=unescape_formulas(pa.array(table.header)).to_pylist()),
        layout.ids,
        layout.annotations,
        layout.measured,
        options,
        Scratch if layout.is_long else new_sink,
        filter_rows=filter_rows,
    )
    return finish_table(matrix, layout, options, text.name, tallies)


def read_literal(text: Text, options: InputOptions, new_sink: NewSink) -> Matrix:
    """Read a table that starts with `LITERAL_CORNER`, which leaves nothing to judge."""
    table = table_at_next_row(text)
    first_rows(table)
    comma, measured = None if table.delimiter == ";" else False, range(1, len(table.header))
    return read_rows(table, 0, (), measured, options, new_sink, decimal_comma=comma)


def read_cdt(text: Text, options: InputOptions, new_sink: NewSink) -> Matrix:
    """Read PCL or CDT. Every column up to GWEIGHT, and row down to EWEIGHT, is an annotation."""
    table = find_table(text, _holds_values)
    names, preview = [name.upper() for name in table.header], first_rows(table)
    starts = [row[0].strip().upper() for row in preview]
    n_rows = _count_through(starts, ("EWEIGHT", "EORDER"))
    n_rows += starts[n_rows : n_rows + 1] == ["AID"] and "ARRY" in "".join(preview[n_rows]).upper()
    ids = int(names[0] == "GID")  # a GID names a leaf of the gene tree
    first = max(_count_through(names, ("NAME", "GWEIGHT", "GORDER")), ids + 1)
    if first == ids + 1 and words_of([row[first] for row in preview[n_rows:] if first < len(row)]):
        first += 1  # the names, under another heading
    matrix = read_rows(
        table,
        ids,
        [column for column in range(first) if column != ids],
        range(first, len(names)),
        options,
        new_sink,
        about_samples=sample_rows(table, n_rows, first),
    )
    refuse_summary_row(matrix, text.name)
    return matrix


def find_columns(text: Text, options: InputOptions) -> tuple[TextTable, TableLayout]:
    """Find the table's header, and the roles of its columns."""
    words = missing_words(options.missing)
    table = find_table(text, lambda row: _holds_values(row) or row[-1].strip().lower() in words)
    preview, header = first_rows(table), table.header
    cells = [[row[c] for row in preview if c < len(row)] for c in range(len(header))]
    layout = find_layout(header, cells, options, f"{text.name}, line {table.header_line}")
    _check_alignment(table, preview)
    return table, layout


def _holds_values(row: Row) -> bool:
    filled = (position for position, cell in enumerate(row) if cell.strip())
    cells = row[next(filled, 0) + 1 :]
    return any(map(looks_numeric, cells)) or (any(cells) and all(map(is_missing, cells)))


def _check_alignment(table: TextTable, preview: list[Row]) -> None:
    """Refuse a header whose names could belong to either of two neighbouring columns.

    R writes no cell above the ids, so a header one field short is moved right. But a last column
    with no heading also makes it short, and an empty last column hides that it is.
    """
    first, *others = trimmed(list(table.as_written))
    if not first:
        return
    place, width = f"{table.text.name}, line {table.header_line}", len(table.as_written)
    among_samples = any(named_alike(first, other) for other in others)
    if table.header[0] == first:
        hides_a_column = width == len(table.header) and all(len(r) == width + 1 for r in preview)
        if hides_a_column and (among_samples or not is_id_heading(first)):
            raise InputError(
                f"{place}: the rows have an empty field more than the header, so {first!r} could "
                "head the ids or the first sample. Start the header with 'gene' above the ids."
            )
    elif not among_samples and not _describes_genes(first, [r[1] for r in preview if len(r) > 1]):
        ends_unnamed = all(len(row) == width for row in preview)
        if is_id_heading(first) or ends_unnamed:
            raise InputError(
                f"{place}: the header is one name short, so {first!r} could head the ids or the "
                "first sample. Write 'gene' above the ids, and name every other column."
            )


def _describes_genes(heading: str, cells: list[str]) -> bool:
    """Whether a column is an annotation. Numbered ids are whole and never 0, unlike counts."""
    filled = [cell.strip() for cell in cells if not is_missing(cell)]
    numbered = all(cell.isdecimal() and cell != "0" for cell in filled)
    marked = annotation_mask([heading])[0] and (numbered or not is_id_heading(heading))
    return marked or bool(words_of(cells))


def _count_through(names: list[str], marks: tuple[str, ...]) -> int:
    """How many names there are up to the last mark."""
    return max((n for n, name in enumerate(names, start=1) if name in marks), default=0)
