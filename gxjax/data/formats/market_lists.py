"""The lists of genes and of samples that lie beside a Matrix Market file."""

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


def lists_beside(path: Path, shape: tuple[int, int]) -> tuple[pd.DataFrame, pd.DataFrame, int, str]:
    """The genes, the samples, 1 if the genes are in rows and else -1, and a note."""
    genes, samples = (_find(path, axis) for axis in _KINDS)
    ways = (-1, 1) if "cells_x_" in path.name else (1, -1)
    # alevin's rows are cells, and so are those of any matrix whose rows have cell barcodes.
    by_cell = genes and genes.names_an_axis and ("quants_mat" in path.name or genes.has_barcodes())
    if by_cell:
        genes, samples, ways = samples, genes, (-1,)
    lists = dict(zip(_KINDS, (genes, samples), strict=True))
    for way in ways:
        sized = [
            (axis, found, n) for (axis, found), n in zip(lists.items(), shape[::way], strict=True)
        ]
        if all(found is None or found.fits(n) for _, found, n in sized):
            genes, samples = (
                found.table(n, axis) if found else described(np.arange(n), axis, {})
                for axis, found, n in sized
            )
            sources = (
                f"the {axis}s are " + (f"in {found.path.name}" if found else "numbered from 0")
                for axis, found in lists.items()
            )
            return genes, samples, way, f"Ids: {', and '.join(sources)}."
    counts = [
        f"{len(found.rows):,} {axis}s in {found.path.name}"
        for axis, found in lists.items()
        if found
    ]
    raise InputError(
        f"{path} is {shape[0]:,} × {shape[1]:,}, but the files beside it list "
        f"{' and '.join(counts)}. Give each one line."
    )


def _find(matrix: Path, axis: str) -> _List | None:
    """The file whose name has a word for its kind, and otherwise most of the matrix's words."""
    ranked = []
    for path in matrix.parent.iterdir():
        shared, kinds, n_words = _compare_names(path.name, matrix.name)
        is_list = path.name[0] != "." and suffix_of(path) != ".mtx" and path != matrix
        if is_list and kinds and set(kinds) <= set(_KINDS[axis]) and path.is_file():
            ranked.append((-shared, min(map(_KINDS[axis].index, kinds)), n_words, path, kinds))
    if not ranked:
        return None
    *_, path, kinds = min(ranked)
    with open_lines(path) as text:
        top = text.peek().strip().split("\n")[:-1] or [text.peek()]
        delimiter = next((d for d in "\t;," if all(d in line for line in top)), "\t")
        lines = (line for block in text.rest() for line in block.decode().split("\n"))
        rows = [split_cells(line, delimiter) for line in lines if line.strip()]
    return _List(path, rows, names_an_axis=kinds[0] in _KINDS[axis][-2:])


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
