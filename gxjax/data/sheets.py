"""Sample sheets, gene sheets and marker tables: reading them, and joining them by id."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.data.cells import MISSING
from gxjax.data.formats.gmt import read_gmt
from gxjax.data.header import Row, find_table, trimmed, wrong_width
from gxjax.data.matrix import annotations
from gxjax.data.text import open_lines
from gxjax.errors import InputError, some

# In a sheet, "none" and "null" are levels: no treatment, a null mutant.
_NO_LABEL = MISSING - {"none", "null"}


@dataclass(frozen=True)
class Sheet:
    """Text columns indexed by id, and what messages call them."""

    table: pd.DataFrame
    name: str

    def only(self, column: str) -> "Sheet":
        """The rows that have something in this column."""
        return Sheet(self.table.loc[:, [column]].dropna(), self.name)

    def lists(self, ids: pd.Index) -> NDArray[np.bool_]:
        """Which of the ids the sheet has. It must have some."""
        listed = ids.isin(self.table.index)
        if not listed.any():
            raise InputError(
                f"{self.name}: 0 of its {len(self.table):,} ids ({some(self.table.index, 3)}) are "
                f"among the matrix's {ids.name}s ({some(ids, 3)}). "
                "Put the matrix's ids in its first column."
            )
        return listed

    def aligned(self, ids: pd.Index) -> pd.DataFrame:
        """One row for each id, in their order; ids that the sheet lacks get missing values."""
        self.lists(ids)
        rows = self.table.loc[self.table.index.isin(ids)]
        if ids.name == "gene":  # a gene may have several rows in the matrix, and so in its sheet
            rows = rows.loc[~rows.reset_index(allow_duplicates=True).duplicated().to_numpy()]
        if len(repeated := rows.index[rows.index.duplicated()].unique()):
            raise InputError(f"{self.name} lists {some(repeated)} twice. Keep one row for each.")
        return rows.reindex(ids)


def read_sheet(source: Any, ids: pd.Index, role: str) -> Sheet:
    """From a file with ids in its first column, or from a DataFrame or Series.

    `ids` are those that the sheet should describe. They show where its header is, if it has one.
    """
    known = set(ids)
    if not isinstance(source, Path):
        return Sheet(_from_frame(pd.DataFrame(source), known, str(ids.name)), f"the {role} table")
    is_gmt = source.name.lower().removesuffix(".gz").endswith(".gmt")
    header, rows = read_gmt(source) if is_gmt else _read_text(source, known)
    named = [name for name in header[1:] if name]
    if repeated := {name for name in named if named.count(name) > 1}:
        raise InputError(f"{source} has two columns called {some(repeated)}. Rename one.")
    columns = {
        name: [_label(row[i]) for row in rows] for i, name in enumerate(header) if i and name
    }
    return Sheet(annotations([row[0].strip() for row in rows], str(ids.name), columns), str(source))


def _read_text(source: Path, known: set[str]) -> tuple[Row, list[Row]]:
    with open_lines(source) as lines:
        table = find_table(lines, source, lambda row: row[0].strip() in known)
        header, rows = table.header, []
        if header[0] in known:
            header, rows = [f"column {i + 1}" for i in range(len(header))], [header]
        for line, record in table.records:
            if len(row := trimmed(table.split(record))) > len(header):
                raise wrong_width(source, line, row, header)
            rows.append(row + [""] * (len(header) - len(row)))
    return header, rows


def _from_frame(frame: pd.DataFrame, known: set[str], axis: str) -> pd.DataFrame:
    """The ids are in the index or in the first column, whichever has more of them."""
    if len(frame.columns):
        in_column, in_index = (
            sum(str(name) in known for name in ids) for ids in (frame.iloc[:, 0], frame.index)
        )
        numbered = isinstance(frame.index, pd.RangeIndex)
        if in_column > in_index or (numbered and in_column == in_index == len(frame)):
            frame = frame.set_index(frame.columns[0])
    columns = {str(name): [_label(cell) for cell in column] for name, column in frame.items()}
    return annotations(frame.index, axis, columns)


def _label(cell: Any) -> str | None:
    if pd.isna(cell):
        return None
    text = str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()
    return None if text.lower() in _NO_LABEL else text
