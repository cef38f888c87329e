"""What a cell of text means as a number."""

import math
import re

MISSING = frozenset({"", "na", "nan", "n/a", "#n/a", "#na", "null", "none", "<na>"})
_NUMERIC = re.compile(
    r"[-+−(<>$€£]?\s*[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?[%)]?|[-+]?inf(inity)?|#[a-z/0]+[!?]", re.I
)


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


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
