"""P-values from resampling: family-wise by step-down maxT, and for each gene from a pooled null."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Integer

from gxjax.analyses.differential.pvalues import (
    Vector,
    benjamini_hochberg,
    log_p_chi_squared,
    log_p_f,
)
from gxjax.analyses.differential.rearrangements import Codes
from gxjax.engine import Blocks, Engine
from gxjax.methods.differential.any_design import ModeratedF
from gxjax.methods.differential.maxt import Statistic, relabellings_at_once, step_down
from gxjax.methods.differential.pooled import largest_score, null_histogram, pooled_counts

_MOST_POOLED = 1024
_EVIDENT_Q = 0.05


@jax.jit
def _scores(
    rows: Float[Array, "genes samples"], codes: Integer[Array, "B samples"], statistic: Statistic
) -> Float[Array, "genes B"]:
    return statistic(rows, statistic.prepare(codes, rows.dtype))


def resampled_p(
    engine: Engine, rows: Blocks, codes: Codes, statistic: Statistic, least_p: Vector
) -> tuple[Vector, Vector]:
    """Each gene's log p, and its family-wise p. `least_p` is what other tests have found."""
    score = np.asarray(engine.map(_scores, rows, codes[:1], statistic, label="Testing"))[:, 0]
    order = np.argsort(score)
    at_once = min(len(codes), relabellings_at_once())
    ordered = engine.blocks(
        engine.gather(rows.arrays[0], order),
        work_per_row=40 * at_once,
        most_rows=2**12 * (64 if engine.on_gpu else 1),
        reused=True,
    )
    score, largest = score[order], np.zeros(len(codes))
    parts = engine.blocks(largest, codes, most_rows=relabellings_at_once())
    counts = engine.sweep(step_down, parts, ordered.beside(score), statistic, label="Permuting")
    max_t = np.maximum.accumulate(counts[::-1])[::-1] / len(codes)
    pooled = _pooled_log_p(engine, ordered, score, codes[:_MOST_POOLED], statistic, least_p[order])
    place = np.argsort(order)
    return pooled[place], max_t[place]


def _pooled_log_p(
    engine: Engine, rows: Blocks, score: Vector, codes: Codes, statistic: Statistic, least_p: Vector
) -> Vector:
    """log (b + 1)/(B + 1), where the B are the resampled scores of all genes.

    Beyond the largest of them, p goes on falling as the score's theoretical tail does.

    Genes that really differ would fatten that null, most of all under the true labels. So the
    true labels and their mirror images are left out, and then the genes that stand out without
    them (Xie, Pan and Khodursky 2005). Where no gene differs, the second step seldom happens.
    """
    probe = np.random.default_rng(0).normal(size=(1, codes.shape[1]))
    seen = np.asarray(_scores(probe - probe.mean(), codes, statistic))[0]
    other = ~np.isclose(seen, seen[0], rtol=1e-9, atol=0)

    def among(genes: np.ndarray) -> Vector:
        blocks, shared = rows.beside(genes), (codes, other, statistic)
        histogram = engine.fold(null_histogram, jnp.add, blocks, *shared, label="Pooling")
        counts = engine.map(pooled_counts, engine.blocks(score), histogram, label="Pooling")
        log_p = np.log((np.asarray(counts) + 1) / (genes.sum() * other.sum() + 1))
        beyond = np.asarray(counts) == 0
        tail = _log_tail(np.r_[largest_score(np.asarray(histogram)), score[beyond]], statistic)
        log_p[beyond] += (tail[1:] - tail[0]).clip(max=0) if np.any(histogram) else 0
        return log_p

    log_p = among(np.ones(len(score), bool))
    evident = benjamini_hochberg(np.maximum(np.exp(log_p), least_p)) <= _EVIDENT_Q
    return among(~evident) if 0 < evident.mean() < 0.9 else log_p


def _log_tail(score: Vector, statistic: Statistic) -> Vector:
    """The logarithm of a score's p-value under normal errors."""
    if not isinstance(statistic, ModeratedF):
        return log_p_chi_squared(score, 1)
    n_tested, df = statistic.rows.shape[1], float(jax.device_get(statistic).df)
    unexplained = (df - n_tested * score).clip(1e-12 * df)
    return log_p_f(score * (df - n_tested) / unexplained, n_tested, df - n_tested)
