"""Error rates of the clinical tests, on real clusters and signatures with shuffled outcomes."""

import os
from pathlib import Path

import jax
import numpy as np

import gxjax
from gxjax.analyses.clinical import read_variables
from gxjax.analyses.cluster.clinical import relate
from gxjax.analyses.survival.outcomes import read_outcomes
from gxjax.engine import start_engine
from gxjax.methods import log_rank
from gxjax.numerics.xla import quick_jit
from gxjax.options.survival import SurvivalOptions

DATA = Path(os.environ.get("GXJAX_TEST_DATA", "../shared/data"))
STUDIES = {
    "nki295": (("metastasis", "esr1", "node_positive"), "time_years"),
    "crc_gse24550": (("stage", "msi", "event"), "time_days"),
}


def shuffled_rows(table, random):
    """Whole rows move, so the columns stay related to each other."""
    return table.iloc[random.permutation(len(table))].set_axis(table.index)


def least_adjusted_p(profiles, labels, sheet, runs, n_shuffles):
    random, samples = np.random.default_rng(0), np.array(sheet.index, object)
    with start_engine("auto", 10**9) as engine:
        for run in range(runs):
            variables = read_variables(shuffled_rows(sheet, random), tuple(sheet))
            table = relate(profiles, labels, samples, variables, {}, n_shuffles, run, engine)[0]
            yield table["p_adjusted"].min()


def log_rank_p(outcomes, high, runs):
    random = np.random.default_rng(0)
    shuffles = np.array([random.permutation(len(outcomes)) for _ in range(runs)])
    time, event = (outcomes[name].to_numpy(float)[shuffles] for name in ("time", "event"))
    high = outcomes.assign(high=high)["high"].to_numpy(float)
    with jax.enable_x64():
        return quick_jit()(jax.vmap(log_rank, (0, 0, None)))(time, event, high).p.tolist()


def report(name, pvalues):
    pvalues = np.array(list(pvalues))
    rates = ", ".join(f"{(pvalues <= level).mean():.1%} at {level:.0%}" for level in (0.05, 0.01))
    print(f"{name}: {rates} ({len(pvalues):,} runs)", flush=True)


def main():
    for name, (clinical, time) in STUDIES.items():
        matrix = gxjax.read(DATA / name / "expression.tsv.gz", samples=DATA / name / "samples.tsv")
        found = gxjax.cluster(matrix, resamples=0)
        values, labels = matrix.to_numpy(), found.genes["cluster"].to_numpy(int) - 1
        values -= np.median(values, axis=0)
        sheet = matrix.samples[list(clinical)]
        report(f"{name}, any cluster", least_adjusted_p(values, labels, sheet, 500, 599))

        columns = {"signature": found.signatures, "time": time, "event": "event"}
        outcomes = read_outcomes(matrix.samples, SurvivalOptions(**columns))[0]
        pvalues = []
        for cluster in found.signatures["cluster"].unique():
            scores = gxjax.survival(matrix, cluster=cluster, **columns).scores.set_index("sample")
            pvalues += log_rank_p(outcomes, scores["group"] == "high", 1000)
        report(f"{name}, log-rank", pvalues)


if __name__ == "__main__":
    main()
