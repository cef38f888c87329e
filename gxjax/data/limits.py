"""The sizes past which a file is refused. docs/limits.md lists them."""

from pathlib import Path
from typing import Any

from gxjax.errors import InputError

LINE_BYTES = 2**27
COLUMNS = 2**22
LINES_ABOVE_TABLE = 2**18
# Genes, or samples, in a file that states its shape.
AXIS_LENGTH = 2**25
# Data that unpacks to more than `ANY_EXPANSION_BYTES` may be only so many times its file's size.
ANY_EXPANSION_BYTES = 2**26
TEXT_EXPANSION = 500
BINARY_EXPANSION = 10_000


def checked_shape(shape: Any, name: Path | str) -> tuple[int, int]:
    """A file's stated shape as two integers. Refuses an empty matrix, or too large a one."""
    n_rows, n_columns = map(int, shape)
    if not 0 < min(n_rows, n_columns) <= max(n_rows, n_columns) <= AXIS_LENGTH:
        raise InputError(
            f"{name} has the shape {n_rows:,} × {n_columns:,}. Give a matrix with from 1 to "
            f"{AXIS_LENGTH:,} genes, and as many samples."
        )
    return n_rows, n_columns


def unpacks_too_far(size: int, packed_size: int, expansion: int) -> bool:
    """Whether data is large, and over `expansion` times its packed size."""
    return size > max(ANY_EXPANSION_BYTES, expansion * packed_size)
