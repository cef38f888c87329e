"""What was found, and how, in plain words."""

from typing import Any

import numpy as np
import pandas as pd

from gxjax.analyses.classify.classifier import Classifier, Setting
from gxjax.analyses.classify.voting import BACKGROUND_DRAWS, n_background
from gxjax.methods.classify.correlation import LONGEST_ENUMERATED
from gxjax.options.classify import ClassifyOptions

_MOST_SHOWN = 12
_LEAST_P = 1e-300  # smaller ones round to 0


def headlines(classes: pd.DataFrame, n_blanks: int, *, as_published: bool) -> list[str]:
    found = classes.loc[~classes["control"] & (classes["assigned"] > 0)]
    blanks = f"of the {n_blanks:,} most variable unlabelled genes"
    if found.empty:
        return [f"None {blanks} behaves like the markers of a class."]
    shown = found.sort_values("assigned", ascending=False, kind="stable").head(_MOST_SHOWN)
    records, total = shown.to_dict("records"), found["assigned"].sum()
    counts = ", ".join(f"{row['assigned']:,} like {row['class']}" for row in records)
    if rest := total - shown["assigned"].sum():
        counts += f" and {rest:,} like others"
    first = f"{total:,} {blanks} behave{'s' * int(total == 1)} like markers: {counts}."
    false = np.average(found["fp_rate"], weights=found["assigned"])
    caution = ", by the paper's formula, which can be far too low" * as_published
    return [
        f"{first} An estimated {false:.0%} of these finds are false{caution}.",
        *map(_class_line, records),
    ]


def _class_line(row: dict[Any, Any]) -> str:
    finds = f"{row['assigned_genes']:,} gene{'s' * (row['assigned_genes'] != 1)}"
    if row["assigned"] != row["assigned_genes"]:
        finds = f"{row['assigned']:,} probes of {finds}"
    return (
        f"{row['class']}: {finds}, with an estimated {_rate(row['fp_rate'], row['fp_rate_se'])} "
        f"false. Left out in turn, {_rate(row['sensitivity'], row['sensitivity_se'])} of its "
        "markers are found again."
    )


def tuning_line(table: pd.DataFrame, options: ClassifyOptions) -> str:
    (row,) = table.loc[table["chosen"]].to_dict("records")
    met = row["fp_rate"] <= options.target_fp
    verdict = "the most sensitive" if met else "none meets the target, and the closest"
    return (
        f"Tuned for {options.tune} at a false-positive rate of {100 * options.target_fp:g}%: of "
        f"{len(table):,} settings {verdict} is --most-variable {row['most_variable']} --neighbours "
        f"{row['neighbours']} --p0 {row['p0']:g}. Its rates above allow for having been chosen."
    )


def validation_lines(table: pd.DataFrame, controls: tuple[str, ...]) -> list[str]:
    found = table.loc[(table["group"] == "assigned") & ~table["class"].isin(controls)].dropna()
    listed = ", ".join(
        f"{row['class']} {row['concentration']:.1f} (P {_p_value(row['ks_p'])})"
        for row in found.head(_MOST_SHOWN).to_dict("records")
    )
    return [f"Concentration of the genes found, in the second matrix: {listed}."] if listed else []


def method_notes(
    classifier: Classifier, setting: Setting, tables: dict[str, pd.DataFrame]
) -> list[str]:
    pool, changes, options = classifier.pool, classifier.changes, classifier.options
    blanks = tables["genes"].iloc[pool.rows[pool.blanks(setting.level)]]
    p0, n_shuffles = classifier.grid.cuts[setting.cut], classifier.filter.n_shuffles
    exact = len(changes.layout.points) <= LONGEST_ENUMERATED
    shuffles = f"all {n_shuffles:,} orders" if exact else f"{n_shuffles:,} shuffles"
    drawn = n_background(pool, setting.level, options)
    background = f", with {BACKGROUND_DRAWS} draws of {drawn} other genes as background"
    gaps = f"; missing values among them: {blanks['gaps'].sum():,}" * bool(blanks["gaps"].any())
    return [
        f"{(blanks['p'] <= p0).sum():,} passed the correlation filter at P ≤ {p0:g} on {shuffles}, "
        f"where chance alone would pass {p0 * len(blanks):,.0f}.",
        f"Voters: {pool.ends[setting.level]:,} of the {tables['classes']['markers'].sum():,} "
        f"markers found{background * bool(drawn)}.",
        f"Profiles: {changes.description}; {changes.layout.description}{gaps}.",
    ]


def _p_value(p: float) -> str:
    return f"= {p:.2g}" if p >= _LEAST_P else f"< {_LEAST_P:g}"


def _rate(value: float, se: float) -> str:
    return f"{value:.0%}" if np.isnan(se) else f"{value:.0%} ± {se:.0%}"
