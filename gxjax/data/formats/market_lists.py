"""The lists of genes and of samples that lie beside a Matrix Market file."""

import contextlib
import json
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from gxjax.data.header import Row, split_cells
from gxjax.data.headings import heads_ids, is_row_numbers
from gxjax.data.labels import described, distinct
from gxjax.data.text import open_lines, suffix_of
from gxjax.errors import InputError
from gxjax.options.common import InputOptions

# The words that say what a file lists, the surest first. The last two name an axis, not a kind.
_KINDS = {
    "gene": ("feature", "gene", "genename", "row", "rowname"),
    "sample": ("barcode", "cell", "cellname", "sample", "col", "colname"),
}
# Words that do not tie a list to one matrix. In GEO a series' list may serve all its samples.
_GENERAL = re.compile(r"mtx|matrix|count|name|id|all|list|meta(data)?|gse\d+|[tc]sv|txt|gz")
_CELL_BARCODE = re.compile(r"[ACGTN]{10,18}(-\d+)?")
_HEADING = re.compile(r"0|v1|index|.*(barcode|cell|bc_).*", re.IGNORECASE)


@dataclass(frozen=True)
class _List:
    path: Path
    rows: list[Row]
    names_an_axis: bool

    def fits(self, length: int) -> bool:
        """One line too many is a header only if it reads as one."""
        top = self.rows[0][0] if self.rows else "?"
        headed = (heads_ids(top) and not top[-1:].isdecimal()) or _HEADING.fullmatch(top)
        return len(self.rows) == length or (len(self.rows) == length + 1 and bool(headed))

    def has_barcodes(self) -> bool:
        return all(_CELL_BARCODE.fullmatch(row[0]) for row in self.rows[:100])

    def table(self, length: int, axis: str) -> pd.DataFrame:
        ids, *columns = zip(*self.rows[-length:], strict=False)
        if columns and is_row_numbers("", ids):
            ids, *columns = columns
        headings = ["name", "feature_type"] if axis == "gene" else []
        if len(self.rows) > length:
            headings = distinct(self.rows[0][-len(columns) :])
        return described(ids, axis, dict(zip(headings, columns, strict=False)))


@dataclass(frozen=True)
class Axes:
    """`way` is 1 if the genes are in rows, and else -1. `files` are the lists, by their role."""

    genes: pd.DataFrame
    samples: pd.DataFrame
    way: int
    files: dict[str, Path]
    note: str


def lists_beside(path: Path, shape: tuple[int, int], options: InputOptions) -> Axes:
    genes, samples = (_candidates(path, axis, options) for axis in _KINDS)
    ways = (-1, 1) if "cells_x_" in path.name else (1, -1)
    # alevin's rows are cells, and so are those of any matrix whose rows have cell barcodes.
    if genes and genes[0].names_an_axis and ("quants_mat" in path.name or genes[0].has_barcodes()):
        genes, samples, ways = samples, genes, (-1,)
    lists = dict(zip(_KINDS, (genes, samples), strict=True))
    best = {axis: found[0] for axis, found in lists.items() if found}
    for way in ways:
        lengths = dict(zip(_KINDS, shape[::way], strict=True))
        if all(found.fits(lengths[axis]) for axis, found in best.items()):
            genes, samples = (_agreed(lists[axis], n, axis) for axis, n in lengths.items())
            sources = (
                f"the {axis}s are " + (f"in {found[0].path.name}" if found else "numbered from 0")
                for axis, found in lists.items()
            )
            files = {f"{axis}_ids": found.path for axis, found in best.items()}
            return Axes(genes, samples, way, files, f"Ids: {', and '.join(sources)}.")
    counts = [f"{len(found.rows):,} {axis}s in {found.path.name}" for axis, found in best.items()]
    raise InputError(
        f"{path} is {shape[0]:,} × {shape[1]:,}, but the files beside it list "
        f"{' and '.join(counts)}. Give each one line."
    )


def _agreed(lists: list[_List], length: int, axis: str) -> pd.DataFrame:
    """The first list's table, if every other list of that length has the same ids."""
    if not lists:
        return described(np.arange(length), axis, {})
    table = lists[0].table(length, axis)
    for other in lists[1:]:
        if other.fits(length) and not other.table(length, axis).index.equals(table.index):
            raise InputError(
                f"{lists[0].path} and {other.path.name} could each name the matrix's {axis}s, and "
                f"they differ. Give the one that is a sheet as --{axis}s, or move it away."
            )
    return table


def _candidates(matrix: Path, axis: str, options: InputOptions) -> list[_List]:
    """The files whose names have a word for the axis, first those with most of the matrix's words.

    A sheet and a result's table are in an order of their own, so are none of them.
    """
    ranked, results = [], _files_of_a_result(matrix.parent)
    for path in matrix.parent.iterdir():
        shared, kinds, n_words = _compare_names(path.name, matrix.name)
        is_list = path.name[0] != "." and suffix_of(path) != ".mtx" and path != matrix
        is_named = kinds and set(kinds) <= set(_KINDS[axis])
        if is_list and is_named and path.is_file() and path.name not in results:
            ranked.append((-shared, min(map(_KINDS[axis].index, kinds)), n_words, path, kinds))
    given = [s for s in (options.samples, options.genes) if isinstance(s, Path) and s.exists()]
    lists = [
        _List(path, _rows(path), names_an_axis=kinds[0] in _KINDS[axis][-2:])
        for *_, path, kinds in sorted(ranked)
    ]
    others = [found for found in lists if not any(map(found.path.samefile, given))]
    # Only a sheet of numbers could be joined to a matrix that has no list.
    if lists and not others and not all(row[0].isdecimal() for row in lists[0].rows[1:]):
        raise InputError(
            f"{lists[0].path} is given as a sheet, and no other file lists the {axis}s of "
            f"{matrix.name}. If its rows are in the matrix's order, leave out --{axis}s, and it is "
            f"read as the list. Otherwise list the ids in that order in {_KINDS[axis][0]}s.txt."
        )
    return others


def _files_of_a_result(folder: Path) -> set[str]:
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
