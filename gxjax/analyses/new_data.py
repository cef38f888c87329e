"""Preparing new data in the way that a saved result's study was prepared."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gxjax.analyses.libraries import sizes_against
from gxjax.analyses.study import LOG_CPM, distinct_names, examine
from gxjax.data.matrix import Matrix
from gxjax.data.values import Transformed
from gxjax.engine import Engine
from gxjax.errors import InputError, some
from gxjax.preparation.counts import FEWEST_EXPRESSING, Vector, expressed, log_cpm
from gxjax.preparation.scale import LOG_BASES, STEPS, Block, check_scale, evident_scale
from gxjax.preparation.survey import Survey

_ENOUGH_TO_JUDGE = 200


def prepared_like(
    model: dict[str, pd.DataFrame], matrix: Matrix, engine: Engine, *, same_samples: bool = False
) -> Matrix:
    """New samples, or new genes of the `same_samples`, from a `Study.recipe` in `model`.

    Gene ids become distinct, as a study's `names` are.
    """
    study: Any = model["preparation"].iloc[0]
    names = pd.Index(distinct_names(matrix.genes.index), dtype="str", name="gene")
    matrix = replace(matrix, genes=matrix.genes.set_axis(names))
    found, _ = examine(Transformed(matrix.values), engine)
    _check_comparable(study, matrix, found)
    step: Callable[[Block], Block]
    if study.step == LOG_CPM and same_samples:
        step = functools.partial(_expressed_only, *_known_sizes(model["library_sizes"], matrix))
        matrix = matrix.with_note("Genes with too few reads for the study count as all_missing.")
    elif study.step == LOG_CPM:
        reference = model["count_reference"].set_index("gene").loc[:, "count"]
        sizes = sizes_against(reference, study.reference_factor, matrix, engine)
        step = functools.partial(log_cpm, sizes=sizes)
    else:
        step = STEPS[study.step]
        with np.errstate(all="ignore"):
            unloggable = found.n_values and not np.isfinite(step(np.array(found.least)))
        if unloggable:
            step = functools.partial(_floored, step, study.least)
            matrix = matrix.with_note(f"Values with no logarithm were raised to {study.least:g}.")
    return replace(matrix, values=Transformed(matrix.values, step))


def _expressed_only(sizes: Vector, totals: Vector, counts: Block) -> Block:
    """The log-CPM of a gene with no reads is only the profile of the library sizes."""
    kept = expressed(counts, totals, min(FEWEST_EXPRESSING, len(sizes)))
    return np.where(kept[:, None], log_cpm(counts, sizes), np.nan)


def _floored(step: Callable[[Block], Block], least: float, block: Block) -> Block:
    return step(np.where(block <= 0, least, block))


def _check_comparable(study: Any, matrix: Matrix, found: Survey) -> None:
    remedy = f"The result was fitted on {study.scale} values, and needs the same."
    if matrix.scale is not None:
        if matrix.scale != study.scale:
            raise InputError(f"The scale of {matrix.name} is {matrix.scale}. {remedy}")
    elif found.n_values >= _ENOUGH_TO_JUDGE:
        seen = evident_scale(found)
        if (seen in LOG_BASES) != (study.evident_scale in LOG_BASES):
            raise InputError(
                f"The values of {matrix.name} look like --scale {seen}. {remedy} "
                f"If they are, add --scale {study.scale}."
            )
    check_scale(study.scale, found)


def _known_sizes(libraries: pd.DataFrame, matrix: Matrix) -> tuple[Vector, Vector]:
    """The effective sizes, and the totals over all genes."""
    known = libraries.set_index("sample").reindex(matrix.samples.index)
    sizes, totals = known.loc[:, ["size", "total"]].to_numpy(float).T
    if np.isnan(sizes).any():
        raise InputError(f"The result has no sample {some(known.index[np.isnan(sizes)])}.")
    return sizes, totals
