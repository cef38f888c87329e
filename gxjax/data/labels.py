"""Ids and annotations as text, from whatever type they were stored in."""

import contextlib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd
import pyarrow as pa

from gxjax.data.bulk import pc
from gxjax.data.cells import MISSING
from gxjax.data.matrix import annotations

# Among labels, "none" and "null" are levels: no treatment, a null mutant.
_NO_LABEL = MISSING - {"none", "null"}
# Beside one of these, two hyphens are a genotype or a grade.
_SIGNS = {"+", "-", "++", "+-", "-+", "+++", "+/+", "+/-", "-/+", "-/-"}


def described(
    ids: Any, axis: str, columns: Mapping[str, Any], also_missing: Iterable[str] = ()
) -> pd.DataFrame:
    """Annotations from arrays of any type. An id is never missing, however it is spelled."""
    return annotations(as_text(ids).fill_null(""), axis, as_labels(columns, also_missing))


def as_labels(columns: Mapping[str, Any], also_missing: Iterable[str] = ()) -> dict[str, Any]:
    """Each column as text, with nulls for what means missing."""
    absent, labels = {*_NO_LABEL, *also_missing}, {}
    for name, cells in columns.items():
        text = pc.replace_substring(as_text(cells), "\xa0", " ")
        signs = pc.any(pc.is_in(text, pa.array(sorted(_SIGNS - absent), pa.string()))).as_py()
        gaps = pa.array(sorted(absent - {"--", "'--"} if signs else absent))
        labels[name] = pc.if_else(pc.is_in(pc.ascii_lower(text), gaps), None, text)
    return labels


def as_text(cells: Any) -> Any:
    """An Arrow array of strings without outer spaces. Whole numbers get no decimal point."""
    try:
        if not isinstance(cells, pa.Array | pa.ChunkedArray):
            cells = pa.array(cells, from_pandas=True)
        if pa.types.is_dictionary(cells.type):
            cells = cells.cast(cells.type.value_type)
        if pa.types.is_boolean(cells.type):
            return pc.if_else(cells, "True", "False")
        if pa.types.is_floating(cells.type):
            with contextlib.suppress(pa.ArrowInvalid):
                cells = cells.cast(pa.int64())
        text = cells.cast(pa.large_string())
    except (pa.ArrowException, OverflowError):
        listed = cells.to_pylist() if isinstance(cells, pa.Array | pa.ChunkedArray) else cells
        text = pa.array([_cell_as_text(cell) for cell in listed], pa.large_string())
    return pc.utf8_trim_whitespace(text)


def folded(text: str) -> str:
    """The same for spellings that differ only in case, spacing or how accents are encoded."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def distinct(names: Iterable[str]) -> list[str]:
    """A repeated name becomes `name (2)`, `name (3)` and so on."""
    names = list(names)
    taken, uses = set(names), Counter[str]()
    if len(taken) == len(names):
        return names
    for position, name in enumerate(names):
        uses[name] += 1
        if uses[name] > 1:
            while (numbered := f"{name} ({uses[name]})") in taken:
                uses[name] += 1
            names[position] = numbered
    return names


def _cell_as_text(cell: Any) -> str | None:
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    if pd.isna(cell) is True:
        return None
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
