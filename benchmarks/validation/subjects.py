"""False calls where a subject has several samples, and false alarms where it has not.

python -m benchmarks.validation.subjects [differential] [strong-sets] [chance] [--runs N]
"""

import argparse
import functools
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

import gxjax
from benchmarks.validation.differential_studies import DATA

N_GENES = 300


class Study(NamedTuple):
    values: np.ndarray
    sheet: pd.DataFrame
    options: dict


def _sheet(subject, group, **columns):
    named = {"who": [f"p{i}" for i in subject], "group": [f"g{i}" for i in group]}
    return pd.DataFrame(named | columns)


def replicates(random, n_subjects, each, correlation):
    """Two groups of subjects that do not differ."""
    subject = np.repeat(np.arange(n_subjects), each)
    shared = random.normal(size=(N_GENES, n_subjects))[:, subject]
    noise = random.normal(size=shared.shape)
    sd = 0.4 * np.sqrt(5 / random.chisquare(5, (N_GENES, 1)))
    values = sd * (np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * noise)
    return Study(random.normal(8, 2, (N_GENES, 1)) + values, _sheet(subject, subject % 2), {})


@functools.cache
def _read(name):
    return gxjax.read(DATA / name / "expression.tsv.gz", samples=DATA / name / "samples.tsv")


def duplicated_tumours(random, n_subjects):
    """Real tumours, each measured twice with noise of half each gene's SD."""
    values = _read("nki295").to_numpy()
    values = values[~np.isnan(values).any(1)]
    values = values[random.permutation(len(values))[:N_GENES]]
    subject = np.repeat(np.arange(n_subjects), 2)
    chosen = values[:, random.permutation(values.shape[1])[subject]]
    chosen += 0.5 * values.std(1, keepdims=True) * random.normal(size=chosen.shape)
    return Study(chosen, _sheet(subject, subject % 2), {})


def cells(random, n_subjects):
    """Sparse counts of 20 to 100 cells from each donor."""
    subject = np.repeat(np.arange(n_subjects), random.integers(20, 100, n_subjects))
    mean = np.exp(random.normal(-0.5, 1, (N_GENES, 1)))
    mean = mean * np.exp(random.normal(0, 0.3, (N_GENES, n_subjects)))[:, subject]
    mean *= random.gamma(2, 1 / 2, mean.shape) * random.uniform(0.5, 1.5, len(subject))
    values = random.poisson(mean).astype(float)
    return Study(values, _sheet(subject, subject % 2), {"scale": "counts"})


def courses(random, n_subjects, test):
    """Four times in each subject, whose slopes differ but average 0."""
    subject, time = np.repeat(np.arange(n_subjects), 4), np.tile([0, 1, 2, 4], n_subjects)
    level, slope = random.normal(0, 0.4, (2, N_GENES, n_subjects))[:, :, subject]
    values = random.normal(8, 2, (N_GENES, 1)) + level + slope * time / 2
    values += random.normal(0, 0.3, values.shape)
    options = {"subject": "who", "design": "~ group * time" if test == "group" else None}
    return Study(values, _sheet(subject, subject % 2, time=time), options | {"test": test})


REPLICATED = {
    "6 subjects × 2, correlation 0.8": lambda r: replicates(r, 6, 2, 0.8),
    "12 subjects × 2, correlation 0.8": lambda r: replicates(r, 12, 2, 0.8),
    "8 subjects × 3, correlation 0.2": lambda r: replicates(r, 8, 3, 0.2),
    "12 real tumours × 2": lambda r: duplicated_tumours(r, 12),
    "cells of 6 donors": lambda r: cells(r, 6),
    "cells of 12 donors": lambda r: cells(r, 12),
}
COURSES = {
    "8 courses, the groups": lambda r: courses(r, 8, "group"),
    "8 courses, the trend": lambda r: courses(r, 8, "time"),
    "8 courses, the times jointly": lambda r: courses(r, 8, "C(time)"),
    "12 courses, the times jointly": lambda r: courses(r, 12, "C(time)"),
}


def _answering(analysis, values, sheet, options):
    """The result, and whether the run first stopped to ask for the subjects."""
    try:
        return analysis(values, samples=sheet, no_report=True, **options), False
    except gxjax.InputError as error:
        if "--subject who" not in str(error):
            raise
    return analysis(values, samples=sheet, no_report=True, **options, subject="who"), True


def any_call(study, seed, **options):
    options = {"test": "group", "permutations": 1000, "seed": seed} | study.options | options
    result, asked = _answering(gxjax.differential, study.values, study.sheet, options)
    return [(result.genes["p_fwer"] <= 0.05).any(), asked]


def best_pair(study, seed, **options):
    options = {"label": "group", "size": 2, "seed": seed} | study.options | options
    result, asked = _answering(gxjax.strong_sets, study.values[:60], study.sheet, options)
    pair = result.validation.iloc[-1]
    return [pair["p_search"] <= 0.05, pair["cv_error"], asked]


def chance_column(random, name, size):
    """Whether a column that pairs real, unrelated samples within groups is used, or stops a run."""
    values = _read(name).to_numpy()
    values = values[:2000, random.permutation(values.shape[1])[: 2 * size]]
    sheet = _sheet(np.arange(2 * size) // 2, np.arange(2 * size) // size)
    options = {"test": "group", "inference": "moderated"}
    result, asked = _answering(gxjax.differential, values, sheet, options)
    return ["Subjects" in str(result) and not asked, asked]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["differential", "strong-sets", "chance"])
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--only", default="", help="a regular expression for the cases to run")
    parser.add_argument("--independent", action="store_true", help="ignore the subjects")
    arguments = parser.parse_args()
    options = {"independent": True, "subject": None} if arguments.independent else {}

    def analysed(analyse, makers):
        return {
            name: lambda seed, make=make: analyse(
                make(np.random.default_rng(seed)), seed, **options
            )
            for name, make in makers.items()
        }

    by_chance = {
        f"{name}, {n} v {n}": lambda seed, c=(name, n): chance_column(
            np.random.default_rng(seed), *c
        )
        for name in ("nki295", "armstrong")
        for n in (4, 6, 12)
    }
    parts = {
        "differential": (analysed(any_call, REPLICATED | COURSES), "any call {:.1%}, asked {:.1%}"),
        "strong-sets": (
            analysed(best_pair, REPLICATED),
            "p_search ≤ 0.05 {:.1%}, cv_error {:.1%}, asked {:.1%}",
        ),
        "chance": (by_chance, "used {:.1%}, stopped {:.1%}"),
    }
    for part in arguments.parts:
        cases, form = parts[part]
        for name, run in cases.items():
            if re.search(arguments.only, name):
                means = np.mean([run(seed) for seed in range(arguments.runs)], axis=0)
                print(f"{part:<14}{name:<36}{form.format(*means)}", flush=True)


if __name__ == "__main__":
    main()
