"""Keeping XLA from fusing a heavy step into its consumers, which would compute it many times."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import lax

from gxjax.numerics.platform import on_gpu

T = TypeVar("T")


def materialise(compute: Callable[[], T]) -> T:
    """`compute()`, written to memory before anything reads it."""
    if on_gpu():
        return lax.optimization_barrier(compute())
    # The CPU compiler drops barriers before it fuses, but it never fuses across a branch.
    traced = jax.jit(compute)
    shapes = traced.eval_shape()
    return lax.cond(
        lax.optimization_barrier(jnp.array(True)),
        traced,
        lambda: jax.tree.map(lambda s: jnp.zeros(s.shape, s.dtype), shapes),
    )
