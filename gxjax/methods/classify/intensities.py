"""Noisy intensities: their variances, how far treated and control differ, and their ratio.

They run once, in NumPy, on the blocks of a file: compiling their special functions would take
longer than running them does.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import erfcx, ndtr, ndtri

from gxjax.methods.classify.profiles import Replicates, replicate_means, row_totals
from gxjax.preparation.scale import Block

_DIM_SHARE, _MOST_DIM_GENES = 0.1, 5000
_NEWTON_STEPS = 2
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)


class Readings(NamedTuple):
    """Genes × points, with NaN for a gap."""

    mean: Block
    variance: Block


def noise_variances(cv: float, background: NDArray[np.float64], intensities: Block) -> Block:
    """(αx)² + σ²_background, with a negative reading taken as 0."""
    return np.square(cv * np.maximum(intensities, 0)) + np.square(background)


def dim_genes(means: NDArray[np.float64], usable: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The dimmest tenth of the usable rows, from which the background is estimated."""
    share = min(_DIM_SHARE, _MOST_DIM_GENES / np.count_nonzero(usable))
    return np.flatnonzero(usable & (means <= np.quantile(means[usable], share)))


def background_sds(dim: Block, cv: float) -> NDArray[np.float64]:
    """Each array's scatter about the means of dim genes, less the part that α explains."""
    n_arrays = dim.shape[1]
    level = np.nanmean(dim, axis=1, keepdims=True)
    distance = np.abs(dim - level)
    present = ~np.isnan(distance)
    mean_distance = distance.sum(0, where=present) / present.sum(0).clip(1)
    mean_distance[mean_distance == 0] = np.nanmean(distance)
    scatter = mean_distance**2 * np.pi / 2 * n_arrays / (n_arrays - 1)
    proportional = np.square(cv * level.clip(0).mean())
    # Where even the dimmest genes are bright, the background is unknown but small.
    return np.sqrt(np.maximum(scatter - proportional, scatter / 100))


def averaged(intensities: Block, variances: Block, replicates: Replicates) -> Readings:
    """Average the replicates. A reading is a gap wherever its variance is, and the reverse."""
    gaps = 0 * (intensities + variances)
    variance, count = replicate_means(variances + gaps, replicates)
    return Readings(replicate_means(intensities + gaps, replicates)[0], variance / count)


def chi_squared(treated: Readings, control: Readings) -> NDArray[np.float64]:
    """How far each gene's treated readings lie from their controls, scaled up for its gaps."""
    return row_totals((treated.mean - control.mean) ** 2 / (treated.variance + control.variance))


def median_ratio(treated: Readings, control: Readings) -> Block:
    """The posterior median of treated over control, or NaN at a gap.

    The true intensities are normal about max(reading, 0), and truncated at 0. In units of their
    SDs they are a round Gaussian about (a, b) in the first quadrant, and a ratio is a ray from the
    origin: Newton's method finds the ray that halves the mass.
    """
    a, b = (np.maximum(arm.mean, 0) / np.sqrt(arm.variance) for arm in (control, treated))
    # The half-plane under the ray holds half the first quadrant, the fourth, and part of the third.
    target = ndtr(a) * (ndtr(b) / 2 + ndtr(-b))
    angle = np.arctan2(b - ndtri(ndtr(b) / 2), a - ndtri(ndtr(a) / 2))
    at_origin = np.exp(-(a**2 + b**2) / 2) / (2 * np.pi)
    for _ in range(_NEWTON_STEPS):
        along, across = a * np.cos(angle) + b * np.sin(angle), a * np.sin(angle) - b * np.cos(angle)
        excess = ndtr(across) - at_origin * _third_quadrant(a, b, angle) - target
        density = at_origin + along * ndtr(along) * np.exp(-(across**2) / 2) / np.sqrt(2 * np.pi)
        angle -= excess / density
    return np.tan(angle) * np.sqrt(treated.variance / control.variance)


def _third_quadrant(a: Block, b: Block, angle: Block) -> Block:
    """The mass opposite the wedge from `angle` to π/2, over the density at the origin."""
    half = (np.pi / 2 - angle) / 2
    total = np.zeros_like(angle)
    for node, weight in zip(_NODES, _WEIGHTS, strict=True):
        ray = angle + half * (1 + node)
        along = a * np.cos(ray) + b * np.sin(ray)
        total += weight * (1 - along * np.sqrt(np.pi / 2) * erfcx(along / np.sqrt(2)))
    return half * total
