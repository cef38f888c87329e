"""Reported error rates beside the realised ones, over simulated studies with known truth.

Exits with 1 if a class's false share passes `fp_rate` + 0.05 in more than a tenth of the runs, or
if its reported sensitivity is on average more than 0.1 from the realised.
"""

import argparse
import functools
import sys

import pandas as pd

import gxjax
from gxjax.simulate.classify import classify, osteogenesis

_LARGE_CLASSES = functools.partial(classify, n_genes=2000, n_classes=3, class_size=250, noise=0.6)
_FEW_MARKERS = functools.partial(classify, n_genes=1500, class_size=80, n_markers=25, noise=0.8)
STUDIES = {
    "logs": (functools.partial(_LARGE_CLASSES, n_markers=100), {"p0": 0.01}),
    "osteogenesis": (osteogenesis, {}),
    "tuned": (_FEW_MARKERS, {"tune": "class_1", "target_fp": 0.2, "permutations": 2000}),
}


def realised(study, result):
    """The classes table with each class's true false share and sensitivity, where it has finds."""
    truth = study.truth.set_index("gene")
    found = result.genes.loc[result.genes["status"] == "assigned"].set_index("gene")["class"]
    right = (found == truth["class"].reindex(found.index)).groupby(found).sum()
    classes = result.classes.set_index("class").query("not control")
    right = right.reindex(classes.index, fill_value=0)
    hidden = truth.loc[~truth["marker"], "class"].value_counts()
    classes = classes.assign(false=1 - right / classes["assigned"], recall=right / hidden)
    if "tuning" in result.tables:
        (chosen,) = result.tuning.query("chosen")["sensitivity"]
        return classes.loc[[result.run["options"]["tune"]]].assign(uncorrected=chosen)
    return classes


def summarise(runs):
    error, some = runs["sensitivity"] - runs["recall"], runs.loc[runs["assigned"] > 0]
    means = ["assigned", "false", "fp_rate", "fp_u", "recall", "sensitivity", "uncorrected"]
    return pd.Series(
        {
            **runs.reindex(columns=means).mean(),
            "fp_rate holds": (some["false"] <= some["fp_rate"] + 0.05).mean(),
            "fp_u holds": (some["false"] <= some["fp_u"] + 0.05).mean(),
            "within 0.1": (error.abs() <= 0.1).mean(),
        }
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(STUDIES), help=", ".join(STUDIES))
    parser.add_argument("--runs", type=int, default=50)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments, passed = parser.parse_args(), True
    for name in arguments.studies:
        simulate, options = STUDIES[name]
        for background in ("independent", "random_walk"):
            runs = []
            for seed in range(arguments.first_seed, arguments.first_seed + arguments.runs):
                study = simulate(seed, background=background)
                runs.append(
                    realised(study, gxjax.classify(study.matrix, **study.options | options))
                )
            table = pd.concat(runs).groupby("class").apply(summarise).dropna(axis=1, how="all")
            print(f"\n{name}, {background}\n{table.round(2).to_string()}", flush=True)
            passed &= (table["fp_rate holds"] >= 0.9).all()
            passed &= ((table["sensitivity"] - table["recall"]).abs() <= 0.1).all()
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
