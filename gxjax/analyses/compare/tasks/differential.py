"""Which genes differ between two groups."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int
from scipy import special

from gxjax.analyses.compare.task import (
    Analysed,
    Found,
    Kernel,
    Replicate,
    Scores,
    Task,
    Truth,
    missing_share,
)
from gxjax.analyses.differential.normalisation import MOST_PASSES
from gxjax.analyses.differential.pvalues import benjamini_hochberg, holm, stepwise_bonferroni
from gxjax.errors import InputError
from gxjax.methods.differential.factors import (
    Factors,
    no_factors,
    summarise_factors,
    update_factors,
)
from gxjax.methods.differential.maxt import max_t
from gxjax.methods.differential.regression import robust_z
from gxjax.numerics.xla import wide_jit
from gxjax.options.compare import MaxTOptions
from gxjax.options.declaration import Options
from gxjax.simulate.scores import call_rates, ranking_of


def _score(found: Found, truth: Truth) -> Scores:
    """A missing p-value makes no call, ranks last, and is not one of the tests to adjust for."""
    changed, scores = np.array(truth.each) != 0, {}
    given = {name: values.astype(float) for name, values in found.items()}
    for name, values in given.items():
        if found[name].dtype == bool:
            raise InputError(f"{name!r} must be p-values, not true or false. A call is 0.")
        if (values < 0).any() or (values > 1).any():
            least, most = np.nanmin(values), np.nanmax(values)
            raise InputError(f"{name!r} must lie from 0 to 1, not {least:g} to {most:g}.")
    if "p" in given:
        for name, adjust in (("p_fwer", holm), ("q", benjamini_hochberg)):
            if name not in given:
                given[name] = given["p"].copy()
                for p in given[name]:
                    p[~np.isnan(p)] = adjust(p[~np.isnan(p)])
        rankings = map(ranking_of, -given["p"], changed)
        scores["average_precision"] = [ranking["average_precision"] for ranking in rankings]
    if "p_fwer" in given:
        scores["power_fwer"], false_share = call_rates(given["p_fwer"] <= truth.level, changed)
        scores["fwer"] = false_share > 0
    if "q" in given:
        scores["power"], scores["fdr"] = call_rates(given["q"] <= truth.level, changed)
    return scores


def _read(analysed: Analysed) -> Found:
    genes = analysed.genes
    return {name: genes[name].to_numpy() for name in TASK.outputs}


def _factors(y: Float[Array, "genes samples"]) -> Factors:
    """As the command fits them: until they settle, and with no work for gaps, as there are none."""
    weights = 1 / y.var(1)
    origin = jnp.average(y.mean(1), weights=weights)

    def refined(factors: Factors) -> Factors:
        sums = summarise_factors(y, weights, factors, origin, has_gaps=False)
        return update_factors(sums, factors, origin)

    start = no_factors(y.shape[1], y.dtype)
    return lax.while_loop(lambda now: ~now.converged & (now.steps < MOST_PASSES), refined, start)


def _published(studies: Replicate, options: Options) -> Found:
    z, converged = jax.device_get(_z(studies.values, studies.labels[0]))
    p = 2 * special.ndtr(-np.abs(z))
    p_fwer = np.array([stepwise_bonferroni(each) for each in p])
    return {"p": p, "p_fwer": p_fwer, "converged": converged}


@wide_jit()
def _z(
    values: Float[Array, "studies genes samples"], labels: Int[Array, " samples"]
) -> tuple[Array, Array]:
    design = jnp.column_stack([jnp.ones_like(labels), labels])

    def one(y: Array) -> tuple[Array, Array]:
        factors = _factors(y)
        return robust_z(factors.correct(y), design).z[:, 1], factors.converged

    return jax.vmap(one)(values)


def _permuted(studies: Replicate, options: MaxTOptions) -> Found:
    return jax.device_get(_max_t(studies, options.permutations))


@wide_jit("n_permutations")
def _max_t(studies: Replicate, n_permutations: int) -> dict[str, Array]:
    def one(y: Array, labels: Array, seed: Array) -> dict[str, Array]:
        factors = _factors(y)
        test = max_t(factors.correct(y), labels, jax.random.key(seed), n_permutations)
        return {"p_fwer": test.p_fwer, "converged": factors.converged}

    return jax.vmap(one)(*studies)


TASK = Task(
    outputs={"p": 1, "p_fwer": 1, "q": 1},
    metrics=("power", "fdr", "power_fwer", "fwer", "average_precision"),
    score=_score,
    unanswered=lambda found, _: missing_share(found.values()),
    read=_read,
    kernels={
        "robust_z": Kernel(_published, Options),
        "max_t": Kernel(
            _permuted,
            MaxTOptions,
            lambda genes, samples, options: (genes + options.permutations) * samples + 2**18,
        ),
    },
)
