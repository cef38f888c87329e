"""Parsing a block of a delimited matrix's rows into labels and numbers."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.data.cells import point_for_comma, to_number
from gxjax.data.header import Row, Table, trimmed, wrong_width
from gxjax.errors import InputError

# From pandas 3.1, parsing is exact by default.
_EXACT: Any = {"float_precision": "round_trip"} if pd.__version__.startswith("3.0.") else {}
Parsed = tuple[list[Row], NDArray[np.float64]]


@dataclass(frozen=True)
class Layout:
    """Which columns are text (the id first) and which are values."""

    table: Table
    path: Path
    labelled: list[int]
    measured: list[int]
    decimal_comma: bool

    def parse(self, block: list[tuple[int, str]]) -> Parsed:
        labels, texts = zip(*(self._divide(*record) for record in block), strict=True)
        try:
            numbers = self._in_bulk(texts)
        except ValueError:
            numbers = np.array([self._cell_by_cell(*record) for record in block])
        return list(labels), numbers

    def _divide(self, line: int, text: str) -> tuple[Row, str]:
        """A row's labels, and its values as one delimited string."""
        delimiter, header, n_labels = self.table.delimiter, self.table.header, len(self.labelled)
        labels_first = self.measured[0] == n_labels and delimiter != " "
        if labels_first and text.count(delimiter) == len(header) - 1:
            # The usual row. Its values need not be split, which would take longer than parsing.
            values = text.split(delimiter, n_labels)[-1]
            labels = self.table.split(text[: len(text) - len(values)])[:-1]
            if len(labels) == n_labels and labels[0].strip():
                return [cell.strip() for cell in labels], values.rstrip("\r\n")
        row = self.table.split(text)
        if len(row) < len(header) or len(trimmed(row)) > len(header):
            raise wrong_width(self.path, line, row, header)
        if not row[0].strip():
            raise InputError(f"{self.path}, line {line}: the row has no id. Add one or remove it.")
        values = delimiter.join([row[column] for column in self.measured])
        return [row[column].strip() for column in self.labelled], values

    def _in_bulk(self, texts: tuple[str, ...]) -> NDArray[np.float64]:
        """As one long column, because pandas parses quickly but pays dearly for each column."""
        column = "\n".join(["value", *texts, ""]).replace(self.table.delimiter, "\n")
        parsed = pd.read_csv(
            io.BytesIO((point_for_comma(column) if self.decimal_comma else column).encode()),
            sep="\0",
            dtype=np.float64,
            skip_blank_lines=False,
            low_memory=False,
            **_EXACT,
        )
        numbers = parsed.to_numpy().reshape(len(texts), len(self.measured))
        if np.isinf(numbers).any():
            raise ValueError
        return numbers

    def _cell_by_cell(self, line: int, text: str) -> list[float]:
        row, numbers = self.table.split(text), []
        for column in self.measured:
            try:
                numbers.append(to_number(row[column], self.decimal_comma))
            except ValueError:
                raise InputError(
                    f"{self.path}, line {line}, column {column + 1} "
                    f"({self.table.header[column]!r}): {row[column][:60]!r} is not a finite "
                    "number. Correct it, or write NA if it is missing."
                ) from None
        return numbers
