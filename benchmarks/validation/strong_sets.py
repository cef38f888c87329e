"""Long checks of strong-sets: a planted triple, the guards on noise, and held-out samples.

python -m benchmarks.validation.strong_sets planted noise khan cohorts
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd

import gxjax

DATA = Path(os.environ.get("GXJAX_TEST_DATA", "../shared/data"))
GENES = ["gene_1", "gene_2", "gene_3"]


def study(values, labels):
    frame = pd.DataFrame(values).rename(index="g{:04}".format, columns="s{:02}".format)
    sheet = pd.DataFrame({"class": np.where(labels, "b", "a")}, frame.columns)
    return gxjax.read(frame, samples=sheet, scale="log2")


def planted():
    """The last of 2.3e9 triples: its genes' own variation cancels in their sum."""
    labels = np.arange(60) % 2
    for sigma, shift in (0.1, 0.25), (0.6, 0.75):
        values = np.random.default_rng(0).normal(size=(2400, 60))
        triple = values[-3:] - values[-3:].mean(0)
        for side in 0, 1:
            triple[:, labels == side] -= triple[:, labels == side].mean(1, keepdims=True)
        values[-3:] = triple / triple.std() + shift * labels
        options = {"label": "class", "sigma": sigma, "permutations": 0, "folds": 0, "depth": 100}
        sets = gxjax.strong_sets(study(values, labels), **options).sets
        own = gxjax.strong_sets(study(values[-3:], labels), **options).sets
        first, second = sets.query("size == 3").iloc[:2].to_dict("records")
        print(
            f"σ = {sigma}: first {[first[gene] for gene in GENES]} at {first['error']:.3f}, "
            f"improvement rank {first['improvement_rank']}; second at {second['error']:.3f}."
        )
        for size in 1, 2:
            best, last = (
                own.query("size == @size"),
                sets.query("size == @size and error_rank == 100"),
            )
            print(
                f"  Its best subset of {size} has {best['error'].min():.3f}; "
                f"the 100th best in the noise has {last['error'].min():.3f}."
            )


def noise(runs=200):
    labels, tables = np.arange(20) < 7, []
    for seed in range(runs):
        values = np.random.default_rng(seed).normal(size=(90, 20))
        result = gxjax.strong_sets(study(values, labels), label="class", seed=seed, depth=100)
        tables.append(result.validation.assign(run=seed))
    found = pd.concat(tables).assign(called=lambda table: table["p_search"] <= 0.05)
    print(found.groupby("size")[["error", "called", "cv_error"]].mean().round(3))
    print(f"Standard error of cv_error: {found.groupby('size')['cv_error'].sem().max():.3f}")
    print(f"Runs with any p_search ≤ 0.05: {found.groupby('run')['called'].any().mean():.1%}")


def lasso_errors(train, labels, test, truth):
    """Of the least penalised L1 logistic models with at most 2 and at most 3 genes."""
    from sklearn.linear_model import LogisticRegression

    train, test = ((x - train.mean(0)) / train.std(0) for x in (train, test))
    errors = {}
    for strength in np.geomspace(0.03, 1, 120):
        model = LogisticRegression(
            l1_ratio=1,
            C=strength,
            solver="liblinear",
            class_weight="balanced",
            intercept_scaling=100,
            random_state=0,
        ).fit(train, labels)
        if (n_genes := np.count_nonzero(model.coef_)) > 8:
            break
        errors |= {size: (model.predict(test) != truth).sum() for size in (2, 3) if n_genes <= size}
    return errors


def khan():
    folder = DATA / "khan_srbct"
    train, test = (
        gxjax.read(
            folder / "expression.tsv.gz", samples=folder / "samples.tsv", keep=f"split={part}"
        )
        for part in ("train", "test")
    )
    result = gxjax.strong_sets(train, label="class")
    print(result)
    best = gxjax.predict(result, test).accuracy.query("best and size > 1")
    logs = [np.log(part.to_numpy()).T for part in (train, test)]
    lasso = {
        target: lasso_errors(
            logs[0], train.samples["class"] == target, logs[1], test.samples["class"] == target
        )
        for target in best["target"].unique()
    }
    best["l1_wrong"] = [lasso[t][d] for t, d in zip(best["target"], best["size"], strict=True)]
    best = best.merge(result.validation, on=["target", "size"])
    columns = ["target", "size", *GENES, "error", "cv_error", "p_search", "wrong", "l1_wrong"]
    print(best[columns].round(3).to_string(index=False))
    print(best.groupby("size")[["wrong", "l1_wrong", "calls"]].sum())


def cohorts():
    """Wrong calls by the best pair, on held-out samples whose values were then changed."""
    splits = [
        ("nki295", "esr1", "log10", 100),
        ("nutt_glioma", "histology", "log2", 25),
        ("crc_gse24550", "tissue", "log2", 45),
        ("armstrong", "class", "linear", 24),
        ("khan_srbct", "class", "ratio", 50),
    ]
    for name, label, scale, n_fitted in splits:
        matrix = gxjax.read(DATA / name / "expression.tsv.gz", samples=DATA / name / "samples.tsv")
        frame, rows = matrix.to_frame(), []
        for seed in range(3):
            random = np.random.default_rng(seed)
            order = random.permutation(frame.columns)
            old, new = frame[order[:n_fitted]], frame[order[n_fitted:]]
            given = {"samples": matrix.samples, "scale": scale}
            result = gxjax.strong_sets(
                old, label=label, size=2, permutations=0, depth=100, no_report=True, **given
            )
            row = {"cv_error": result.validation.query("size == 2")["cv_error"].mean().round(3)}
            shifts = {"none": 0, "+1": 1, "-2": -2, "each": random.normal(size=new.shape[1])}
            for change, shift in shifts.items():
                step = {"log10": np.log10(2), "log2": 1}.get(scale)
                moved = new + step * shift if step else new * 2.0**shift
                best = gxjax.predict(result, moved, **given).accuracy.query("best and size == 2")
                row[change] = best["wrong"].sum()
            rows.append(row | {"calls": best["calls"].sum()})
        print(name, pd.DataFrame(rows).to_string(index=False), sep="\n")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (planted, noise, khan, cohorts)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="+", choices=checks)
    for name in parser.parse_args().checks:
        checks[name]()
