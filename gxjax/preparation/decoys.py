"""Decoy profiles: noise like that of real ones, in shapes that belong to no class.

Gaussian noise is as likely with any signs along its principal axes, whether it is independent,
smooth, or shared through a common control. For a stationary course those axes are the DCT's.
"""

import numpy as np
from numpy.typing import NDArray

from gxjax.preparation.scale import Block


def noise_axes(ratios: Block, weights: NDArray[np.float64]) -> Block:
    """Points × axes, about no change. Profiles count by their weights, not by their size."""
    scaled = ratios * (np.sqrt(weights) / np.linalg.norm(ratios, axis=1))[:, None]
    return np.linalg.eigh(scaled.T @ scaled)[1]


def flipped(ratios: Block, axes: Block, random: np.random.Generator) -> Block:
    signs = 2.0 * random.integers(2, size=ratios.shape) - 1
    return (ratios @ axes * signs) @ axes.T
