"""GenePattern's RES: a description, an id, and then a value and a call for each sample."""

import itertools
import re
from dataclasses import replace

from gxjax.data.header import table_here, trimmed
from gxjax.data.matrix import Matrix
from gxjax.data.tabular import check_count, read_rows
from gxjax.data.text import Text
from gxjax.data.values import NewSink
from gxjax.errors import InputError
from gxjax.options.common import InputOptions

_HEADER = r'^"?description"?([\t,;])"?accession"?\1[^\t,;\n]+(\1("")?\1|\1? *$)'
SIGNATURE = re.compile(_HEADER, re.IGNORECASE | re.MULTILINE)


def read_res(text: Text, options: InputOptions, new_sink: NewSink) -> Matrix:
    text.put_back([next(line for line in text if SIGNATURE.search(line))])
    table = table_here(text)
    samples = table.header[2::2]
    header = [*table.header[:2], *(name for s in samples for name in (s, f"{s} call"))]
    table = replace(table, header=header)
    # A line of sample descriptions, which may be empty, comes before the number of rows.
    for row in itertools.islice(table.rows(), 2):
        if len(trimmed(row)) == 1 and re.fullmatch(r"\d{1,18}", row[0].strip()):
            labelled = [0, *range(3, len(header), 2)]
            matrix = read_rows(table, 1, labelled, range(2, len(header), 2), options, new_sink)
            return check_count(matrix, int(row[0]), text.name)
    raise InputError(f"{table.place()}: a RES file gives its number of rows on its third line.")
