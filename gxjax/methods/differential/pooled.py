"""The null distribution of scores, pooled over genes and relabellings, as a histogram."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Shaped

from gxjax.methods.differential.maxt import Statistic, tie_threshold
from gxjax.numerics.xla import wide_jit

# Half the bins lie below a root score of 4, where each is a thousandth wide. They then widen.
_BINS, _MIDDLE = 16 * 1024, 4.0


def _bin(scores: Float[Array, "*shape"]) -> Int[Array, "*shape"]:
    place = _BINS - _BINS * _MIDDLE / (jnp.sqrt(scores.clip(0)) + _MIDDLE)
    return place.clip(max=_BINS - 1).astype(jnp.int32)


def largest_score(histogram: Int[np.ndarray, " bins"]) -> float:
    """Where the last bin with any score in it ends."""
    place = np.flatnonzero(histogram).max(initial=0) + 1
    return float(_MIDDLE * place / max(_BINS - place, 0.5)) ** 2


@wide_jit()
def null_histogram(
    centred: Float[Array, "genes samples"],
    wanted_genes: Bool[Array, " genes"],
    relabellings: Shaped[Array, "B samples"],
    wanted_relabellings: Bool[Array, " B"],
    statistic: Statistic,
) -> Int[Array, " bins"]:
    """Histograms of different genes merge by addition."""
    scores = statistic(centred, statistic.prepare(relabellings, centred.dtype))
    bins = jnp.where(wanted_genes[:, None] & wanted_relabellings[None], _bin(scores), _BINS)
    return jnp.bincount(bins.ravel(), length=_BINS)


@jax.jit
def pooled_counts(
    observed: Float[Array, " genes"], histogram: Int[Array, " bins"]
) -> Int[Array, " genes"]:
    """Null scores that reach each observed one. Its whole bin counts, to be on the safe side."""
    return jnp.cumsum(histogram[::-1])[::-1][_bin(tie_threshold(observed))]
