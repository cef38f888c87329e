"""Cutting all pairs or triples into bricks: one block of genes for each member of a set."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float32, Int32
from numpy.typing import NDArray

from gxjax.methods.strong_sets.reach import within_reach
from gxjax.numerics.tiles import to_tiles
from gxjax.numerics.xla import on_gpu

_WINDOW = 512


@dataclass(frozen=True)
class Grid:
    """A set's first gene comes from a block of `first` genes, and the others from blocks of `edge`.

    Bricks are ranked by their first block. With `anchored`, there is only one such block.
    """

    n_genes: int
    size: int
    first: int
    edge: int
    per_step: int
    anchored: bool

    @property
    def edges(self) -> tuple[int, ...]:
        return (self.first, *[self.edge] * (self.size - 1))

    @property
    def brick_sets(self) -> int:
        return self.first * self.edge ** (self.size - 1)

    @property
    def first_ranks(self) -> NDArray[np.int64]:
        """Where each first block's bricks start, and then the number of bricks."""
        starts = np.arange(0, 1 if self.anchored else self.n_genes, self.first)
        later = -(-self.n_genes // self.edge) - starts // self.edge
        return np.append(0, np.cumsum(later if self.size == 2 else later * (later + 1) // 2))

    @property
    def n_bricks(self) -> int:
        return int(self.first_ranks[-1])

    def blocks(self, ranks: Int32[Array, " n"]) -> list[Int32[Array, " n"]]:
        """The block on each axis. A rank past the end gives the last brick."""
        first, rest = _locate(self.first_ranks, ranks.clip(max=self.n_bricks - 1))
        lowest = first * self.first // self.edge
        if self.size == 2:
            return [first, lowest + rest]
        third, second = _locate(np.cumsum(np.arange(self.n_genes // self.edge + 2)), rest)
        return [first, lowest + second, lowest + third]

    def next_within_reach(
        self, start: Int32[Array, ""], stop: Int32[Array, ""], reach: Float32[Array, "genes lines"]
    ) -> Int32[Array, " per_step"]:
        """The next bricks whose genes' reach could add up to the bar, padded with `stop`."""
        largest = [to_tiles(reach, edge).max(1) for edge in self.edges]
        # Genes come roughly by falling reach, so all the bricks after some point are hopeless.
        numbers = jnp.arange(1, len(largest[0]) + 1, dtype=jnp.int32)[:, None]
        hopeful = within_reach(self.size * largest[0][..., None])
        n_hopeful = jnp.where(hopeful, numbers, 0).max(0).min().clip(max=len(self.first_ranks) - 1)
        end = jnp.minimum(stop, jnp.asarray(self.first_ranks, jnp.int32)[n_hopeful])

        def look(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            cursor, count, chosen = state
            ranks = cursor + jnp.arange(_WINDOW, dtype=jnp.int32)
            parts = [most[block] for most, block in zip(largest, self.blocks(ranks), strict=True)]
            keep = within_reach(sum(parts[1:], parts[0])) & (ranks < end)
            counts = count + jnp.cumsum(keep, dtype=jnp.int32)
            slots = jnp.where(keep, counts - 1, self.per_step)
            return cursor + _WINDOW, counts[-1], chosen.at[slots].set(ranks, mode="drop")

        state = start, jnp.int32(0), jnp.full(self.per_step, stop)
        return lax.while_loop(lambda s: (s[0] < end) & (s[1] < self.per_step), look, state)[2]


def sets_per_step() -> int:
    """Enough to fill a GPU, and few enough to stay in a CPU's cache."""
    return 2**27 if on_gpu() else 2**20


def grid_for(n_genes: int, size: int, anchored: bool, step_sets: int) -> Grid:
    """Small bricks waste less on the diagonal, and large ones less on setting up."""
    edge = 128 if n_genes > (512 if on_gpu() else 8192) else 32
    first = 1 if anchored else edge if size == 2 else edge // 4
    n_bricks = Grid(n_genes, size, first, edge, 1, anchored).n_bricks
    if n_bricks >= 2**30:
        raise ValueError(f"{n_genes} genes are too many for sets of {size}")
    per_step = min(max(step_sets // (first * edge ** (size - 1)), 1), n_bricks)
    return Grid(n_genes, size, first, edge, per_step, anchored)


def _locate(starts: NDArray[np.int64], ranks: Array) -> tuple[Array, Array]:
    """Which run each rank is in, and its place there."""
    table = jnp.asarray(starts, jnp.int32)
    method = "compare_all" if on_gpu() or len(starts) <= 128 else "scan"
    run = jnp.searchsorted(table, ranks, side="right", method=method).astype(jnp.int32) - 1
    return run, ranks - table[run]
