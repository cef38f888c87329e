"""STLC: each pair's most significant correlation over all time lags."""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from gxjax.numerics.precision import epsilon, matmul, ratio_or_zero


class LaggedCorrelation(eqx.Module):
    """`z` is the correlation's significance: |atanh r| √(n − 3) over its n pairs of points."""

    r: Float[Array, "targets inputs"]
    z: Float[Array, "targets inputs"]
    lag: Int[Array, "targets inputs"]


@functools.partial(jax.jit, static_argnames=("first_lag", "last_lag"))
def lagged_correlation(
    inputs: Float[Array, "inputs points"],
    targets: Float[Array, "targets points"],
    series: Int[Array, " points"],
    first_lag: int,
    last_lag: int,
) -> LaggedCorrelation:
    """The input leads. Points are evenly spaced and in order, and no lag crosses `series`."""
    place = jnp.arange(len(series))

    def try_lag(best: LaggedCorrelation, lag: Array) -> tuple[LaggedCorrelation, None]:
        paired = (place + lag < len(series)) & (series == jnp.roll(series, -lag))
        later = jnp.roll(targets, -lag, axis=1)
        r = matmul(_unit_rows(later, paired), _unit_rows(inputs, paired).T)
        freedom = (paired.sum() - 3).clip(0).astype(r.dtype)
        z = jnp.arctanh(jnp.abs(r).clip(max=1 - epsilon(r) ** 0.5)) * jnp.sqrt(freedom)
        found = LaggedCorrelation(r, z, lag)
        return jax.tree.map(lambda new, old: jnp.where(z > best.z, new, old), found, best), None

    zero = jnp.zeros((len(targets), len(inputs)), inputs.dtype)
    lags = jnp.arange(first_lag, last_lag + 1, dtype=jnp.int32)
    return lax.scan(try_lag, LaggedCorrelation(zero, zero, zero.astype(jnp.int32)), lags)[0]


def _unit_rows(rows: Array, used: Bool[Array, " points"]) -> Array:
    rows = jnp.where(used[None], rows - rows[:, used.argmax(), None], 0)
    rows = jnp.where(used[None], rows - rows.sum(1, keepdims=True) / used.sum().clip(1), 0)
    return ratio_or_zero(rows, jnp.linalg.norm(rows, axis=1, keepdims=True))
