"""What a cell of text means as a number."""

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
NO_SIGNAL = frozenset({"undetermined", "undet.", "undet", "no ct", "no cq", "-inf", "-infinity"})
FINITE = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
_NUMERIC = re.compile(
    r"[-+−(<>$€£]?\s*[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?[%)]?|[-+]?inf(inity)?|#[a-z/0]+[!?]", re.I
)

pc: Any = pyarrow.compute  # its functions are made at import, out of a type checker's sight
_NO_SIGNAL = pa.array(sorted(NO_SIGNAL))


def is_missing(cell: str) -> bool:
    """Whether a cell that should hold a number says that there is none."""
    word = cell.strip().lower()
    return word in MISSING or word in NO_SIGNAL


def missing_numbers(tokens: Iterable[str]) -> list[float]:
    """Of the tokens that `--missing` gives, those that are matched by value."""
    return [float(token.replace(",", ".")) for token in tokens if _is_number(token)]


def missing_words(tokens: Iterable[str]) -> frozenset[str]:
    """The other tokens that are not missing anyway, in lower case."""
    words = (token for token in tokens if not _is_number(token) and not is_missing(token))
    return frozenset(word.strip().lower() for word in words)


def looks_numeric(cell: str) -> bool:
    """Meant as a number, whether or not it can be read as one."""
    return _NUMERIC.fullmatch(cell.strip()) is not None


def to_number(cell: str, decimal_comma: bool = False) -> float:
    """NaN for a missing value. Raises ValueError for anything else that is not a finite number."""
    if is_missing(cell):
        return math.nan
    if "_" in cell or (decimal_comma and "." in cell):
        raise ValueError(cell)
    number = float((cell.replace(",", ".") if decimal_comma else cell).replace("−", "-"))
    if math.isinf(number):
        raise ValueError(cell)
    return number


def could_be_thousands(cell: str, mark: str) -> bool:
    return re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}", cell.strip()) is not None


def _is_number(token: str) -> bool:
    return re.fullmatch(FINITE, token.strip().replace(",", ".")) is not None


class NotANumber(ValueError):
    """Says which of some cells is the first that holds neither a finite number nor a gap."""

    def __init__(self, position: int) -> None:
        self.position = position


def to_numbers(
    cells: Any, also_missing: Set[str], decimal_comma: bool = False
) -> NDArray[np.float64]:
    """NaN for a missing value, and minus infinity for one that says that there was no signal."""
    words = pc.utf8_lower(cells)
    no_signal = pc.is_in(words, _NO_SIGNAL)
    absent = pc.or_(no_signal, pc.is_in(words, pa.array([*MISSING, *also_missing])))
    for old, new in [("−", "-"), *[(".", "?"), (",", ".")] * decimal_comma]:
        words = pc.replace_substring(words, old, new)
    words = pc.if_else(absent, None, words)
    try:
        numbers = words.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        is_number = pc.match_substring_regex(words, f"^{FINITE}$")
        raise NotANumber(pc.index(is_number, False).as_py()) from None
    if (infinite := numbers == np.inf).any():
        raise NotANumber(int(infinite.argmax()))
    return np.where(no_signal.to_numpy(zero_copy_only=False), -np.inf, numbers)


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
