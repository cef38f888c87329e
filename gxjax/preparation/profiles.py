"""Unit rows in NumPy."""

import numpy as np

from gxjax.preparation.scale import Block


def unit_rows(profiles: Block) -> Block:
    """Centred and of length 1, so that products are correlations. A level profile becomes zero."""
    centred = profiles - profiles.mean(1, keepdims=True)
    return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(np.finfo(float).tiny)
