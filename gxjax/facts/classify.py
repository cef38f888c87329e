"""The facts of `classify`, and its summary."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from gxjax.errors import some
from gxjax.facts.common import Facts, ScaleFacts, Tables, counted

_MOST_SHOWN = 12
_FEW_MARKERS = 10
_LEAST_P = 1e-300  # smaller ones round to 0

Baseline = Literal["none", "gene_mean", "first_time", "control"]


@dataclass(frozen=True, kw_only=True)
class NoiseFacts:
    """The noise of intensities: supplied SDs, or a model with its range of backgrounds."""

    source: Literal["supplied", "given_background", "estimated_background"]
    cv: float = 0.0
    background: tuple[float, float] = (0.0, 0.0)

    @property
    def description(self) -> str:
        if self.source == "supplied":
            return "the supplied noise"
        origin = "a" if self.source == "given_background" else "an estimated"
        least, most = self.background
        return f"noise of {self.cv:.0%} and {origin} background SD of {least:.3g} to {most:.3g}"


@dataclass(frozen=True, kw_only=True)
class ProfileFacts:
    """What profiles were made of. `baseline_names` are the controls' label, or the first times."""

    baseline: Baseline
    baseline_names: tuple[str, ...] = ()
    folded: bool = False
    noise: NoiseFacts | None = None
    n_points: int
    n_courses: int = 1
    most_replicates: int = 1

    @property
    def description(self) -> str:
        baseline = {
            "none": "",
            "gene_mean": "each gene's mean",
            "first_time": f"the first time point ({some(self.baseline_names)})",
            "control": f"{some(self.baseline_names)} at the same time",
        }[self.baseline]
        what = f"changes from {baseline}" if baseline else "the log ratios"
        if self.noise is not None:
            what = f"ratios to {baseline}, given {self.noise.description}"
        return what + ", as symmetric folds" * self.folded

    @property
    def points(self) -> str:
        courses = f" in {self.n_courses} courses" * (self.n_courses > 1)
        replicates = f", each the mean of up to {self.most_replicates} replicates"
        return f"{self.n_points:,} points{courses}{replicates * (self.most_replicates > 1)}"


@dataclass(frozen=True, kw_only=True)
class TuningFacts:
    """The class that was tuned, and the false-positive rate that it had to meet."""

    name: str
    target_fp: float


