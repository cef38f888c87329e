"""Reading a column of a sheet as numbers, whose cells together show what `.` and `,` mean."""

import contextlib
import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.data.cells import could_be_thousands, to_number
from gxjax.errors import InputError


def numbers_in(column: pd.Series) -> NDArray[np.float64]:
    """The numbers of a column with no gaps. Its name and index are for messages."""
    cells = column.drop_duplicates()
    decimal_comma = _decimal_mark(cells) == ","
    numbers = dict.fromkeys(cells, math.nan)
    for row, cell in cells.items():
        with contextlib.suppress(ValueError):
            numbers[cell] = to_number(cell, decimal_comma)
        if not math.isfinite(numbers[cell]):
            raise InputError(
                f"Column {column.name!r} has {cell!r} for {row!r}, where a plain number is needed. "
                "Correct it, or if it stands for a gap, name it with --missing."
            )
    return column.map(numbers).to_numpy(np.float64)


def _decimal_mark(cells: pd.Series) -> str:
    """Refuses a column in which the mark may as well separate thousands, as in 845, 1.632."""
    marked = {mark: [(row, cell) for row, cell in cells.items() if mark in cell] for mark in ",."}
    for mark, other in (",.", ".,"):
        if any(other not in c and not could_be_thousands(c, mark) for _, c in marked[mark]):
            return mark
    mark = "," if marked[","] else "."
    among_whole = any(cell.lstrip("+-0").isdecimal() for cell in cells)
    if marked[mark] and (mark == "," or among_whole):
        row, cell = marked[mark][0]
        raise InputError(
            f"Column {cells.name!r} has {cell!r} for {row!r}, in which the {mark!r} could mark "
            f"decimals or thousands. Write {cell.replace(mark, '')} or {cell}0."
        )
    return mark
