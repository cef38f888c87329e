"""Matrix Market, with the lists of genes and of samples that lie beside it."""

import contextlib
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.data.formats import choose_layer, of_feature_type
from gxjax.data.header import Row, TextTable, split_cells
from gxjax.data.headings import is_barcode_heading, is_id_heading, is_row_numbers
from gxjax.data.labels import clean_annotations, distinct
from gxjax.data.limits import checked_shape
from gxjax.data.matrix import Matrix
from gxjax.data.records import RowParser
from gxjax.data.scratch import Scratch, Transposed
from gxjax.data.sparse import BAND_ENTRIES, SparseValues, regrouped
from gxjax.data.text import Text, open_lines, suffix_of
from gxjax.data.values import Values, finite, stored_at
from gxjax.errors import InputError
from gxjax.machine import in_order
from gxjax.options.common import InputOptions

SIGNATURE = re.compile(r"\A\s*%%?MatrixMarket\s", re.IGNORECASE)
_KINDS = re.compile(
    r"matrix (coordinate|array) (real|double|float|(?:unsigned-)?integer|pattern) "
    r"(general|symmetric)"
)
Entries = tuple[NDArray[np.float64], NDArray[np.int32], NDArray[np.int32]]

# The words that say what a file lists, the surest first. The last two name an axis, not a kind.
_AXIS_NAMES = {
    "gene": ("feature", "gene", "genename", "row", "rowname"),
    "sample": ("barcode", "cell", "cellname", "sample", "col", "colname"),
}
# Words that do not tie a list to one matrix. In GEO a series' list may serve all its samples.
_GENERAL = re.compile(r"mtx|matrix|count|name|id|all|list|meta(data)?|gse\d+|[tc]sv|txt|gz")
_CELL_BARCODE = re.compile(r"[ACGTN]{10,18}(-\d+)?")


def matrix_in(folder: Path, layer: str | None) -> tuple[Path, str | None, tuple[str, ...]]:
    """A folder's matrix, the layer still to be chosen within it, and notes.

    Where there are several, as STARsolo writes them, each is a layer.
    """
    named = (re.fullmatch(r"(.+)\.mtx(\.gz)?", path.name) for path in sorted(folder.iterdir()))
    found = {name[1]: folder / name[0] for name in named if name and name[0][0] != "."}
    if not found:
        raise InputError(
            f"{folder} is a folder, but no zarr store, and has no .mtx file. Name the file to read."
        )
    within = len(found) == 1 and layer not in found
    name, notes = choose_layer(list(found), None if within else layer, str(folder), usual="matrix")
    return found[name], layer if within else None, notes


def read_matrix_market(text: Text, path: Path, layer: str | None, options: InputOptions) -> Matrix:
    """Read a sparse or dense matrix, with its ids from the files beside it."""
    banner = " ".join(next(line for line in text if line.strip()).lower().split()[1:])
    if (kind := _KINDS.fullmatch(banner)) is None:
        raise InputError(f"{path} holds a {banner!r}. Save it as a general matrix of real numbers.")
    sizes = next((line.split() for line in text if line.strip() and line[0] != "%"), [])
    sparse, mirrored = kind[1] == "coordinate", kind[3] == "symmetric"
    given = len(sizes) == 2 + sparse and all(re.fullmatch(r"[0-9]{1,18}", size) for size in sizes)
    if not given or (mirrored and sizes[0] != sizes[1]):
        raise InputError(f"{path}, line {text.line}: give the matrix's size here.")
    shape = checked_shape(sizes[:2], path)
    axes = _id_lists_beside(path, shape, options)
    way = axes.way
    if sparse:
        header = ["row", "column", "value"][: 2 if kind[2] == "pattern" else 3]
        blocks = _entries(text, header, int(sizes[2]))
        values = _sparse(map(_with_mirror_image, blocks) if mirrored else blocks, shape, way, path)
    elif mirrored:
        values = _from_triangle(_entries(text, ["value"], math.comb(shape[0] + 1, 2)), shape[0])
    else:
        values = _dense(_entries(text, ["value"], shape[0] * shape[1]), shape, way)
    matrix = Matrix(values, axes.genes, axes.samples, notes=(axes.note,), side_files=axes.files)
    return of_feature_type(matrix, layer, str(path))


def _entries(text: Text, header: list[str], stated: int) -> Iterator[NDArray[np.float64]]:
    """The file's lines as blocks of numbers. Refuses another count than the `stated` one."""
    table = TextTable(text, "\t" if "\t" in text.peek() else " ", header, text.line)
    count = 0
    for _, numbers in RowParser(table, (), range(len(header))):
        count += len(numbers)
        yield finite(numbers, text.name, stored_at)
    if count != stated:
        raise InputError(
            f"{text.name} says that it has {stated:,} entries, but has {count:,}. "
            "It may be cut off: copy it again."
        )


