"""Taking a column of annotations as classes or as numbers."""

import contextlib
import re
import unicodedata

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.data.cells import looks_numeric, numbers_in
from gxjax.data.headings import names_an_amount
from gxjax.data.labels import TEXT, folded
from gxjax.data.times import time_order
from gxjax.errors import InputError, some

# A column of whole numbers with gaps is often saved as 1.0 and 2.0.
_WHOLE = re.compile(r"(-?[0-9]{1,18})(?:[.,]0+)?")
_MOST_UNEQUAL_GROUPS = 12
_UNKNOWN = (
    r"unknown|unk|missing|unspecified|unavailable|undetermined|no data|n\.?[ad]\.?|null|[?.]+"
    r"|not[ _](known|reported|available|applicable|specified|recorded|assessed|evaluated|collected)"
    r"|not allowed to collect"
)


def column_of(table: pd.DataFrame, name: str, *, complete: bool = True) -> pd.Series:
    """A column of annotations by name. If it must be `complete`, one with a gap is refused."""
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
    """A column as labels. Refuses two that differ only in case, spacing, a full stop or `.0`."""
    column = column_of(table, name, complete=complete)
    if not all(unicodedata.is_normalized("NFC", label) for label in column.dropna().unique()):
        column = column.str.normalize("NFC")
    spellings: dict[str, str] = {}
    for label in sorted(column.dropna().unique()):
        plain = folded(label).rstrip(".")
        plain = whole[1] if (whole := _WHOLE.fullmatch(plain)) else plain
        if (first := spellings.setdefault(plain, label)) != label:
            raise InputError(
                f"Column {name!r} has both {first!r} and {label!r}. Spell each class one way."
            )
    return column


def without_unknowns(column: pd.Series) -> pd.Series:
    """A column with gaps for the words by which clinical records say there is no answer."""
    return column.mask(column.str.lower().str.fullmatch(_UNKNOWN, na=False))


def levels_of(column: pd.Series) -> list[str]:
    """The distinct labels in order: numbers and times by value, and words whatever their case."""
    levels = sorted(column.dropna().unique(), key=_natural_key)
    # D1 and H1 are more often two donors than a day and an hour.
    lettered = any(re.match(r"[A-Za-z]\d", level) for level in levels)
    if not lettered and any(re.search(r"\d", level) for level in levels):
        with contextlib.suppress(InputError):
            order = time_order(pd.Series(levels, dtype=TEXT))
            return [levels[place] for place in np.argsort(order, kind="stable")]
    return levels


def _natural_key(label: str) -> tuple[list[str | tuple[int, str]], str]:
    """A key that sorts `b2` before `B10`."""
    parts = re.split(r"0*([0-9]+)", folded(label))
    return [(len(part), part) if place % 2 else part for place, part in enumerate(parts)], label


def is_numeric(column: pd.Series) -> bool:
    """Whether most of the column is written as numbers."""
    cells = column.dropna()
    return 2 * sum(map(looks_numeric, cells)) > len(cells)


def is_quantity(column: pd.Series) -> bool:
    """Whether the column holds amounts, such as doses, and not words or codes for groups.

    Whole numbers are judged by the last telling word of the heading. If it has none, they are
    codes where they repeat and count up by one, but for a few left out, as a few groups or as many
    of one size. Two values give the same model either way, and count as amounts.
    """
    if not is_numeric(column):
        return False
    sizes = column.value_counts()
    wholes = [_WHOLE.fullmatch(str(cell)) for cell in sizes.index]
    if len(sizes) < 3 or not all(wholes):
        return True
    if (is_amount := names_an_amount(str(column.name))) is not None:
        return is_amount
    codes = [int(whole[1]) for whole in wholes if whole]
    counts_up = max(codes) - min(codes) <= len(codes) - 1 + max(len(codes) // 4, 1)
    alike = len(codes) <= _MOST_UNEQUAL_GROUPS or sizes.min() == sizes.max()
    return not (counts_up and alike and sizes.max() > 1)


def declared_column(table: pd.DataFrame, text: str) -> tuple[str, bool | None]:
    """The column that `text` names, and whether it is `numeric(name)`, `C(name)` or neither."""
    wrapped = None if text in table else re.fullmatch(r"\s*(C|factor|numeric)\((.+)\)\s*", text)
    return (wrapped[2].strip(" `"), wrapped[1] == "numeric") if wrapped else (text, None)


def numbers_of(table: pd.DataFrame, name: str) -> NDArray[np.float64]:
    """The numbers of a column that must have no gaps."""
    return numbers_in(column_of(table, name))
