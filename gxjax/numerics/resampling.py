"""Uniform random permutations and relabellings, drawn without sorting (which is slow in XLA)."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Int32, PRNGKeyArray


def _falling_digits(key: PRNGKeyArray, count: int, length: int) -> Int32[Array, "length count"]:
    """Row i is uniform on 0 … length − i − 1. The dtype is named, so x64 changes no draw."""
    remaining = jnp.arange(length, 0, -1, dtype=jnp.int32)
    return jax.random.randint(key, (length, count), 0, remaining[:, None], dtype=jnp.int32)


@functools.partial(jax.jit, static_argnames=("count", "length"))
def random_permutations(key: PRNGKeyArray, count: int, length: int) -> Int32[Array, "count length"]:
    """Decode random Lehmer codes."""
    position = jnp.arange(length)[:, None]

    def make_room(step: Array, code: Array) -> Array:
        pivot = length - 1 - step
        return code + ((position > pivot) & (code >= code[pivot][None])).astype(jnp.int32)

    return lax.fori_loop(0, length, make_room, _falling_digits(key, count, length)).T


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
