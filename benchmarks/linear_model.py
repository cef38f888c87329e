"""A linear model with moderated t. gxjax reads it from a store, and limma has it in memory."""

import tempfile
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd

import gxjax
from benchmarks.harness import ON_GPU, Peer, fastest, time_gxjax
from benchmarks.peers.r import has_r, run_r
from gxjax.analyses.differential.fitting import fit_model, model_blocks
from gxjax.analyses.differential.parametric import moderated_test
from gxjax.data.design import build_design
from gxjax.data.store import write_store
from gxjax.engine import start_engine
from gxjax.methods.differential.factors import no_factors
from gxjax.methods.differential.model import LinearModel

FORMULA = "~ batch + age + group"
LIMMA = """
job <- function() eBayes(lmFit(y, design))$t[, ncol(design)]
best <- min(replicate(3, system.time(job())[["elapsed"]]))
give("t", job()); give("seconds", best)
"""


def from_store(path, design):
    with start_engine("auto", 2 * 10**9) as engine:
        values = gxjax.read(path).values
        blocks = model_blocks(engine, values, design.shape[1], weighted=False)
        factors = no_factors(len(design), values.dtype)
        fit = fit_model(engine, blocks, LinearModel(jnp.asarray(design), factors, None, 1, False))
        return moderated_test(fit, fit.prior()).f


def compare(quick):
    n_genes, n_samples = (1000, 100) if quick else (20_000, 1000)
    random = np.random.default_rng(0)
    y = 8 + random.normal(size=(n_genes, n_samples)) * random.uniform(0.2, 1, (n_genes, 1))
    sheet = pd.DataFrame(
        {
            "batch": random.choice(list("abc"), n_samples),
            "age": random.integers(20, 80, n_samples),
            "group": random.choice(["case", "control"], n_samples),
        }
    )
    matrix = gxjax.read(y, samples=sheet, scale="log2")
    design = build_design(matrix.samples, FORMULA, "group").matrix
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "study.h5"
        write_store(matrix, path)
        comparison, f = time_gxjax(
            f"Linear model from a store, {n_genes:,} genes × {n_samples:,} samples, 5 terms",
            10 if ON_GPU else 4,
            lambda: from_store(path, design),
        )
        options = {"design": FORMULA, "test": "group", "inference": "moderated"}
        comparison.through_engine, _ = fastest(
            lambda: gxjax.differential(path, normalise="none", **options).summary
        )
    if has_r("limma"):
        found = run_r("limma", LIMMA, threaded=True, y=y, design=design)
        worst = np.abs(np.abs(found["t"]) - np.sqrt(f)).max()
        comparison.peers.append(
            Peer("limma", found["seconds"][0], worst < 1e-6, f"t within {worst:.0e}")
        )
    else:
        comparison.peers.append(Peer("limma"))
    yield comparison
