"""Modules in real and planted studies, beside k-means, and none in shuffled genes.

The model was developed on Eisen's and Spellman's yeast data, on other draws of the planted and the
paper's studies, and for samples on Kang's cells. A figure over seeds or draws is their mean.
"""

import time

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

import gxjax
from benchmarks.validation.real_studies import DATA, Check

# Samples, genes, modules, the share of genes in none, and the target.
PLANTED = (77, 1000, 15, 0, 0.9), (77, 2000, 15, 0.5, 0.8), (200, 3000, 40, 0.33, 0.8)
SHUFFLED = "crc_gse24550", "nki295", "golub", "airway", "kang_cells"


def table(name, file="expression.tsv.gz"):
    return pd.read_csv(DATA / name / file, sep="\t", index_col=0)


def planted(random, n_samples, n_genes, n_modules, share_in_none):
    """Genes load on their module's factor by 0.5 to 1.3, with heavy-tailed noise and any spread."""
    truth = random.integers(1, n_modules + 1, n_genes) * (random.random(n_genes) >= share_in_none)
    loadings = random.uniform(0.5, 1.3, (n_genes, 1)) * (truth > 0)[:, None]
    values = loadings * random.normal(size=(n_modules + 1, n_samples))[truth]
    values += random.standard_t(6, values.shape)
    return 8 + values * random.lognormal(-0.7, 0.4, (n_genes, 1)), truth


def centred(values):
    """As the default centres samples: by all genes, and then by the less variable half."""
    values = np.asarray(values) - np.asarray(values).mean(1, keepdims=True)
    values = values - np.quantile(values, [0.25, 0.75], axis=0).mean(0)
    steady = values[values.std(1) <= np.median(values.std(1))]
    more = np.quantile(steady, [0.25, 0.75], axis=0).mean(0)
    return values - more * (more.var() < 0.1 * np.median(steady.std(1)) ** 2)


def labels_of(values, **options):
    result = gxjax.cluster(values, resamples=0, **options)
    return result.tables[options.get("axis", "genes")]["cluster"].fillna(0).to_numpy(int)


def k_means(values, k, seed=0):
    """On standardised profiles, with a gap as its gene's mean."""
    values = pd.DataFrame(values)
    values = values.sub(values.mean(axis=1), axis=0)
    values = (values - values.median()).fillna(0).to_numpy()
    values = values - values.mean(1, keepdims=True)
    return 1 + KMeans(k, n_init=3, random_state=seed).fit_predict(values / values.std(1)[:, None])


def best_f1(labels, classes):
    """Each class's F1 with the module that matches it best, averaged."""
    sizes = np.bincount(labels)
    shared = (np.bincount(labels[inside], minlength=len(sizes)) for inside in classes)
    return np.mean([(2 * both / (sizes + both.sum()))[1:].max() for both in shared])


def over(runs, score):
    return float(np.mean([score(labels) for labels in runs]))


def shuffled_genes(n_runs):
    random = np.random.default_rng(0)
    for name in SHUFFLED:
        values = table(name).to_numpy(float)
        values = values[(values != 0).mean(1) > (0.5 if name == "airway" else 0)]
        empty = [
            not labels_of(random.permuted(random.choice(values, 1000, replace=False), axis=1)).any()
            for _ in range(n_runs)
        ]
        yield Check(f"{name} shuffled, runs with no module", np.mean(empty), 0.95, held_out=True)


def yeast_functions(seeds):
    values = table("eisen_brown")
    genes = table("eisen_brown", "genes.tsv").loc[values.index]
    ours = [labels_of(values, seed=seed) for seed in seeds]
    theirs = [k_means(values, 40, seed) for seed in seeds]
    for column, target in (("mips_class", 0.70), ("process", 0.17)):
        counts = genes[column].value_counts()
        classes = [(genes[column] == name).to_numpy() for name in counts.index[counts >= 15]]
        f1, rival = ([best_f1(labels, classes) for labels in runs] for runs in (ours, theirs))
        rivals = {"k-means of 40": np.mean(rival), "our worst seed": min(f1)}
        yield Check(f"Eisen, F1 of {column}", np.mean(f1), target, rivals=rivals)
    yield Check("Eisen, the most modules", max(labels.max() for labels in ours), most=50)


def agreement(name, truth, ours, theirs, target=None, held_out=False):
    """`truth` has an entry for each run."""
    found, rival = (list(map(adjusted_rand_score, truth, runs)) for runs in (ours, theirs))
    rivals = {"k-means told the number": np.mean(rival), "our worst run": min(found)}
    return Check(f"{name}, adjusted Rand index", np.mean(found), target, None, rivals, held_out)


