"""Gene classification on the Eisen yeast data, with the MIPS classes of Brown et al. (2000)."""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedKFold
from sklearn.svm import SVC

import gxjax

LEAST_RECALL = pd.Series({"Ribo": 0.85, "Proteas": 0.7, "Resp": 0.7})
MOST_ASSIGNED = pd.Series({"Ribo": 160, "Proteas": 70, "Resp": 70})
CLASSES = list(LEAST_RECALL.index)


def hide_half(matrix, labels, seed):
    """Half of each class are markers, with no control class and the default settings."""
    markers = labels.dropna().groupby(labels).sample(frac=0.5, random_state=seed)
    result = gxjax.classify(matrix, markers=markers)
    found = result.genes.set_index("gene").query("status == 'assigned'")["class"]
    right = (found == labels[found.index]).groupby(found).sum()
    table = result.classes.set_index("class")[
        ["assigned", "sensitivity", "fp_rate", "fp_u"]
    ].assign(
        recall=right / labels.drop(markers.index).value_counts(),
        unlabelled=1 - right / found.value_counts(),
    )
    return table.loc[CLASSES].assign(
        recall_met=lambda t: t["recall"] >= LEAST_RECALL,
        count_met=lambda t: t["assigned"] <= MOST_ASSIGNED,
        rate_met=lambda t: t["fp_rate"] >= t["unlabelled"] - 0.15,
    )


def cross_validate(matrix, labels, seed):
    """False positives and negatives over three folds, with the unlabelled genes as a class."""
    labels, values = labels.fillna("other"), np.nan_to_num(matrix.to_numpy())
    values -= values.mean(1, keepdims=True)
    values /= np.linalg.norm(values, axis=1, keepdims=True)
    calls = pd.DataFrame(index=labels.index, dtype=object)
    for train, test in StratifiedKFold(3, shuffle=True, random_state=seed).split(values, labels):
        held_out, known = labels.index[test], labels.iloc[train]
        for vote in ("plain", "weighted"):
            options = {"controls": "other", "vote": vote, "permutations": 500}
            genes = gxjax.classify(matrix, markers=known, **options).genes.set_index("gene")
            calls.loc[held_out, f"{vote} vote"] = genes.loc[held_out, "class"]
        for penalty in (1, 10, 100):
            svm = SVC(C=penalty).fit(values[train], known)
            calls.loc[held_out, f"radial SVM, C = {penalty}"] = svm.predict(values[test])
    errors = {}
    for name in CLASSES:
        errors[name, "FP"] = (calls[labels != name] == name).sum()
        errors[name, "FN"] = (calls[labels == name] != name).sum()
    return pd.DataFrame(errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=1)
    arguments = parser.parse_args()
    folder = Path(os.environ.get("GXJAX_TEST_DATA", "../shared/data")) / "eisen_brown"
    matrix = gxjax.read(folder / "expression.tsv.gz", genes=folder / "genes.tsv")
    labels, matrix = matrix.genes["mips_class"], gxjax.read(matrix.to_frame())

    splits = pd.concat([hide_half(matrix, labels, seed) for seed in range(arguments.splits)])
    print(splits.groupby(level=0, sort=False).mean().round(2).to_string(), flush=True)
    repeats = [cross_validate(matrix, labels, seed) for seed in range(arguments.repeats)]
    errors = sum(repeats) / len(repeats)
    errors["all", "both"] = errors.sum(axis=1)
    print(errors.round(1).to_string())


if __name__ == "__main__":
    main()
