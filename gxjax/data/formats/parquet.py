"""Parquet, read a few columns at a time."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from gxjax.data import limits
from gxjax.data.files import FileWatch, damage_reported
from gxjax.data.limits import checked_shape
from gxjax.data.matrix import Matrix
from gxjax.data.plain_tables import TypedColumn, TypedTable
from gxjax.data.scratch import Transposed
from gxjax.data.values import finite
from gxjax.errors import InputError
from gxjax.options.common import InputOptions

MAGIC = b"PAR1"
_UNNAMED = re.compile(r"^__index_level_\d+__$")


def read_parquet(path: Path, options: InputOptions) -> Matrix:
    """Open a table whose ids are the index that pandas saved, or else in a column."""
    with damage_reported(path):
        file = _open(path)
        index, columns = _columns(file.schema_arrow, path)
        checked_shape((n_rows := file.metadata.num_rows, len(columns)), path)
        if not (index or columns[0].holds_ids or options.id_column or options.transpose):
            raise InputError(f"{path} has no gene ids. Name their column with --id-column.")

        def cells(name: str | None) -> Any:
            return np.arange(n_rows) if name is None else file.read([name])[name]

        def values(names: list[str], parsed: dict[str, Any], genes: pd.Index) -> Any:
            return Transposed(_ParquetColumns(file, names, parsed, genes, path)), ()

        index = index or [TypedColumn("", True, None)]
        matrix = TypedTable(str(path), index, columns, cells, values).read(options)
        return replace(matrix, close_file=file.close)


def parquet_frame(path: Path) -> pd.DataFrame:
    """Read a whole table, for use as a sheet."""
    with damage_reported(path):
        return _open(path).read().to_pandas()


class _ParquetColumns:
    """The samples' columns as rows. Those that hold text are `parsed` already."""

    def __init__(
        self, file: Any, names: list[str], parsed: dict[str, Any], genes: pd.Index, path: Path
    ) -> None:
        schema = file.schema_arrow
        single = all(schema.field(name).type == pa.float32() for name in names)
        self.shape, self.dtype = (len(names), len(genes)), np.dtype("f4" if single else "f8")
        self._file, self._names, self._parsed = file, names, parsed
        self._genes, self._path = genes, path
        self._watch = FileWatch(path, lambda: not file.closed)

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        kind, names = pa.from_numpy_dtype(self.dtype), self._names[rows]
        with self._watch.reading():
            table = self._file.read(names)
            columns = [
                self._parsed[name] if name in self._parsed else table[name].cast(kind, safe=False)
                for name in names
            ]
            block = np.array([*map(np.asarray, columns)]).reshape(len(names), self.shape[1])
        return finite(block, str(self._path), lambda _, gene: f"for gene {self._genes[gene]!r}")


def _open(path: Path) -> Any:
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(path)
    if len(set(names := file.schema_arrow.names)) < len(names):
        raise InputError(f"{path} has two columns of one name. Rename one.")
    claimed = 8 * file.metadata.num_rows * len(names)
    if limits.unpacks_too_far(claimed, path.stat().st_size, limits.BINARY_EXPANSION):
        raise InputError(
            f"{path} unpacks to over {limits.BINARY_EXPANSION:,} times its size. "
            "If it really is a matrix, save it as h5ad."
        )
    return file


def _columns(schema: pa.Schema, path: Path) -> tuple[list[TypedColumn], list[TypedColumn]]:
    """The columns of the index, and the others."""
    saved = (schema.pandas_metadata or {}).get("index_columns", [])
    columns = {
        field.name: TypedColumn(_UNNAMED.sub("", field.name), _is_number(field.type), field.name)
        for field in schema
    }
    index = [columns.pop(name) for name in saved if isinstance(name, str)]
    if not columns:
        raise InputError(f"{path} has no columns. Give it a column of values for each sample.")
    return index, list(columns.values())


def _is_number(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null)
    return any(test(kind) for test in tests)
