"""GCT 1.2, and GCT 1.3 with its row and column metadata."""

import re

from gxjax.data.header import table_here
from gxjax.data.matrix import Matrix
from gxjax.data.tabular import check_count, read_rows, sample_rows
from gxjax.data.text import Text
from gxjax.data.values import NewSink
from gxjax.errors import InputError
from gxjax.options.common import InputOptions

_VERSION = r'[ "]*#1\.([23])[\s,;"]*$'
SIGNATURE = re.compile(_VERSION + r'\n[ "]*\d', re.MULTILINE)
# The Connectivity Map's mark for missing metadata. Among values it is a number like any other.
NO_METADATA = ("-666", "-666.0")


def read_gct(text: Text, options: InputOptions, new_sink: NewSink) -> Matrix:
    version = next(found[1] for line in text if (found := re.search(_VERSION, line)))
    counts = next(counts for line in text if (counts := re.findall(r"\d{1,18}", line)))
    counts_place = f"{text.name}, line {text.line}"
    if len(counts) not in (2, 4):
        raise InputError(f"{counts_place}: give the numbers of rows and of samples here.")
    n_genes, n_samples, n_about_genes, n_about_samples = map(int, [*counts, 1, 0][:4])
    table = table_here(text)
    first = 1 + n_about_genes
    if len(table.header) != first + n_samples:
        raise InputError(
            f"{counts_place} calls for {first + n_samples:,} columns, {n_samples:,} of them "
            f"samples, but the header has {len(table.header):,}. Correct one of them."
        )
    matrix = read_rows(
        table,
        0,
        range(1, first),
        range(first, len(table.header)),
        options,
        new_sink,
        about_samples=sample_rows(table, n_about_samples, first),
        no_label=NO_METADATA if version == "3" else (),
    )
    return check_count(matrix, n_genes, text.name)
