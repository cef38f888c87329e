"""PCL and CDT, the tables of Cluster and TreeView."""

import re

from gxjax.data.formats.delimited import holds_values
from gxjax.data.header import find_table
from gxjax.data.headings import words_of
from gxjax.data.matrix import Matrix
from gxjax.data.plain_tables import refuse_summary_row
from gxjax.data.tabular import first_rows, read_rows, sample_rows
from gxjax.data.text import Text
from gxjax.data.values import NewSink
from gxjax.options.common import InputOptions

# GID and AID are also the names of genes, so they count only above their kind of id.
SIGNATURE = re.compile(
    r'^"?e(weight|order)"?[\t,;]|[\t,;]"?g(weight|order)"?[\t,;]'
    r'|^"?gid\W.*\n"?gene\d+x|^"?aid\W+arry\d+x',
    re.IGNORECASE | re.MULTILINE,
)


def read_cdt(text: Text, options: InputOptions, new_sink: NewSink) -> Matrix:
    """Every column up to GWEIGHT, and every row down to EWEIGHT, is an annotation."""
    table = find_table(text, holds_values)
    names, preview = [name.upper() for name in table.header], first_rows(table)
    starts = [row[0].strip().upper() for row in preview]
    n_rows = _through(starts, ("EWEIGHT", "EORDER"))
    n_rows += starts[n_rows : n_rows + 1] == ["AID"] and "ARRY" in "".join(preview[n_rows]).upper()
    ids = int(names[0] == "GID")  # a GID names a leaf of the gene tree
    first = max(_through(names, ("NAME", "GWEIGHT", "GORDER")), ids + 1)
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


def _through(names: list[str], marks: tuple[str, ...]) -> int:
    """How many names there are up to the last mark."""
    return max((n for n, name in enumerate(names, start=1) if name in marks), default=0)
