"""`network` on DREAM4, kinetic simulations and the paper's design, and on data with no edges.

The defaults were designed on the first network of each DREAM4 set, on its 10-gene networks, and on
simulations with seeds from 100. Networks 2 and 3 and the seeds used here are held out from the
rankings. Of two values tried for `--false-share`, DREAM4's three networks decided on the lower.
"""

import time
import tracemalloc

import numpy as np
import pandas as pd

import gxjax
from benchmarks.validation.real_studies import DATA, Check
from gxjax import simulate
from gxjax.simulate.scores import ranking_of

TIMED = {"time": "time", "series": "series", "resamples": 0, "no_report": True}


def dream(name):
    matrix = gxjax.read(DATA / name / "expression.tsv.gz", samples=DATA / name / "samples.tsv")
    return matrix, pd.read_csv(DATA / name / "edges.tsv", sep="\t")


def kinetic(seed):
    study = simulate.network(seed, model="kinetic", hubs=seed % 2 == 1)
    return study.matrix, study.truth[["regulator", "target"]]


def scored(study, **options):
    """The average precision, the edges chosen, and how many of those are true."""
    result = gxjax.network(study[0], known_edges=study[1], **options)
    chosen = result.path.query("chosen").iloc[0]
    return result.scores["average_precision"][0], chosen["pairs"], chosen["true_pairs"]


def choice(name, found, least_edges, least_true):
    _, n_edges, n_true = np.transpose(found)
    share = n_true.sum() / max(n_edges.sum(), 1)
    yield Check(f"{name}: true share of chosen edges", share, least_true)
    fewest = {"the fewest": n_edges.min()}
    yield Check(f"{name}: edges a network", n_edges.mean(), least_edges, None, fewest)


def time_courses(quick):
    studies = [dream(f"dream4_size100_{number}") for number in (1, 2, 3)[: 1 if quick else 3]]
    simulated = [kinetic(seed) for seed in range(1 if quick else 4)]
    for n_series, *targets in [(10, 25, 0.7), (5, 10, 0.6)][: 1 if quick else 2]:
        keep = [f"series={number}" for number in range(1, n_series + 1)]
        found = [scored(study, **TIMED, keep=keep) for study in studies + simulated]
        yield from choice(f"DREAM4 and kinetic, {n_series} series", found, *targets)
        if not quick:
            yield from choice(f"DREAM4 2 and 3, {n_series} series", found[1:3], None, None)
        if n_series == 10:
            ours = np.array(found)[: len(studies), 0]
    rivals = {"as published": {"as_published": True}, "lagged correlation": {"method": "stlc"}}
    theirs = {n: [scored(s, **TIMED, **o)[0] for s in studies] for n, o in rivals.items()}
    yield from precision("dream4_size100", ours, theirs, 0.32)


def precision(name, ours, theirs, least):
    """The mean over the networks, and over those that are held out."""
    means = {rival: np.mean(each) for rival, each in theirs.items()}
    yield Check(f"{name}: average precision", np.mean(ours), least, rivals=means)
    if len(ours) > 1:
        means = {rival: np.mean(each[1:]) for rival, each in theirs.items()}
        yield Check(f"{name} 2 and 3: the same", np.mean(ours[1:]), rivals=means, held_out=True)


def shuffled_time(quick):
    studies = [dream(f"dream4_size100_{n}")[0] for n in (1, 2, 3)] + [kinetic(1)[0]]
    random, counts = np.random.default_rng(0), []
    for matrix in studies[:1] if quick else studies * 5:
        times = matrix.samples.groupby("series")["time"].transform(random.permutation)
        sheet = matrix.samples.assign(time=times)
        result = gxjax.network(matrix.to_frame(), samples=sheet, **TIMED)
        counts.append(np.count_nonzero(result.edges["weight"]))
    yield Check(
        "shuffled time: share of networks that are empty", np.mean(np.equal(counts, 0)), 0.95
    )


