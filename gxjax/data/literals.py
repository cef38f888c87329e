"""A sheet that was written as a Python list or dict."""

from collections.abc import Mapping, Set
from typing import Any

import pandas as pd
from pandas.api.types import is_list_like

from gxjax.errors import InputError

_VALUES = "class"


def literal_frame(source: Any, known: set[str], role: str) -> pd.DataFrame:
    """A table from ids, rows, {column: cells}, {id: value or values} or {class: ids}."""
    source = spelt_out(source)
    rows = _pairs(source, known, role) if isinstance(source, Mapping) else source
    try:
        table = pd.DataFrame(source if rows is None else rows, dtype=object)
    except (TypeError, ValueError) as error:
        raise InputError(f"The {role} table cannot be read as rows or columns: {error}.") from None
    if table.empty:
        raise InputError(f"The {role} table is empty.")
    if rows is None:
        return table
    table = table.set_index(table.columns[0])
    return table.set_axis([_VALUES], axis=1) if table.columns.tolist() == [1] else table


def spelt_out(source: Any) -> Any:
    """With lists for all its collections, so that its `repr` is whole and the same in every run."""
    if isinstance(source, Mapping):
        return {key: spelt_out(value) for key, value in source.items()}
    if not is_list_like(source):
        return source
    return list(map(spelt_out, sorted(source, key=str) if isinstance(source, Set) else source))


def _pairs(source: Mapping[Any, Any], known: set[str], role: str) -> list[Any] | None:
    """Each id with each of its values, or None for a dict of columns."""
    if not any(map(is_list_like, source.values())):
        return list(source.items())
    if any(isinstance(value, Mapping) for value in source.values()) or _VALUES in source:
        return None
    lists = {key: value if isinstance(value, list) else [value] for key, value in source.items()}
    ragged = len({*map(len, lists.values())}) > 1
    all_ids = all(not known.isdisjoint(map(str, values)) for values in lists.values())
    if role in ("marker", "signature") and (ragged or all_ids):
        return [(name, label) for label, names in lists.items() for name in names]
    if known.isdisjoint(map(str, source)):
        return None
    return [(name, value) for name, values in lists.items() for value in values]
