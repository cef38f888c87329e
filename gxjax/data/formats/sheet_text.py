"""A sheet in delimited text: a column of ids, and columns of labels."""

import re
from typing import Any

import pyarrow as pa

from gxjax.data.bulk import pc
from gxjax.data.cells import looks_numeric
from gxjax.data.header import Row, Table, find_table
from gxjax.data.headings import heads_ids, is_row_numbers
from gxjax.data.matching import KnownIds
from gxjax.data.records import Records
from gxjax.data.table_text import unescape_formulas
from gxjax.data.text import Text

_CELLS_TO_JUDGE = 300
_HEADS_A_LIST = re.compile(
    r".*(signature|marker|candidate|regulator|housekeeping|list|ensembl|hgnc).*|tfs?|v1|0", re.I
)


def read_sheet_text(text: Text, known: KnownIds) -> tuple[Any, list[tuple[str, Any]]]:
    """The ids, and the other columns with their names."""
    table = find_table(text, lambda row: not known.names.isdisjoint(map(str.strip, row)))
    columns = [_unescaped(column, known) for column in _columns(table)]
    used = [column for column in columns if pc.any(pc.not_equal(column, "")).as_py()] or columns
    header = [column[0].as_py() for column in used]
    ids = _id_column(header, used, known)
    if _is_a_row(header, [column[1:_CELLS_TO_JUDGE].to_pylist() for column in used], ids, known):
        header = [f"column {c + 1}" for c in range(len(header))]
    else:
        used = [column[1:] for column in used]
    return used[ids], [(name, used[c]) for c, name in enumerate(header) if c != ids and name]


def _columns(table: Table) -> list[Any]:
    """Each with its cell of the header first."""
    blocks = [labels for labels, _ in Records(table, range(len(table.header)))]
    return [
        pa.chunked_array([[heading], *(block[c] for block in blocks)], pa.large_string())
        for c, heading in enumerate(table.header)
    ]


def _unescaped(column: Any, known: KnownIds) -> Any:
    """A result's table has `'+/+` for `+/+`, but a matrix may have an id with the apostrophe."""
    if (plain := unescape_formulas(column)) is column:
        return column
    return max(plain, column, key=lambda cells: len(known.names & {*cells.unique().to_pylist()}))


def _id_column(header: Row, columns: list[Any], known: KnownIds) -> int:
    """The first, unless it only counts the rows, or has none of the ids while another has."""
    cells = [columns[0].unique().to_pylist()]
    counts_rows = is_row_numbers(header[0], columns[0][1:_CELLS_TO_JUDGE].to_pylist())
    if len(columns) == 1 or not (counts_rows or known.names.isdisjoint(cells[0])):
        return 0
    cells += [column.unique().to_pylist() for column in columns[1:]]
    if not counts_rows:
        return known.best_column(header, cells) or 0
    best = 1 + (known.best_column(header[1:], cells[1:]) or 0)
    n_first, n_best = (len(known.found(cells[column])) for column in (0, best))
    by_chance = not heads_ids(header[best]) and all(map(looks_numeric, cells[best][1:]))
    return 0 if n_first > n_best or (n_first and by_chance) else best


def _is_a_row(header: Row, below: list[Row], ids: int, known: KnownIds) -> bool:
    """Whether the sheet has no header, although the matrix may lack its first id."""
    first = header[ids]
    if first.upper() == "TF" and "target" in "".join(header).lower():
        return False  # TF is a gene, but also heads lists of edges
    if first in known.names:
        return True
    if re.search(r"\d", first) and _shape(first) in map(_shape, below[ids]):
        return first != "0" or "1" in below[ids]  # pandas heads an unnamed column 0
    if heads_ids(first):
        return False
    if known.found([first]):
        return True
    return not _HEADS_A_LIST.fullmatch(first) and all(
        heading in cells or heading in known.names or _among_numbers(heading, cells)
        for column, (heading, cells) in enumerate(zip(header, below, strict=True))
        if column != ids
    )


def _shape(name: str) -> str:
    return re.sub(r"\d+", "0", name)


def _among_numbers(heading: str, cells: Row) -> bool:
    return looks_numeric(heading) and any(map(looks_numeric, cells))