@dataclass(frozen=True, kw_only=True)
class ClassifyFacts(Facts):
    """The setting that was used, and what became of the `n_blanks` unlabelled genes kept.

    With no `neighbours`, every marker voted. `false_share` is that of all the finds together. In
    results of format version 1 a gap counted as no change, and no finds were ever withheld.
    """

    profiles: ProfileFacts
    most_variable: int
    p0: float
    neighbours: int | None
    weighted: bool
    n_shuffles: int
    every_order: bool
    n_background: int
    n_draws: int
    as_published: bool
    n_blanks: int = 0
    n_passed: int = 0
    n_gaps: int = 0
    false_share: float | None = None
    tuning: TuningFacts | None = None
    second: ProfileFacts | None = None
    second_scale: ScaleFacts | None = None
    gaps_as_no_change: bool = False

    def findings(self, tables: Tables) -> list[str]:
        classes = tables["classes"].loc[~tables["classes"]["control"]]
        classes = classes.sort_values("assigned", ascending=False, kind="stable")
        found = classes.loc[classes["assigned"] > 0].head(_MOST_SHOWN).to_dict("records")
        empty = classes.loc[classes["assigned"] == 0]
        empty = empty.sort_values("withheld", ascending=False, kind="stable")
        rest = len(empty) - _MOST_SHOWN
        return [
            self._headline(found, int(classes["assigned"].sum())),
            *map(_class_line, found),
            *map(_no_finds_line, empty.head(_MOST_SHOWN).to_dict("records")),
            *[f"Other classes with no finds: {rest:,}."] * (rest > 0),
            *self._tuning_lines(tables, empty["class"].tolist()),
            *_validation_lines(tables, classes["class"].tolist()),
        ]

    def method_notes(self, tables: Tables) -> list[str]:
        count, classes = f"{self.n_shuffles:,}", tables["classes"]
        shuffles = f"all {count} orders" if self.every_order else f"{count} shuffles"
        background = f", with {self.n_draws} draws of {self.n_background} other genes as background"
        gaps = f"; missing values among them: {self.n_gaps:,}" * bool(self.n_gaps)
        notes = [
            f"{self.n_passed:,} passed the correlation filter at P ≤ {self.p0:g} on {shuffles}, "
            f"where chance alone would pass {self.p0 * self.n_blanks:,.0f}.",
            f"Voters: {classes['voters'].sum():,} of the {classes['markers'].sum():,} "
            f"markers found{background * bool(self.n_background)}.",
            f"Profiles: {self.profiles.description}; {self.profiles.points}{gaps}.",
        ]
        if self.second is not None and self.second_scale is not None:
            notes.append(f"Second matrix: {self.second.description}. {self.second_scale.note}")
        return notes

    def _headline(self, found: list[dict[Any, Any]], total: int) -> str:
        blanks = f"of the {self.n_blanks:,} most variable unlabelled genes"
        if not found:
            return f"None {blanks} can be given a class."
        counts = ", ".join(f"{row['assigned']:,} like {row['class']}" for row in found)
        if rest := total - sum(row["assigned"] for row in found):
            counts += f" and {rest:,} like others"
        caution = ", by the paper's formula, which can be far too low" * self.as_published
        return (
            f"{total:,} {blanks} behave{'s' * (total == 1)} like markers: {counts}. "
            f"An estimated {self.false_share:.0%} of these finds are false{caution}."
        )

    def _tuning_lines(self, tables: Tables, empty: list[str]) -> list[str]:
        if self.tuning is None:
            return []
        table, name, target = tables["tuning"], self.tuning.name, self.tuning.target_fp
        neighbours = f" --neighbours {self.neighbours}" * bool(self.neighbours)
        setting = f"--most-variable {self.most_variable}{neighbours} --p0 {self.p0:g}"
        if name in empty:
            return [f"Tuning gave {name} no finds. Of {len(table):,} settings it took {setting}."]
        met = (table.loc[table["chosen"], "fp_rate"] <= target).all()
        verdict = "the most sensitive" if met else "none meets the target, and the closest"
        return [
            f"Tuned for {name} at a false-positive rate of {100 * target:g}%: of {len(table):,} "
            f"settings {verdict} is {setting}. Its rates above allow for having been chosen."
        ]


def _class_line(row: dict[Any, Any]) -> str:
    finds = counted(row["assigned_genes"], "gene")
    if row["assigned"] != row["assigned_genes"]:
        finds = f"{row['assigned']:,} probes of {finds}"
    trust = f"with an estimated {_rate(row['fp_rate'], row['fp_rate_se'])} false"
    if row["fp_rate"] >= 1:
        trust = "not to be relied on, since errors alone could give as many"
    return (
        f"{row['class']}: {finds}, {trust}. Left out in turn, "
        f"{_rate(row['sensitivity'], row['sensitivity_se'])} of its markers are found again."
    )


def _no_finds_line(row: dict[Any, Any]) -> str:
    if not row["voters"]:
        why = "It has no marker among the genes that change most."
    elif row["marker_genes"] == 1:
        why = "It has one marker gene, which no other can confirm. It needs more markers."
    elif row["withheld"]:
        why = (
            f"Left out in turn, {row['sensitivity']:.0%} of its {row['markers']:,} markers are "
            f"found again, which does not rule out chance (P {_p_value(row['recovery_p'])}). "
            "Either they are too few, or they do not behave alike."
        )
    else:
        why = f"No gene that passed the filter was voted like its {row['markers']:,} markers."
        why += " They may be too few." * (row["marker_genes"] < _FEW_MARKERS)
    return f"{row['class']}: no finds. {why}"


def _validation_lines(tables: Tables, sought: list[str]) -> list[str]:
    if (table := tables.get("validation")) is None:
        return []
    found = table.loc[(table["group"] == "assigned") & table["class"].isin(sought)].dropna()
    each = ", ".join(
        f"{row['class']} {row['concentration']:.1f} (P {_p_value(row['ks_p'])})"
        for row in found.head(_MOST_SHOWN).to_dict("records")
    )
    return [f"Concentration of the genes found, in the second matrix: {each}."] if each else []


def _p_value(p: float) -> str:
    return f"= {p:.2g}" if p >= _LEAST_P else f"< {_LEAST_P:g}"


def _rate(value: float, se: float) -> str:
    return f"{value:.0%}" if math.isnan(se) else f"{value:.0%} ± {se:.0%}"
