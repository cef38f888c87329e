"""The judgement of scale on public data and their derivatives, and what it costs to misjudge it.

python -m benchmarks.validation.scales judged counts negatives
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd

import gxjax
from gxjax.analyses.describe import describe

DATA = Path(os.environ.get("GXJAX_TEST_DATA", "../shared/data"))


def read(name):
    return gxjax.read(DATA / name / "expression.tsv.gz", samples=DATA / name / "samples.tsv")


def derived_from_counts(counts):
    """Genes' lengths and the estimates' errors are drawn at random."""
    random = np.random.default_rng(0)
    cpm = 1e6 * counts / counts.sum(0)
    fpkm = cpm / random.lognormal(0.7, 0.7, (len(counts), 1))
    scaled = counts * random.lognormal(0, 0.05, counts.shape)
    shared, expressed = random.random((len(counts), 1)), (counts >= 10).sum(1) >= 3
    logs = np.log(counts[(counts > 0).all(1)])
    factors = np.exp(np.median(logs - logs.mean(1, keepdims=True), axis=0))
    log_cpm = np.log2(1e6 * (counts + 0.5) / counts.sum(0))[expressed]
    one = counts.copy()
    one[counts[:, 0].argmax(), 0] += 0.1
    return {
        "as they are": counts,
        "one decimal": one,
        "40% of genes estimated": np.where(shared < 0.4, scaled, counts).round(3),
        "85% estimated": np.where(shared < 0.85, scaled, counts).round(3),
        "all estimated": scaled,
        "all estimated, filtered": scaled[expressed],
        "normalised": counts / factors,
        "CPM": cpm,
        "TPM": (1e6 * fpkm / fpkm.sum(0)).round(2),
        "FPKM": fpkm.round(2),
        "log CPM": log_cpm,
        "log2(1 + FPKM)": np.log2(1 + fpkm),
        "z-scores": (log_cpm - log_cpm.mean(1, keepdims=True)) / log_cpm.std(1, keepdims=True),
        "Ct of 96 genes": (32 - log_cpm[:96]).round(2),
    }


def judged():
    for path in sorted(DATA.glob("*/expression.tsv.gz")):
        facts = describe(gxjax.read(path))
        print(f"{path.parent.name:20}{facts['scale']:8}{facts['scale_step']}")
    derived = {name: derived_from_counts(read(name).to_numpy()) for name in ("airway", "pasilla")}
    print(
        pd.DataFrame(
            {
                name: {kind: describe(gxjax.read(values))["scale"] for kind, values in of.items()}
                for name, of in derived.items()
            }
        )
    )


def calls(values, sheet, **options):
    """At a family-wise error of 5% and at an FDR of 5%."""
    frame = pd.DataFrame(values, columns=sheet.index)
    genes = gxjax.differential(frame, samples=sheet, no_report=True, **options).genes
    return int((genes["p_fwer"] <= 0.05).sum()), int((genes["q"] <= 0.05).sum())


def counts():
    matrix = read("pasilla")
    derived = derived_from_counts(matrix.to_numpy())
    for kind in "as they are", "one decimal", "40% of genes estimated", "normalised":
        for scale in "counts", "linear":
            print(kind, scale, calls(derived[kind], matrix.samples, test="condition", scale=scale))


def negatives(shuffles=20):
    for name in "golub", "armstrong":
        matrix = read(name)
        values, sheet = matrix.to_numpy(), matrix.samples
        print(name, "default", calls(values, sheet, test="class"))
        rivals = {"not logged": values / 1000} | {
            f"floor of {floor}": np.log2(values.clip(floor)) for floor in (20, 100)
        }
        for kind, rival in rivals.items():
            print(name, kind, calls(rival, sheet, test="class", scale="log2"))
        random, classes = np.random.default_rng(0), sheet["class"].to_numpy()
        sheets = (sheet.assign(shuffled=random.permutation(classes)) for _ in range(shuffles))
        false = [calls(values, one, test="shuffled", permutations=999) for one in sheets]
        print(name, f"of {shuffles} shuffles, those with a call:", np.count_nonzero(false, axis=0))


if __name__ == "__main__":
    checks = {check.__name__: check for check in (judged, counts, negatives)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="+", choices=checks)
    for name in parser.parse_args().checks:
        checks[name]()
