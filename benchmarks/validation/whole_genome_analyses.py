"""Each analysis on a whole genome with few samples, against NumPy and against unfused programs.

python -m benchmarks.validation.whole_genome_analyses [NAME ...]

Each runs twice in a process of its own: as users run it, with the compiled programs written out and
searched for the fusion that jaxlib 0.10.2 gets wrong, and with that library of fusions turned off.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import stats

import gxjax
from benchmarks.validation.real_studies.cluster import centred
from benchmarks.validation.whole_genome import fixed, fused_products, pearson
from gxjax.analyses.imputation import impute
from gxjax.engine import start_engine

N_GENES = 22_283
IDS = pd.Index([f"g{i:05}" for i in range(N_GENES)], name="gene")


def study(n_samples):
    """Logs, in which a tenth of the genes share a pattern, and a sheet with two groups."""
    values = fixed(N_GENES, n_samples)
    values[::10] += 3 * (np.arange(n_samples) % 2)
    sheet = pd.DataFrame(
        {"group": np.resize(["a", "b"], n_samples), "age": fixed(n_samples)},
        [f"s{i}" for i in range(n_samples)],
    )
    return pd.DataFrame(values, IDS, sheet.index), sheet


def by_gene(result):
    return result.genes.set_index("gene").loc[IDS]


def differential(gaps=False, **options):
    values, sheet = study(7)
    given = values.mask(gaps & (fixed(N_GENES, 7, 1)[..., 0] > 2))
    options |= {"scale": "log2", "permutations": 200}
    result = gxjax.differential(given, samples=sheet, test="group", **options)
    if "design" in options and "as_published" not in options:
        return result.tables  # its groups have weights, which no table gives
    factors = result.samples.set_index("sample").loc[sheet.index]
    corrected = ((values - factors["offset"]) / factors["scale"]).to_numpy()
    design = np.column_stack([sheet["group"] == "b", np.ones(7), sheet["age"]])
    effect = np.linalg.lstsq(design[:, : 2 + ("design" in options)], corrected.T)[0][0]
    whole = given.notna().all(axis=1).to_numpy()
    assert_allclose(by_gene(result)["effect"][whole], effect[whole], atol=1e-9)
    return result.tables


def classify():
    values, _ = study(7)
    markers = pd.DataFrame({"gene": IDS[:60], "class": np.where(np.arange(60) % 10, "x", "y")})
    result = gxjax.classify(values, markers=markers, scale="log2", most_variable=N_GENES)
    r_max = pearson(values.to_numpy()[60:], values.to_numpy()[:60]).max(1)
    assert_allclose(by_gene(result)["r_max"][60:], r_max, atol=1e-12)
    return result.tables


def strong_sets():
    values, sheet = study(7)
    options = {"size": 1, "permutations": 19, "scale": "log2", "as_published": True}
    result = gxjax.strong_sets(values, samples=sheet, label="group", **options)
    x, labels = values.loc[result.sets["gene_1"]].to_numpy(), np.arange(7) % 2
    spread = 0.6 * np.maximum(x[:, ::2].std(1, ddof=1), x[:, 1::2].std(1, ddof=1))
    centred = x - x.mean(1, keepdims=True)
    weight = centred @ labels / 7 / (centred.var(1) + spread**2)
    margins = (2 * labels - 1) * (weight[:, None] * centred + labels.mean() - 0.5)
    errors = stats.norm.sf(margins / (spread * np.abs(weight))[:, None]).mean(1)
    assert_allclose(result.sets["error"], errors, atol=1e-9)
    return result.tables


def network():
    values, sheet = study(11)
    options = {"regulators": list(IDS[:3]), "resamples": 0, "scale": "log2", "penalty": 0.3}
    result = gxjax.network(values, samples=sheet.assign(time=range(11)), time="time", **options)
    return {"genes": result.genes, "edges": result.edges.sort_values(["regulator", "target"])}


def cluster():
    values, sheet = study(5)
    options = {"max_components": 4, "resamples": 2, "scale": "log2", "clinical": "group"}
    result = gxjax.cluster(values, samples=sheet, **options)
    profiles = stats.zscore(centred(values), axis=1)
    variances = np.linalg.eigvalsh(profiles.T @ profiles)[::-1]
    assert_allclose(result.factors["variance_share"], variances[:4] / variances.sum(), atol=1e-9)
    # Rounding may move a gene that lies on a border, so soft memberships stand for the clusters.
    return {
        "memberships": result.memberships.sort_values("gene"),
        "scores": by_gene(result).filter(like="factor_"),
        "models": result.models,
        "ratios": result.associations[["cluster", "ratio", "shuffled"]],
    }


def imputation():
    values = np.where(fixed(N_GENES, 5, 1)[..., 0] > 2.3, np.nan, fixed(N_GENES, 5))
    with start_engine("cpu", 2**31) as engine:
        filled = impute(values, 3, engine)[:]
    for row, sample in np.argwhere(np.isnan(values))[::5]:
        squares = np.ma.masked_invalid((values - values[row]) ** 2).mean(1).filled(np.inf)
        donors = np.argsort(np.where(np.isnan(values[:, sample]), np.inf, squares))[:3]
        assert_allclose(filled[row, sample], values[donors, sample].mean(), atol=1e-12)
    return {"values": pd.DataFrame(filled)}


ANALYSES = {
    "differential": differential,
    "differential, with gaps": lambda: differential(gaps=True),
    "differential, with a covariate": lambda: differential(design="~ age + group"),
    "differential, as published": lambda: differential(design="~ age + group", as_published=True),
    "classify": classify,
    "strong-sets": strong_sets,
    "network": network,
    "cluster": cluster,
    "imputation": imputation,
}


def run_apart(name, folder, flags):
    """With an empty compilation cache, so that every program is compiled."""
    folder.mkdir()
    code = f"import pandas, {__spec__.name} as m, sys"
    code += "; pandas.to_pickle(dict(m.ANALYSES[sys.argv[1]]()), sys.argv[2])"
    settings = {"XLA_FLAGS": flags, "XDG_CACHE_HOME": str(folder)}
    command = [sys.executable, "-c", code, name, folder / "tables"]
    subprocess.run(command, env=os.environ | settings, check=True)
    return pd.read_pickle(folder / "tables")


def check(name, folder):
    dump = f"--xla_dump_to={folder / 'programs'} --xla_dump_hlo_as_text"
    usual = run_apart(name, folder / "usual", dump)
    unfused = run_apart(name, folder / "unfused", "--xla_cpu_experimental_ynn_fusion_type=")
    programs = list(folder.glob("programs/*after_optimizations.txt"))
    fused = sum(fused_products(program.read_text()) for program in programs)
    print(f"{name}: {len(programs)} programs, with {fused} reduced products", flush=True)
    tolerance = 1e-3 if name in ("network", "cluster") else 1e-8
    for table in usual:
        ours, theirs = (tables[table].reset_index(drop=True) for tables in (usual, unfused))
        pd.testing.assert_frame_equal(ours, theirs, rtol=tolerance, atol=tolerance, obj=table)


if __name__ == "__main__":
    for name in sys.argv[1:] or ANALYSES:
        with tempfile.TemporaryDirectory() as folder:
            check(name, Path(folder))
