"""Keeping files whole: writing them atomically, and noticing one that is damaged or changed."""

import contextlib
import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from gxjax.errors import InputError

# h5py and Arrow raise any of these for bytes or a layout that are not what they should be.
_FAULTS = (OSError, LookupError, RuntimeError, TypeError, ValueError, AttributeError)


@contextlib.contextmanager
def replacing(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Give a temporary path for each path, and rename them all, in order, if the block succeeds.

    So a failure or a kill never leaves a half-written file under its name.
    """
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
    drafts = [path.with_name(f".{secrets.token_hex(6)}.partial") for path in paths]
    try:
        yield drafts
        for draft in drafts:
            with draft.open("r+b") as written:
                os.fsync(written.fileno())
        for draft, path in zip(drafts, paths, strict=True):
            draft.replace(path)
    finally:
        for draft in drafts:
            draft.unlink(missing_ok=True)


def check_free(paths: Iterable[Path], *, overwrite: bool, inputs: Sequence[Path] = ()) -> None:
    """Refuse to write over an input or a folder, or over any file without `overwrite`."""
    for path in filter(Path.exists, paths):
        if path.is_dir() or any(map(path.samefile, inputs)):
            raise InputError(f"{path} is an input or a folder. Choose another --out.")
        if not overwrite:
            raise InputError(f"{path} already exists. Choose another --out, or add --overwrite.")


@contextlib.contextmanager
def damage_reported(path: Path | str) -> Iterator[None]:
    """Turn a library's errors in reading a binary file into one message that names it."""
    try:
        yield
    except (InputError, PermissionError):
        raise
    except (*_FAULTS, pa.ArrowException) as error:
        raise InputError(
            f"{path} is cut off or damaged ({error}). Make or copy it again."
        ) from None


class FileWatch:
    """Guards the reads from a file or folder whose values stay in it until they are needed."""

    def __init__(
        self, path: Path | str, is_open: Callable[[], bool], *, fixed: bool = True
    ) -> None:
        self._name, self._path, self._is_open = path, Path(path).absolute(), is_open
        self._is_folder, self._first, self._fixed = self._path.is_dir(), self._state(), fixed

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Refuse what the block reads if the file is closed, damaged or has been rewritten."""
        if not self._is_open():
            raise InputError(f"{self._name} has been closed. Read it again.")
        try:
            with damage_reported(self._name):
                yield
        finally:
            # An open file outlives its name, but a folder does not.
            now = self._state() if self._fixed else self._first
            if now != self._first and (self._is_folder or now[:1] == self._first[:1]):
                raise InputError(f"{self._name} has changed since it was opened. Read it again.")

    def _state(self) -> tuple[int, ...]:
        try:
            facts = self._path.stat()
        except OSError:
            return ()
        return facts.st_ino, facts.st_mtime_ns
