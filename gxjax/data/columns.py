"""Taking a column of annotations as classes or as numbers."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.data.cells import could_be_thousands, looks_numeric, to_number
from gxjax.data.labels import folded
from gxjax.errors import InputError, some


def column_of(table: pd.DataFrame, name: str, *, complete: bool = True) -> pd.Series:
    axis = table.index.name
    if name not in table.columns:
        known = f"the columns are {some(table.columns, 12)}" if len(table.columns) else None
        hint = known or f"give a sheet with --{axis}s"
        raise InputError(f"The {axis}s have no column {name!r}; {hint}.")
    column = table.loc[:, name]
    if complete and column.isna().any():
        raise InputError(
            f"Column {name!r} is empty for {axis} {some(column.index[column.isna()])}. "
            "Fill it in, or choose other samples with --keep COLUMN=VALUE."
        )
    return column


def classes_of(table: pd.DataFrame, name: str, *, complete: bool = True) -> pd.Series:
    """The column's labels, none of which differ only in case, spacing or a full stop."""
    column = column_of(table, name, complete=complete)
    spellings: dict[str, str] = {}
    for label in levels_of(column):
        if (first := spellings.setdefault(folded(label).rstrip("."), label)) != label:
            raise InputError(
                f"Column {name!r} has both {first!r} and {label!r}. Spell each class one way."
            )
    return column


def levels_of(column: pd.Series) -> list[str]:
    """In sorted order, whole numbers by value."""
    levels = sorted(column.dropna().unique())
    return sorted(levels, key=int) if all(level.isdecimal() for level in levels) else levels


def is_numeric(column: pd.Series) -> bool:
    """Whether most of the column is meant as numbers."""
    cells = column.dropna()
    return 2 * sum(map(looks_numeric, cells)) > len(cells)


def numbers_of(table: pd.DataFrame, name: str) -> NDArray[np.float64]:
    column = column_of(table, name)
    comma = any(
        "," in cell and "." not in cell and not could_be_thousands(cell, ",") for cell in column
    )
    numbers = []
    for row, cell in column.items():
        try:
            numbers.append(to_number(cell, comma))
        except ValueError:
            numbers.append(np.nan)
        if np.isnan(numbers[-1]):
            raise InputError(
                f"Column {name!r} has {cell!r} for {row!r}, where a plain number is needed."
            )
    return np.array(numbers)
