"""Long checks of strong-sets: a planted triple, the tests on noise, and held-out samples.

python -m benchmarks.validation.strong_sets planted noise coverage cohorts
"""

import argparse
import functools
import os
from pathlib import Path

import jax
import numpy as np
import pandas as pd

import gxjax
from gxjax.methods import find_panel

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
        options["exhaustive"] = True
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
    print(f"Runs with a supported panel: {found.groupby('run')['supported'].any().mean():.1%}")


def coverage(runs=200):
    """How often the interval of cv_error holds the true error of the set that the study chose.

    The inflation of its variance was chosen on the draws of seed 0.
    """
    matrix = gxjax.read(DATA / "nki295/expression.tsv.gz", samples=DATA / "nki295/samples.tsv")
    tumours, random = matrix.to_numpy(), np.random.default_rng(1)
    search = functools.partial(find_panel, top=1, depth=1, permutations=0, centre=False)

    def simulated(shift):
        labels = np.arange(2000) % 2
        return random.normal(size=(100, 2000)) + shift * np.outer(
            np.arange(100) < 3, labels
        ), labels

    def real(column):
        genes = random.choice(len(tumours), 100, replace=False)
        return tumours[genes], matrix.samples[column].to_numpy(int)

    studies = {f"three genes shifted by {s}": functools.partial(simulated, s) for s in (0, 1, 2)}
    studies |= {f"nki295, {c}": functools.partial(real, c) for c in ("esr1", "metastasis")}
    for name, draw in studies.items():
        rows = []
        for seed in range(runs):
            x, labels = draw()
            sides = [random.permutation(np.flatnonzero(labels == side)) for side in (0, 1)]
            known = np.r_[sides[0][:25], sides[1][:15]]
            panel = jax.device_get(search(x[:, known], labels[known], jax.random.key(seed)))
            for size, own in panel.by_size.items():
                fit, tested = own.evaluation.classifier, own.cross_validation
                calls = fit.weights[0, :size] @ x[own.sets.genes[0]] + fit.intercept[0] > 0.5
                true = (calls[sides[0][25:]].mean() + 1 - calls[sides[1][15:]].mean()) / 2
                z = abs(tested.errors.overall - true) / np.sqrt(true * (1 - true) + 1e-12)
                rows.append(
                    {
                        "true": true,
                        "cv_error": tested.errors.overall,
                        "covered": tested.lower <= true <= tested.upper,
                        "if independent": z * np.sqrt(2.5 * tested.n_effective) <= 1.96,
                    }
                )
        print(name, pd.DataFrame(rows).astype(float).mean().round(3).to_dict(), flush=True)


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
            quick = {"permutations": 0, "folds": 0, "depth": 100, "no_report": True}
            result, row = gxjax.strong_sets(old, label=label, size=2, **quick, **given), {}
            shifts = {"none": 0, "+1": 1, "-2": -2, "each": random.normal(size=new.shape[1])}
            for change, shift in shifts.items():
                step = {"log10": np.log10(2), "log2": 1}.get(scale)
                moved = new + step * shift if step else new * 2.0**shift
                best = gxjax.predict(result, moved, **given).accuracy.query("best and size == 2")
                row[change] = best["wrong"].sum()
            rows.append(row | {"calls": best["calls"].sum()})
        print(name, pd.DataFrame(rows).to_string(index=False), sep="\n")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (planted, noise, coverage, cohorts)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="+", choices=checks)
    for name in parser.parse_args().checks:
        checks[name]()
