"""Principal components with genes as the points, streamed over blocks of genes."""

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jaxtyping import Array, Float
from numpy.typing import NDArray

from gxjax.numerics.moments import Moments, moments
from gxjax.numerics.precision import einsum, matmul

_FEWEST_FACTORS, _MOST_FACTORS = 2, 5
_LEAST_SHARE_OF_FIRST = 0.25


def _centred(
    rows: Float[Array, "genes samples"], sample_levels: Float[Array, " samples"]
) -> Float[Array, "genes samples"]:
    """Gaps stay NaN."""
    rows = rows - sample_levels[None]
    return rows - jnp.nanmean(rows, axis=1, keepdims=True)


@jax.jit
def summarise_profiles(
    rows: Float[Array, "genes samples"],
    weights: Float[Array, " genes"],
    sample_levels: Float[Array, " samples"],
) -> Moments:
    """For finding the axes only, a gap sits at its gene's mean."""
    centred = jnp.nan_to_num(_centred(rows, sample_levels))
    return moments(centred, centred, weights)


def principal_axes(
    summary: Moments, n_factors: int | None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The leading axes (samples × factors) and their shares of the variance."""
    scatter = np.asarray(summary.scatter)
    n, count = len(scatter), min(n_factors or _MOST_FACTORS, len(scatter))
    variances, axes = scipy.linalg.eigh(scatter, subset_by_index=(n - count, n - 1))
    variances, axes = variances[::-1], axes[:, ::-1]
    if n_factors is None:
        count = max(int((variances >= _LEAST_SHARE_OF_FIRST * variances[0]).sum()), _FEWEST_FACTORS)
    count = min(count, int((variances > 1e-12 * variances[0]).sum()))
    axes = axes[:, :count]
    signs = np.sign(axes[np.abs(axes).argmax(0), np.arange(count)])
    return axes * signs, variances[:count] / np.trace(scatter)


@jax.jit
def factor_scores(
    rows: Float[Array, "genes samples"],
    sample_levels: Float[Array, " samples"],
    axes: Float[Array, "samples factors"],
) -> Float[Array, "genes factors"]:
    """Each gene's least-squares position on the axes, from the samples that it has."""
    centred = _centred(rows, sample_levels)
    present = (~jnp.isnan(centred)).astype(rows.dtype)
    # The gene's own level is fitted too, since its mean moves when samples are missing.
    basis = jnp.concatenate([axes, jnp.full_like(axes[:, :1], len(axes) ** -0.5)], axis=1)
    normal = einsum("gs,sij->gij", present, basis[:, :, None] * basis[:, None, :])
    normal += 1e-9 * jnp.eye(basis.shape[1], dtype=rows.dtype)[None]
    return jnp.linalg.solve(normal, matmul(jnp.nan_to_num(centred), basis)[..., None])[:, :-1, 0]
