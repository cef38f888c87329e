"""The lasso problems of many targets on shared inputs."""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int32

from gxjax.numerics.linear_algebra import qr
from gxjax.numerics.precision import einsum, matmul, norms, ratio_or_zero
from gxjax.numerics.tiles import even_tile

T = TypeVar("T")


class Regression(NamedTuple):
    """A column of zeros in `unpenalised` means that the target has no such input."""

    x: Float[Array, "Q inputs"]
    y: Float[Array, "Q targets"]
    unpenalised: Float[Array, "Q targets"]
    penalties: Float[Array, " penalties"]
    factors: Float[Array, " inputs"]


class Inputs(eqx.Module):
    """The inputs as rows, scaled by 1/√Q so that plain products are means.

    With far more observations than inputs, the rows are coordinates in an orthonormal `basis` of
    the inputs, and in two more directions that each target chooses for itself.
    """

    rows: Float[Array, "inputs Q"]
    lengths: Float[Array, " inputs"]
    basis: Float[Array, "observations inputs"] | None

    @staticmethod
    def of(x: Float[Array, "observations inputs"]) -> "Inputs":
        rows = x.T / len(x) ** 0.5
        if 2 * len(x) < 3 * len(rows) + 64:
            return Inputs(rows, norms(rows)[:, 0], None)
        basis, triangle = qr(rows.T)
        return Inputs(jnp.pad(triangle.T, ((0, 0), (0, 2))), norms(rows)[:, 0], basis)


class Targets(eqx.Module):
    """Targets with their own unpenalised input, the unit vector `free`, projected out."""

    y: Float[Array, "*targets Q"]
    free: Float[Array, "*targets Q"]

    @staticmethod
    def of(
        inputs: Inputs,
        y: Float[Array, "targets observations"],
        unpenalised: Float[Array, "targets observations"],
    ) -> "Targets":
        both = jnp.stack([y / y.shape[1] ** 0.5, unpenalised])
        if inputs.basis is not None:
            inside = einsum("vtq,qi->vti", both, inputs.basis)
            outside = both - einsum("vti,qi->vtq", inside, inputs.basis)
            first = ratio_or_zero(outside[1], norms(outside[1]))[None]
            along = (outside * first).sum(2, keepdims=True)
            both = jnp.concatenate([inside, along, norms(outside - along * first)], 2)
        free = ratio_or_zero(both[1], norms(both[1]))
        return Targets(without(free, both[0]), free)


def chosen_rows(
    rows: Float[Array, "inputs Q"],
    chosen: Int32[Array, " k"],
    free: Float[Array, " Q"],
) -> Float[Array, "k Q"]:
    """One target's chosen inputs, with its unpenalised one projected out."""
    picked = rows.at[chosen].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return picked - matmul(picked, free)[:, None] * free[None]


def in_groups(function: Callable[..., T], largest: int, *arrays: Array) -> T:
    """Call on one group after another. The second axis of every array and result is the target."""
    n_targets = arrays[0].shape[1]
    size = even_tile(n_targets, largest)
    # The last group overlaps the one before, so results go straight to their places, unpadded.
    starts = np.arange(0, n_targets, size, dtype=np.int32).clip(max=n_targets - size)
    members = starts[:, None] + np.arange(size, dtype=np.int32)
    groups = [array[:, members].swapaxes(0, 1) for array in arrays]
    function = jax.jit(function)  # so that it is traced once

    def add(results: T, group: tuple[Array, list[Array]]) -> tuple[T, None]:
        write = functools.partial(lax.dynamic_update_slice_in_dim, start_index=group[0], axis=1)
        return jax.tree.map(write, results, function(*group[1])), None

    def blank(part: jax.ShapeDtypeStruct) -> Array:
        return jnp.zeros((part.shape[0], n_targets, *part.shape[2:]), part.dtype)

    shapes = jax.eval_shape(function, *(group[0] for group in groups))
    return lax.scan(add, jax.tree.map(blank, shapes), (jnp.asarray(starts), groups))[0]


def take(
    dense: Float[Array, "targets inputs"], chosen: Int32[Array, "targets k"]
) -> Float[Array, "targets k"]:
    return jnp.take_along_axis(dense, chosen, axis=1, mode="promise_in_bounds")


def without(
    unit: Float[Array, "targets Q"], rows: Float[Array, "targets Q"]
) -> Float[Array, "targets Q"]:
    return rows - unit * (unit * rows).sum(1, keepdims=True)
