"""Reporting a binary file that is damaged, or that was closed or rewritten while in use."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow as pa

from gxjax.errors import InputError

# h5py and Arrow raise any of these for bytes or a layout that are not what they should be.
_FAULTS = (OSError, LookupError, RuntimeError, TypeError, ValueError, AttributeError)


@contextlib.contextmanager
def damage_reported(path: Path | str) -> Iterator[None]:
    try:
        yield
    except (InputError, PermissionError):
        raise
    except (*_FAULTS, pa.ArrowException) as error:
        raise InputError(
            f"{path} is cut off or damaged ({error}). Make or copy it again."
        ) from None


class Watch:
    """Guards the reads from a file or folder whose values are left in it until they are needed."""

    def __init__(
        self, path: Path | str, is_open: Callable[[], bool], *, fixed: bool = True
    ) -> None:
        self._name, self._path, self._is_open = path, Path(path).absolute(), is_open
        self._is_folder, self._first, self._fixed = self._path.is_dir(), self._state(), fixed

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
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
