"""A sheet in delimited text: a column of ids, and columns of labels."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

import pyarrow as pa

from gxjax.data.cells import looks_numeric, pc
from gxjax.data.header import Row, TextTable, find_table
from gxjax.data.headings import (
    is_gene_heading,
    is_id_heading,
    is_list_heading,
    is_patient_heading,
    is_row_numbers,
    is_usual_list_heading,
)
from gxjax.data.matching import KnownIds
from gxjax.data.records import RowParser
from gxjax.data.table_text import unescape_formulas
from gxjax.data.text import Text

_CELLS_TO_JUDGE = 300
_DIRECTION = re.compile(r"(up|down)([ _-]?regulated)?|dn|pos(itive)?|neg(ative)?|[-+]", re.I)


class SheetColumns(NamedTuple):
    """A sheet's ids, its other columns with their names, and the heading of the ids.

    `doubtful` says that this heading may be a list's first id instead.
    """

    ids: Any
    others: Collection[tuple[str, Any]]
    heading: str = ""
    doubtful: bool = False


def read_sheet_text(text: Text, known: KnownIds, *, is_list: bool) -> SheetColumns:
    """Read a sheet, with or without a header.

    `is_list` tells a list of genes, in which ids that the matrix lacks matter too.
    """
    table = find_table(text, lambda row: not known.names.isdisjoint(map(str.strip, row)))
    columns = [_unescaped(column, known) for column in _columns(table)]
    used = [column for column in columns if pc.any(pc.not_equal(column, "")).as_py()] or columns
    header = [column[0].as_py() for column in used]
    below = [column[1:_CELLS_TO_JUDGE].to_pylist() for column in used]
    ids = known.id_column(header, used, "written" if is_row_numbers(header[0], below[0]) else None)
    heading = header[ids]
    if _has_no_header(header, below, ids, known, is_list=is_list):
        heading, header = "", [f"column {c + 1}" for c in range(len(header))]
    else:
        used = [column[1:] for column in used]
    others = [(name, used[c]) for c, name in enumerate(header) if c != ids and name]
    usual = is_gene_heading(heading) or is_usual_list_heading(heading)
    return SheetColumns(used[ids], others, heading, doubtful=is_list and not usual)


def _columns(table: TextTable) -> list[Any]:
    """The table's columns, each with its cell of the header first."""
    blocks = [labels for labels, _ in RowParser(table, range(len(table.header)))]
    return [
        pa.chunked_array([[heading], *(block[c] for block in blocks)], pa.large_string())
        for c, heading in enumerate(table.header)
    ]


def _unescaped(column: Any, known: KnownIds) -> Any:
    """Undo a result's escapes, as in `'+/+`, unless the matrix's ids have the apostrophe too."""
    if (plain := unescape_formulas(column)) is column:
        return column
    return max(plain, column, key=lambda cells: len(known.names & {*cells.unique().to_pylist()}))


def _has_no_header(
    header: Row, below: list[Row], ids: int, known: KnownIds, *, is_list: bool
) -> bool:
    """Whether the sheet has no header, although the matrix may lack its first id."""
    first = header[ids]
    if first.upper() == "TF" and "target" in "".join(header).lower():
        return False  # TF is a gene, but also heads lists of edges
    if first in known.names:
        return True
    if re.search(r"\d", first) and _shape(first) in map(_shape, below[ids]):
        return first != "0" or "1" in below[ids]  # pandas heads an unnamed column 0
    if is_id_heading(first) or is_patient_heading(first):
        return False
    if known.found([first]):
        return True
    if not is_list:  # a heading may well be one of its labels, as in Tumor over Tumor and Normal
        return any(pair.listed == first for pair in known.pairs([first, *below[ids]]))
    return not is_list_heading(first) and all(
        heading in cells or heading in known.names or _looks_like_its_cells(heading, cells)
        for column, (heading, cells) in enumerate(zip(header, below, strict=True))
        if column != ids
    )


def _shape(name: str) -> str:
    return re.sub(r"\d+", "0", name)


def _looks_like_its_cells(heading: str, cells: Row) -> bool:
    kinds = (looks_numeric, _DIRECTION.fullmatch)
    return any(is_kind(heading) and any(map(is_kind, cells)) for is_kind in kinds)
