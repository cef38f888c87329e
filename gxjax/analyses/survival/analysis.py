"""The `survival` workflow."""

import numpy as np
import pandas as pd

from gxjax.analyses.clinical import read_variables
from gxjax.analyses.study import prepare_study
from gxjax.analyses.survival.outcomes import read_outcomes
from gxjax.analyses.survival.patients import by_patient
from gxjax.analyses.survival.scores import score_samples
from gxjax.analyses.survival.signature import read_signature
from gxjax.analyses.workflow import Findings, analysis, heat_details
from gxjax.data.matrix import Matrix
from gxjax.engine import Engine
from gxjax.errors import InputError
from gxjax.options.survival import SurvivalOptions

_OUTPUTS = ("tests", "curves", "groups", "hazards", "scores", "members", "counts")


@analysis("survival", outputs=_OUTPUTS)
def survival(matrix: Matrix, options: SurvivalOptions, engine: Engine) -> Findings:
    # statsmodels takes longer to import than most analyses take to run.
    from gxjax.analyses.survival import comparisons, curves, hazards

    matrix = by_patient(matrix, options, engine)
    outcomes, notes = read_outcomes(matrix.samples, options)
    covariates, typed = hazards.read_covariates(
        matrix.samples.loc[outcomes.index], options.covariates
    )
    clinical = read_variables(matrix.samples, options.clinical)
    strata = read_variables(matrix.samples, (options.strata,))[0] if options.strata else None
    if strata and (strata.codes.loc[outcomes.index] < 0).all():
        raise InputError(f"--strata {strata.name!r} is empty for every sample with an outcome.")
    signature = read_signature(matrix, options)
    study = prepare_study(matrix, engine, take_logs=not options.as_published, gaps_allowed=True)
    scores = score_samples(study, signature, options.as_published, engine)
    high = scores.samples.dropna() > 0
    patients = _patients(outcomes, high)

    by_group = curves.by_group(patients)
    groups = [{"group": g} | curves.describe_curve(c, options.at) for g, c in by_group.items()]
    tests = [comparisons.log_rank("log_rank", patients)]
    tests += comparisons.log_rank_by_strata(patients, strata) if strata else []
    terms, n_modelled = hazards.cox(patients, covariates, strata)
    z = terms["z"].iloc[0]
    tests.append(comparisons.row_of_test("cox", z, comparisons.normal_log_p(z), n_modelled))
    fishers = [comparisons.fisher(high, variable, options.seed) for variable in clinical]

    group = high.map({True: "high", False: "low"})
    tables = {
        "tests": pd.DataFrame(tests + [test for test, _ in fishers]),
        "curves": pd.concat(by_group, names=["group"]).reset_index(0),
        "groups": pd.DataFrame(groups),
        "hazards": terms,
        "scores": scores.samples.to_frame("score").assign(group=group).reset_index(),
        "members": scores.genes,
    } | ({"counts": pd.concat([counts for _, counts in fishers])} if fishers else {})
    notes += [f"Covariates: {typed}."] if typed else []
    if variables := [*([strata] if strata else []), *clinical]:
        notes.append(f"Classes: {', '.join(variable.facts.description for variable in variables)}.")
    if n_left_out := matrix.shape[1] - len(patients):
        notes.append(f"{n_left_out:,} samples lack a time, an event or a score, and have no curve.")
    notes += [*scores.notes, *study.notes, *matrix.notes]
    ranked = tables["scores"].dropna().sort_values("score", kind="stable")
    details = heat_details(
        scores.shown.to_numpy(), scores.shown.index.to_frame(name="gene"), ranked
    )
    details |= {"strata": curves.by_stratum(patients, strata)} if strata else {}
    return Findings(tables, _headlines(tables, options, len(patients)), notes, details=details)


def _patients(outcomes: pd.DataFrame, high: pd.Series) -> pd.DataFrame:
    """In name order, so that the file's order changes no digit."""
    patients = outcomes.join(high.rename("high"), how="inner").sort_index()
    if len(set(patients["high"])) < 2:
        raise InputError(
            f"The {len(patients):,} samples with an outcome and a score all fall on one side of 0, "
            "so there is nothing to compare. Choose the samples with --keep."
        )
    if not any(patients["event"]):
        raise InputError(f"None of the {len(patients):,} samples has an event. Check --event.")
    return patients


def _p_text(neg_log10_p: float) -> str:
    if np.isnan(neg_log10_p):
        return "is undefined"
    return f"= {10**-neg_log10_p:.2g}" if neg_log10_p < 300 else f"< 1e-{int(neg_log10_p)}"


def _headlines(tables: dict[str, pd.DataFrame], options: SurvivalOptions, n: int) -> list[str]:
    high, low = (group for _, group in tables["groups"].iterrows())
    tests, term = tables["tests"].set_index("test"), tables["hazards"].iloc[0]
    p = tests["neg_log10_p"].map(_p_text)
    lines = [
        f"High scores: {high['events']:,} events in {high['samples']:,} samples. Low: "
        f"{low['events']:,} in {low['samples']:,}. Log-rank p {p['log_rank']}."
    ]
    if options.strata:
        lines.append(f"Within {options.strata}, p {p['log_rank_stratified']}.")
    if options.at is not None:
        shares = (
            "unknown" if np.isnan(side["survival"]) else f"{side['survival']:.1%}"
            for side in (high, low)
        )
        lines.append("Survival at {:g}: {} if high, {} if low.".format(options.at, *shares))
    if np.isnan(term["hazard_ratio"]):
        lines.append("Cox's model gives no finite hazard ratio, as when a group has no event.")
    else:
        adjusted = [*options.covariates, *([options.strata] if options.strata else [])]
        how = f", adjusted for {', '.join(adjusted)}" if adjusted else ""
        how += f" in {n_used:,} samples" if (n_used := tests.loc["cox", "samples"]) < n else ""
        lines.append(
            f"Hazard ratio, high over low{how}: {term['hazard_ratio']:.3g} "
            f"(95% interval {term['lower']:.3g} to {term['upper']:.3g})."
        )
    for name in dict.fromkeys(options.clinical):
        lines.append(f"Against {name}, Fisher's p {p[f'fisher ({name})']}.")
    return lines
