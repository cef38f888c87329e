"""strong-sets on the test samples of Khan et al. and of van 't Veer et al., beside two rivals.

The budget was set by timing van 't Veer's training samples. No test sample shaped the design.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import gxjax
from benchmarks.harness import installed
from benchmarks.validation.real_studies import DATA, Check


def checks(quick):
    yield from _study("khan_srbct", "Khan", np.log2, quick)
    if not quick:
        yield from _study("vantveer", "van 't Veer", np.asarray, quick)


def _study(folder, name, to_logs, quick):
    matrix, sheet = DATA / folder / "expression.tsv.gz", DATA / folder / "samples.tsv"
    train, test = (gxjax.read(matrix, samples=sheet, keep=f"split={s}") for s in ("train", "test"))
    arguments = [matrix, "--samples", sheet, "--keep", "split=train", "--label", "class"]
    result, seconds, cpu = _cold_command(*arguments, *["--size", "1"] * quick)
    print(result, result.validation.round(3).to_string(index=False), sep="\n")
    yield Check(f"{name}, {train.shape[0]:,} genes, cold: seconds", seconds, most=120)
    yield Check(f"{name}: CPU seconds", cpu)
    untested = result.validation[["p_search", "cv_error", "cv_lower", "cv_upper"]].isna()
    yield Check(f"{name}: sizes that lack a test", untested.any(axis=1).sum(), most=0)

    best = gxjax.predict(result, test).accuracy.query("best")
    # A sample that gets no call, for a gap in the panel's genes, counts as wrong.
    best = best.assign(wrong=best["wrong"] + test.shape[1] - best["calls"])
    logs = _prepared(*(to_logs(part.to_numpy()) for part in (train, test)))
    rivals = {"L1 logistic": _lasso} | ({"abess": _abess} if installed("abess") else {})
    for target, own in best.groupby("target"):
        known, truth = ((part.samples["class"] == target).to_numpy() for part in (train, test))
        for rival, fit in rivals.items():
            models = fit(logs[0], known, own["size"])
            best.loc[own.index, rival] = [(m.predict(logs[1]) != truth).sum() for m in models]
    print(best.filter(regex="target|size|gene_|panel|calls|wrong|L1|abess").to_string(index=False))
    groups = {f"sets of {size}": own for size, own in best.groupby("size")}
    for which, own in (groups | {"headline panels": best.query("panel")}).items():
        yield Check(
            f"{name}, {which}: wrong of {len(own) * test.shape[1]} test calls",
            own["wrong"].sum(),
            rivals={rival: own[rival].sum() for rival in rivals},
            held_out=True,
        )


def _cold_command(*arguments):
    """The result, with the wall and CPU seconds of a process that has no compiled programs."""
    with tempfile.TemporaryDirectory() as folder:
        out, environment = Path(folder) / "result", os.environ | {"XDG_CACHE_HOME": folder}
        environment.pop("JAX_COMPILATION_CACHE_DIR", None)
        command = [sys.executable, "-m", "gxjax", "strong-sets", *arguments, "--out", out]
        start, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - start
        return (
            gxjax.load(out),
            seconds,
            sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used,
        )


def _prepared(train, test):
    """Samples × genes, centred and filtered as gxjax does, standardised, with 0 for a gap."""
    kept = np.isnan(train).mean(1) <= 0.2
    typical = np.nanmean(train[kept], 1, keepdims=True)
    train, test = (x[kept] - np.nanmedian(x[kept] - typical, 0) for x in (train, test))
    mean, sd = np.nanmean(train, 1, keepdims=True), np.nanstd(train, 1, keepdims=True)
    return [np.nan_to_num((x - mean) / sd).T for x in (train, test)]


def _lasso(x, labels, sizes):
    """For each size, the least penalised class-balanced model with no more genes."""
    from sklearn.linear_model import LogisticRegression

    settings = {"solver": "liblinear", "class_weight": "balanced", "intercept_scaling": 100}
    # No gene enters below this strength.
    least = 1 / np.abs(x[labels].mean(0) - x[~labels].mean(0)).max() * 4 / len(x)
    models = {}
    for strength in least * 1.02 ** np.arange(150):
        model = LogisticRegression(l1_ratio=1, C=strength, random_state=0, **settings)
        if (n_genes := np.count_nonzero(model.fit(x, labels).coef_)) > max(sizes) + 3:
            break
        models |= {size: model for size in sizes if n_genes <= size}
    return [models[size] for size in sizes]


def _abess(x, labels, sizes):
    """For each size, the class-balanced logistic model of its best subset."""
    from abess.linear import LogisticRegression

    weights = np.where(labels, 0.5 / labels.mean(), 0.5 / (1 - labels.mean()))
    return [
        LogisticRegression(support_size=[size]).fit(x, labels.astype(int), sample_weight=weights)
        for size in sizes
    ]
