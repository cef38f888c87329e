"""Cutting an array into equal tiles, for the loops inside a kernel."""

from typing import Literal

import jax.numpy as jnp
from jaxtyping import Array, Shaped

Padding = Literal["constant", "edge"]


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def even_tile(count: int, largest: int, multiple: int = 1) -> int:
    """The tile size that covers `count` in the fewest tiles with the least padding."""
    n_tiles = -(-count // largest)
    return round_up(-(-count // n_tiles), multiple)


def pad_to(array: Array, multiple: int, axis: int = 0, mode: Padding = "constant") -> Array:
    """Extend an axis to a multiple, with zeros or with copies of its last entry."""
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, -array.shape[axis] % multiple)
    return jnp.pad(array, widths, mode=mode)


def to_tiles(
    rows: Shaped[Array, " n *rest"], size: int, mode: Padding = "constant"
) -> Shaped[Array, "tiles size *rest"]:
    return pad_to(rows, size, mode=mode).reshape(-1, size, *rows.shape[1:])


def from_tiles(tiles: Shaped[Array, "tiles size *rest"], count: int) -> Shaped[Array, " n *rest"]:
    return tiles.reshape(-1, *tiles.shape[2:])[:count]
