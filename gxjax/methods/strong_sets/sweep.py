"""The exact best pairs or triples, in memory bounded by the lists and one step of bricks.

The sweep alternates between two phases. It screens bricks against the bar that the lists have set
so far, until a queue of survivors is full; then it scores the queue exactly and raises the bar.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int32

from gxjax.methods.strong_sets import survivors
from gxjax.methods.strong_sets.bricks import Grid
from gxjax.methods.strong_sets.problem import Search
from gxjax.methods.strong_sets.ranking import Bar, BestSets, Sets, bar_of, merge_sets, no_sets
from gxjax.methods.strong_sets.scoring import score
from gxjax.methods.strong_sets.screen import Block, Samples, may_enter, screen_inputs
from gxjax.numerics.tiles import round_up
from gxjax.numerics.xla import materialise, on_gpu, wide_jit


class _Queue(NamedTuple):
    """Survivors that await their scores, and the brick and word at which screening resumes."""

    genes: Int32[Array, "slots size"]
    length: Int32[Array, ""]
    brick: Int32[Array, ""]
    word: Int32[Array, ""]


@wide_jit("grid", "top", "improvement")
def sweep(
    search: Search, span: Int32[Array, "2"], bar: Bar, grid: Grid, top: int, improvement: bool
) -> BestSets:
    """The best sets in bricks span[0] … span[1] − 1. Those that fall short of `bar` may be missed.

    Without `improvement` that list stays empty, and bricks whose genes cannot reach the bar are
    skipped whole.
    """
    batch = 4096 if on_gpu() else 256 if improvement else 64
    capacity = round_up(max(top, 8 * batch if improvement else batch), batch)
    blocks, samples = screen_inputs(search, grid.edges)

    def fill_and_score(state: tuple[BestSets, Bar, _Queue]) -> tuple[BestSets, Bar, _Queue]:
        best, bar, queue = state
        reach = search.reach.towards(bar.error)[search.order]

        def step(queue: _Queue) -> _Queue:
            if improvement:
                ranks = (queue.brick + jnp.arange(grid.per_step, dtype=jnp.int32)).clip(max=span[1])
            else:
                ranks = grid.next_within_reach(queue.brick, span[1], reach)
            screen = functools.partial(_screen, blocks, samples, bar, grid, improvement, batch)
            done = queue._replace(brick=span[1])
            return lax.cond(ranks[0] < span[1], lambda: screen(queue, ranks, span[1]), lambda: done)

        def has_room(queue: _Queue) -> Array:
            return (queue.brick < span[1]) & (queue.length <= capacity - survivors.BITS)

        queue = lax.while_loop(has_room, step, queue)
        sets = _scored(search, queue, improvement, batch)
        best = merge_sets(best, BestSets(sets, sets if improvement else best.by_improvement))
        return best, bar.raised_to(bar_of(best)), queue._replace(length=jnp.int32(0))

    empty = _Queue(jnp.zeros((capacity, grid.size), jnp.int32), jnp.int32(0), span[0], jnp.int32(0))
    start = no_sets(top, grid.size, search.sigma.dtype), bar, empty
    return lax.while_loop(lambda state: state[2].brick < span[1], fill_and_score, start)[0]


def _screen(
    blocks: list[Block],
    samples: Samples,
    bar: Bar,
    grid: Grid,
    improvement: bool,
    batch: int,
    queue: _Queue,
    ranks: Int32[Array, " bricks"],
    stop: Int32[Array, ""],
) -> _Queue:
    """Add these bricks' survivors to the queue, in whole words, as far as there is room."""
    axes = list(zip(blocks, grid.blocks(ranks), strict=True))
    bricks = materialise(lambda: [jax.tree.map(lambda a, i=i: a[i], axis) for axis, i in axes])
    passes = jax.vmap(lambda brick: may_enter(brick, samples, bar, improvement, grid.anchored))
    words = survivors.pack(materialise(lambda: passes(bricks)))
    places = jnp.arange(words.shape[1], dtype=jnp.int32)
    seen = (ranks == queue.brick)[:, None] & (places < queue.word)[None]
    words = jnp.where(seen | (ranks >= stop)[:, None], 0, words)
    counts = survivors.running_count(words)
    room = len(queue.genes) - queue.length
    n_words = (counts <= room).sum(dtype=jnp.int32)
    taken = counts[n_words - 1]

    def enqueue(i: Array, genes: Array) -> Array:
        wanted = i * batch + jnp.arange(batch, dtype=jnp.int32)
        brick, entry = survivors.locate(words, counts, wanted)
        spots = jnp.unravel_index(entry, grid.edges)
        members = [axis.gene[brick, spot] for axis, spot in zip(bricks, spots, strict=True)]
        return genes.at[queue.length + wanted].set(jnp.stack(_in_order(members), 1), mode="drop")

    genes = lax.fori_loop(jnp.int32(0), -(-taken // batch), enqueue, queue.genes)
    brick, word = jnp.divmod(n_words, words.shape[1])
    return _Queue(genes, queue.length + taken, jnp.append(ranks, ranks[-1] + 1)[brick], word)


def _in_order(members: list[Array]) -> list[Array]:
    """Two or three columns of genes, sorted within each row."""
    least, most = (functools.reduce(pick, members) for pick in (jnp.minimum, jnp.maximum))
    if len(members) == 2:
        return [least, most]
    return [least, members[0] + members[1] + members[2] - least - most, most]


def _scored(search: Search, queue: _Queue, improvement: bool, batch: int) -> Sets:
    def add(i: Array, sets: Sets) -> Sets:
        genes = lax.dynamic_slice_in_dim(queue.genes, i * batch, batch)
        place = functools.partial(lax.dynamic_update_slice_in_dim, start_index=i * batch, axis=0)
        return jax.tree.map(place, sets, score(search, genes, improvement))

    empty = no_sets(*queue.genes.shape, search.sigma.dtype).by_error
    sets = lax.fori_loop(jnp.int32(0), -(-queue.length // batch), add, empty)
    return sets.only(jnp.arange(len(queue.genes), dtype=jnp.int32) < queue.length)
