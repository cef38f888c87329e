"""The `survival` workflow: a signature's link to clinical outcome."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gxjax.analyses.centring import fit_centring
from gxjax.analyses.clinical import ClinicalVariable, read_variables
from gxjax.analyses.study import Study, prepare_study
from gxjax.analyses.survival.outcomes import by_patient, read_covariates, read_outcomes
from gxjax.analyses.survival.signature import Signature, read_signature
from gxjax.analyses.workflow import HEAT_MAP_GENES, Outputs, analysis, heat_details
from gxjax.data.matching import among
from gxjax.data.matrix import Matrix
from gxjax.data.values import Picked, Selected, Transformed
from gxjax.engine import Engine
from gxjax.errors import InputError, some
from gxjax.facts.common import StudyFacts
from gxjax.facts.survival import SurvivalFacts
from gxjax.methods.survival.cox import cox
from gxjax.methods.survival.groups import fisher_test, kaplan_meier, log_rank
from gxjax.methods.survival.signature import LARGEST_SHARE, find_signs, score_samples
from gxjax.numerics.status import Status
from gxjax.options.survival import SurvivalOptions
from gxjax.preparation.survey import OK

_OUTPUTS = ("tests", "curves", "groups", "hazards", "scores", "members", "counts")
_GROUPS = {"high": True, "low": False}

Row = dict[str, Any]


@analysis("survival", outputs=_OUTPUTS)
def survival(matrix: Matrix, options: SurvivalOptions, engine: Engine) -> Outputs:
    matrix, subjects = by_patient(matrix, options, engine)
    outcomes, outcome_facts = read_outcomes(matrix.samples, options)
    terms, covariates = read_covariates(matrix.samples.loc[outcomes.index], options.covariates)
    clinical = read_variables(matrix.samples, options.clinical)
    strata = read_variables(matrix.samples, (options.strata,))[0] if options.strata else None
    outcomes["stratum"] = strata.codes if strata else 0
    if (outcomes["stratum"] < 0).all():
        raise InputError(f"--strata {options.strata!r} is empty for every sample with an outcome.")
    signature = read_signature(matrix, options)
    published = options.as_published
    study = prepare_study(matrix, engine, take_logs=not published, gaps_allowed=True)
    orient = not (signature.given or published)
    scores = _score(study, signature, engine, clipped_ratios=published, orient=orient)

    patients = _Patients.of(outcomes, scores.high, engine)
    curves, groups = patients.curves(True, options.at)
    overall, z = patients.log_rank("log_rank", True, stratified=False)
    tests, details = [overall], {}
    if strata:
        codes = patients.table["stratum"].to_numpy()
        tests.append(patients.log_rank("log_rank_stratified", codes >= 0)[0])
        within = {level: codes == code for code, level in enumerate(strata.levels)}
        tests += [
            patients.log_rank(f"log_rank ({strata.name}={k})", v)[0] for k, v in within.items()
        ]
        parts = [patients.curves(v)[0].assign(stratum=k) for k, v in within.items() if v.any()]
        details["strata"] = pd.concat(parts)
    hazards, cox_test = patients.cox(terms)
    fishers = [_fisher(scores.high, variable, options.seed) for variable in clinical]

    group = scores.high.map({is_high: name for name, is_high in _GROUPS.items()})
    tables = {
        "tests": pd.DataFrame([*tests, cox_test, *(test for test, _ in fishers)]),
        "curves": curves,
        "groups": groups,
        "hazards": hazards,
        "scores": scores.samples.to_frame("score").assign(group=group).reset_index(),
        "members": scores.members,
    } | ({"counts": pd.concat([counts for _, counts in fishers])} if fishers else {})
    facts = SurvivalFacts(
        study=scores.study,
        subjects=subjects.facts if subjects else None,
        variables=tuple(dict.fromkeys(v.facts for v in (strata, *clinical) if v)),
        remarks=(*signature.remarks, *matrix.notes),
        sooner_if_high=bool(z > 0),
        outcome=outcome_facts,
        strata=options.strata,
        covariates=covariates,
        weights=signature.source,
        unused_columns=signature.unused_columns,
    )
    ranked = tables["scores"].dropna().sort_values("score", kind="stable")
    shown = scores.shown.to_numpy(), scores.shown.index.to_frame(name="gene")
    return Outputs(tables, facts, details=heat_details(*shown, ranked) | details)


@dataclass(frozen=True)
class _SampleScores:
    """Each sample's score, whether it is `high` for those that have one, and the genes' table.

    `shown` has the values of the genes that follow the score best.
    """

    samples: pd.Series
    high: pd.Series
    members: pd.DataFrame
    shown: pd.DataFrame
    study: StudyFacts


def _score(
    study: Study, signature: Signature, engine: Engine, *, clipped_ratios: bool, orient: bool
) -> _SampleScores:
    ids, names, listed = study.matrix.genes.index, pd.Index(study.names), signature.weights
    weight = listed.reindex(names).to_numpy()
    weight = np.where(np.isnan(weight), listed.reindex(ids), weight)
    named, status = ~np.isnan(weight), study.measured_status
    rows = np.flatnonzero(named & (status == OK))
    if len(rows) == 0:
        why = some(sorted(set(status[named]))) or "none has a weight"
        raise InputError(f"No gene of the signature can be used: {why}.")
    small = len(rows) <= LARGEST_SHARE * study.usable.sum()
    centring = fit_centring(study, engine, clipped_ratios=clipped_ratios, wanted=small)
    values = Selected(study.values, rows, np.arange(study.matrix.shape[1]))
    values = Transformed(values, centring.about_gene_medians)
    blocks = engine.host_blocks(values)
    if orient:
        weight[rows] = find_signs(engine, blocks, np.argsort(study.names[rows], kind="stable"))
    score, high, correlation = score_samples(engine, blocks, weight[rows])

    genes = pd.DataFrame({"gene": names, "weight": weight, "correlation": np.nan, "status": status})
    genes.loc[rows, "correlation"] = correlation
    absent = listed.loc[~among(listed.index, ids.append(names))]
    lacking = pd.DataFrame({"gene": absent.index, "weight": absent.array, "status": "absent"})
    best = np.argsort(-correlation * np.sign(weight[rows]), kind="stable")[:HEAT_MAP_GENES]
    best = best[np.argsort(weight[rows[best]] < 0, kind="stable")]
    samples = study.matrix.samples.index
    return _SampleScores(
        samples=pd.Series(score.round(12), samples),  # so that a sample at the median shows 0
        high=pd.Series(high, samples).loc[~np.isnan(score)],
        members=pd.concat([genes.loc[named], lacking]) if len(absent) else genes.loc[named],
        shown=pd.DataFrame(Picked(values, best)[:], names[rows[best]]),
        study=replace(study.record, centring=centring.facts),
    )


@dataclass(frozen=True)
class _Patients:
    """The samples with an outcome and a score. Each method runs on those that are `chosen`."""

    table: pd.DataFrame
    engine: Engine

    @classmethod
    def of(cls, outcomes: pd.DataFrame, high: pd.Series, engine: Engine) -> "_Patients":
        """Put them in name order, so that the file's order changes no digit."""
        table = outcomes.join(high.rename("high"), how="inner").sort_index()
        if len(set(table["high"])) < 2:
            raise InputError(
                f"The {len(table):,} samples with an outcome and a score all fall on one side of "
                "0, so there is nothing to compare. Choose the samples with --keep."
            )
        if not any(table["event"]):
            raise InputError(f"None of the {len(table):,} samples has an event. Check --event.")
        return cls(table, engine)

    def curves(self, chosen: Any, at: float | None = None) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Tabulate each group's curve from time 0, and what is read from it."""
        curves, groups = [], []
        for name, is_high in _GROUPS.items():
            if not (members := chosen & (self.table["high"].to_numpy() == is_high)).any():
                continue
            curve = self._run(kaplan_meier, members)
            columns = ["time", "at_risk", "survival", "lower", "upper", "events", "censored"]
            rows = np.column_stack([getattr(curve, column) for column in columns])
            rows = np.vstack([[0, members.sum(), 1, 1, 1, 0, 0], rows[~np.isnan(curve.time)]])
            table = pd.DataFrame(rows, columns=pd.Index(columns)).drop_duplicates(
                "time", keep="last"
            )
            table = table.astype(dict.fromkeys(["at_risk", "events", "censored"], int))
            table.insert(0, "group", name)
            curves.append(table)
            about = {"samples": members.sum(), "events": table["events"].sum()}
            about["median"] = float(curve.median)
            if at is not None:
                about |= {"at": at} | dict(zip(columns[2:5], curve.at(at), strict=True))
            groups.append({"group": name} | about)
        return pd.concat(curves), pd.DataFrame(groups)

    def log_rank(self, name: str, chosen: Any, *, stratified: bool = True) -> tuple[Row, float]:
        """Give a row of the table of tests, and the signed statistic."""
        strata = self.table["stratum"].to_numpy() * stratified
        chosen = np.broadcast_to(chosen, strata.shape)
        test = self._run(log_rank, chosen, self.table["high"].to_numpy(), strata)
        return _test_row(name, test.statistic, test.log_p, chosen.sum()), float(test.z)

    def cox(self, covariates: pd.DataFrame) -> tuple[pd.DataFrame, Row]:
        """Tabulate each term's hazard ratio, the group's first, and give the group's test."""
        index, strata = self.table.index, self.table["stratum"].to_numpy()
        terms = pd.concat([self.table["high"], covariates.reindex(index)], axis=1)
        chosen = index.isin(covariates.index) & (strata >= 0)
        fit = self._run(cox, chosen, terms.to_numpy(float), strata)
        confounded = np.isin(fit.status, [Status.CONSTANT, Status.COLLINEAR]).any()
        if len(covariates.columns) and (confounded or not chosen.any()):
            raise InputError(
                f"Cox's model cannot tell apart the effects of {some(terms.columns, 8)} in "
                f"{chosen.sum():,} samples: some are confounded, with each other or with --strata. "
                "Remove a covariate."
            )
        table = {name: getattr(fit, name) for name in ("hazard_ratio", "lower", "upper", "z")}
        test = _test_row("cox", fit.z[0], fit.log_p[0], chosen.sum())
        return pd.DataFrame({"term": terms.columns} | table | _p_columns(fit.log_p)), test

    def _run(self, method: Callable[..., Any], chosen: Any, *more: Any) -> Any:
        """Call a pure function. The other patients have a weight of 0, as the padding has."""
        outcomes = self.table["time"].to_numpy(float), self.table["event"].to_numpy(bool)
        columns = *outcomes, *more, chosen.astype(float)
        return self.engine.together(lambda _, padded: (None, method(*padded)), columns)[1]


def _fisher(high: pd.Series, variable: ClinicalVariable, seed: int) -> tuple[Row, pd.DataFrame]:
    """Give Fisher's test of the groups against a variable, and its table of counts."""
    codes, n_classes = variable.codes.loc[high.index].to_numpy(), len(variable.levels)
    counts = np.array(
        [np.bincount(codes[s & (codes >= 0)], None, n_classes) for s in (~high, high)]
    )
    table = {"variable": variable.name, "class": variable.levels}
    row = _test_row(f"fisher ({variable.name})", *fisher_test(counts, seed), counts.sum())
    return row, pd.DataFrame(table | {"high": counts[1], "low": counts[0]})


def _test_row(name: str, statistic: Any, log_p: Any, n_samples: int) -> Row:
    figures = {"statistic": float(statistic), **_p_columns(float(log_p)), "samples": n_samples}
    return {"test": name} | figures


def _p_columns(log_p: Any) -> Row:
    """Write a p-value beside its logarithm, which stays finite where the p-value underflows."""
    return {"p": np.exp(log_p), "neg_log10_p": np.abs(log_p) / np.log(10)}
