"""The store: a Matrix in one chunked HDF5 file. docs/files.md describes the layout."""

from pathlib import Path
from typing import Any

import h5py

from gxjax.data.atomic import replacing
from gxjax.data.chunks import ChunkedValues, write_rows
from gxjax.data.frames import damage_reported, open_stamped, read_frame, stamp, write_frame
from gxjax.data.matrix import Matrix, annotations
from gxjax.errors import InputError

FORMAT_VERSION = 1
_CHUNK_CELLS, _CHUNK_COLUMNS, _CHUNK_ROWS = 2**16, 2**13, 2**10
_CELLS_AT_ONCE = 2**20


def write_store(matrix: Matrix, path: Path, *, compress: bool = False) -> None:
    n_genes, n_samples = matrix.shape
    width = min(n_samples, _CHUNK_COLUMNS)
    # A power of two, like the engine's blocks, so that no chunk is read for two of them.
    height = min(1 << (_CHUNK_CELLS // width).bit_length() - 1, _CHUNK_ROWS, n_genes)
    with replacing([path]) as (draft,), h5py.File(draft, "w", locking=False) as file:
        stamp(file, "store", FORMAT_VERSION)
        file.attrs["scale"] = matrix.scale or ""
        for name, table in (("genes", matrix.genes), ("samples", matrix.samples)):
            write_frame(file.create_group(f"{name}/ids"), table.index.to_frame())
            write_frame(file.create_group(f"{name}/annotations"), table)
        dataset = file.create_dataset(
            "values",
            matrix.shape,
            matrix.values.dtype,
            chunks=(height, width),
            compression=1 if compress else None,
        )
        step = height * max(_CELLS_AT_ONCE // (height * n_samples), 1)
        for start in range(0, n_genes, step):
            write_rows(dataset, start, matrix.values[start : start + step])


def read_store(path: Path) -> Matrix:
    """Read the ids and annotations. The values stay in the file until they are asked for."""
    with damage_reported(path):
        file: Any = open_stamped(path, "store", FORMAT_VERSION)
        genes, samples = (
            annotations(
                read_frame(file[f"{axis}s/ids"]).iloc[:, 0],
                axis,
                {str(k): v.array for k, v in read_frame(file[f"{axis}s/annotations"]).items()},
            )
            for axis in ("gene", "sample")
        )
        if file["values"].shape != (len(genes), len(samples)):
            raise InputError(f"{path} is damaged: its ids do not match its values. Import again.")
        values = ChunkedValues(file["values"], path)
        return Matrix(values, genes, samples, file.attrs["scale"] or None, path)