def _sparse(
    blocks: Iterator[NDArray[np.float64]], shape: tuple[int, int], way: int, path: Path
) -> Values:
    from scipy.sparse import csr_array

    def piece(held: list[Entries]) -> Any:
        values, *places = map(np.concatenate, zip(*held, strict=True))
        return csr_array((values, tuple(places[::way])), shape[::way])

    def pieces() -> Iterator[Any]:
        held = [nothing := _placed(np.empty((0, 2)), shape, path)]
        for entries in in_order(lambda block: _placed(block, shape, path), blocks):
            held.append(entries)
            if sum(len(values) for values, *_ in held) >= BAND_ENTRIES // 2:
                yield piece(held)
                held = [nothing]
        yield piece(held)

    bands = regrouped(pieces(), shape[::way], np.dtype(np.float64))
    return SparseValues(shape[::way], np.dtype(np.float64), lambda: bands)


@np.errstate(invalid="ignore")
def _placed(block: NDArray[np.float64], shape: tuple[int, int], path: Path) -> Entries:
    """The values, and their rows and columns from 0."""
    given = block.T[:2]
    places = [given[axis].clip(1, length).astype(np.int32) for axis, length in enumerate(shape)]
    if (outside := (places[0] != given[0]) | (places[1] != given[1])).any():
        row, column = block[outside.argmax(), :2]
        raise InputError(
            f"{path} has an entry at row {row:g}, column {column:g}, outside its "
            f"{shape[0]:,} × {shape[1]:,}. Rows and columns count from 1."
        )
    values = block[:, 2].copy() if block.shape[1] == 3 else np.ones(len(block))
    return values, places[0] - 1, places[1] - 1


def _with_mirror_image(block: NDArray[np.float64]) -> NDArray[np.float64]:
    """Add the upper half of a symmetric matrix, which SciPy leaves out of a small one."""
    beside = block[block[:, 0] != block[:, 1]]
    return np.concatenate([block, np.c_[beside[:, 1], beside[:, 0], beside[:, 2:]]])


def _from_triangle(blocks: Iterator[NDArray[np.float64]], size: int) -> Values:
    """A symmetric matrix from its lower triangle."""
    cells, (columns, rows) = np.concatenate(list(blocks)).ravel(), np.triu_indices(size)
    values = np.empty((size, size))
    values[rows, columns] = values[columns, rows] = cells
    return values


def _dense(blocks: Iterator[NDArray[np.float64]], shape: tuple[int, int], way: int) -> Values:
    """A matrix from its cells, which the file lists one column after another."""
    columns, rest = Scratch(shape[0]), np.empty(0)
    for block in blocks:
        cells = np.append(rest, block)
        whole = len(cells) - len(cells) % shape[0]
        columns.append(cells[:whole].reshape(-1, shape[0]))
        rest = cells[whole:]
    return Transposed(columns) if way == 1 else columns


@dataclass(frozen=True)
class _IdList:
    """A file that may list the genes or the samples."""

    path: Path
    rows: list[Row]
    names_an_axis: bool

    def fits(self, length: int) -> bool:
        """Whether it has a line for each id, and perhaps one that reads as a header."""
        top = self.rows[0][0] if self.rows else "?"
        headed = (is_id_heading(top) and not top[-1:].isdecimal()) or is_barcode_heading(top)
        return len(self.rows) == length or (len(self.rows) == length + 1 and headed)

    def has_barcodes(self) -> bool:
        return all(_CELL_BARCODE.fullmatch(row[0]) for row in self.rows[:100])

    def table(self, length: int, axis: str) -> pd.DataFrame:
        ids, *columns = zip(*self.rows[-length:], strict=False)
        if columns and is_row_numbers("", ids):
            ids, *columns = columns
        headings = ["name", "feature_type"] if axis == "gene" else []
        if len(self.rows) > length:
            headings = distinct(self.rows[0][-len(columns) :])
        return clean_annotations(ids, axis, dict(zip(headings, columns, strict=False)))


@dataclass(frozen=True)
class _IdLists:
    """The annotations that the lists give, and their `files` by role.

    `way` is 1 if the genes are in rows, and else -1.
    """

    genes: pd.DataFrame
    samples: pd.DataFrame
    way: int
    files: dict[str, Path]
    note: str


