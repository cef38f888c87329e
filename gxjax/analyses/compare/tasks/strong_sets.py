"""A small linear classifier, and an estimate of its error."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from numpy.typing import NDArray

from gxjax.analyses.compare.task import Analysed, Found, Kernel, Replicate, Scores, Task, Truth
from gxjax.analyses.strong_sets.classes import error_rates
from gxjax.errors import InputError
from gxjax.methods.strong_sets.refitting import appraise, refit
from gxjax.methods.strong_sets.search import LARGEST_SIZE
from gxjax.numerics.xla import wide_jit
from gxjax.options.compare import SpreadOptions
from gxjax.simulate.strong_sets import optimal_error, true_errors

_ESTIMATES = {"bias": "error", "loo_bias": "loo_error", "cv_bias": "cv_error"}


def _score(found: Found, truth: Truth) -> Scores:
    found = {name: np.where(np.isinf(part), np.nan, part) for name, part in found.items()}
    scores: Scores = {"bias_to_optimal": found.get("error", np.nan) - optimal_error(truth.settings)}
    if "weights" not in found or "intercept" not in found:
        return scores
    members, weights = np.array(truth.each), found["weights"]
    true = true_errors(weights, found["intercept"], members, truth.settings)
    scores |= {name: found[each] - true for name, each in _ESTIMATES.items() if each in found}
    scores |= {"true_error": true, "absolute_miss": np.abs(scores.get("bias", np.nan))}
    if members.shape != weights.shape:
        scores["sensitivity"] = (np.take_along_axis(weights, members, 1) != 0).mean(1)
    return scores


def _unanswered(found: Found, _: Truth) -> NDArray[np.float64]:
    """A classifier needs all its numbers. Without one, any estimate of the error is an answer."""
    whole = {name: np.isfinite(part.reshape(len(part), -1)).all(1) for name, part in found.items()}
    classifier = [whole[name] for name in ("weights", "intercept") if name in whole]
    return 1.0 - (np.all(classifier, axis=0) if classifier else np.any([*whole.values()], axis=0))


def _read(analysed: Analysed) -> dict[str, Any]:
    """The best set of the largest size. Its classifier is turned to predict a tumour."""
    tables, genes = analysed.tables, analysed.study.matrix.genes.index
    place = int(np.argmax(tables["sets"]["size"].to_numpy()))
    best, classifier = tables["sets"].iloc[place], tables["classifiers"].iloc[place]
    weights, intercept = np.zeros(len(genes)), classifier["intercept"]
    for i in range(1, best["size"] + 1):
        weights[genes.get_loc(best[f"gene_{i}"])] = classifier[f"weight_{i}"]
    if best["target"] != "tumour":
        weights, intercept = -weights, 1 - intercept
    return {
        "weights": weights,
        "intercept": intercept,
        "error": best["error"],
        "loo_error": best["loo_error"],
        "cv_error": tables["validation"]["cv_error"].iloc[-1],
    }


def _whole_set(studies: Replicate, options: SpreadOptions) -> Found:
    labels, how = studies.labels[0], (options.as_published, options.leave_one_out)
    if studies.values.shape[1] > LARGEST_SIZE or len(labels) < 4:
        raise InputError(
            f"spread_error takes all of a study's genes as its set, so it needs n-genes of "
            f'{LARGEST_SIZE} at most, and 4 samples. To search among more, use = "strong-sets".'
        )
    fit, left_out = jax.device_get(_fitted(studies.values, labels, options.sigma, *how))
    found = {"weights": fit.weights, "intercept": fit.intercept, "error": fit.error}
    if options.leave_one_out:
        found["loo_error"] = error_rates(left_out, labels, options.as_published)[0]
    return found


@wide_jit("as_published", "leave_one_out")
def _fitted(
    values: Float[Array, "studies genes samples"],
    labels: Int[Array, " samples"],
    sigma: Float[Array, ""],
    as_published: bool,
    leave_one_out: bool,
) -> tuple[Any, Array | None]:
    labels = labels.astype(values.dtype)

    def one(x: Array) -> tuple[Any, Array | None]:
        if not leave_one_out:
            return refit(x, labels, jnp.ones(len(labels), bool), sigma, as_published), None
        found = appraise(x, labels, sigma[None], as_published)
        return found.classifier, found.left_out

    return jax.vmap(one)(values)


TASK = Task(
    outputs={"error": 0, "weights": 1, "intercept": 0, "loo_error": 0, "cv_error": 0},
    metrics=("bias_to_optimal", *_ESTIMATES, "absolute_miss", "true_error", "sensitivity"),
    score=_score,
    unanswered=_unanswered,
    read=_read,
    kernels={"spread_error": Kernel(_whole_set, SpreadOptions)},
    unscored={"permutations": 0},
)
