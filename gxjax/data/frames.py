"""DataFrames in HDF5 groups, and the version stamp of gxjax's HDF5 files."""

import zlib
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from gxjax.data.bulk import pc
from gxjax.data.damage import damage_reported
from gxjax.data.dtypes import TEXT
from gxjax.data.hdf5 import checked, open_hdf5, text_attribute
from gxjax.errors import InputError
from gxjax.version import __version__

_TEXTS_AT_ONCE = 2**18


def stamp(file: h5py.File, kind: str, version: int) -> None:
    """Text of a fixed length lies beside its name, where HDF5's checksums can cover it."""
    name, writer = np.bytes_(f"gxjax {kind}"), np.bytes_(__version__)
    file.attrs.update(format=name, format_version=version, written_by=writer)


def open_stamped(path: Path, kind: str, newest_version: int) -> h5py.File:
    file = open_hdf5(path)
    check_stamp(file, kind, newest_version)
    return file


def check_stamp(file: h5py.File, kind: str, newest_version: int) -> None:
    path = file.filename
    with damage_reported(path):
        if text_attribute(file, "format") != f"gxjax {kind}":
            raise InputError(f"{path} is an HDF5 file, but not a gxjax {kind}.")
        version: Any = file.attrs["format_version"]
        if version > newest_version:
            raise InputError(f"{path} is a {kind} of version {version}. Upgrade gxjax to read it.")


def write_frame(group: h5py.Group, frame: pd.DataFrame) -> None:
    """Columns are stored by position, because their names may be any text."""
    _write_text(group, "names", frame.columns)
    for position, (_, column) in enumerate(frame.items()):
        if isinstance(column.dtype, np.dtype) and column.dtype != object:
            _write(group, str(position), column.to_numpy())
            continue
        if isinstance(column.dtype, pd.Int64Dtype):
            _write(group, str(position), column.to_numpy(np.int64, na_value=0))
        else:
            _write_text(group, str(position), column)
        _write(group, f"{position}_missing", column.isna().to_numpy())


def read_frame(group: Any) -> pd.DataFrame:
    columns = {}
    for position, name in enumerate(_read_text(group["names"])):
        stored = group[str(position)]
        if (missing := group.get(f"{position}_missing")) is None:
            columns[name] = _read(stored)
        elif h5py.check_string_dtype(stored.dtype):
            columns[name] = _read_text(stored).mask(_read(missing))
        else:
            columns[name] = pd.Series(_read(stored), dtype="Int64").mask(_read(missing))
    return pd.DataFrame(columns)


def _write_text(group: h5py.Group, name: str, cells: Any) -> None:
    """Texts of similar length, such as ids, get a fixed width: HDF5 is many times faster so."""
    text = pa.chunked_array(pa.array(cells.astype(TEXT), pa.large_string())).fill_null("")
    width = max(pc.max(pc.binary_length(text)).as_py() or 0, 1)
    fixed = width * len(text) <= 4 * text.nbytes
    kind = h5py.string_dtype(length=width if fixed else None)
    dataset = group.create_dataset(name, (len(text),), kind)
    checksum = 0
    for start in range(0, len(text), _TEXTS_AT_ONCE):
        part = text[start : start + _TEXTS_AT_ONCE].combine_chunks()
        if fixed:
            stored = np.frombuffer(pc.ascii_rpad(part, width, "\0").buffers()[2], kind, len(part))
        else:
            stored = part.view(pa.large_binary()).to_numpy(zero_copy_only=False)
        dataset[start : start + len(part)] = stored
        checksum = _checksum(stored, checksum)
    dataset.attrs["crc32"] = checksum


def _read_text(dataset: Any) -> pd.Series:
    text = pa.array(_read(dataset), pa.binary()).cast(pa.large_string())
    return pd.Series(pd.array(text, TEXT))


def _write(group: h5py.Group, name: str, cells: NDArray[Any]) -> None:
    group.create_dataset(name, data=cells).attrs["crc32"] = _checksum(cells)


def _read(dataset: Any) -> NDArray[Any]:
    cells = checked(dataset)[:]
    if "crc32" in dataset.attrs and dataset.attrs["crc32"] != _checksum(cells):
        raise OSError(f"the checksum of {dataset.name} does not match")
    return cells


def _checksum(cells: NDArray[Any], so_far: int = 0) -> int:
    varying = cells.dtype == object
    return zlib.crc32(b"\0".join([*cells, b""]) if varying else cells.tobytes(), so_far)
