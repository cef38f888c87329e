"""Matrix Market, as a file or as the folder that holds it."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gxjax.data.formats.market_lists import lists_beside
from gxjax.data.formats.tenx import of_feature_type
from gxjax.data.gaps import finite, stored_at
from gxjax.data.hdf5 import checked_shape
from gxjax.data.header import Table
from gxjax.data.layers import choose_layer
from gxjax.data.matrix import Matrix
from gxjax.data.records import Records
from gxjax.data.scratch import Scratch, Transposed
from gxjax.data.sparse import BAND_ENTRIES, SparseValues, regrouped
from gxjax.data.text import Text
from gxjax.data.threads import in_order
from gxjax.data.values import Values
from gxjax.errors import InputError
from gxjax.options.common import InputOptions

SIGNATURE = re.compile(r"\A\s*%%?MatrixMarket\s", re.IGNORECASE)
_KINDS = re.compile(
    r"matrix (coordinate|array) (real|double|float|(?:unsigned-)?integer|pattern) "
    r"(general|symmetric)"
)
Entries = tuple[NDArray[np.float64], NDArray[np.int32], NDArray[np.int32]]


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
    banner = " ".join(next(line for line in text if line.strip()).lower().split()[1:])
    if (kind := _KINDS.fullmatch(banner)) is None:
        raise InputError(f"{path} holds a {banner!r}. Save it as a general matrix of real numbers.")
    sizes = next((line.split() for line in text if line.strip() and line[0] != "%"), [])
    sparse, mirrored = kind[1] == "coordinate", kind[3] == "symmetric"
    given = len(sizes) == 2 + sparse and all(re.fullmatch(r"[0-9]{1,18}", size) for size in sizes)
    if not given or (mirrored and sizes[0] != sizes[1]):
        raise InputError(f"{path}, line {text.line}: give the matrix's size here.")
    shape = checked_shape(sizes[:2], path)
    axes = lists_beside(path, shape, options)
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
    table = Table(text, "\t" if "\t" in text.peek() else " ", header, text.line)
    count = 0
    for _, numbers in Records(table, (), range(len(header))):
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
    """SciPy writes only the lower half of a small matrix that happens to be symmetric."""
    beside = block[block[:, 0] != block[:, 1]]
    return np.concatenate([block, np.c_[beside[:, 1], beside[:, 0], beside[:, 2:]]])


def _from_triangle(blocks: Iterator[NDArray[np.float64]], size: int) -> Values:
    cells, (columns, rows) = np.concatenate(list(blocks)).ravel(), np.triu_indices(size)
    values = np.empty((size, size))
    values[rows, columns] = values[columns, rows] = cells
    return values


def _dense(blocks: Iterator[NDArray[np.float64]], shape: tuple[int, int], way: int) -> Values:
    """The file lists one column after another."""
    columns, rest = Scratch(shape[0]), np.empty(0)
    for block in blocks:
        cells = np.append(rest, block)
        whole = len(cells) - len(cells) % shape[0]
        columns.append(cells[:whole].reshape(-1, shape[0]))
        rest = cells[whole:]
    return Transposed(columns) if way == 1 else columns