def papers_design(quick):
    found = []
    for study in map(simulate.osteoblasts, range(1 if quick else 20)):
        options = study.options | {"resamples": 0, "no_report": True}
        results = [gxjax.network(study.matrix, **options, as_published=p) for p in (False, True)]
        by_truth = [study.score(result)["average_precision"] for result in results]
        found.append([by_truth, [result.scores["average_precision"][0] for result in results]])
    for name, (ours, published) in zip(("edges", "co-citation"), np.mean(found, 0), strict=True):
        title = f"the paper's design: average precision on {name}"
        yield Check(title, ours, published, None, {"as published": published}, held_out=True)


def genie3(matrix, edges, n_trees):
    """The average precision of random forests' importances (Huynh-Thu et al. 2010)."""
    from sklearn.ensemble import RandomForestRegressor

    values, ids = matrix.to_numpy(), matrix.genes.index
    score, true = np.zeros((len(ids), len(ids))), np.zeros((len(ids), len(ids)), bool)
    true[ids.get_indexer(edges.iloc[:, 1]), ids.get_indexer(edges.iloc[:, 0])] = True
    others = ~np.eye(len(ids), dtype=bool)
    for target, inputs in enumerate(others):
        forest = RandomForestRegressor(n_trees, max_features="sqrt", random_state=target)
        forest.fit(values[inputs].T, values[target] / values[target].std())
        score[target, inputs] = forest.feature_importances_
    return ranking_of(score[others], true[others])["average_precision"]


def cpu_timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def snapshots(quick):
    studies = [dream(f"dream4_snapshot_{number}") for number in (1, 2, 3)[: 1 if quick else 3]]
    options = {"snapshot": True, "no_report": True}
    found = [scored(study, **options) for study in studies]
    _, ours = cpu_timed(lambda: [gxjax.network(matrix, **options) for matrix, _ in studies])
    forests, theirs = cpu_timed(lambda: [genie3(*study, 2 if quick else 100) for study in studies])
    least = 1.15 * np.mean(forests)
    yield from precision("dream4_snapshot", np.array(found)[:, 0], {"GENIE3": forests}, least)
    yield Check("dream4_snapshot: GENIE3's CPU time over ours, once compiled", theirs / ours, 50)
    yield from choice("dream4_snapshot", found, None, None)
    random, counts = np.random.default_rng(0), []
    for matrix, _ in studies * (1 if quick else 7):
        result = gxjax.network(random.permuted(matrix.to_numpy(), axis=1), **options)
        counts.append(np.count_nonzero(result.edges["weight"]))
    yield Check("shuffled snapshots: share that are empty", np.mean(np.equal(counts, 0)), 0.95)


def large_snapshot(quick):
    """Each target follows one regulator. Peak memory is that of NumPy and pandas."""
    n_genes, n_regulators, n_samples = (200, 20, 50) if quick else (20_000, 1_500, 1_000)
    random = np.random.default_rng(0)
    values = random.standard_normal((n_genes, n_samples), np.float32)
    regulator = random.integers(0, n_regulators, n_genes - n_regulators)
    values[n_regulators:] += 0.3 * values[regulator]
    matrix = gxjax.read(values, scale="log2")
    ids, options = matrix.genes.index, {"snapshot": True, "no_report": True, "memory": "500MB"}
    tracemalloc.start()
    result = gxjax.network(matrix, regulators=list(ids[:n_regulators]), **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    name = f"{n_genes:,} targets × {n_regulators:,} regulators × {n_samples:,} samples"
    yield Check(f"{name}: peak MB with --memory 500MB", peak / 1e6, most=500)
    true = pd.DataFrame({"regulator": ids[regulator], "target": ids[n_regulators:]})
    chosen = result.edges.query("weight != 0")
    yield Check(f"{name}: sensitivity", len(chosen.merge(true)) / len(true), held_out=True)
    yield Check(f"{name}: true share", len(chosen.merge(true)) / max(len(chosen), 1), held_out=True)


def checks(quick):
    for part in (time_courses, shuffled_time, papers_design, snapshots, large_snapshot):
        yield from part(quick)
