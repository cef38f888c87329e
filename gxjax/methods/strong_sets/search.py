"""The exact best sets of 1, 2 or 3 genes, in memory bounded by the lists and one tile.

Genes are cut into blocks, and a cube is one block for each member of a set. Each step screens a
few cubes in float32, then scores exactly only the sets that might clear the bar set by the lists
so far. The bar is relaxed by the screen's error bound, so nothing is lost.
"""

import functools
import itertools
import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Float32, Int32

from gxjax.methods.strong_sets.ranking import Bar, BestSets, Sets, bar_of, merge_sets, no_sets
from gxjax.methods.strong_sets.screen import SLACK, Block, Samples, on_axes, screen, screen_inputs
from gxjax.methods.strong_sets.spread import (
    GeneSummary,
    classifier_of,
    sample_shares,
    summarise_genes,
)
from gxjax.methods.strong_sets.survivors import Survivors
from gxjax.numerics.fusion import materialise
from gxjax.numerics.platform import on_gpu
from gxjax.numerics.precision import as_float
from gxjax.numerics.tiles import to_tiles


class Search(eqx.Module):
    """A search problem, ready to be swept. `single_error` is NaN for an unusable gene."""

    genes: GeneSummary
    labels: Float[Array, " samples"]
    shares: Float[Array, " samples"]
    sigma: Float[Array, ""]
    single_error: Float[Array, "blocks edge"]
    blocks: Block
    samples: Samples

    @property
    def edge(self) -> int:
        return self.single_error.shape[1]

    def n_cubes(self, size: int) -> int:
        return math.comb(len(self.single_error) + size - 1, size)


def sets_per_step() -> int:
    """Enough to fill a GPU, and few enough to stay in a CPU's cache."""
    return 2**25 if on_gpu() else 2**20


@jax.jit
def prepare_search(
    x: Float[ArrayLike, "genes samples"],
    labels: Float[ArrayLike, " samples"],
    sigma: Float[ArrayLike, ""],
    weights: Float[ArrayLike, " samples"] | None = None,
) -> Search:
    x = as_float(x)
    labels, sigma = jnp.asarray(labels, x.dtype), jnp.asarray(sigma, x.dtype)
    shares = sample_shares(labels, weights)
    genes = summarise_genes(jnp.where(jnp.isfinite(x).all(1)[:, None], x, 0), labels, shares)
    alone = jax.tree.map(lambda column: column[:, None], genes)
    errors = jax.vmap(lambda gene: classifier_of(gene, labels, shares, sigma).error)(alone)
    edge = 128 if on_gpu() and len(x) > 512 else 32
    errors = jnp.where(to_tiles(genes.variance > 0, edge), to_tiles(errors, edge), jnp.nan)
    screened = screen_inputs(genes, labels, shares, sigma, edge)
    return Search(genes, labels, shares, sigma, errors, *screened)


@functools.partial(jax.jit, static_argnames="top")
def best_singles(search: Search, top: int) -> BestSets:
    """Single genes have no improvement, so that list stays empty."""
    errors = search.single_error.ravel()
    genes = jnp.arange(len(errors), dtype=jnp.int32)[:, None]
    singles = Sets(genes, errors, jnp.full_like(errors, jnp.nan)).only(~jnp.isnan(errors))
    empty = no_sets(top, 1, errors.dtype)
    return merge_sets(empty, BestSets(singles, empty.by_improvement))


