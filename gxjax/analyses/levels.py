"""Levelling each sample on reference genes, alike in a study and in samples that come later."""

import functools
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from gxjax.analyses.study import Study, examine
from gxjax.data.scratch import Transposed
from gxjax.data.values import Selected, Transformed, Values
from gxjax.engine import Engine
from gxjax.errors import InputError, some
from gxjax.preparation.genes import CONSTANT, REFERENCE
from gxjax.preparation.levels import FEWEST_FOR_MEDIANS, row_medians
from gxjax.preparation.scale import LOGARITHMS, Block, Scaling

Rows = NDArray[np.intp]
_LARGEST_PANEL = 1000  # genes
_BEYOND_CHANCE = 0.001


def levelled(
    study: Study, engine: Engine, *, named: Rows | None = None, classes: pd.Series | None = None
) -> Study:
    """The study with each sample's level taken out, or as it is if it cannot or need not be.

    A sample's level is its median log ratio to the study's average, as DESeq's size factor is, so
    it can be had from any large share of the genes. `named` rows replace the default reference
    genes, which are all that never touch the floor. Library sizes have levelled counts already.
    A targeted panel is left as it is if its level tells the samples' `classes` apart.
    """
    counts = study.libraries is not None
    if named is None and counts:
        return study
    source, scaling = (study.values, LOGARITHMS) if counts else (study.matrix.values, study.scaling)
    logs = engine.host_blocks(Transformed(source, scaling.exact_logs))
    least, means = engine.map(_least_and_mean, logs, label="Finding reference genes")
    # Zero, or any least value that genes share, follows no sample's level.
    lowest = least == np.nanmin(least)
    at_floor = lowest & (lowest.sum() > 1) | np.isinf(least)
    rows = np.flatnonzero(study.usable & ~at_floor) if named is None else np.sort(named)
    if named is None and len(rows) < FEWEST_FOR_MEDIANS:
        return study
    typical = means[rows]
    offsets = sample_levels(source, rows, typical, scaling, engine)
    if named is not None and np.isnan(offsets).any():
        lacking = some(study.matrix.samples.index[np.isnan(offsets)])
        raise InputError(f"Sample {lacking} lacks most of the --reference-genes. Leave it out.")
    offsets = np.nan_to_num(offsets)
    if at_floor.any() and not counts and not scaling.depends_on_units:
        # Left where they fall, a floor's values would trace the levels and pass for expression.
        scaling = replace(scaling, floor=study.survey.least - np.quantile(offsets, 0.05))
    values = Transformed(source, functools.partial(scaling.to_logs, levels=offsets))
    survey, facts = examine(values, engine)
    if classes is not None and study.usable.sum() < _LARGEST_PANEL:
        sds = np.sqrt(facts.sum_of_squares / (len(offsets) - facts.n_missing).clip(1))
        if _differ_by_class(offsets, classes, float(np.median(sds[rows])) / 2):
            return study
    status = np.where(study.usable & (facts.sum_of_squares == 0), CONSTANT, study.status)
    if named is not None:
        status[named] = REFERENCE
    reference = pd.Series(typical, study.names[rows])
    study = replace(study, scaling=replace(study.scaling, floor=scaling.floor), reference=reference)
    return replace(study, values=values, survey=survey, facts=facts, status=status)


def sample_levels(
    values: Values, rows: Rows, typical: NDArray[np.float64], scaling: Scaling, engine: Engine
) -> NDArray[np.float64]:
    """Each sample's median departure from the `typical` logs of some rows; NaN if it has few."""
    fewest = min(FEWEST_FOR_MEDIANS, len(rows) / 2)

    def levels_of(logs: Block) -> NDArray[np.float64]:
        levels, n_values = row_medians(logs - typical), np.count_nonzero(~np.isnan(logs), axis=1)
        return np.where(np.isfinite(levels) & (n_values >= fewest), levels, np.nan)

    logs = Transformed(Selected(values, rows, np.arange(values.shape[1])), scaling.exact_logs)
    blocks = engine.host_blocks(Transposed(logs))
    return engine.map(levels_of, blocks, label="Levelling")


def _differ_by_class(levels: NDArray[np.float64], classes: pd.Series, least: float) -> bool:
    """By more than `least`, and by more than chance in an analysis of variance."""
    means = pd.Series(levels).groupby(classes.to_numpy()).transform("mean").to_numpy()
    between, within = classes.nunique() - 1, len(levels) - classes.nunique()
    critical = special.fdtri(between, within, 1 - _BEYOND_CHANCE)
    beyond_chance = means.var() * within > critical * between * (levels - means).var()
    return bool(np.ptp(means) > least and beyond_chance)


def _least_and_mean(logs: Block) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    finite = np.isfinite(logs)
    return np.fmin.reduce(logs, axis=1), np.where(finite, logs, 0).sum(1) / finite.sum(1).clip(1)
