"""Reading a column of a sheet as times: `12`, `30min`, `day 3`, `1:30` or `2024-03-01`."""

import contextlib
import itertools
import re
import string
from collections import Counter
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.data.cells import looks_numeric, numbers_in
from gxjax.errors import InputError, some

_DAY = 86_400
_SECONDS = {
    "seconds": 1,
    "minutes": 60,
    "hours": 3600,
    "days": _DAY,
    "weeks": 7 * _DAY,
    "months": 365.25 / 12 * _DAY,
    "years": 365.25 * _DAY,
}
_UNIT = re.compile(
    r"(?P<seconds>s|secs?|seconds?)|(?P<minutes>m|mins?|minutes?)|(?P<hours>h|hrs?|hours?|hp[fit])"
    r"|(?P<days>d|days?|dp[fit])|(?P<weeks>w|wks?|weeks?|wp[fit])|(?P<months>mos?|months?)"
    r"|(?P<years>y|yrs?|years?)"
)
_WORDED = re.compile(r"([^\W\d_][^\d.]*)?([-+−]?\.?\d[\d.,]*)(\D*)")
_CLOCK = re.compile(r"(\d{1,6})(?::|\s*h(?:rs?|ours?)?\s*)(\d\d?)(?:\s*m(?:ins?)?|:(\d\d))?")
# What the start is called among times that have numbers.
_START = re.compile(r"0(\.0+)?|base ?line|pre|before|start|control|ctrl|untreated")
_PHASES = ("baseline", "before", "pre", "start", "early", "mid", "late", "end", "post", "after")
_DATE = re.compile(r"(19|20)\d{6}|\w{1,9}([-/.]|,? )\w{1,9}([-/.]|,? )\d{1,4}([ t]\d\d?:.*)?")
_DAYS = ("%Y %m %d", "%Y%m%d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%d %b %Y")
_DAYS += ("%d %b %y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_HOURS = ("", " %H:%M", " %H:%M:%S")


class Times(NamedTuple):
    """Times as numbers. `unit` is empty unless they had to be converted to it."""

    values: NDArray[np.float64]
    unit: str = ""


class _TimeParts(NamedTuple):
    number: str
    unit: str
    wording: str


def times_in(column: pd.Series) -> Times:
    """Read times whose intervals matter: numbers, numbers with units, or dates.

    Dates become days from the first, and mixed units are converted to the commonest.
    """
    if readings := _dates(column):
        return Times(_agreed(column, readings), "days from the first date")
    worded = _split(column)
    # A hyphen is wording too, since `day-1` may be day 1 or the day before day 0.
    if any(cell.wording for cell in worded.values()) or not any(c.unit for c in worded.values()):
        return Times(numbers_in(column))
    return _in_one_unit(column, worded)


def time_order(column: pd.Series) -> NDArray[np.float64]:
    """Read times whose order alone matters, so that any shared wording will do, as in `T-3`."""
    if readings := _dates(column):
        ranks = [np.unique(days, return_inverse=True)[1].astype(float) for days in readings]
        return _agreed(column, ranks)
    worded = _split(column)
    alike = len({cell.wording for cell in worded.values()}) == 1
    if not (alike and any(re.search(r"\d", cell) for cell in worded)):
        return _word_order(column, worded)
    return _in_one_unit(column, worded).values


def _word_order(column: pd.Series, later: dict[str, _TimeParts]) -> NDArray[np.float64]:
    """Order phases or letters as usual, or else a start and the rest as they first appear."""
    for known in (_PHASES, list(string.ascii_lowercase)):
        if ((places := pd.Index(known).get_indexer(column.str.lower())) >= 0).all():
            return places.astype(float)
    if column.nunique() - len(later) != 1 or any(re.search(r"[-−]\d", cell) for cell in later):
        raise _unordered(column, later)
    return (pd.Index(list(later)).get_indexer(column) + 1).astype(np.float64)


def _split(column: pd.Series) -> dict[str, _TimeParts]:
    """The parts of each distinct cell, apart from those that name the start."""
    cells = {cell: cell.lower() for cell in column.unique() if not _START.fullmatch(cell.lower())}
    # Beside `day0` and `day1`, the hyphen of `day-1` is a minus sign.
    signed = not all(re.search(r"-\.?\d", text) for text in cells.values())
    return {cell: _parts(text, signed=signed) for cell, text in cells.items()}


def _parts(text: str, *, signed: bool) -> _TimeParts:
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, seconds = map(int, clock.groups("0"))
        return _TimeParts(f"{hours + minutes / 60 + seconds / 3600:.12f}", "hours", "")
    if looks_numeric(text):
        return _TimeParts(text, "", "")
    if not (parts := _WORDED.fullmatch(text)):
        return _TimeParts(text, "", text)
    before, number, after = parts.groups("")
    if signed and before.endswith("-"):
        before, number = before[:-1], "-" + number
    words = re.findall(r"[^\W_]+|-", f"{before} {after}".replace("+", " "))
    units = {word: unit.lastgroup for word in words if (unit := _UNIT.fullmatch(word))}
    if len(units) != 1:
        return _TimeParts(number, "", " ".join(words))
    return _TimeParts(number, str(*units.values()), " ".join(w for w in words if w not in units))


def _in_one_unit(column: pd.Series, worded: dict[str, _TimeParts]) -> Times:
    numbers = numbers_in(column.map(lambda cell: worded[cell].number if cell in worded else "0"))
    units = pd.Series([worded[cell].unit if cell in worded else "" for cell in column])
    uses = Counter(units.loc[numbers != 0])
    if len(uses) < 2:
        return Times(numbers)
    # Beside days, `m` may be minutes or months.
    has_m = any(re.search(r"(?<![a-z])m(?![a-z])", cell.lower()) for cell in worded)
    if "" in uses or (has_m and max(_SECONDS[unit] for unit in uses) >= _DAY):
        raise _unordered(column, worded)
    unit = max(uses, key=lambda unit: (uses[unit], _SECONDS[unit]))
    seconds = numbers * units.map(_SECONDS).fillna(0).to_numpy(float)
    return Times((seconds / _SECONDS[unit]).round(9), unit)


def _unordered(column: pd.Series, worded: dict[str, _TimeParts]) -> InputError:
    examples = {parts[1:]: cell for cell, parts in worded.items()}.values() or column.unique()
    return InputError(
        f"Column {column.name!r} has times that cannot be put in order: {some(examples)}. "
        "Give each as a number, or as a number with a unit such as min, h, days or months."
    )


def _dates(column: pd.Series) -> list[NDArray[np.float64]]:
    """Days from the first date, for each format that fits the whole column."""
    cells = column.unique()
    if len(cells) == 0 or not all(_DATE.fullmatch(cell.lower()) for cell in cells):
        return []
    plain = {cell: re.sub(r"[-/., ]+|(?<=\d)T", " ", cell.removesuffix("Z")) for cell in cells}
    readings = []
    for day, hour in itertools.product(_DAYS, _HOURS):
        with contextlib.suppress(ValueError):
            dates = {cell: datetime.strptime(text, day + hour) for cell, text in plain.items()}
            first = min(dates.values())
            readings.append(np.array([(dates[c] - first).total_seconds() / _DAY for c in column]))
    return readings


def _agreed(column: pd.Series, readings: list[NDArray[np.float64]]) -> NDArray[np.float64]:
    """The one reading of some dates. Refuses them if the formats that fit disagree."""
    if any((reading != readings[0]).any() for reading in readings):
        raise InputError(
            f"Column {column.name!r} has dates that may start with the day or with the month: "
            f"{some(column.unique(), 3)}. Write them as 2024-03-31."
        )
    return readings[0]
