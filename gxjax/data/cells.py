"""What a cell of text means as a number."""

import math
import re
from collections.abc import Iterable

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
