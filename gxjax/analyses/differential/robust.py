"""The default inference: a moderated test, whose p-values resampling may raise but not lower."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from gxjax.analyses.differential.cautious import capped, cautious_test
from gxjax.analyses.differential.fitting import Fit
from gxjax.analyses.differential.parametric import Inference
from gxjax.analyses.differential.rearrangements import Resamples, shuffles, sign_flips
from gxjax.analyses.differential.resampled import resampled_p
from gxjax.data.design import Design
from gxjax.engine import Blocks, Engine
from gxjax.methods.differential.any_design import ModeratedF
from gxjax.methods.differential.maxt import relabellings_at_once
from gxjax.methods.differential.model import LinearModel
from gxjax.methods.differential.two_groups import ModeratedWelch
from gxjax.numerics.precision import einsum

_FEWEST_RESAMPLES, _FEWEST_BY_SUBJECT, _SHUFFLES_FOR_TIES = 200, 32, 31
# With more samples the prior hardly counts, and is not worth a samples × samples matrix.
_MOST_SCATTERED = 512


class _Scheme(NamedTuple):
    name: str
    resamples: Resamples
    rows: Float[np.ndarray, "choices tested"] | None
    fewest: int = _FEWEST_RESAMPLES


_null_residuals = jax.jit(lambda y, model: model.null_residuals(y))
_scatter = jax.jit(ModeratedWelch.scatter_of)


def robust_test(
    engine: Engine,
    blocks: Blocks,
    model: LinearModel,
    design: Design,
    fit: Fit,
    floor: float,
    n_permutations: int,
    seed: int,
) -> Inference:
    found, prior = cautious_test(engine, blocks, model, design, fit, floor), capped(fit.prior())
    n_samples, n_terms = design.matrix.shape
    at_once = min(n_permutations, relabellings_at_once()) * model.n_tested
    scattered = design.is_two_groups and n_samples <= _MOST_SCATTERED
    held = (
        8 * n_samples * scattered
        + 24 * at_once
        + (3 if design.is_two_groups else 6) * n_permutations
    )
    engine = engine.holding(n_samples * held)
    basis = np.linalg.qr(design.matrix)[0]
    nuisance, axes = np.hsplit(basis, [n_terms - model.n_tested])
    tied = _always_tied(engine, blocks, design.strata, nuisance, axes)
    found = found._replace(
        log_p=np.where(tied, 0, found.log_p), p_fwer=np.where(tied, 1, found.p_fwer)
    )
    schemes = list(_schemes(design, axes, n_permutations, seed))
    enough = [scheme for scheme in schemes if scheme.resamples.distinct >= scheme.fewest]
    if not enough:
        few = schemes[0].resamples.distinct
        return found._replace(name=f"{found.name}; {few} relabellings are too few to permute")

    residuals = engine.derive(_null_residuals, blocks, model, label="Removing other effects")
    rows = engine.blocks(residuals, work_per_row=16 * n_samples, most_rows=blocks.size)
    log_p, p_fwer = found.log_p, found.p_fwer
    for scheme in enough:
        if scheme.rows is None:
            scatter = (
                engine.fold(_scatter, jnp.add, rows, *prior, label="Pooling") if scattered else None
            )
            statistic = ModeratedWelch(jnp.asarray(prior.df), jnp.asarray(prior.variance), scatter)
        else:
            statistic = ModeratedF(*map(jnp.asarray, (scheme.rows, nuisance, *prior)))
        pooled, max_t = resampled_p(engine, rows, scheme.resamples.codes, statistic, np.exp(log_p))
        log_p, p_fwer = np.maximum(log_p, pooled), np.maximum(p_fwer, max_t)
    used = " and ".join(_described(scheme) for scheme in enough)
    name = f"{found.name}, and step-down maxT on {used}"
    # With a handful of genes, the pooled null is coarser than maxT's.
    return found._replace(name=name, log_p=log_p, p_fwer=np.maximum(p_fwer, np.exp(log_p)))


def _always_tied(
    engine: Engine,
    blocks: Blocks,
    strata: Int[np.ndarray, " samples"],
    nuisance: Float[np.ndarray, "samples others"],
    axes: Float[np.ndarray, "samples tested"],
) -> Bool[np.ndarray, " genes"]:
    """The genes whose effect, as measured, is the same size under every shuffle that is tried.

    A pooled or a parametric p-value would not be 1 for them, as their own permutation p is.
    """
    shuffled = axes[shuffles(np.arange(len(axes)), strata, _SHUFFLES_FOR_TIES, 0).codes]
    shuffled -= nuisance @ (nuisance.T @ shuffled)
    # Where the design leaves nothing to exchange, every gene would tie.
    if np.allclose(np.square(axes.T @ shuffled).sum((1, 2)), axes.shape[1]):
        return np.zeros(blocks.n_rows, bool)
    directions = np.resize(shuffled, (_SHUFFLES_FOR_TIES + 1, *axes.shape)).transpose(1, 2, 0)
    return np.asarray(engine.map(_ties_throughout, blocks, directions, label="Testing"))


@jax.jit
def _ties_throughout(
    y: Float[Array, "genes samples"], directions: Float[Array, "samples tested B"]
) -> Bool[Array, " genes"]:
    explained = (einsum("gs,stb->gtb", y - y[:, :1], directions) ** 2).sum(1)
    return (abs(explained - explained[:, :1]) <= 1e-9 * explained[:, :1]).all(1)


def _schemes(
    design: Design, axes: Float[np.ndarray, "samples tested"], count: int, seed: int
) -> Iterator[_Scheme]:
    """Shuffling allows for skewed errors, and changing signs for unequal variances."""
    if design.is_two_groups:
        yield _Scheme("relabellings", shuffles(design.groups, design.strata, count, seed), None)
        return
    _, first, codes = np.unique(axes.round(10), axis=0, return_index=True, return_inverse=True)
    yield _Scheme(
        "shuffles", shuffles(codes + 1, design.strata, count, seed), axes[np.r_[0, first]]
    )
    if design.has_group_of_one:  # its residual is its effect, which no change of sign removes
        return
    units, fewest = np.arange(len(axes)), _FEWEST_RESAMPLES
    if design.subjects is not None:
        # A joint test would take all of a subject's differences to vary alike, so a few will do.
        needed = _FEWEST_BY_SUBJECT if axes.shape[1] > 1 else fewest
        if 2 ** int(design.subjects.max()) >= needed:
            units, fewest = design.subjects, needed
    yield _Scheme("sign changes", sign_flips(units, count, seed), np.vstack([axes, -axes]), fewest)


def _described(scheme: _Scheme) -> str:
    codes, distinct = scheme.resamples
    count = f"all {distinct:,}" if distinct == len(codes) else f"{len(codes) - 1:,}"
    return f"{count} {scheme.name}"
