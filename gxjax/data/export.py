"""Writing a Matrix as delimited text."""

import csv
import functools
import gzip
import io
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gxjax.data.atomic import replacing
from gxjax.data.matrix import Matrix
from gxjax.data.values import row_ranges
from gxjax.errors import InputError

_DELIMITERS = {".tsv": "\t", ".txt": "\t", ".csv": ","}


def text_files(matrix: Matrix, path: Path) -> dict[str, Path]:
    """Where the values go, and a sheet beside them for each axis that has annotations."""
    plain = Path(path.name.removesuffix(".gz"))
    if plain.suffix.lower() not in _DELIMITERS:
        raise InputError(f"{path}: the name must end in .tsv, .txt or .csv, with or without .gz.")
    sheets = {
        axis: path.with_name(f"{plain.stem}.{axis}{plain.suffix}")
        for axis in ("genes", "samples")
        if len(getattr(matrix, axis).columns)
    }
    return sheets | {"values": path}


def write_text(matrix: Matrix, path: Path) -> dict[str, Path]:
    """Numbers get the fewest digits that read back exactly."""
    files = text_files(matrix, path)
    delimiter = _DELIMITERS[Path(path.name.removesuffix(".gz")).suffix.lower()]
    with replacing(list(files.values())) as (*sheets, draft):
        for axis, sheet in zip(files, sheets, strict=False):
            getattr(matrix, axis).to_csv(sheet, sep=delimiter, na_rep="NA", lineterminator="\n")
        opener = functools.partial(gzip.open, compresslevel=4) if path.suffix == ".gz" else open
        with opener(draft, "wt", encoding="utf-8", newline="") as text:
            text.write(_joined(["gene", *matrix.samples.index], delimiter) + "\n")
            for rows in row_ranges(matrix.values):
                for gene, row in zip(matrix.genes.index[rows], matrix.values[rows], strict=True):
                    text.write(_joined([gene], delimiter) + _numbers(row, delimiter) + "\n")
    return files


def _joined(cells: list[str], delimiter: str) -> str:
    line = io.StringIO()
    csv.writer(line, delimiter=delimiter).writerow(cells)
    return line.getvalue().removesuffix("\r\n")


def _numbers(row: NDArray[Any], delimiter: str) -> str:
    cells = map(repr, row.tolist()) if row.dtype == np.float64 else row.astype(str)
    text = delimiter + delimiter.join(cells) + delimiter
    return text.replace(f".0{delimiter}", delimiter).replace("nan", "NA")[:-1]