@functools.partial(jax.jit, static_argnames=("size", "top", "step_sets"))
def sweep(
    search: Search, span: Int32[Array, "2"], bar: Bar, size: int, top: int, step_sets: int
) -> BestSets:
    """The best sets in cubes span[0] … span[1] − 1, leaving out those that fall short of `bar`."""
    n_cubes = search.n_cubes(size)
    if n_cubes >= 2**30:
        raise ValueError(f"{len(search.genes.mean)} genes are too many for sets of {size}")
    per_step = min(max(step_sets // search.edge**size, 1), n_cubes)

    def step(i: Array, state: tuple[BestSets, Bar]) -> tuple[BestSets, Bar]:
        ranks = span[0] + i * per_step + jnp.arange(per_step, dtype=jnp.int32)
        cubes = _unrank(ranks.clip(max=n_cubes - 1), len(search.single_error), size)
        return _search_cubes(search, cubes, ranks < span[1], *state)

    n_steps = -((span[0] - span[1]) // per_step)
    start = no_sets(top, size, search.sigma.dtype), bar
    return lax.fori_loop(jnp.int32(0), n_steps, step, start)[0]


@functools.partial(jax.jit, static_argnames=("size", "top"))
def search_sets(
    x: Float[ArrayLike, "genes samples"],
    labels: Float[ArrayLike, " samples"],
    sigma: Float[ArrayLike, ""],
    size: int = 3,
    top: int = 100,
    weights: Float[ArrayLike, " samples"] | None = None,
) -> BestSets:
    """The exact `top` sets of `size` genes by `spread_error`, and by improvement.

    Improvement is the least error of a set's proper subsets, minus its own. Constant and
    incomplete genes are left out.
    """
    if size not in (1, 2, 3):
        raise ValueError(f"the exhaustive search takes sets of 1, 2 or 3 genes, not {size}")
    search = prepare_search(x, labels, sigma, weights)
    if size == 1:
        return best_singles(search, top)
    span = jnp.array([0, search.n_cubes(size)], jnp.int32)
    bar = bar_of(no_sets(top, size, search.sigma.dtype))
    return sweep(search, span, bar, size, top, sets_per_step())


def _unrank(ranks: Int32[Array, " cubes"], n_blocks: int, size: int) -> Int32[Array, "cubes size"]:
    """The non-decreasing tuples of blocks with these ranks in colexicographic order."""
    blocks = []
    for place in range(size, 0, -1):
        first_rank = jnp.array([math.comb(b + place - 1, place) for b in range(n_blocks)], "int32")
        blocks.append((first_rank[None] <= ranks[:, None]).sum(1, dtype=jnp.int32) - 1)
        ranks = ranks - first_rank[blocks[-1]]
    return jnp.stack(blocks[::-1], axis=1)


class _Estimates(eqx.Module):
    """Screened errors of sets and of their best subsets. `real` marks each true set once."""

    error: Float32[Array, "*sets"]
    faces: list[Float32[Array, "..."]]
    allowed: list[Bool[Array, "..."]]

    @property
    def real(self) -> Bool[Array, "*sets"]:
        return functools.reduce(jnp.logical_and, self.allowed)

    @property
    def improvement(self) -> Float32[Array, "*sets"]:
        return functools.reduce(jnp.minimum, self.faces) - self.error

    def survivors(self, bar: Bar) -> Survivors:
        """Written so that a NaN estimate survives."""
        most_error = (bar.error + SLACK).astype(jnp.float32)
        least_improvement = (bar.improvement - 2 * SLACK).astype(jnp.float32)

        def mask() -> Array:
            return self.real & ~((self.error > most_error) & (self.improvement < least_improvement))

        return Survivors.of(materialise(mask))

    def bar(self, top: int, dtype: jnp.dtype) -> Bar:
        """A bar that `top` of these sets are certain to clear."""

        def reached(merit: Array) -> Array:
            merit = jnp.where(self.real & ~jnp.isnan(merit), merit, -jnp.inf).ravel()
            # An odd stride scatters the sets that share one outstanding gene over all the groups.
            groups = 16 * top + 1
            merit = jnp.pad(merit, (0, -len(merit) % groups), constant_values=-jnp.inf)
            return lax.top_k(merit.reshape(-1, groups).max(0), top)[0].min().astype(dtype)

        return Bar(SLACK - reached(-self.error), reached(self.improvement) - 2 * SLACK)


def _estimate(search: Search, cube: Int32[Array, " size"], wanted: Bool[Array, ""]) -> _Estimates:
    size = len(cube)
    pairs = list(itertools.combinations(range(size), 2))

    def screen_blocks(cube: Array) -> Array:
        blocks = [jax.tree.map(lambda a, b=b: a[b], search.blocks) for b in cube]
        return screen(blocks, search.samples)

    alone = search.single_error[cube].astype(jnp.float32)
    faces = jnp.stack([jnp.minimum(alone[i][:, None], alone[j][None]) for i, j in pairs])
    genes = cube[:, None] * search.edge + jnp.arange(search.edge, dtype=jnp.int32)[None]
    rising = jnp.stack([genes[i][:, None] < genes[j][None] for i, j in pairs])
    allowed = rising & ~jnp.isnan(faces) & wanted
    if size == 3:
        faces = jnp.minimum(faces, jax.vmap(screen_blocks)(cube[np.array(pairs)]))
    error = screen_blocks(cube)
    return _Estimates(
        error,
        [on_axes(faces[n], pair, size) for n, pair in enumerate(pairs)],
        [on_axes(allowed[n], pair, size) for n, pair in enumerate(pairs)],
    )


def _search_cubes(
    search: Search,
    cubes: Int32[Array, "cubes size"],
    wanted: Bool[Array, " cubes"],
    best: BestSets,
    bar: Bar,
) -> tuple[BestSets, Bar]:
    top, batch = len(best.by_error.error), 1024 if on_gpu() else 32
    estimates = materialise(lambda: jax.vmap(_estimate, (None, 0, 0))(search, cubes, wanted))

    def raise_bar() -> tuple[Survivors, Bar]:
        higher = bar.raised_to(estimates.bar(top, search.sigma.dtype))
        return estimates.survivors(higher), higher

    survivors = estimates.survivors(bar)
    crowded = survivors.per_word.sum() > 4 * top + batch
    survivors, bar = lax.cond(crowded, raise_bar, lambda: (survivors, bar))
    running_count = jnp.cumsum(survivors.per_word, dtype=jnp.int32)

    def admit(i: Array, best: BestSets) -> BestSets:
        ranks = i * batch + jnp.arange(batch, dtype=jnp.int32)
        flat = survivors.flat_indices(ranks, running_count)
        cube, *within = jnp.unravel_index(flat, estimates.error.shape)
        genes = cubes[cube] * search.edge + jnp.stack(within, axis=1).astype(jnp.int32)
        sets = _score(search, genes).only(ranks < running_count[-1])
        needed = bar.raised_to(bar_of(best))
        clears = (sets.error <= needed.error) | (sets.improvement >= needed.improvement)
        return lax.cond(clears.any(), lambda: merge_sets(best, BestSets(sets, sets)), lambda: best)

    best = lax.fori_loop(jnp.int32(0), -(-running_count[-1] // batch), admit, best)
    return best, bar.raised_to(bar_of(best))


def _score(search: Search, genes: Int32[Array, "n size"]) -> Sets:
    """Exact errors and improvements."""
    size = genes.shape[1]
    # Zeroing a gene takes it out of the classifier. The first row keeps the whole set.
    masks = [m for m in itertools.product((1, 0), repeat=size) if sum(m) > 1]

    def error(members: Array, mask: Array) -> Array:
        def masked(column: Array) -> Array:
            return column[members] * mask.reshape(-1, *[1] * (column.ndim - 1))

        subset = jax.tree.map(masked, search.genes)
        return classifier_of(subset, search.labels, search.shares, search.sigma).error

    over_masks = jax.vmap(error, in_axes=(None, 0))
    errors = jax.vmap(over_masks, in_axes=(0, None))(genes, jnp.array(masks, search.sigma.dtype))
    subsets = jnp.concatenate([errors[:, 1:], search.single_error.ravel()[genes]], axis=1)
    return Sets(genes, errors[:, 0], subsets.min(1) - errors[:, 0])
