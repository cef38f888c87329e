"""A result's tables as text for the page, which holds only so much of each."""

from dataclasses import dataclass

import pandas as pd

from gxjax.errors import some
from gxjax.report.page import Page
from gxjax.report.text import label

_MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT = 25_000, 40, 120
_CELLS_OF_MAIN, _CELLS_OF_OTHERS = 400_000, 20_000
_MEANINGS = {
    "all_missing": "it has no values",
    "constant": "it has one value throughout",
    "low_count": "it has too few reads",
    "mostly_missing": "over half of its values are missing",
    "not_variable": "it is not among those that vary most",
    "saturated": "too many of its values are at the assay's limits",
    "too_few_values": "its values cannot estimate the effect",
    "too_many_gaps": "it has more gaps than the paper allows",
    "zero_variance": "it was tested, but the design fits it exactly",
    "absent": "the matrix does not have it",
}


@dataclass(frozen=True)
class Excerpt:
    """The first rows and columns of a table whose whole `shape` is given."""

    name: str
    caption: str
    shape: tuple[int, int]
    columns: list[str]
    numeric: list[bool]
    rows: list[tuple[str, ...]]


@dataclass(frozen=True)
class Flag:
    """The rows of a table that share a `status` other than ok."""

    table: str
    status: str
    meaning: str
    count: int
    examples: str


def excerpt(name: str, table: pd.DataFrame, page: Page, *, main: bool) -> Excerpt:
    first = page.order[name][:_MOST_ROWS] if name in page.order else slice(_MOST_ROWS)
    part = table.iloc[first, :_MOST_COLUMNS]
    part = part.head((_CELLS_OF_MAIN if main else _CELLS_OF_OTHERS) // max(part.shape[1], 1))
    columns = [column for _, column in part.items()]
    names = [label(name, _LONGEST_TEXT) for name in part.columns]
    numeric = [column.dtype.kind in "fiu" for column in columns]
    rows = list(zip(*map(_cells, columns), strict=True))
    return Excerpt(name, page.tables[name], table.shape, names, numeric, rows)


def _cells(column: pd.Series) -> list[str]:
    """A missing value is empty, so that it differs from a gene called NA."""
    values = column.to_numpy(object, na_value=None).tolist()
    write = _number if column.dtype.kind == "f" else _text
    return ["" if value is None else write(value) for value in values]


def _number(value: float) -> str:
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e10 else f"{value:.4g}"


def _text(value: object) -> str:
    text = str(value)
    return text if len(text) <= _LONGEST_TEXT and text.isprintable() else label(text, _LONGEST_TEXT)


def flags(name: str, table: pd.DataFrame, page: Page) -> list[Flag]:
    if "status" not in table.columns:
        return []
    status, found = table.loc[:, "status"], []
    meanings = {**_MEANINGS, "ok": None, **page.statuses}
    for value, count in status.value_counts().items():
        if (meaning := meanings.get(str(value), "")) is not None:
            examples = some(table.iloc[:, 0].loc[status == value].head(3))
            found.append(Flag(name, str(value), meaning, count, examples))
    return found
