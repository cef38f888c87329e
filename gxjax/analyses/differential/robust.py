"""The default inference: a moderated test, whose p-values resampling may raise but not lower."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from gxjax.analyses.differential.fitting import Fit
from gxjax.analyses.differential.moderation import Prior
from gxjax.analyses.differential.parametric import Inference, moderated_test, welch_test
from gxjax.analyses.differential.pvalues import Vector
from gxjax.analyses.differential.resamples import Codes, Resamples, shuffles, sign_flips
from gxjax.data.design import Design
from gxjax.data.values import Values
from gxjax.engine import Blocks, Engine
from gxjax.methods.differential.any_design import ModeratedF
from gxjax.methods.differential.maxt import Statistic, relabellings_at_once, step_down
from gxjax.methods.differential.model import LinearModel
from gxjax.methods.differential.pooled import null_histogram, pooled_counts
from gxjax.methods.differential.two_groups import ModeratedWelch

_FEWEST_RESAMPLES, _MOST_POOLED = 200, 1024
_MOST_PRIOR_DF = 100.0


class _Scheme(NamedTuple):
    name: str
    resamples: Resamples
    rows: Float[np.ndarray, "choices tested"] | None


_null_residuals = jax.jit(lambda y, model: model.null_residuals(y))
_scatter = jax.jit(ModeratedWelch.scatter_of)


@jax.jit
def _observe(rows: Float[Array, "genes samples"], codes: Array, statistic: Statistic) -> Array:
    return statistic(rows, statistic.prepare(codes[None], rows.dtype))[:, 0]


def robust_test(
    engine: Engine,
    blocks: Blocks,
    model: LinearModel,
    design: Design,
    fit: Fit,
    n_permutations: int,
    seed: int,
) -> Inference:
    prior = fit.prior()
    prior = Prior(np.float64(min(prior.df, _MOST_PRIOR_DF)), np.float64(prior.variance))
    if design.two_groups is None:
        found = moderated_test(fit, prior)
    else:
        found = welch_test(engine, blocks, model, fit, prior, design.two_groups)

    n_samples, n_terms = design.matrix.shape
    engine = engine.holding(8 * n_samples**2 + n_permutations * (6 * n_samples + 8))
    basis = np.linalg.qr(design.matrix)[0]
    nuisance, axes = np.hsplit(basis, [n_terms - model.n_tested])
    schemes = list(_schemes(design, axes, n_permutations, seed))
    enough = [scheme for scheme in schemes if scheme.resamples.distinct >= _FEWEST_RESAMPLES]
    if not enough:
        few = schemes[0].resamples.distinct
        return found._replace(name=f"{found.name}; {few} relabellings are too few to permute")

    residuals = engine.derive(_null_residuals, blocks, model, label="Removing other effects")
    unordered = engine.blocks(residuals, work_per_row=16 * n_samples, most_rows=blocks.size)
    log_p, p_fwer = found.log_p, found.p_fwer
    for scheme in enough:
        if scheme.rows is None:
            scatter = engine.fold(_scatter, jnp.add, unordered, *prior, label="Pooling variances")
            statistic = ModeratedWelch(*map(jnp.asarray, prior), scatter)
        else:
            statistic = ModeratedF(*map(jnp.asarray, (scheme.rows, nuisance, *prior)))
        codes = scheme.resamples.codes
        score = np.asarray(engine.map(_observe, unordered, codes[0], statistic, label="Testing"))
        pooled, max_t = _resampled_p(engine, residuals, score, codes, statistic, model.n_tested)
        log_p, p_fwer = np.maximum(log_p, np.log(pooled)), np.maximum(p_fwer, max_t)
    used = " and ".join(_described(scheme) for scheme in enough)
    name = f"{found.name}, and step-down maxT on {used}"
    return found._replace(name=name, log_p=log_p, p_fwer=p_fwer)


def _schemes(
    design: Design, axes: Float[np.ndarray, "samples tested"], count: int, seed: int
) -> Iterator[_Scheme]:
    """Shuffling allows for skewed errors, and changing signs for unequal variances."""
    if design.two_groups is not None:
        yield _Scheme("relabellings", shuffles(design.two_groups, design.strata, count, seed), None)
        return
    _, first, codes = np.unique(axes.round(10), axis=0, return_index=True, return_inverse=True)
    yield _Scheme(
        "shuffles", shuffles(codes + 1, design.strata, count, seed), axes[np.r_[0, first]]
    )
    yield _Scheme("sign changes", sign_flips(len(axes), count, seed), np.vstack([axes, -axes]))


def _resampled_p(
    engine: Engine, rows: Values, score: Vector, codes: Codes, statistic: Statistic, n_tested: int
) -> tuple[Vector, Vector]:
    """Each gene's p among the scores of all genes, and its family-wise p."""
    order = np.argsort(score)
    at_once = min(len(codes), relabellings_at_once())
    ordered = engine.holding(32 * at_once * n_tested * rows.shape[1]).blocks(
        engine.gather(rows, order),
        work_per_row=40 * at_once,
        most_rows=max(2**27 // len(codes), 256) * (64 if engine.on_gpu else 1),
        reused=True,
    )
    start, max_t = np.zeros(len(codes)), np.empty(len(score))
    beside = ordered.beside(score[order])
    _, counts = engine.scan(step_down, start, beside, codes, statistic, label="Permuting")
    max_t[order] = np.maximum.accumulate(counts[::-1])[::-1] / len(codes)

    codes = codes[:_MOST_POOLED]
    histogram = engine.fold(null_histogram, jnp.add, ordered, codes, statistic, label="Pooling")
    pooled = np.asarray(pooled_counts(histogram, score)) / (len(score) * len(codes))
    return pooled.clip(max=1), max_t


def _described(scheme: _Scheme) -> str:
    codes, distinct = scheme.resamples
    count = f"all {distinct:,}" if distinct == len(codes) else f"{len(codes) - 1:,}"
    return f"{count} {scheme.name}"
