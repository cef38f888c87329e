"""Keeping XLA from fusing a step into its consumers, where that would be slow or wrong."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import jaxlib.version
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, ArrayLike

from gxjax.numerics.platform import on_gpu

T = TypeVar("T")

_MISCOMPILES_FUSED_PRODUCTS = jaxlib.version.__version__ == "0.10.2"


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


def unfused_product(product: Callable[..., Array], *operands: ArrayLike) -> Array:
    """`product(*operands)`, which no reduction is fused with, nor with its derivatives.

    On a CPU, jaxlib 0.10.2 takes the wrong columns of a product that it has fused with a sum or a
    maximum (github.com/jax-ml/jax/issues/39103). The compiler option that avoids this would not
    reach into a caller's `jit`, and would slow every other product and reduction.
    """
    if not _MISCOMPILES_FUSED_PRODUCTS:
        return product(*operands)
    marked = (_barrier.bind(operand, active=False) for operand in operands)
    return _barrier.bind(product(*marked), active=True)


def unfused_jit(function: Callable[..., T]) -> Callable[..., T]:
    """A top-level `jax.jit` for a user's function, whose products are no `unfused_product`s."""
    options = {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"}
    return jax.jit(function, compiler_options=options if _MISCOMPILES_FUSED_PRODUCTS else None)


def _lower_barrier(value: Array, *, active: bool) -> Array:
    """Rounding to its own precision changes no value, but the faulty library cannot take it in."""
    if not (active and value.ndim > 1 and jnp.issubdtype(value.dtype, jnp.floating)):
        return value
    bits = jnp.finfo(value.dtype)
    return lax.reduce_precision(value, bits.nexp, bits.nmant)


# The identity. Reverse mode swaps a product's operands with its result, and so which are `active`.
_barrier = Primitive("product_barrier")
_barrier.def_impl(lambda value, active: value)
_barrier.def_abstract_eval(lambda value, active: value)
ad.deflinear2(_barrier, lambda cotangent, _, active: [_barrier.bind(cotangent, active=not active)])
batching.defvectorized(_barrier)
mlir.register_lowering(_barrier, lambda _, value, active: [value])
mlir.register_lowering(_barrier, mlir.lower_fun(_lower_barrier, multiple_results=False), "cpu")
