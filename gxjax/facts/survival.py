"""The facts of `survival`, and its summary."""

import math
from dataclasses import dataclass
from typing import Literal

from gxjax.errors import some
from gxjax.facts.common import Facts, Tables
from gxjax.options.survival import EQUAL

Weighing = Literal["values", "signs", "logarithms"]


@dataclass(frozen=True, kw_only=True)
class OutcomeFacts:
    """How the labels of the event's `column` were read, and the samples with negative times."""

    column: str
    happened: tuple[str, ...]
    censored: tuple[str, ...]
    unknown: tuple[str, ...] = ()
    negative_times: tuple[str, ...] = ()

    @property
    def notes(self) -> list[str]:
        events = f"Events are {self.column} = {some(self.happened, 10)}; censored are "
        events += some(self.censored, 10) or "none"
        events += f"; unknown, and so left out, are {some(self.unknown, 10)}" * bool(self.unknown)
        negative = f"Negative times were taken as missing: {some(self.negative_times)}."
        return [f"{events}.", *[negative] * bool(self.negative_times)]


@dataclass(frozen=True, kw_only=True)
class CovariateFacts:
    """A covariate, taken as classes against a `baseline`, or as a number if it has none."""

    name: str
    baseline: str | None = None

    @property
    def description(self) -> str:
        kind = "a number" if self.baseline is None else f"classes against {self.baseline!r}"
        return f"{self.name} as {kind}"


@dataclass(frozen=True, kw_only=True)
class WeightFacts:
    """What was `taken` as weights from which `column`, which is None if it has no heading.

    `signs_from` is a second column that gave their signs. The genes `lacking` had no weight.
    """

    column: str | None
    taken: Weighing = "values"
    signs_from: str | None = None
    lacking: tuple[str, ...] = ()

    @property
    def description(self) -> str:
        what = {"values": "", "signs": "the signs in ", "logarithms": "the logarithms of "}
        column = "the second column" if self.column is None else f"column {self.column!r}"
        signs = "" if self.signs_from is None else f", with the signs of {self.signs_from!r}"
        return what[self.taken] + column + signs


@dataclass(frozen=True, kw_only=True)
class SurvivalFacts(Facts):
    """How outcomes and the signature were read. Without `weights`, any signs were found.

    `sooner_if_high` is the direction of the log-rank test. `unused_columns` are the signature's
    columns of numbers, when none was taken as weights.
    """

    sooner_if_high: bool
    outcome: OutcomeFacts | None = None
    strata: str | None = None
    covariates: tuple[CovariateFacts, ...] = ()
    weights: WeightFacts | None = None
    unused_columns: tuple[str, ...] = ()

    def findings(self, tables: Tables) -> list[str]:
        high, low = tables["groups"].to_dict("records")
        tests = tables["tests"]
        p = dict(zip(tests["test"], map(_p_text, tests["neg_log10_p"]), strict=True))
        lines = [
            f"High scores: {high['events']:,} events in {high['samples']:,} samples. Low: "
            f"{low['events']:,} in {low['samples']:,}. Log-rank p {p['log_rank']}."
        ]
        if self.strata:
            lines.append(f"Within {self.strata}, p {p['log_rank_stratified']}.")
        if "at" in high:
            shares = (side["survival"] for side in (high, low))
            shown = ("unknown" if math.isnan(share) else f"{share:.1%}" for share in shares)
            lines.append("Survival at {:g}: {} if high, {} if low.".format(high["at"], *shown))
        lines.append(self._hazard_ratio(tables))
        clinical = tables["counts"]["variable"].unique() if "counts" in tables else ()
        return lines + [f"Against {name}, Fisher's p {p[f'fisher ({name})']}." for name in clinical]

    def method_notes(self, tables: Tables) -> list[str]:
        notes = self.outcome.notes if self.outcome else []
        if self.covariates:
            notes.append(f"Covariates: {', '.join(c.description for c in self.covariates)}.")
        if n_left_out := len(tables["scores"]) - sum(tables["groups"]["samples"]):
            notes.append(
                f"{n_left_out:,} samples lack a time, an event or a score, and have no curve."
            )
        return notes + self._score_notes(tables)

    def _hazard_ratio(self, tables: Tables) -> str:
        term, n_samples = tables["hazards"].iloc[0], tables["tests"].set_index("test")["samples"]
        if math.isnan(term["hazard_ratio"]):
            return "Cox's model gives no finite hazard ratio, as when a group has no event."
        adjusted = [
            *(covariate.name for covariate in self.covariates),
            *filter(None, [self.strata]),
        ]
        how = f", adjusted for {', '.join(adjusted)}" if adjusted else ""
        if n_samples.loc["cox"] < n_samples.loc["log_rank"]:
            how += f" in {n_samples.loc['cox']:,} samples"
        return (
            f"Hazard ratio, high over low{how}: {term['hazard_ratio']:.3g} "
            f"(95% interval {term['lower']:.3g} to {term['upper']:.3g})."
        )

    def _score_notes(self, tables: Tables) -> list[str]:
        members = tables["members"]
        used, absent = (members.loc[members["status"] == kind] for kind in ("ok", "absent"))
        mean = "mean" if len({abs(weight) for weight in used["weight"]}) == 1 else "weighted mean"
        notes = [
            f"The score is the {mean} of {len(used):,} of the signature's {len(members):,} genes."
        ]
        if self.weights:
            notes.append(f"Weights: {self.weights.description}.")
        if self.weights and self.weights.lacking:
            notes.append(f"Genes left out, having no weight: {some(self.weights.lacking)}.")
        if unused := some(self.unused_columns):
            notes.append(f"Columns not taken as weights, unless --weights names one: {unused}.")
        if (falling := sorted(used.loc[used["weight"] < 0, "gene"])) and self.weights:
            notes.append(f"{len(falling):,} of them count negatively.")
        elif falling:
            notes.append(
                f"{len(falling):,} move against the rest, and count negatively: {some(falling)}. "
                f"The outcome played no part in that. For the plain mean, give --weights {EQUAL}."
            )
        if len(absent):
            notes.append(f"Not in the matrix: {some(absent['gene'])}.")
        if n_opposed := sum(used["correlation"] * used["weight"] < 0):
            notes.append(f"{n_opposed:,} of the genes run against their sign in the score.")
        return notes


def _p_text(neg_log10_p: float) -> str:
    if math.isnan(neg_log10_p):
        return "is undefined"
    return f"= {10**-neg_log10_p:.2g}" if neg_log10_p < 300 else f"< 1e-{int(neg_log10_p)}"
