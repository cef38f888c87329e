"""Opening an HDF5 file that anyone may have made, reading its small datasets, and making one."""

import contextlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
from h5py import h5f, h5l, h5p, h5z  # pyright: ignore[reportAttributeAccessIssue]
from numpy.typing import NDArray

from gxjax.data import limits
from gxjax.data.atomic import replacing
from gxjax.data.damage import Watch, damage_reported
from gxjax.data.scratch import scratch_in
from gxjax.errors import InputError


def open_hdf5(path: Path) -> h5py.File:
    """Open for reading only, and keep no lock."""
    with damage_reported(path):
        file = _open_unlocked(path)
        links: list[tuple[bytes, int]] = []
        file.id.links.visit(lambda name, link: links.append((name, link.type)), info=True)
        for name, kind in links:
            if kind != h5l.TYPE_SOFT and (kind != h5l.TYPE_HARD or _borrows(file[name])):
                raise InputError(
                    f"{path}: {name.decode(errors='replace')!r} refers to another file, which "
                    "gxjax never follows. Save the data in one self-contained file."
                )
        return file


@contextlib.contextmanager
def new_hdf5(path: Path) -> Iterator[h5py.File]:
    """A file that takes its name only when it is whole.

    Temporary files go beside it, where there must be room for its data anyway.
    """
    access = h5p.create(h5p.FILE_ACCESS)
    access.set_file_locking(False, True)
    # From this version of its format on, HDF5 keeps a checksum of each of its own structures.
    access.set_libver_bounds(h5f.LIBVER_V110, h5f.LIBVER_V110)
    # A write that HDF5 puts off until a dataset closes crashes it if the disk is then full.
    access.set_cache(0, 1, 0, 1.0)
    access.set_sieve_buf_size(0)
    with replacing([path]) as (draft,), scratch_in(draft.parent):
        try:
            with h5py.File(h5f.create(os.fsencode(draft), fapl=access)) as file:
                yield file
        except (OSError, RuntimeError) as error:  # h5py's, when a full disk stops it closing
            if (number := re.search(r"errno = (\d+)", str(error))) is None:
                raise
            raise OSError(int(number[1]), os.strerror(int(number[1])), str(path)) from None


def watch(item: Any) -> Watch:
    """HDF5 itself keeps track of a file that this process is writing."""
    return Watch(item.file.filename, lambda: bool(item.id.valid), fixed=item.file.mode == "r")


def checked(dataset: Any) -> h5py.Dataset:
    """A dataset that can be decoded, and that claims no more than its file could hold."""
    if not isinstance(dataset, h5py.Dataset):
        raise TypeError(f"{dataset.name} is not a dataset")
    file = dataset.file
    if limits.unpacks_too_far(dataset.nbytes, file.id.get_filesize(), limits.BINARY_EXPANSION):
        raise InputError(
            f"{file.filename}: {dataset.name} claims the shape {dataset.shape}, over "
            f"{limits.BINARY_EXPANSION:,} times what the file holds. Make the file again."
        )
    settings = dataset.id.get_create_plist()
    for code, _, _, name in map(settings.get_filter, range(settings.get_nfilters())):
        if not h5z.filter_avail(code):
            raise InputError(
                f"{file.filename}: {dataset.name} is compressed with "
                f"{name.decode(errors='replace') or code}, which h5py lacks. Save it with gzip."
            )
    return dataset


def checked_shape(shape: Any, name: Path | str) -> tuple[int, int]:
    n_rows, n_columns = map(int, shape)
    if not 0 < min(n_rows, n_columns) <= max(n_rows, n_columns) <= limits.AXIS_LENGTH:
        raise InputError(
            f"{name} has the shape {n_rows:,} × {n_columns:,}. Give a matrix with from 1 to "
            f"{limits.AXIS_LENGTH:,} genes, and as many samples."
        )
    return n_rows, n_columns


def vector(dataset: Any, length: int) -> NDArray[Any]:
    """A dataset that must have one value for each gene, or for each sample."""
    if not is_vector(dataset, length):
        raise ValueError(f"{dataset.name} does not have {length:,} entries")
    return checked(dataset)[...].reshape(length)


def is_vector(item: Any, length: int) -> bool:
    return isinstance(item, h5py.Dataset) and item.shape in ((length,), (length, 1), (1, length))


def vectors(group: Any, length: int) -> dict[str, NDArray[Any]]:
    """The group's datasets that have one number or text for each gene, or for each sample."""
    return {
        name: vector(item, length)
        for name, item in group.items()
        if is_vector(item, length) and (item.dtype.kind in "biuf" or is_text(item))
    }


def is_text(dataset: Any) -> bool:
    return h5py.check_string_dtype(dataset.dtype) is not None


def text_attribute(item: Any, name: str) -> str:
    """Writers store text as a string, as bytes, or as an array of one. Empty if it is absent."""
    value = item.attrs.get(name, "")
    value = value.item() if getattr(value, "size", 0) == 1 else value
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _open_unlocked(path: Path) -> h5py.File:
    """HDF5 lets a process open a file twice only with one setting for locks, so try the usual."""
    try:
        file = h5py.File(path, "r")
    except OSError:  # the file system has no locks, or another process holds this one
        return h5py.File(path, "r", locking=False)
    if sys.platform != "win32" and file.mode == "r" and file.driver == "sec2":
        import fcntl

        # A writer that meets a lock has emptied the file by then, and leaves it so.
        with contextlib.suppress(OSError):
            fcntl.flock(file.id.get_vfd_handle(), fcntl.LOCK_UN)
    return file


def _borrows(item: Any) -> bool:
    return isinstance(item, h5py.Dataset) and bool(item.is_virtual or item.external)
