"""The `differential` workflow."""

import numpy as np
import pandas as pd

from gxjax.analyses.differential.fitting import Fit, Fitter
from gxjax.analyses.differential.pvalues import (
    benjamini_hochberg,
    holm,
    log_p_f,
    log_p_normal,
    stepwise_bonferroni,
)
from gxjax.analyses.differential.robust import Inference, robust_inference
from gxjax.analyses.study import prepare_study
from gxjax.analyses.workflow import Findings, analysis
from gxjax.data.design import Design, build_design
from gxjax.data.matrix import Matrix
from gxjax.data.values import Selected
from gxjax.engine import Engine
from gxjax.errors import InputError
from gxjax.options.differential import DifferentialOptions


@analysis("differential", outputs=("genes", "samples"))
def differential(matrix: Matrix, options: DifferentialOptions, engine: Engine) -> Findings:
    design = build_design(matrix.samples, options.design, options.test, options.reference)
    method = options.inference or ("asymptotic" if options.as_published else "robust")
    _check_supported(design, method, options.test)
    study = prepare_study(matrix, engine, take_logs=not options.as_published, gaps_allowed=False)
    rows = np.flatnonzero(study.usable)
    values = Selected(study.values, rows, np.arange(matrix.shape[1]))
    fitter = Fitter(engine, values, study.facts.at(rows), design)
    if options.as_published:
        factors, fitted = fitter.published_factors(), "an offset and a scale"
    else:
        factors, fitted = fitter.safe_factors()
    fit = fitter.fit(factors)
    if method == "robust":
        inference = robust_inference(fitter, factors, fit, options.permutations, options.seed)
    else:
        inference = _parametric_inference(method, fitter, fit)

    p = np.exp(inference.log_p)
    columns = {
        "effect": fit.effect,
        "se": fit.se,
        "z": fit.z,
        "p": p,
        "neg_log10_p": np.abs(inference.log_p) / np.log(10),
        "p_fwer": inference.p_fwer,
        "q": benjamini_hochberg(p),
    }
    genes = pd.DataFrame(columns, index=rows).reindex(range(matrix.shape[0]))
    genes.insert(0, "gene", study.names)
    genes["status"] = study.status
    genes.loc[rows[fitter.fit(fitter.no_factors).variance == 0], "status"] = "zero_variance"
    ranking = pd.DataFrame(
        {"p": -genes["neg_log10_p"], "z": -genes["z"].abs(), "gene": study.names}
    )
    genes = genes.loc[ranking.round(9).sort_values(["p", "z", "gene"]).index]
    samples = pd.DataFrame(
        {"sample": matrix.samples.index, "offset": factors.offset, "scale": factors.scale}
    )

    levels = design.levels
    effect = f"{levels[1]} minus {levels[0]}" if levels else f"for one unit of {options.test}"
    headline = (
        f"Of {len(rows):,} genes tested, {(genes['p_fwer'] <= 0.05).sum():,} differ at a "
        f"family-wise error of 5%, and {(genes['q'] <= 0.05).sum():,} at an FDR of 5%."
    )
    notes = [
        f"Effect: {effect}. Inference: {inference.name}.",
        *design.notes,
        f"Normalisation of each sample: {fitted}.",
        *study.notes,
    ]
    return Findings({"genes": genes, "samples": samples}, [headline], notes)


def _check_supported(design: Design, method: str, test: str) -> None:
    if design.tested.sum() > 1:
        raise InputError(
            f"{test!r} has {design.tested.sum()} coefficients, and one can be tested at a time. "
            f"Choose two groups with --keep {test}=A --keep {test}=B."
        )
    if method == "robust" and not design.is_two_groups:
        raise InputError(
            "The robust inference compares two groups with no other terms. "
            "For this design, add --inference moderated."
        )


def _parametric_inference(method: str, fitter: Fitter, fit: Fit) -> Inference:
    if method == "asymptotic":
        log_p = log_p_normal(fit.z)
        name = "asymptotic Z, which calls too many genes in small groups"
        return Inference(log_p, stepwise_bonferroni(np.exp(log_p)), name)
    t, df = fitter.moderated_t(fit)
    log_p = log_p_f(t**2, 1, df)
    return Inference(log_p, holm(np.exp(log_p)), "moderated t with Holm")
