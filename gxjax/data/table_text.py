"""Writing a table as delimited text. Arrow formats numbers several times faster than pandas."""

from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from gxjax.data.cells import pc
from gxjax.data.labels import TEXT
from gxjax.machine import in_order

_CELLS_AT_ONCE = 2**17
# Apostrophes before the sign count too, so that an escape can always be undone.
_FORMULA = r"['\s]*[=+@-]"
_NUMBER = r"^-?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def write_table(
    table: pd.DataFrame, path: Path, delimiter: str = "\t", *, escaped: bool = False
) -> None:
    """Write a table without its index. Numbers read back exactly, and what is missing is `NA`.

    If `escaped`, text that a spreadsheet would take for a formula gets an apostrophe before it.
    """
    headings = [pa.array([str(name)]) for name in table.columns]
    columns = [_in_arrow(column) for _, column in table.items()]
    if escaped:
        headings, columns = (list(map(_escape_formulas, part)) for part in (headings, columns))
    height = max(_CELLS_AT_ONCE // len(columns), 1)
    parts = ([cells[at : at + height] for cells in columns] for at in range(0, len(table), height))
    with path.open("wb") as file:
        file.write(_lines(headings, delimiter))
        file.writelines(in_order(lambda part: _lines(part, delimiter), parts))


def unescape_formulas(text: Any) -> Any:
    """An Arrow array of text, without the apostrophes that `write_table` puts before formulas."""
    if not pc.any(pc.starts_with(text, "'")).as_py():
        return text
    return pc.replace_substring_regex(text, f"^'({_FORMULA})", r"\1")


def _escape_formulas(column: Any) -> Any:
    """Put an apostrophe before each formula, unless the column is nothing but numbers."""
    if column.type not in (pa.string(), pa.large_string()):
        return column
    formulas = pc.match_substring_regex(column, f"^{_FORMULA}")
    if not pc.any(formulas).as_py() or pc.all(pc.match_substring_regex(column, _NUMBER)).as_py():
        return column
    return pc.if_else(formulas, pc.utf8_replace_slice(column, 0, 0, "'"), column)


def _in_arrow(column: pd.Series) -> Any:
    typed = pd.api.types.is_numeric_dtype(column)
    return pa.chunked_array(pa.array(column if typed else column.astype(TEXT), from_pandas=True))


def _lines(columns: list[Any], delimiter: str) -> bytes:
    cells = (_cells(column, delimiter).fill_null("NA") for column in columns)
    return "\n".join([*pc.binary_join_element_wise(*cells, delimiter).to_pylist(), ""]).encode()


def _cells(column: Any, delimiter: str) -> Any:
    if pa.types.is_boolean(column.type):
        return pc.if_else(column, "True", "False")
    text = column.cast(pa.string())
    if pa.types.is_integer(column.type):
        return text
    if pa.types.is_floating(column.type):  # a point keeps whole numbers floats when they are read
        whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        return pc.binary_join_element_wise(text, pc.if_else(whole, ".0", ""), "")
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, f'["\r\n{delimiter}]'), quoted, text)
