"""A sheet in delimited text: a column of ids, and columns of labels."""

from typing import Any

import pyarrow as pa

from gxjax.data.bulk import pc
from gxjax.data.cells import looks_numeric
from gxjax.data.header import Row, Table, find_table
from gxjax.data.headings import heads_ids, is_row_numbers
from gxjax.data.labels import folded
from gxjax.data.records import Records
from gxjax.data.text import Text

_CELLS_TO_JUDGE = 300


def read_sheet_text(text: Text, known: set[str]) -> tuple[Any, list[tuple[str, Any]]]:
    """The ids, and the other columns with their names. `known` are the ids to expect."""
    table = find_table(text, lambda row: not known.isdisjoint(map(str.strip, row)))
    header, columns = table.header, _columns(table)
    filled = [pc.any(pc.not_equal(column, "")).as_py() for column in columns]
    used = [c for c, name in enumerate(header) if name or filled[c]] or [0]
    ids = _id_column(header, columns, used, known)
    if _is_a_row(header, ids, known):
        columns = [
            pa.chunked_array([[cell], *column.chunks], pa.large_string())
            for cell, column in zip(header, columns, strict=True)
        ]
        header = [f"column {c + 1}" for c in range(len(header))]
    return columns[ids], [(header[c], columns[c]) for c in used if c != ids and header[c]]


def _columns(table: Table) -> list[Any]:
    positions = range(len(table.header))
    blocks = [labels for labels, _ in Records(table, positions)]
    return [pa.chunked_array([block[c] for block in blocks], pa.large_string()) for c in positions]


def _id_column(header: Row, columns: list[Any], used: list[int], known: set[str]) -> int:
    """The first, unless it only counts the rows, or has none of the ids while another has."""

    def found(column: int) -> set[str]:
        return known.intersection([header[column], *columns[column].unique().to_pylist()])

    def may_hold_ids(column: int) -> bool:
        """Numbers may match by chance, so they count only under a heading for ids."""
        return heads_ids(header[column]) or not all(map(looks_numeric, found(column)))

    first, *others = used
    if is_row_numbers(header[first], columns[first][:_CELLS_TO_JUDGE].to_pylist()):
        candidates = [*filter(may_hold_ids, others[:1]), first]
    else:
        candidates = [first] if found(first) else [first, *filter(may_hold_ids, others)]
    return max(candidates, key=lambda column: len(found(column)))


def _is_a_row(header: Row, ids: int, known: set[str]) -> bool:
    """Whether the sheet has no header. TF is a gene, but also heads lists of edges."""
    first = header[ids]
    if first.upper() == "TF" and "target" in "".join(header).lower():
        return False
    return first in known or (not heads_ids(first) and folded(first) in map(folded, known))