def planted_modules(designs, seeds):
    for *design, target in designs:
        studies = [planted(np.random.default_rng([1, seed]), *design) for seed in seeds]
        _, _, count, share = design
        yield agreement(
            f"{count} planted with {share:.0%} noise",
            [truth for _, truth in studies],
            [labels_of(values, scale="log2") for values, _ in studies],
            [k_means(values, count + (share > 0)) for values, _ in studies],
            target,
            held_out=True,
        )


def cell_cycle(seeds):
    values, phases = table("spellman"), table("spellman", "phases.tsv")["phase"]
    phases = phases[phases.index.isin(values.index) & ~phases.index.duplicated()]
    values = values.loc[phases.index]
    ours = [labels_of(values, seed=seed) for seed in seeds]
    theirs = [k_means(values, 5, seed) for seed in seeds]
    yield agreement("Spellman's phases", [phases] * len(seeds), ours, theirs, 0.45)


def sample_types(seeds):
    for name, columns, target in (
        ("kang_cells", ["cluster_id", "group_id"], 0.7),
        ("armstrong", ["class"], None),
        ("khan_srbct", ["class"], None),
    ):
        values = table(name)
        truth = table(name, "samples.tsv").loc[values.columns, columns].sum(axis=1)
        logs = np.log2(1 + values.clip(lower=0)) if values.max(axis=None) > 30 else values
        scores = PCA(10, random_state=0).fit_transform(logs.T)
        theirs = [KMeans(truth.nunique(), random_state=s).fit_predict(scores) for s in seeds]
        ours = [labels_of(values, axis="samples", seed=seed) for seed in seeds]
        yield agreement(f"{name}'s samples", [truth] * len(seeds), ours, theirs, target)


def prognostic_cluster(seeds):
    studies = [gxjax.simulate.cluster(100 + seed) for seed in seeds]
    runs, truth = [labels_of(s.matrix) for s in studies], [s.truth["cluster"] for s in studies]
    f1 = [best_f1(labels, [(t == 3).to_numpy()]) for labels, t in zip(runs, truth, strict=True)]
    yield Check("the paper's 30 prognostic genes, least F1", min(f1), 0.9, held_out=True)
    theirs = [k_means(s.matrix.to_frame(), 3) for s in studies]
    yield agreement("the paper's three clusters", truth, runs, theirs, held_out=True)


def tumours():
    logs = np.log2(table("armstrong").clip(lower=20))
    logs = logs[logs.std(axis=1) > 1e-9]
    sets = (DATA / "armstrong" / "hallmarks.gmt").read_text().splitlines()
    classes = [logs.index.isin(line.split("\t")[2:]) for line in sets]
    ours = labels_of(logs)
    rivals = {f"k-means of {ours.max()}": best_f1(k_means(logs, ours.max()), classes)}
    yield Check("armstrong, F1 of hallmarks", best_f1(ours, classes), rivals=rivals, held_out=True)
    clusters = gxjax.cluster(table("nki295"), resamples=0).clusters
    rivals = {"modules": len(clusters), "genes in the largest": clusters["size"].max()}
    yield Check("nki295, least coherence", clusters["coherence"].min(), 0.1, None, rivals, True)


def few_samples():
    """With few samples, unrelated genes are often alike by chance."""
    random = np.random.default_rng(3)
    for n_samples in (8, 24, 60):
        values, truth = random.normal(8, size=(16_000, n_samples)), np.arange(16_000) // 600
        values[:1200] += 2 * random.normal(size=(2, n_samples))[truth[:1200]]
        share = (labels_of(values, scale="log2")[1200:] > 0).mean()
        yield Check(f"unrelated genes put in modules by {n_samples} samples", share, most=0.05)


def whole_genome():
    values = planted(np.random.default_rng(2), 100, 20_000, 40, 0.5)[0]
    gxjax.cluster(values, scale="log2")
    started, cpu = time.perf_counter(), time.process_time()
    gxjax.cluster(values, scale="log2")
    seconds, rivals = time.perf_counter() - started, {"CPU seconds": time.process_time() - cpu}
    yield Check("20,000 × 100, seconds once compiled", seconds, most=20, rivals=rivals)


def checks(quick):
    if quick:
        yield from planted_modules([(30, 300, 4, 0.3, 0.8)], range(1))
        return
    seeds = range(5)
    yield from shuffled_genes(n_runs=20)
    yield from yeast_functions(seeds)
    yield from planted_modules(PLANTED, seeds)
    yield from cell_cycle(seeds)
    yield from sample_types(seeds[:3])
    yield from prognostic_cluster(seeds)
    yield from few_samples()
    yield from tumours()
    yield from whole_genome()
