"""DataFrames in HDF5 groups, and the version stamp of gxjax's HDF5 files."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from gxjax.errors import InputError
from gxjax.version import __version__


def stamp(file: h5py.File, kind: str, version: int) -> None:
    file.attrs.update(format=f"gxjax {kind}", format_version=version, written_by=__version__)


@contextlib.contextmanager
def damage_reported(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, KeyError) as error:
        raise InputError(
            f"{path} is cut off or damaged ({error}). Make or copy it again."
        ) from None


def open_stamped(path: Path, kind: str, newest_version: int) -> h5py.File:
    """Open for reading only, and without locks, which shared file systems often lack."""
    file = h5py.File(path, "r", locking=False)
    if file.attrs.get("format") != f"gxjax {kind}":
        raise InputError(f"{path} is an HDF5 file, but not a gxjax {kind}.")
    version: Any = file.attrs["format_version"]
    if version > newest_version:
        raise InputError(f"{path} is a {kind} of version {version}. Upgrade gxjax to read it.")
    return file


def write_frame(group: h5py.Group, frame: pd.DataFrame) -> None:
    """Columns are stored by position, because their names may be any text."""
    _write_text(group, "names", frame.columns)
    for position, (_, column) in enumerate(frame.items()):
        if isinstance(column.dtype, np.dtype) and column.dtype != object:
            group[str(position)] = column.to_numpy()
            continue
        if isinstance(column.dtype, pd.Int64Dtype):
            group[str(position)] = column.to_numpy(np.int64, na_value=0)
        else:
            _write_text(group, str(position), column.fillna(""))
        group[f"{position}_missing"] = column.isna().to_numpy()


def read_frame(group: Any) -> pd.DataFrame:
    columns = {}
    for position, name in enumerate(group["names"].asstr()[:]):
        stored = group[str(position)]
        if (missing := group.get(f"{position}_missing")) is None:
            columns[name] = stored[:]
        elif h5py.check_string_dtype(stored.dtype):
            columns[name] = pd.Series(stored.asstr()[:], dtype="str").mask(missing[:])
        else:
            columns[name] = pd.Series(stored[:], dtype="Int64").mask(missing[:])
    return pd.DataFrame(columns)


def _write_text(group: h5py.Group, name: str, text: Any) -> None:
    group.create_dataset(name, data=np.asarray(text, object), dtype=h5py.string_dtype())
