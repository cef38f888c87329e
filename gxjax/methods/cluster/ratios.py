"""Correlation ratios of genes with a clinical variable, under many labellings at once."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from gxjax.numerics.precision import einsum, ratio_or_zero


def squared_ratios(
    rows: Float[Array, "genes samples"], labels: Int[Array, "labellings samples"], n_classes: int
) -> Float[Array, "genes labellings"]:
    """The share of each gene's sum of squares that lies between classes; 0 for a constant gene.

    All labellings give the label −1, for unknown, to the same samples.
    """
    labelled = (labels[:1] >= 0).astype(rows.dtype)
    # Measured from one of its own values, a constant gene is exactly zero.
    shifted = (rows - rows[:, labelled.argmax(), None]) * labelled
    centred = shifted - labelled * shifted.sum(1, keepdims=True) / labelled.sum()
    classes = jnp.arange(n_classes, dtype=labels.dtype)
    counts = (labels[None] == classes[:, None, None]).sum(2)[:, None].clip(1).astype(rows.dtype)
    members = (labels[None] == classes[:-1, None, None]).astype(rows.dtype)
    sums = einsum("gs,cls->gcl", centred, members)
    # Centred values add up to zero, which gives the last class's sum.
    between = sum(sums[:, c] ** 2 / counts[c] for c in range(n_classes - 1))
    between += sum(sums[:, c] for c in range(n_classes - 1)) ** 2 / counts[-1]
    return ratio_or_zero(between, (centred * centred).sum(1, keepdims=True))
