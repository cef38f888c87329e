"""The vote on the engine, with random blanks standing in for a negative-control class."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int32
from numpy.typing import NDArray

from gxjax.analyses.classify.pool import Pool, Profiles
from gxjax.engine import Engine
from gxjax.methods.classify.vote import NO_CLASS, nearest_markers, plurality, votes_by_size
from gxjax.options.classify import ClassifyOptions

BACKGROUND = -2
BACKGROUND_DRAWS, _BACKGROUND_MARKERS = 11, 170
_BLOCK_ROWS = 256


def n_background(pool: Pool, level: int, options: ClassifyOptions) -> int:
    """With no negative control among the voters, they would have to pick a class sought."""
    if pool.has_controls(level) or options.as_published:
        return 0
    # A larger share would draw so many true members that they outvote the markers.
    return min(_BACKGROUND_MARKERS, int(pool.blanks(level).sum()) // 10)


def draw_voters(pool: Pool, level: int, options: ClassifyOptions) -> Profiles:
    """Draws × voters: the level's markers, then that draw's background markers."""
    random, n_drawn = np.random.default_rng(options.seed), n_background(pool, level, options)
    markers, blanks = pool.markers[: pool.ends[level]], np.flatnonzero(pool.blanks(level))
    profiles = pool.profiles._replace(
        codes=np.where(pool.is_blank, np.int32(BACKGROUND), pool.profiles.codes)
    )
    draws = [
        profiles.at(np.append(markers, random.choice(blanks, n_drawn, replace=False))).padded()
        for _ in range(BACKGROUND_DRAWS if n_drawn else 1)
    ]
    return Profiles._make(map(np.stack, zip(*draws, strict=True)))


def vote(
    profiles: Profiles,
    chosen: NDArray[np.bool_],
    voters: Profiles,
    sizes: tuple[int, ...],
    weighted: bool,
    engine: Engine,
) -> NDArray[np.int32]:
    """Profiles × sizes: the class that wins most draws, for the `chosen` profiles only."""
    votes = np.full((len(chosen), len(sizes)), NO_CLASS, np.int32)
    if chosen.any():
        _, n_voters, length = voters.unit.shape
        work = 8 * (3 * n_voters + weighted * max(sizes) * (length + 4 * max(sizes)))
        parts = profiles.unit[chosen], profiles.owners[chosen]
        blocks = engine.blocks(*parts, work_per_row=work, most_rows=_most_rows(engine))
        kernel = functools.partial(_vote_block, sizes=sizes, weighted=weighted)
        votes[chosen] = engine.map(kernel, blocks, *voters[:3], label="Voting")
    return votes


def find_nearest(
    profiles: Profiles, markers: Profiles, count: int, engine: Engine
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Profiles × count: which markers, and their correlations (−∞ past the last)."""
    padded = markers.padded()
    blocks = engine.blocks(
        *profiles[:2], work_per_row=24 * len(padded.unit), most_rows=_most_rows(engine)
    )
    kernel = functools.partial(_nearest_block, count=count)
    return engine.map(kernel, blocks, *padded[:3], label="Finding neighbours")


def _most_rows(engine: Engine) -> int:
    return 2**16 if engine.on_gpu else _BLOCK_ROWS


def _barred(owners: Array, voter_owners: Array, classes: Array) -> Array:
    return (owners[:, None] == voter_owners[None]) | (classes == NO_CLASS)[None]


@functools.partial(jax.jit, static_argnames=("sizes", "weighted"))
def _vote_block(
    genes: Float[Array, "genes m"],
    owners: Int32[Array, " genes"],
    voters: Float[Array, "draws voters m"],
    voter_owners: Int32[Array, "draws voters"],
    classes: Int32[Array, "draws voters"],
    sizes: tuple[int, ...],
    weighted: bool,
) -> Int32[Array, "genes sizes"]:
    def one_draw(draw: tuple[Array, Array, Array]) -> Array:
        return votes_by_size(genes, draw[0], draw[2], _barred(owners, *draw[1:]), sizes, weighted)

    leader, support = plurality(lax.map(one_draw, (voters, voter_owners, classes)))
    return jnp.where(2 * support > len(voters), leader, NO_CLASS)


@functools.partial(jax.jit, static_argnames="count")
def _nearest_block(
    genes: Float[Array, "genes m"],
    owners: Int32[Array, " genes"],
    markers: Float[Array, "markers m"],
    marker_owners: Int32[Array, " markers"],
    classes: Int32[Array, " markers"],
    count: int,
) -> tuple[Int32[Array, "genes count"], Float[Array, "genes count"]]:
    nearest, r = nearest_markers(genes, markers, _barred(owners, marker_owners, classes), count)
    return nearest.T, r.T
