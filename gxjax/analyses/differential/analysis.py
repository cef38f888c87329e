"""The `differential` workflow."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.analyses.differential.details import sample_groups, shuffled_z, top_genes
from gxjax.analyses.differential.fitting import Fit, fit_model, model_blocks
from gxjax.analyses.differential.normalisation import FEWEST_GENES, FactorFitter
from gxjax.analyses.differential.parametric import Inference, asymptotic_test, moderated_test
from gxjax.analyses.differential.published import comparison_columns
from gxjax.analyses.differential.robust import robust_test
from gxjax.analyses.differential.table import ranked_genes, result_columns
from gxjax.analyses.differential.units import independent_units
from gxjax.analyses.differential.voom import fit_trend
from gxjax.analyses.study import Study, examine, prepare_study
from gxjax.analyses.workflow import Findings, analysis
from gxjax.data.design import Design
from gxjax.data.matrix import Matrix
from gxjax.data.values import Selected, Transformed
from gxjax.engine import Blocks, Engine
from gxjax.errors import InputError, some
from gxjax.facts.common import ScaleStep
from gxjax.methods.differential.factors import Factors, no_factors
from gxjax.methods.differential.model import LinearModel
from gxjax.options.differential import DifferentialOptions


@analysis("differential", outputs=("genes", "samples"))
def differential(matrix: Matrix, options: DifferentialOptions, engine: Engine) -> Findings:
    design, study, left_out = _without_blank_samples(matrix, options, engine)
    status = study.status.copy()
    rows, blocks, model, fit = _testable_genes(study, design, engine)
    status[study.usable] = "too_few_values"
    status[rows] = np.array(["ok", "zero_variance"], object)[(fit.variance == 0).astype(int)]

    facts = study.facts.at(rows)
    if study.libraries is not None and study.step == ScaleStep.LOG_CPM:
        model = replace(model, trend=fit_trend(fit, facts.mean, study.libraries.sizes))
    factors, normalised = _normalise(FactorFitter(engine, blocks, facts, model), study, options)
    unchanged = factors is model.factors and model.trend is None
    model = replace(model, factors=factors)
    fit = fit if unchanged else fit_model(engine, blocks, model)
    # Groups with no spread of their own can leave a sandwich error of 0 beside others that vary.
    status[rows[np.isinf(fit.z).any(1)]] = "zero_variance"
    inference = _infer(engine, blocks, model, design, fit, study.survey.least, options)

    columns = result_columns(fit, inference, design.effects)
    columns |= {"mean": facts.mean, "n": pd.array(len(design.matrix) - facts.n_missing, "Int64")}
    if options.as_published and design.is_two_groups:
        columns |= comparison_columns(engine, blocks.arrays[0], factors, design.groups == 1)
    genes = ranked_genes(columns, rows, study.names, status)
    headline = (
        f"Of {len(rows):,} genes tested, {(genes['p_fwer'] <= 0.05).sum():,} differ at a "
        f"family-wise error of 5%, and {(genes['q'] <= 0.05).sum():,} at an FDR of 5%."
    )
    joint = "Effects, tested jointly" if len(design.effects) > 1 else "Effect"
    notes = [
        f"{joint}: {'; '.join(design.effects)}.",
        f"Inference: {inference.name}{', on voom weights' if model.trend else ''}.",
        *study.matrix.notes[len(matrix.notes) :],
        *design.notes,
        *["A group of one is taken to vary as the others do."] * design.has_group_of_one,
        *left_out,
        f"Normalisation of each sample: {normalised}.",
        *replace(study, status=np.where(status == "zero_variance", "ok", status)).notes,
    ]
    tables = {"genes": genes.reset_index(drop=True), "samples": _samples(study, factors)}
    if options.no_report:
        return Findings(tables, [headline], notes)
    groups = sample_groups(study, design, options.test)
    details = top_genes(study, genes, factors, groups) | {
        "groups": groups,
        "shuffled_z": shuffled_z(engine, blocks, model, design, fit, options.seed),
    }
    return Findings(tables, [headline], notes, details=details)


def _without_blank_samples(
    matrix: Matrix, options: DifferentialOptions, engine: Engine
) -> tuple[Design, Study, list[str]]:
    """A sample that is empty, or the same in all of many genes, measured nothing."""
    design, study = _prepared(matrix, options, engine)
    merged = study.matrix.shape != matrix.shape
    raw = examine(Transformed(matrix.values), engine)[0] if merged else study.raw
    flat, counts = raw.sample_least == raw.sample_most, raw.sample_counts
    blank = (counts == 0) | (flat & (counts >= FEWEST_GENES))
    if not blank.any():
        return design, study, []
    note = f"Samples left out, being empty or constant: {some(matrix.samples.index[blank])}."
    if blank.all():
        raise InputError(f"No sample of {matrix.name} has two different values.")
    try:
        return *_prepared(matrix.select(samples=~blank), options, engine), [note]
    except InputError as error:
        raise InputError(f"{note} {error}") from None


def _prepared(matrix: Matrix, options: DifferentialOptions, engine: Engine) -> tuple[Design, Study]:
    matrix, design = independent_units(matrix, options, engine)
    if design.has_group_of_one and _inference(options) == "asymptotic":
        alone = matrix.samples.index[np.bincount(design.groups)[design.groups] == 1]
        raise InputError(
            f"Sample {some(alone)} is the only one of its group, whose variance the asymptotic "
            "test needs. Choose another --inference, or leave it out with --keep."
        )
    return design, prepare_study(
        matrix,
        engine,
        take_logs=not options.as_published,
        gaps_allowed=True,
        smallest_group=design.smallest_group,
        tmm=options.normalise != "none",
    )


def _testable_genes(
    study: Study, design: Design, engine: Engine
) -> tuple[NDArray[np.intp], Blocks, LinearModel, Fit]:
    """The rows with enough values, their blocks, and their fit without factors or a trend."""
    rows, (n_samples, n_terms) = np.flatnonzero(study.usable), design.matrix.shape
    while len(rows):
        has_gaps = bool(study.facts.n_missing[rows].any())
        values = Selected(study.values, rows, np.arange(n_samples))
        weighted = has_gaps or study.step == ScaleStep.LOG_CPM
        blocks = model_blocks(engine, values, n_terms, weighted=weighted)
        factors = no_factors(n_samples, values.dtype)
        model = LinearModel(
            jnp.asarray(design.matrix), factors, None, len(design.effects), has_gaps
        )
        fit = fit_model(engine, blocks, model)
        if fit.testable.all():
            return rows, blocks, model, fit
        rows = rows[fit.testable]
    raise InputError(f"No gene of {study.matrix.name} has enough values for this design.")


def _normalise(
    fitter: FactorFitter, study: Study, options: DifferentialOptions
) -> tuple[Factors, str]:
    none, counts = fitter.model.factors, study.libraries is not None
    # Zeros follow no offset, and most values of single cells are zeros.
    if options.normalise == "none" or study.step == ScaleStep.LOG_AT_DEPTH:
        return none, "library size" if counts else "none"
    if options.as_published:
        return fitter.published(), "an offset and a scale"
    too_few = len(fitter.facts.mean) < FEWEST_GENES
    if counts and (too_few or options.inference == "moderated"):
        return none, "library size and TMM"
    if too_few:
        return none, f"none, with under {FEWEST_GENES} genes"
    # The scales average 1, so a wild one from a few values would change every gene's effect.
    factors = fitter.safe(may_scale=not counts and study.raw.sample_counts.min() >= FEWEST_GENES)
    if counts:
        return factors, "library size, TMM and an offset"
    return factors, "an offset and a scale" if np.ptp(np.asarray(factors.scale)) else "an offset"


def _inference(options: DifferentialOptions) -> str:
    return options.inference or ("asymptotic" if options.as_published else "robust")


def _infer(
    engine: Engine,
    blocks: Blocks,
    model: LinearModel,
    design: Design,
    fit: Fit,
    floor: float,
    options: DifferentialOptions,
) -> Inference:
    match _inference(options):
        case "asymptotic":
            return asymptotic_test(engine, blocks, model, fit)
        case "moderated":
            return moderated_test(fit, fit.prior())
        case _:
            return robust_test(
                engine, blocks, model, design, fit, floor, options.permutations, options.seed
            )


def _samples(study: Study, factors: Factors) -> pd.DataFrame:
    columns = {
        "sample": study.matrix.samples.index,
        "offset": factors.offset,
        "scale": factors.scale,
    }
    if (libraries := study.libraries) is not None:
        columns |= {"library_size": libraries.reads, "tmm_factor": libraries.factors}
    return pd.DataFrame(columns)
