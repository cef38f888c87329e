"""The default inference for two groups: a moderated Welch test, guarded by permutation."""

import itertools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from numpy.typing import NDArray

from gxjax.analyses.differential.fitting import Fit, Fitter
from gxjax.analyses.differential.moderation import fit_prior
from gxjax.analyses.differential.pvalues import Vector, holm, log_p_f
from gxjax.methods.differential.factors import Factors
from gxjax.methods.differential.maxt import relabellings_at_once, step_down
from gxjax.methods.differential.pooled import null_histogram, pooled_counts
from gxjax.methods.differential.two_groups import ModeratedWelch
from gxjax.numerics.precision import centre
from gxjax.numerics.resampling import random_relabellings

_FEWEST_RELABELLINGS, _MOST_POOLED = 200, 1024
_MOST_PRIOR_DF = 100.0


class Inference(NamedTuple):
    log_p: Vector
    p_fwer: Vector
    name: str


def _centred(
    y: Float[Array, "genes samples"], real: Bool[Array, " genes"], factors: Factors
) -> Array:
    """Padding must stay zero through the correction."""
    return jnp.where(real[:, None], centre(factors.correct(y)), 0)


@jax.jit
def _scatter(y: Array, real: Array, factors: Factors, prior_df: Array, variance: Array) -> Array:
    return ModeratedWelch.scatter_of(_centred(y, real, factors), prior_df, variance)


@jax.jit
def _observe(
    y: Array, real: Array, factors: Factors, labels: Array, statistic: ModeratedWelch
) -> tuple[Array, ...]:
    centred, labels = _centred(y, real, factors), labels[:, None].astype(y.dtype)
    return tuple(
        a[:, 0] for a in (statistic(centred, labels), *statistic.t_and_df(centred, labels))
    )


@jax.jit
def _pool(
    y: Array, real: Array, factors: Factors, labels: Array, statistic: ModeratedWelch
) -> Array:
    return null_histogram(_centred(y, real, factors), labels, statistic)


@jax.jit
def _descend(
    so_far: Array, y: Array, real: Array, observed: Array, factors: Factors, *shared: object
) -> tuple[Array, Array]:
    return step_down(so_far, _centred(y, real, factors), observed, *shared)


def robust_inference(
    fitter: Fitter, factors: Factors, fit: Fit, n_permutations: int, seed: int
) -> Inference:
    labels = fitter.design.matrix[:, 1] == 1
    n_genes, n_samples = len(fit.effect), len(labels)
    engine = fitter.engine.holding(8 * n_samples**2 + n_permutations * (n_samples + 8))
    blocks = fitter.blocks.beside(np.ones(n_genes, bool))
    prior = fit_prior(fit.variance, n_samples - 2)
    prior = np.float64(min(prior.df, _MOST_PRIOR_DF)), np.float64(prior.variance)
    scatter = engine.fold(_scatter, jnp.add, blocks, factors, *prior, label="Pooling variances")
    statistic = ModeratedWelch(jnp.asarray(prior[0]), jnp.asarray(prior[1]), scatter)
    observed = engine.map(_observe, blocks, factors, labels, statistic, label="Testing")
    score, t_squared, df = map(np.asarray, observed)
    log_p = log_p_f(t_squared, 1, df)
    p_fwer = holm(np.exp(log_p))

    n_distinct = math.comb(n_samples, int(labels.sum()))
    if n_distinct < _FEWEST_RELABELLINGS:
        name = f"moderated Welch test with Holm; {n_distinct} relabellings are too few to permute"
        return Inference(log_p, p_fwer, name)

    relabellings = _relabellings(labels, n_permutations, seed)
    order = np.argsort(score)
    ordered = engine.blocks(
        engine.gather(fitter.blocks.arrays[0], order),
        np.ones(n_genes, bool),
        work_per_row=40 * min(len(relabellings), relabellings_at_once()),
        most_rows=max(2**27 // len(relabellings), 256) * (64 if engine.on_gpu else 1),
        reused=True,
    )
    start = np.zeros(len(relabellings))
    shared = factors, relabellings, statistic
    counts = engine.scan(_descend, start, ordered.beside(score[order]), *shared, label="Permuting")[
        1
    ]
    max_t = np.empty(n_genes)
    max_t[order] = np.maximum.accumulate(counts[::-1])[::-1] / len(relabellings)

    pooled = relabellings[:_MOST_POOLED]
    histogram = engine.fold(_pool, jnp.add, ordered, factors, pooled, statistic, label="Pooling")
    pooled_p = np.asarray(pooled_counts(histogram, score)) / (n_genes * len(pooled))
    drawn = "all " if n_distinct <= n_permutations else ""
    count = min(n_distinct, n_permutations)
    name = f"moderated Welch test, with step-down maxT on {drawn}{count:,} relabellings"
    log_pooled = np.log(pooled_p.clip(max=1))
    return Inference(np.maximum(log_p, log_pooled), np.maximum(p_fwer, max_t), name)


def _relabellings(labels: NDArray[np.bool_], count: int, seed: int) -> NDArray[np.bool_]:
    """The true labels, then `count` random ones, or every other one once if there are no more."""
    n_samples, n_chosen = len(labels), int(labels.sum())
    if math.comb(n_samples, n_chosen) > count:
        others = np.asarray(random_relabellings(jax.random.key(seed), count, jnp.asarray(labels)))
    else:
        chosen = np.array(list(itertools.combinations(range(n_samples), n_chosen)))
        others = np.zeros((len(chosen), n_samples), bool)
        np.put_along_axis(others, chosen, True, axis=1)
        # Shuffled, because only the first ones are pooled.
        others = np.random.default_rng(seed).permutation(others[(others != labels).any(1)])
    return np.vstack([labels, others])
