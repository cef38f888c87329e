"""The listed sets' classifiers, their errors by class, left out and at other spreads."""

import functools
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, Float
from numpy.typing import NDArray

from gxjax.analyses.strong_sets.classes import Target, error_rates
from gxjax.engine import Engine
from gxjax.methods.strong_sets.refitting import Appraisal, appraise
from gxjax.options.strong_sets import StrongSetsOptions

SIGMAS = tuple(tenths / 10 for tenths in range(11))


def padded(sets: Any, width: int) -> NDArray[np.intp]:
    """Each set's genes, and then −1."""
    return np.array([(*genes, *[-1] * (width - len(genes))) for genes in sets], np.intp)


def values_of(values: NDArray[np.float64], members: NDArray[np.intp]) -> NDArray[np.float64]:
    """The gene −1 is all zeros, which leaves a classifier as it is."""
    return np.where(members[..., None] >= 0, values[members], 0)


def appraised(
    sets: pd.DataFrame,
    values: NDArray[np.float64],
    target: Target,
    options: StrongSetsOptions,
    engine: Engine,
) -> pd.DataFrame:
    """The sets with more columns. Weights are for `values`, which are not standardised."""
    genes = values_of(values, padded(sets["members"], options.size))
    kernel = functools.partial(_appraise_each, as_published=options.as_published)
    blocks = engine.blocks(genes, work_per_row=(16 + options.size) * genes[0].nbytes, most_rows=256)
    sigmas = np.array([options.sigma, *SIGMAS])
    found = engine.map(kernel, blocks, target.labels, sigmas, label="Leaving samples out")

    def rates(prefix: str, errors: Any) -> dict[str, Any]:
        names = (f"{prefix}{part}error" for part in ("", "target_", "rest_"))
        return dict(
            zip(names, error_rates(errors, target.labels, options.as_published), strict=True)
        )

    columns = rates("", found.classifier.sample_errors) | rates("loo_", found.left_out)
    del columns["error"]
    for i, weights in enumerate(found.classifier.weights.T, start=1):
        columns[f"weight_{i}"] = np.where(sets["size"] >= i, weights, np.nan)
    error_at = list(found.error_at[:, 1:])
    return sets.assign(**columns, intercept=found.classifier.intercept, error_at=error_at)


@functools.partial(jax.jit, static_argnames="as_published")
def _appraise_each(
    genes: Float[Array, "sets d samples"], labels: Array, sigmas: Array, as_published: bool
) -> Appraisal:
    return jax.vmap(lambda x: appraise(x, labels, sigmas, as_published))(genes)
