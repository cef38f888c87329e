"""Uniform random permutations and relabellings, drawn without sorting (which is slow in XLA)."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int, Int32, PRNGKeyArray


def key_of(seed: int) -> PRNGKeyArray:
    """Make the key of a command's draws, with which a pure function repeats them."""
    return jax.random.key(seed)


def _falling_digits(key: PRNGKeyArray, count: int, length: int) -> Int32[Array, "length count"]:
    """Row i is uniform on 0 … length − i − 1. The dtype is named, so x64 changes no draw."""
    remaining = jnp.arange(length, 0, -1, dtype=jnp.int32)
    return jax.random.randint(key, (length, count), 0, remaining[:, None], dtype=jnp.int32)


@functools.partial(jax.jit, static_argnames=("count", "length"))
def random_permutations(
    key: PRNGKeyArray, count: int, length: int, strata: Int[Array, " length"] | None = None
) -> Int32[Array, "count length"]:
    """Draw permutations that exchange only places of the same stratum, by Fisher and Yates.

    Padding in a last stratum of its own changes no draw for the other places.
    """
    places = jnp.arange(length, dtype=jnp.int32)
    if strata is None:
        return _shuffled(key, count, places, jnp.zeros_like(places)).T
    order = jnp.argsort(strata, stable=True).astype(jnp.int32)
    starts = jnp.diff(strata[order], prepend=strata[order[:1]]) != 0
    shuffled = _shuffled(key, count, order, lax.cummax(jnp.where(starts, places, 0)))
    return shuffled[jnp.zeros_like(places).at[order].set(places)].T


def _shuffled(
    key: PRNGKeyArray, count: int, items: Int32[Array, " n"], first: Int32[Array, " n"]
) -> Int32[Array, "n count"]:
    """Item i changes places with one from `first[i]` to i, in each of `count` columns."""
    columns = jnp.arange(count, dtype=jnp.int32)

    def exchange(i: Array, shuffled: Array) -> Array:
        other = jax.random.randint(jax.random.fold_in(key, i), (count,), first[i], i + 1, jnp.int32)
        shuffled = shuffled.at[i].set(shuffled[other, columns])
        return shuffled.at[other, columns].set(items[i], unique_indices=True)

    start = jnp.broadcast_to(items[:, None], (len(items), count))
    return lax.fori_loop(jnp.int32(1), jnp.int32(len(items)), exchange, start)


@functools.partial(jax.jit, static_argnames="count")
def random_relabellings(
    key: PRNGKeyArray, count: int, labels: Bool[Array, " samples"]
) -> Bool[Array, "count samples"]:
    """Shuffle two-group labels by selection sampling."""

    def choose(wanted: Array, digits: Array) -> tuple[Array, Array]:
        chosen = digits < wanted
        return wanted - chosen.astype(jnp.int32), chosen

    wanted = jnp.full(count, labels.sum(dtype=jnp.int32))
    return lax.scan(choose, wanted, _falling_digits(key, count, len(labels)))[1].T
