"""From a matrix to each gene's profile of change, by the route that suits its values."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.analyses.classify.layout import Layout, lay_out
from gxjax.analyses.study import Study, distinct_names, examine, prepare_study, scale_of
from gxjax.data.columns import numbers_of
from gxjax.data.matrix import Matrix
from gxjax.data.reading import read_matrix
from gxjax.data.values import Transformed, Values
from gxjax.engine import Engine
from gxjax.errors import InputError, some
from gxjax.facts.common import ScaleStep
from gxjax.options.classify import ClassifyOptions
from gxjax.options.common import InputOptions
from gxjax.preparation import intensities
from gxjax.preparation.profiles import Replicates, holds_log_ratios, log_ratios, symmetric_fold
from gxjax.preparation.scale import LOG_BASES, Block

_DIM_SHARE, _MOST_DIM_GENES = 0.1, 5000


@dataclass(frozen=True)
class Changes:
    """`order` lists the usable rows, from the one that changes most.

    `estimate` turns the same rows of each of `sources` into log ratios. Profiles are their
    symmetric folds if `fold_base` is set, and otherwise the log ratios themselves.
    """

    study: Study
    layout: Layout
    statistic: NDArray[np.float64]
    sources: tuple[Values, ...]
    estimate: Callable[..., Block]
    fold_base: float | None
    description: str

    @functools.cached_property
    def order(self) -> NDArray[np.intp]:
        rows = self.study.in_name_order(self.study.usable)
        return rows[np.argsort(-self.statistic[rows], kind="stable")]

    @functools.cached_property
    def rank(self) -> NDArray[np.intp]:
        """Each row's place in `order`, from 0. Unusable rows share the place after the last."""
        rank = np.full(len(self.statistic), len(self.order))
        rank[self.order] = np.arange(len(self.order))
        return rank

    def log_ratios(self, rows: NDArray[np.intp], engine: Engine) -> Block:
        first, *others = (engine.gather(source, rows) for source in self.sources)
        blocks = engine.host_blocks(first).beside(*others)
        return engine.map(self.estimate, blocks, label="Estimating ratios")

    def profiles(self, ratios: Block) -> Block:
        return ratios if self.fold_base is None else symmetric_fold(ratios, self.fold_base)


def measure_changes(matrix: Matrix, options: ClassifyOptions, engine: Engine) -> Changes:
    layout = lay_out(matrix.samples, options)
    if layout.control is not None and matrix.scale in (None, "linear"):
        study = prepare_study(matrix, engine, take_logs=False, gaps_allowed=True)
        # The noise model would take a zero that means "not detected" for a reading.
        undetected = (
            study.raw.least == 0 and scale_of(matrix, engine).step == ScaleStep.LOG_OF_NONZERO
        )
        if study.scale == "linear" and not undetected:
            return _from_intensities(study, layout, layout.control, options, engine)
    if options.noise is not None or options.background_sd is not None:
        raise InputError(
            "--noise and --background-sd describe intensities: they need --scale linear, "
            "and --treatment or --relative-to-first."
        )
    study = prepare_study(matrix, engine, take_logs=True, gaps_allowed=True)
    return _from_logs(study, layout, options.as_published, engine)


def _from_logs(study: Study, layout: Layout, as_published: bool, engine: Engine) -> Changes:
    usable = study.facts.at(np.flatnonzero(study.usable))
    relative = study.scale == "ratio" or (
        study.libraries is None and holds_log_ratios(study.survey, usable)
    )
    from_gene_mean = layout.control is None and not relative
    estimate = functools.partial(
        log_ratios, treated=layout.treated, control=layout.control, from_gene_mean=from_gene_mean
    )
    statistic = engine.map(
        lambda block: np.square(estimate(block)).sum(1),
        engine.host_blocks(study.values),
        label="Ranking genes",
    )
    folded = study.scale == "ratio" or (as_published and study.step != ScaleStep.NOT_LOGGED)
    baseline = layout.baseline or ("each gene's mean" if from_gene_mean else "")
    how = f"changes from {baseline}" if baseline else "the log ratios"
    how += ", as symmetric folds" if folded else ""
    fold_base = LOG_BASES.get(study.scale, 2) if folded else None
    return Changes(study, layout, statistic, (study.values,), estimate, fold_base, how)


def _from_intensities(
    study: Study, layout: Layout, control: Replicates, options: ClassifyOptions, engine: Engine
) -> Changes:
    if options.noise is not None:
        sources = study.values, _supplied_sds(study, options, engine)
        variances, noise = (lambda _, sds: np.square(sds)), "the supplied noise"
    else:
        sources, background = (study.values,), _background(study, options, engine)
        variances = functools.partial(intensities.noise_variances, options.noise_cv, background)
        origin = "a" if options.background_sd else "an estimated"
        span = f"{background.min():.3g} to {background.max():.3g}"
        noise = f"noise of {options.noise_cv:.0%} and {origin} background SD of {span}"

    def arms(*blocks: Block) -> list[intensities.Readings]:
        variance = variances(*blocks)
        return [intensities.averaged(blocks[0], variance, arm) for arm in (layout.treated, control)]

    def estimate(*blocks: Block) -> Block:
        return np.log2(intensities.median_ratio(*arms(*blocks)))

    statistic = engine.map(
        lambda *blocks: intensities.chi_squared(*arms(*blocks)),
        engine.host_blocks(study.values).beside(*sources[1:]),
        label="Ranking genes",
    )
    how = f"ratios to {layout.baseline}, given {noise}, as symmetric folds"
    return Changes(study, layout, statistic, sources, estimate, 2, how)


def _background(study: Study, options: ClassifyOptions, engine: Engine) -> NDArray[np.float64]:
    if options.background_sd is not None:
        sds = numbers_of(study.matrix.samples, options.background_sd)
        if (sds <= 0).any():
            samples = some(study.matrix.samples.index[sds <= 0])
            raise InputError(f"Column {options.background_sd!r} must be above 0 for {samples}.")
        return sds
    means = study.facts.mean[study.usable]
    brightest = np.quantile(means, min(_DIM_SHARE, _MOST_DIM_GENES / len(means)))
    dim = np.flatnonzero(study.usable & (study.facts.mean <= brightest))
    return intensities.background_sds(engine.gather(study.values, dim)[:], options.noise_cv)


def _supplied_sds(study: Study, options: ClassifyOptions, engine: Engine) -> Values:
    """In the order of the study's genes and samples."""
    noise = read_matrix(
        options.noise, InputOptions(transpose=options.transpose, missing=options.missing)
    )

    def places(axis: str, wanted: Any, present: Any) -> NDArray[np.intp]:
        found = pd.Index(present).get_indexer(wanted)
        if (found < 0).any():
            raise InputError(
                f"--noise has no {axis} {some(wanted[found < 0])}. It needs an SD for each value."
            )
        return found

    rows = places("gene", study.names, distinct_names(noise.genes.index))
    columns = places("sample", study.matrix.samples.index, noise.samples.index)
    sds = Transformed(noise.values)
    if (least := examine(sds, engine)[0].least) <= 0:
        raise InputError(f"--noise holds {least:g}. SDs must be above 0, or missing for a gap.")
    return Transformed(engine.gather(sds, rows), lambda block: block[:, columns])
