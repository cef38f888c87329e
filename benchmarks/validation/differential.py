"""The error rates and power of `differential`, beside the moderated test and limma.

python -m benchmarks.validation.differential [null] [fdr] [power] [real] [--runs N]
"""

import argparse
import re
from functools import partial

import numpy as np
import pandas as pd

import gxjax
from benchmarks.peers.r import has_r, run_r
from benchmarks.validation.differential_studies import DATA, counts, gaussian, shuffled_golub

PERMUTATIONS = 250
NULL = {
    "Golub 27 v 11, raw": partial(shuffled_golub, sizes=(27, 11), floored=False),
    "Golub 27 v 11, floored log": partial(shuffled_golub, sizes=(27, 11), floored=True),
    "Golub 6 v 5, raw": partial(shuffled_golub, sizes=(6, 5), floored=False),
    "Golub 6 v 5, floored log": partial(shuffled_golub, sizes=(6, 5), floored=True),
    "Golub 3 v 3, floored log": partial(shuffled_golub, sizes=(3, 3), floored=True),
    "Golub 8 v 6 v 4, raw": partial(shuffled_golub, sizes=(8, 6, 4), floored=False),
    "Golub 12 v 6, raw, 10% missing": partial(
        shuffled_golub, sizes=(12, 6), floored=False, gaps=0.1
    ),
    "Gaussian 3 v 3": partial(gaussian, sizes=(3, 3)),
    "Gaussian 11 v 27, first SD doubled": partial(gaussian, sizes=(11, 27), first_sd=2),
    "Gaussian 10 v 40": partial(gaussian, sizes=(10, 40)),
    "Gaussian 10 v 40, first SD doubled": partial(gaussian, sizes=(10, 40), first_sd=2),
    "Gaussian 4 v 12, first SD doubled": partial(gaussian, sizes=(4, 12), first_sd=2),
    "Gaussian 4 v 12, genes' own variance ratios": partial(gaussian, sizes=(4, 12), ratio_sd=0.7),
    "8 pairs": partial(gaussian, sizes=(8, 8), batch="pairs"),
    "9 v 9, strong batch": partial(gaussian, sizes=(9, 9), batch="uneven"),
    "6 v 18, strong batch, first SD doubled": partial(
        gaussian, sizes=(6, 18), batch="uneven", first_sd=2
    ),
    "three groups of 5": partial(gaussian, sizes=(5, 5, 5)),
    "groups of 4, 8 and 12, first SD doubled": partial(gaussian, sizes=(4, 8, 12), first_sd=2),
    "counts 3 v 3": partial(counts, sizes=(3, 3)),
    "counts 6 v 6": partial(counts, sizes=(6, 6)),
}
ONE_WAY = {
    **{
        f"Gaussian {n} v {n}": partial(gaussian, sizes=(n, n), share=0.2, one_way=True)
        for n in (3, 6, 12, 25)
    },
    **{
        f"counts {n} v {n}": partial(counts, sizes=(n, n), share=0.2, one_way=True) for n in (3, 12)
    },
}
POWER = {
    "3 v 3": partial(gaussian, sizes=(3, 3), share=0.1, boost=2),
    **{f"{n} v {n}": partial(gaussian, sizes=(n, n), share=0.1) for n in (5, 6, 10)},
    "25 v 25": partial(gaussian, sizes=(25, 25), share=0.1, boost=0.5),
    "4 v 12": partial(gaussian, sizes=(4, 12), share=0.1),
    "6 pairs": partial(gaussian, sizes=(6, 6), share=0.1, batch="pairs"),
    "6 v 6, strong batch": partial(gaussian, sizes=(6, 6), share=0.1, batch="uneven"),
    "three groups of 5": partial(gaussian, sizes=(5, 5, 5), share=0.1),
    "counts 6 v 6": partial(counts, sizes=(6, 6), share=0.1),
}
LIMMA = """
one <- function(i) {
    values <- y[, , i]; kept <- rep(TRUE, nrow(values))
    if (is_counts) {
        kept <- filterByExpr(values, design)
        values <- voom(calcNormFactors(DGEList(values[kept, ])), design)
    }
    fit <- suppressWarnings(eBayes(lmFit(values, design))[, tested])
    p <- rep(NA, length(kept)); p[kept] <- fit$F.p.value
    cbind(p.adjust(p, "holm"), p.adjust(p, "BH"))
}
give("adjusted", sapply(seq_len(dim(y)[3]), one))
"""


def with_limma(studies):
    """Holm's and Benjamini and Hochberg's adjusted p-values: studies × 2 × genes."""
    design = pd.get_dummies(studies[0].sheet, drop_first=True).assign(intercept=1)
    found = run_r(
        "edgeR",
        LIMMA,
        y=np.stack([study.values for study in studies], axis=-1),
        design=design.to_numpy(float),
        tested=1 + np.flatnonzero(design.columns.str.startswith("group")),
        is_counts=studies[0].scale == "counts",
    )
    return found["adjusted"].reshape(len(studies), 2, -1)


def rates(make, runs, methods):
    """By method: the share of runs with a family-wise call; at FDR 5%, false share and finds."""
    studies = [make(np.random.default_rng(seed)) for seed in range(runs)]
    adjusted = {}
    for method in ("robust", "moderated"):
        if method in methods:
            options = {"inference": method, "n_permutations": PERMUTATIONS}
            adjusted[method] = np.array([s.adjusted(i, **options) for i, s in enumerate(studies)])
    if "limma" in methods and has_r("edgeR"):
        adjusted["limma"] = with_limma(studies)
    changed, found = np.array([study.changed for study in studies]), {}
    for method, p in adjusted.items():
        family, called = (p <= 0.05).swapaxes(0, 1)
        false_share = (called & ~changed).sum(1) / called.sum(1).clip(1)
        found[method] = family.any(1).mean(), false_share.mean(), (called & changed).sum(1).mean()
    return found


def real_calls():
    for normalise in ("factors", "none"):
        result = gxjax.differential(
            DATA / "nki295/expression.tsv.gz",
            samples=DATA / "nki295/samples.tsv",
            test="esr1",
            normalise=normalise,
        )
        print(f"nki295 by esr1, --normalise {normalise}: {result.summary[1]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["null", "fdr", "power", "real"])
    parser.add_argument("--runs", type=int)
    parser.add_argument("--only", default="", help="a regular expression for the cases to run")
    parser.add_argument("--methods", nargs="+", default=["robust", "moderated", "limma"])
    arguments = parser.parse_args()
    parts = {
        "null": (NULL, 400, "any call {0:.1%}, at FDR 5% {1:.1%}"),
        "fdr": (ONE_WAY, 40, "false share {1:.1%}"),
        "power": (POWER, 40, "{2:.1f} found, false share {1:.1%}"),
    }
    for part in arguments.parts:
        if part == "real":
            real_calls()
            continue
        cases, runs, form = parts[part]
        for name, make in cases.items():
            if re.search(arguments.only, name):
                found = rates(make, arguments.runs or runs, arguments.methods)
                shown = (f"{method}: {form.format(*row)}" for method, row in found.items())
                print(f"{part:<6}{name:<46}", *shown, sep="  ", flush=True)


if __name__ == "__main__":
    main()
