"""The best gene sets of a given size: exhaustively up to three genes, and by beam search beyond."""

import functools
import numbers
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int32

from gxjax.methods.strong_sets.beam import BEAM_WIDTH, extend, listed
from gxjax.methods.strong_sets.bricks import grid_for, sets_per_step
from gxjax.methods.strong_sets.problem import SHARP_SIGMA, Search, prepare_search
from gxjax.methods.strong_sets.ranking import BestSets, Sets, bar_at, merge_sets, no_sets
from gxjax.methods.strong_sets.scoring import rounded
from gxjax.methods.strong_sets.spread import problem_status
from gxjax.methods.strong_sets.sweep import sweep
from gxjax.methods.strong_sets.winners import following
from gxjax.numerics.precision import as_float
from gxjax.numerics.status import is_ok, nan_unless
from gxjax.numerics.xla import wide_jit

LARGEST_SIZE = 8


class SetSearch(BestSets):
    """The `by_error` and `by_improvement` of `BestSets`, with the search's `Status`."""

    status: Int32[Array, ""]


def search_sets(
    x: Float[ArrayLike, "genes samples"],
    labels: Float[ArrayLike, " samples"],
    sigma: Float[ArrayLike, ""],
    size: int = 3,
    top: int = 100,
    weights: Float[ArrayLike, " samples"] | None = None,
    forced: int = 0,
) -> SetSearch:
    """The `top` sets of `size` genes by `spread_error`, and by improvement.

    Improvement is the least error of a set's proper subsets, minus its own. Both lists are exact
    up to three genes; larger sets grow from the best smaller ones. Every set, and every subset that
    counts, holds the first `forced` genes. Constant and incomplete genes are left out. Labels,
    weights or a σ that `spread_classifier` cannot use give genes of −1 and scores of NaN.
    """
    if not max(forced, 1) <= size <= LARGEST_SIZE:
        raise ValueError(f"a set has {max(forced, 1)} to {LARGEST_SIZE} genes, not {size}")
    sharp = isinstance(sigma, numbers.Real) and float(sigma) < SHARP_SIGMA
    data = x, labels, sigma, weights
    best, status = _search_sets(*lax.stop_gradient(data), size, top, forced, sharp)
    return _with_status(following(data, best, forced), status)


@jax.jit
def _with_status(best: BestSets, status: Int32[Array, ""]) -> SetSearch:
    return nan_unless(is_ok(status), SetSearch(best.by_error, best.by_improvement, status))


@wide_jit("size", "top", "forced", "sharp")
def _search_sets(
    x: Array,
    labels: Array,
    sigma: Array,
    weights: Array | None,
    size: int,
    top: int,
    forced: int,
    sharp: bool,
) -> tuple[BestSets, Int32[Array, ""]]:
    x = as_float(x)
    status = problem_status(jnp.asarray(labels, x.dtype), jnp.asarray(sigma, x.dtype), weights)
    # Constant genes are left out, so a problem that cannot be used has no sets.
    search = prepare_search(jnp.where(is_ok(status), x, 0), labels, sigma, weights, forced, sharp)

    def swept(size: int, top: int, improvement: bool) -> BestSets:
        grid = grid_for(len(x), size, forced > 0, sets_per_step())
        span, bar = jnp.array([0, grid.n_bricks], jnp.int32), jnp.full_like(search.sigma, jnp.inf)
        return sweep(search, span, bar_at(bar), grid, top, improvement)

    return best_by_size(search, {size: top}, True, swept)[size], status


@wide_jit("largest", "step_sets", "forced", "sharp")
def least_errors(
    x: Float[Array, "genes samples"],
    labels: Float[Array, " samples"],
    weights: Float[Array, " samples"],
    sigma: Float[Array, ""],
    caps: Float[Array, " sizes"],
    largest: int,
    step_sets: int,
    forced: int,
    sharp: bool,
) -> dict[int, Sets]:
    """The one best set by error of each size, as a guard wants it from each of many searches.

    Where the least error passes `caps[size − 1]`, some worse set or none may come instead, and much
    sooner. A negative cap skips a sweep.
    """
    search = prepare_search(x, labels, sigma, weights, forced, sharp)

    def swept(size: int, top: int, improvement: bool) -> BestSets:
        grid, cap = grid_for(len(x), size, forced > 0, step_sets), caps[size - 1]
        span = jnp.array([0, grid.n_bricks], jnp.int32) * (cap >= 0)
        return sweep(search, span, bar_at(cap), grid, top, improvement)

    found = best_by_size(search, dict.fromkeys(range(max(forced, 1), largest + 1), 1), False, swept)
    return {size: best.by_error for size, best in found.items()}


def is_exhaustive(size: int, forced: int) -> bool:
    return size <= max(3, forced + 1)


def is_swept(size: int, forced: int) -> bool:
    """Otherwise at most one gene is free, or the sets grow from smaller ones."""
    return forced + 2 <= size <= 3


def best_by_size(
    search: Search,
    tops: dict[int, int],
    improvement: bool,
    swept: Callable[[int, int, bool], BestSets],
) -> dict[int, BestSets]:
    """Lists of `tops[size]` sets. `swept(size, top, improvement)` runs a whole sweep."""
    forced, found = np.arange(search.forced, dtype=np.int32)[None], {}
    for size in range(min(*tops, max(3, search.forced + 1)), max(tops) + 1):
        has_children = size < max(tops) and not is_exhaustive(size + 1, search.forced)
        top = max(tops.get(size, 1), BEAM_WIDTH if has_children else 1)
        both_lists = improvement and size in tops
        if size == search.forced:
            found[size] = listed(search, forced, top, False)
        elif size == 1:
            found[size] = _best_singles(search, top)
        elif is_swept(size, search.forced):
            found[size] = swept(size, top, both_lists)
        else:
            exhaustive = is_exhaustive(size, search.forced)
            parents = forced if exhaustive else found[size - 1].by_error.genes[:BEAM_WIDTH]
            found[size] = extend(search, parents, top, both_lists)
    return {size: _first(found[size], top) for size, top in tops.items()}


@functools.partial(jax.jit, static_argnames="top")
def _best_singles(search: Search, top: int) -> BestSets:
    """Single genes have no improvement, so that list stays empty."""
    errors = rounded(search.single_error)
    genes = jnp.arange(len(errors), dtype=jnp.int32)[:, None]
    singles = Sets(genes, errors, jnp.full_like(errors, jnp.nan)).only(search.usable)
    if top == 1:  # a guard asks often, and XLA sorts slowly on a CPU
        singles = jax.tree.map(lambda a: a[jnp.argmin(singles.error)][None], singles)
    empty = no_sets(top, 1, errors.dtype)
    return merge_sets(empty, BestSets(singles, empty.by_improvement))


def _first(best: BestSets, top: int) -> BestSets:
    return best if len(best.by_error.error) == top else jax.tree.map(lambda a: a[:top], best)
