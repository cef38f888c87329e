"""Writing a Matrix as delimited text, GCT or h5ad."""

import contextlib
import csv
import gzip
import io
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from gxjax.data.cells import pc
from gxjax.data.files import replacing
from gxjax.data.formats.delimited import LITERAL_CORNER, find_columns, read_delimited
from gxjax.data.hdf5 import new_hdf5
from gxjax.data.header import Row
from gxjax.data.labels import as_text, distinct
from gxjax.data.matrix import Matrix
from gxjax.data.opening import text_reader
from gxjax.data.plain_tables import has_tally_or_summary, refuse_unmarked_long_table
from gxjax.data.records import uses_decimal_comma
from gxjax.data.scratch import Transposed
from gxjax.data.sparse import SparseValues
from gxjax.data.table_text import unescape_formulas, write_table
from gxjax.data.text import Text, suffix_of
from gxjax.data.values import Selected, Values, row_ranges
from gxjax.errors import InputError, some
from gxjax.machine import in_order
from gxjax.options.common import InputOptions

_DELIMITERS = {".tsv": "\t", ".txt": "\t", ".csv": ","}

_CHUNK_ENTRIES = 2**16


def export(matrix: Matrix, path: Path) -> None:
    """Write a matrix in the format that the path's ending names."""
    {".gct": _write_gct, ".h5ad": _write_h5ad}.get(suffix_of(path), write_text)(matrix, path)


def exported_files(matrix: Matrix, path: Path) -> list[Path]:
    """The files that `export` would write: delimited text has sheets of annotations too."""
    if suffix_of(path) == ".gct" or path.suffix.lower() == ".h5ad":
        return [path]
    if suffix_of(path) not in _DELIMITERS:
        raise InputError(
            f"{path}: the name must end in .tsv, .txt, .csv or .gct, with or without .gz, "
            "or in .h5ad."
        )
    return [*_sheets(matrix, path), path]


def write_text(matrix: Matrix, path: Path) -> None:
    """Write TSV or CSV, and any sheets. Numbers get the fewest digits that read back exactly."""
    delimiter, sheets = _DELIMITERS[suffix_of(path)], _sheets(matrix, path)
    _check_ids(matrix, "\r\n", path)
    blocks = _value_lines(matrix, matrix.genes.iloc[:, :0], delimiter)
    first = next(blocks)
    header = _lines([["gene", *matrix.samples.index]], delimiter)
    if not _reads_plainly(header, first, matrix):
        header = _lines([[LITERAL_CORNER, *matrix.samples.index]], delimiter)
    with replacing([*sheets, path]) as (*drafts, draft):
        for table, sheet in zip(sheets.values(), drafts, strict=True):
            write_table(table.reset_index(allow_duplicates=True), sheet, delimiter)
        _write(draft, path, itertools.chain([header, first], blocks))


def _write_gct(matrix: Matrix, path: Path) -> None:
    """Write GCT 1.2, which more programs read, or 1.3 if the annotations need it."""
    _check_ids(matrix, "\t\r\n", path)
    genes, samples = (
        table.fillna("na").replace(r"[\t\r\n]+", " ", regex=True)
        for table in (matrix.genes, matrix.samples)
    )
    top: list[Row]
    if samples.columns.empty and set(genes.columns) <= {"Description"}:
        genes = genes.reindex(columns=["Description"], fill_value="na")
        top = [["#1.2"], [*map(str, matrix.shape)], ["Name", "Description", *samples.index]]
    else:
        counts = [*matrix.shape, genes.shape[1], samples.shape[1]]
        top = [["#1.3"], [*map(str, counts)], ["id", *genes.columns, *samples.index]]
        top += [[str(name), *["na"] * genes.shape[1], *cells] for name, cells in samples.items()]
    with replacing([path]) as (draft,):
        _write(draft, path, itertools.chain([_lines(top, "\t")], _value_lines(matrix, genes, "\t")))


def _write_h5ad(matrix: Matrix, path: Path) -> None:
    """Write AnnData: X a block at a time, as cells × genes, and sparse if the values were."""
    from anndata.io import write_elem

    values = matrix.values
    while isinstance(values, Selected):
        values = values.base
    with new_hdf5(path) as file:
        _marked(file, "anndata")
        (_write_sparse if isinstance(values, SparseValues) else _write_dense)(file, matrix.values)
        write_elem(file, "obs", _typed(matrix.samples))
        write_elem(file, "var", _typed(matrix.genes))


def _sheets(matrix: Matrix, path: Path) -> dict[Path, pd.DataFrame]:
    """The annotations of each axis that has some, by the path of their sheet."""
    plain = Path(path.name.removesuffix(".gz"))
    return {
        path.with_name(f"{plain.stem}.{axis}{plain.suffix}"): table
        for axis, table in (("genes", matrix.genes), ("samples", matrix.samples))
        if len(table.columns)
    }


def _check_ids(matrix: Matrix, forbidden: str, path: Path) -> None:
    ids = matrix.genes.index.append(matrix.samples.index)
    if len(unfit := ids[ids.str.contains(f"^$|[\\x00\ufeff{forbidden}]")]):
        raise InputError(
            f"{path} cannot hold the id {some(unfit)}, which is empty or has a control "
            "character. Rename it, or export to .h5ad."
        )


