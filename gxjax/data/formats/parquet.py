"""Parquet, read a few columns at a time."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from gxjax.data import limits
from gxjax.data.arrays import check_finite, gene_table
from gxjax.data.damage import damage_reported
from gxjax.data.hdf5 import checked_shape
from gxjax.data.headings import annotation_marks, holds_ids
from gxjax.data.labels import described
from gxjax.data.matrix import Matrix
from gxjax.data.plain_tables import tidied
from gxjax.data.scratch import Transposed
from gxjax.errors import InputError

MAGIC = b"PAR1"


def read_parquet(path: Path) -> Matrix:
    """Ids are the index that pandas saved, or else the first column."""
    with damage_reported(path):
        file = _open(path)
        index, others = _id_columns(file.schema_arrow, path)
        marks = zip(others, annotation_marks([field.name for field in others]), strict=True)
        measured = [field for field, marked in marks if _is_number(field.type) and not marked]
        samples = [field.name for field in measured]
        checked_shape((file.metadata.num_rows, len(samples)), path)
        taken = set(samples)
        names = [*index, *(field.name for field in others if field.name not in taken)]
        texts = file.read(names)
        genes = gene_table(texts[names[0]], {name: texts[name] for name in names[1:]}, str(path))
    single = all(field.type == pa.float32() for field in measured)
    columns = _Columns(file, samples, genes.index, np.dtype("f4" if single else "f8"), path)
    return tidied(Matrix(Transposed(columns), genes, described(samples, "sample", {})), str(path))


def parquet_frame(path: Path) -> pd.DataFrame:
    """A whole table, for use as a sheet."""
    with damage_reported(path):
        return _open(path).read().to_pandas()


class _Columns:
    """The samples' columns as rows."""

    def __init__(
        self, file: Any, names: list[str], genes: pd.Index, dtype: np.dtype[Any], path: Path
    ) -> None:
        self.shape, self.dtype = (len(names), len(genes)), dtype
        self._file, self._names, self._genes, self._path = file, names, genes, path

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        kind, names = pa.from_numpy_dtype(self.dtype), self._names[rows]
        with damage_reported(self._path):
            table = self._file.read(names)
            block = np.array([table[name].cast(kind, safe=False).to_numpy() for name in names])
            block = block.reshape(len(names), self.shape[1])
        check_finite(block.T, self._genes, str(self._path))
        return block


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


def _id_columns(schema: pa.Schema, path: Path) -> tuple[list[str], list[pa.Field]]:
    """The names of the ids and of any further levels of the index, and the other fields."""
    saved = (schema.pandas_metadata or {}).get("index_columns", [])
    index = [name for name in saved if isinstance(name, str)]
    if not (others := [field for field in schema if field.name not in index]):
        raise InputError(f"{path} has no columns. Give it a column of values for each sample.")
    first, *rest = others
    # pandas saves its row numbers as an unnamed index, once rows have been dropped.
    counted = index == ["__index_level_0__"] and _is_number(schema.field(index[0]).type)
    if (counted or not index) and holds_ids(first.name, _is_number(first.type)):
        return [first.name], rest
    if not index:
        raise InputError(f"{path} has no gene ids. Put them first, in a column called 'gene'.")
    return index, others


def _is_number(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null)
    return any(test(kind) for test in tests)
