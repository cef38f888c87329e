"""Text as numbers: one cell, an Arrow array of cells, or a column of a sheet."""

import contextlib
import math
import re
from collections.abc import Iterable, Set
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute
from numpy.typing import NDArray

from gxjax.errors import InputError

# TCGA and cBioPortal give the reason for a gap in brackets.
_REASONS = (
    *("not available", "not applicable", "not evaluated", "not reported", "unknown"),
    *("discrepancy", "pending", "completed", "redacted"),
)
# All in lower case. The GDC writes two hyphens, with or without a spreadsheet's apostrophe.
MISSING = frozenset(
    {"", "na", "nan", "n/a", "#n/a", "#na", "null", "none", "<na>", "--", "'--"}
    | {f"[{reason}]" for reason in _REASONS}
)
# Missing among numbers only: a PCR machine's words for no signal, and the logarithm of 0.
_NO_SIGNAL = frozenset({"undetermined", "undet.", "undet", "no ct", "no cq", "-inf", "-infinity"})
_FINITE = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
_NUMERIC = re.compile(
    r"[-+−(<>$€£]?\s*[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?[%)]?|[-+]?inf(inity)?|#[a-z/0]+[!?]", re.I
)

pc: Any = pyarrow.compute  # its functions are made at import, out of a type checker's sight


class NotANumber(ValueError):
    """Gives the `position` of the first cell that is neither a finite number nor missing."""

    def __init__(self, position: int) -> None:
        self.position = position


def to_numbers(
    cells: Any, also_missing: Set[str], decimal_comma: bool = False
) -> NDArray[np.float64]:
    """Parse an Arrow array of text: NaN if a cell is missing, and -inf if it says "no signal"."""
    words = pc.utf8_lower(cells)
    no_signal = pc.is_in(words, pa.array([*_NO_SIGNAL]))
    absent = pc.or_(no_signal, pc.is_in(words, pa.array([*MISSING, *also_missing])))
    for old, new in [("−", "-"), *[(".", "?"), (",", ".")] * decimal_comma]:
        words = pc.replace_substring(words, old, new)
    words = pc.if_else(absent, None, words)
    try:
        numbers = words.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        is_number = pc.match_substring_regex(words, f"^{_FINITE}$")
        raise NotANumber(pc.index(is_number, False).as_py()) from None
    if (infinite := numbers == np.inf).any():
        raise NotANumber(int(infinite.argmax()))
    return np.where(no_signal.to_numpy(zero_copy_only=False), -np.inf, numbers)


def numbers_in(column: pd.Series) -> NDArray[np.float64]:
    """Parse a column with no gaps, whose cells together show what `.` and `,` mean.

    Its name and index are for messages.
    """
    cells = column.drop_duplicates()
    decimal_comma = _decimal_mark(cells) == ","
    numbers = dict.fromkeys(cells, math.nan)
    for row, cell in cells.items():
        with contextlib.suppress(ValueError):
            numbers[cell] = _to_number(cell, decimal_comma)
        if not math.isfinite(numbers[cell]):
            raise InputError(
                f"Column {column.name!r} has {cell!r} for {row!r}, where a plain number is needed. "
                "Correct it, or if it stands for a gap, name it with --missing."
            )
    return column.map(numbers).to_numpy(np.float64)


def is_missing(cell: str) -> bool:
    """Whether a cell that should hold a number says that there is none."""
    word = cell.strip().lower()
    return word in MISSING or word in _NO_SIGNAL


def looks_numeric(cell: str) -> bool:
    """Whether a cell is meant as a number, even one that cannot be read."""
    return _NUMERIC.fullmatch(cell.strip()) is not None


def could_be_thousands(cell: str, mark: str) -> bool:
    """Whether the `mark` in a cell such as 1.234 could separate thousands."""
    return re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}", cell.strip()) is not None


def missing_numbers(tokens: Iterable[str]) -> list[float]:
    """The tokens of `--missing` that are numbers, which are matched by value."""
    return [float(token.replace(",", ".")) for token in tokens if _is_number(token)]


def missing_words(tokens: Iterable[str]) -> frozenset[str]:
    """The tokens of `--missing` that are words and not missing anyway, in lower case."""
    words = (token for token in tokens if not _is_number(token) and not is_missing(token))
    return frozenset(word.strip().lower() for word in words)


def _to_number(cell: str, decimal_comma: bool = False) -> float:
    """Parse one cell, with NaN if it is missing. Any other non-number raises ValueError."""
    if is_missing(cell):
        return math.nan
    if "_" in cell or (decimal_comma and "." in cell):
        raise ValueError(cell)
    number = float((cell.replace(",", ".") if decimal_comma else cell).replace("−", "-"))
    if math.isinf(number):
        raise ValueError(cell)
    return number


def _is_number(token: str) -> bool:
    return re.fullmatch(_FINITE, token.strip().replace(",", ".")) is not None


def _decimal_mark(cells: pd.Series) -> str:
    """A column's decimal mark. Refuses one that may separate thousands, as in 845, 1.632."""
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
