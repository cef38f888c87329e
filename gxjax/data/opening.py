"""Telling a file's format from its content, and handing it to that format's reader."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import pandas as pd

from gxjax.data.arrays import from_anndata, from_array
from gxjax.data.damage import damage_reported
from gxjax.data.dtypes import TEXT
from gxjax.data.formats import (
    cdt,
    excel,
    gct,
    gctx,
    geo_series,
    geo_soft,
    h5ad,
    loom,
    matrix_market,
    parquet,
    res,
    tenx,
)
from gxjax.data.formats.delimited import is_literal, read_delimited
from gxjax.data.formats.plain_hdf5 import read_plain_hdf5
from gxjax.data.hdf5 import open_hdf5, text_attribute
from gxjax.data.ids import repeated
from gxjax.data.labels import distinct
from gxjax.data.layers import refuse_layer
from gxjax.data.matrix import Matrix
from gxjax.data.store import read_store
from gxjax.data.text import Text, first_bytes, open_lines, suffix_of
from gxjax.data.values import NewSink
from gxjax.errors import InputError, some

_TEXT_FORMATS = (
    (gct.SIGNATURE, gct.read_gct),
    (geo_soft.SIGNATURE, geo_soft.read_soft),
    (geo_series.SIGNATURE, geo_series.read_series),
    (res.SIGNATURE, res.read_res),
    (cdt.SIGNATURE, cdt.read_cdt),
)
_HDF5_FORMATS = (
    (h5ad.is_h5ad, h5ad.read_h5ad),
    (gctx.is_gctx, gctx.read_gctx),
    (loom.is_loom, loom.read_loom),
    (tenx.is_tenx, tenx.read_tenx),
)
_NO_VALUES = {
    ".cls": "samples' classes, not values. Give it as --samples",
    ".gmt": "gene sets, not values. Give it as --markers",
}


def open_matrix(source: Any, layer: str | None, new_sink: NewSink) -> Matrix:
    """Formats that must be parsed put their values in a sink. The rest are read where they lie."""
    if isinstance(source, Matrix):
        refuse_layer(layer, "A Matrix")
        return source
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        path = matrix_market.matrix_in(path) if path.is_dir() else path
        return replace(_read_file(path, layer, new_sink), path=path)
    if all(hasattr(type(source), name) for name in ("obs", "var", "layers")):
        return _with_samples_apart(from_anndata(source, layer))
    return from_array(source, layer)


def _read_file(path: Path, layer: str | None, new_sink: NewSink) -> Matrix:
    if not path.is_file():
        raise InputError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    if suffix_of(path) in _NO_VALUES:
        raise InputError(f"{path} lists {_NO_VALUES[suffix_of(path)]}, beside a matrix.")
    start = first_bytes(path)
    if h5py.is_hdf5(path):
        return _with_samples_apart(_read_hdf5(path, layer))
    if start.startswith(parquet.MAGIC):
        refuse_layer(layer, path)
        return parquet.read_parquet(path)
    if excel.is_workbook(path, start):
        return _read_text(excel.matrix_worksheet(path, layer), new_sink)
    with open_lines(path) as text:
        if matrix_market.SIGNATURE.match(text.peek()):
            return _with_samples_apart(matrix_market.read_matrix_market(text, path, layer))
        refuse_layer(layer, path)
        return _read_text(text, new_sink)


def _read_text(text: Text, new_sink: NewSink) -> Matrix:
    read = text_reader(text)
    matrix = read(text, new_sink)
    return matrix if read is read_delimited else _with_samples_apart(matrix)


def text_reader(text: Text) -> Callable[[Text, NewSink], Matrix]:
    if is_literal(text):
        return read_delimited
    top = text.peek()
    return next((read for mark, read in _TEXT_FORMATS if mark.search(top)), read_delimited)


def _read_hdf5(path: Path, layer: str | None) -> Matrix:
    file = open_hdf5(path)
    with damage_reported(path):
        if text_attribute(file, "format").startswith("gxjax"):
            refuse_layer(layer, path)
            return read_store(file)
        read = next((read for fits, read in _HDF5_FORMATS if fits(file)), read_plain_hdf5)
        return read(file, layer)


def _with_samples_apart(matrix: Matrix) -> Matrix:
    """Where a format carries its own annotations, ids may repeat, as pooled runs' barcodes do."""
    ids = matrix.samples.index
    if not len(twice := repeated(ids)):
        return matrix
    samples = matrix.samples.set_axis(pd.Index(distinct(ids), dtype=TEXT, name="sample"))
    note = f"Sample ids on more than one column, kept apart: {some(twice)}."
    return replace(matrix, samples=samples).with_note(note)