def _id_lists_beside(path: Path, shape: tuple[int, int], options: InputOptions) -> _IdLists:
    """Find the lists of genes and of samples, and which way round they fit the matrix."""
    genes, samples = (_candidates(path, axis, options) for axis in _AXIS_NAMES)
    ways = (-1, 1) if "cells_x_" in path.name else (1, -1)
    # alevin's rows are cells, and so are those of any matrix whose rows have cell barcodes.
    if genes and genes[0].names_an_axis and ("quants_mat" in path.name or genes[0].has_barcodes()):
        genes, samples, ways = samples, genes, (-1,)
    lists = dict(zip(_AXIS_NAMES, (genes, samples), strict=True))
    best = {axis: found[0] for axis, found in lists.items() if found}
    for way in ways:
        lengths = dict(zip(_AXIS_NAMES, shape[::way], strict=True))
        if all(found.fits(lengths[axis]) for axis, found in best.items()):
            genes, samples = (_agreed(lists[axis], n, axis) for axis, n in lengths.items())
            sources = (
                f"the {axis}s are " + (f"in {found[0].path.name}" if found else "numbered from 0")
                for axis, found in lists.items()
            )
            files = {f"{axis}_ids": found.path for axis, found in best.items()}
            return _IdLists(genes, samples, way, files, f"Ids: {', and '.join(sources)}.")
    counts = [f"{len(found.rows):,} {axis}s in {found.path.name}" for axis, found in best.items()]
    raise InputError(
        f"{path} is {shape[0]:,} × {shape[1]:,}, but the files beside it list "
        f"{' and '.join(counts)}. Give each one line."
    )


def _agreed(lists: list[_IdList], length: int, axis: str) -> pd.DataFrame:
    """The first list's table, if every other list of that length has the same ids."""
    if not lists:
        return clean_annotations(np.arange(length), axis, {})
    table = lists[0].table(length, axis)
    for other in lists[1:]:
        if other.fits(length) and not other.table(length, axis).index.equals(table.index):
            raise InputError(
                f"{lists[0].path} and {other.path.name} could each name the matrix's {axis}s, and "
                f"they differ. Give the one that is a sheet as --{axis}s, or move it away."
            )
    return table


def _candidates(matrix: Path, axis: str, options: InputOptions) -> list[_IdList]:
    """The files whose names have a word for the axis, first those with most of the matrix's words.

    A sheet and a result's table are in an order of their own, so are none of them.
    """
    ranked, results = [], _files_of_a_result(matrix.parent)
    for path in matrix.parent.iterdir():
        shared, kinds, n_words = _compare_names(path.name, matrix.name)
        is_list = path.name[0] != "." and suffix_of(path) != ".mtx" and path != matrix
        is_named = kinds and set(kinds) <= set(_AXIS_NAMES[axis])
        if is_list and is_named and path.is_file() and path.name not in results:
            ranked.append((-shared, min(map(_AXIS_NAMES[axis].index, kinds)), n_words, path, kinds))
    given = [s for s in (options.samples, options.genes) if isinstance(s, Path) and s.exists()]
    lists = [
        _IdList(path, _rows(path), names_an_axis=kinds[0] in _AXIS_NAMES[axis][-2:])
        for *_, path, kinds in sorted(ranked)
    ]
    others = [found for found in lists if not any(map(found.path.samefile, given))]
    # Only a sheet of numbers could be joined to a matrix that has no list.
    if lists and not others and not all(row[0].isdecimal() for row in lists[0].rows[1:]):
        raise InputError(
            f"{lists[0].path} is given as a sheet, and no other file lists the {axis}s of "
            f"{matrix.name}. If its rows are in the matrix's order, leave out --{axis}s, and it is "
            f"read as the list. Otherwise list the ids in that order in "
            f"{_AXIS_NAMES[axis][0]}s.txt."
        )
    return others


def _files_of_a_result(folder: Path) -> set[str]:
    """The names of the files that a run of gxjax wrote in the folder."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        record = json.loads((folder / "run.json").read_bytes())
        if record["format"] == "gxjax result":
            return set(record["files"])
    return set()


def _rows(path: Path) -> list[Row]:
    with open_lines(path) as text:
        top = text.peek().strip().split("\n")[:-1] or [text.peek()]
        delimiter = next((d for d in "\t;," if all(d in line for line in top)), "\t")
        lines = (line for block in text.rest() for line in block.decode().split("\n"))
        return [split_cells(line, delimiter) for line in lines if line.strip()]


def _compare_names(name: str, matrix: str) -> tuple[int, list[str], int]:
    """How many of a name's words are the matrix's, in order; its other words; and its length."""
    words = [word for word in _words(name) if not _GENERAL.fullmatch(word)]
    remaining, others = _words(matrix), []
    # genes.tsv lists genes even beside gene_counts.mtx, but gene_counts.tsv does not.
    if len(words) == 1 and not {"count", "matrix"} & {*_words(name)}:
        remaining = []
    for word in words:
        if word in remaining:
            remaining = remaining[remaining.index(word) + 1 :]
        else:
            others.append(word)
    return len(words) - len(others), others, len(_words(name))


def _words(name: str) -> list[str]:
    return [word.removesuffix("s") for word in re.split(r"[ ._-]+", name.lower()) if word]