def _reads_plainly(header: bytes, rows: bytes, matrix: Matrix) -> bool:
    """Whether no id would be taken for a heading, an annotation, a format's mark or an escape."""
    ids = as_text(matrix.genes.index.append(matrix.samples.index))
    if has_tally_or_summary(matrix.genes.index.tolist()) or not unescape_formulas(ids).equals(ids):
        return False
    text = Text(iter([header + rows]), "")
    with contextlib.suppress(InputError):
        refuse_unmarked_long_table(replace(matrix, genes=matrix.genes.iloc[:, :0]), "")
        if text_reader(text) is read_delimited:
            table, layout = find_columns(text, InputOptions())
            plain = table.header == ["gene", *matrix.samples.index] and layout.ids == 0
            return (
                plain and not layout.annotations and not uses_decimal_comma(table, layout.measured)
            )
    return False


def _write(draft: Path, path: Path, blocks: Iterable[bytes]) -> None:
    if path.suffix.lower() == ".gz":  # gzip members may follow one another
        blocks = in_order(lambda block: gzip.compress(block, 4, mtime=0), blocks)
    with draft.open("wb") as file:
        file.writelines(blocks)


def _value_lines(matrix: Matrix, about: pd.DataFrame, delimiter: str) -> Iterator[bytes]:
    """Blocks of lines, each with a gene's id, its annotations in `about`, and its values."""
    spans = list(row_ranges(matrix.values))
    blocks = in_order(lambda block: _numbers(block, delimiter), (matrix.values[s] for s in spans))
    for span, numbers in zip(spans, blocks, strict=True):
        part = about.iloc[span]
        labels = zip(
            part.index.tolist(), *(cells.tolist() for _, cells in part.items()), strict=True
        )
        starts = _lines(([*row, ""] for row in labels), delimiter).split(b"\n")[:-1]
        yield b"".join(b"%s%s\n" % line for line in zip(starts, numbers, strict=True))


def _lines(rows: Iterable[Row], delimiter: str) -> bytes:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _numbers(block: NDArray[Any], delimiter: str) -> list[bytes]:
    cells = pa.array(block.ravel(), from_pandas=True).cast(pa.string()).fill_null("NA")
    rows = pa.ListArray.from_arrays(np.arange(0, block.size + 1, block.shape[1]), cells)
    return pc.binary_join(rows, delimiter).cast(pa.binary()).to_pylist()


def _write_dense(file: h5py.File, values: Values) -> None:
    cells = Transposed(values)
    dataset = _marked(file.create_dataset("X", cells.shape, cells.dtype), "array")
    for rows in row_ranges(cells):
        dataset[rows] = cells[rows]


def _write_sparse(file: h5py.File, values: Values) -> None:
    group = _marked(file.create_group("X"), "csc_matrix")
    group.attrs["shape"] = values.shape[::-1]
    data, indices = (
        group.create_dataset(name, (0,), kind, maxshape=(None,), chunks=(_CHUNK_ENTRIES,))
        for name, kind in (("data", values.dtype), ("indices", np.int32))
    )
    counts = np.zeros(values.shape[0] + 1, np.int64)
    for rows in row_ranges(values):
        block = values[rows]
        stored = block != 0
        counts[1:][rows] = stored.sum(1)
        places = np.flatnonzero(stored)
        for dataset, entries in ((data, block.take(places)), (indices, places % block.shape[1])):
            dataset.resize((len(dataset) + len(entries),))
            dataset[len(dataset) - len(entries) :] = entries
    group["indptr"] = counts.cumsum()


def _typed(table: pd.DataFrame) -> pd.DataFrame:
    """Annotations as anndata stores them. A column's name is a path, so loses any slash."""
    safe = (name.replace("/", "_") if name.strip(".") else "_" for name in table.columns)
    names = distinct(["_index", *safe])[1:]
    columns = {
        name: _typed_column(cells) for name, (_, cells) in zip(names, table.items(), strict=True)
    }
    return pd.DataFrame(columns, pd.Index(table.index.tolist(), dtype=object))


def _typed_column(column: pd.Series) -> Any:
    """A column as numbers or booleans if they give the same text again, or else categories."""
    text = as_text(column)
    for kind in (pa.int64(), pa.float64(), pa.bool_()):
        with contextlib.suppress(pa.ArrowInvalid):
            cells = text.cast(kind).to_numpy(zero_copy_only=False)
            if as_text(cells).to_pylist() == text.to_pylist():
                return pd.array(cells, "boolean") if cells.dtype == object else cells
    codes, categories = column.factorize(sort=True)
    return pd.Categorical.from_codes(codes, pd.Index(categories.tolist(), dtype=object))


def _marked(item: Any, encoding: str) -> Any:
    """Give an item the attributes by which anndata knows its encoding."""
    item.attrs["encoding-type"] = encoding
    item.attrs["encoding-version"] = "0.2.0" if encoding == "array" else "0.1.0"
    return item
