"""Reporting a binary file that its library cannot make sense of."""

import contextlib
from collections.abc import Iterator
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
