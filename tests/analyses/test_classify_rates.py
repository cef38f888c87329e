"""Error rates, tuning and diagnostics, against plain references and known truth."""

import functools
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import stats
from sklearn.decomposition import PCA

import gxjax
from benchmarks.validation.classify_rates import realised
from gxjax.analyses.classify import assessment
from gxjax.analyses.classify.classifier import Grid
from gxjax.analyses.classify.rates import Checks, class_rates
from gxjax.analyses.classify.spurious import Spurious, fringe_share
from gxjax.analyses.classify.tuning import choose
from gxjax.options.classify import ClassifyOptions
from gxjax.preparation.decoys import flipped, noise_axes
from gxjax.simulate.classify import classify, osteogenesis

NOISY = classify(n_genes=600, noise=0.9)
OPTIONS = {"markers": NOISY.options["markers"], "most_variable": 300, "permutations": 1000}
PAPER = osteogenesis(n_probes=4000)


@functools.cache
def noisy(**options):
    return gxjax.classify(NOISY.matrix, **OPTIONS | options)


def test_the_published_rates_follow_from_leaving_each_marker_out():
    result = noisy(as_published=True, p0=0.2, neighbours=1)
    genes, logs = result.genes.set_index("gene"), NOISY.matrix.to_frame()
    voters = genes.index[genes["status"] == "marker"]
    folds = np.sign(logs) * (2 ** logs.abs() - 1)
    r = folds.loc[voters].T.corr() - 9 * np.eye(len(voters))
    assert_allclose(genes.loc[voters, "r_max"], r.max())
    true = OPTIONS["markers"].set_index("gene")["class"]
    called = r.idxmax().map(true).where(genes["p"] <= 0.2).reindex(true.index)
    classes = result.classes.set_index("class")
    fp_cv = (called != true).groupby(called).mean()
    assert len(voters) < len(true)
    assert fp_cv.max() > 0
    assert_allclose(classes["sensitivity"], (called == true).groupby(true).mean())
    assert_allclose(classes["fp_cv"], fp_cv)
    fp_u = fp_cv + 0.2 * (300 - len(voters)) / classes["assigned"]
    assert_allclose(classes[["fp_u", "fp_rate"]].T, [fp_u.clip(upper=1)] * 2)


def test_the_papers_bone_row():
    """35 of 83 markers recovered and 201 finds, at P₀ = 0.01 with 2,391 blanks."""
    recovered = (np.arange(83) < 35)[:, None] * 1.0
    checks = Checks(np.ones((83, 1)), recovered, 0 * recovered)
    rates = class_rates(checks, Spurious(201, 23.91, np.nan, np.nan, np.nan), (0, 0))
    printed = {"sensitivity": 0.42, "sensitivity_se": 0.05, "fp_u": 0.12}
    assert {name: round(rates[name], 2) for name in printed} == printed
    twins = Checks(*(3 * part[::3] for part in checks))
    assert class_rates(twins, Spurious(0, 1, 1, 0, 0), (0, 0))["sensitivity_se"] > 0.09


def test_a_class_without_finds_has_no_false_positive_rate():
    classes = gxjax.classify(PAPER.matrix, **PAPER.options, p0=1e-4, most_variable=300).classes
    assert_array_equal(classes["fp_rate"].isna(), classes["assigned"] == 0)
    assert set(classes["assigned"] == 0) == {True, False}


@pytest.mark.parametrize("background", ["independent", "random_walk"])
def test_reported_rates_match_the_truth(background):
    studies = [osteogenesis(seed, n_probes=9000, background=background) for seed in range(3)]
    bone = pd.DataFrame(
        realised(study, gxjax.classify(study.matrix, **study.options, permutations=1000)).loc[
            "Bone"
        ]
        for study in studies
    )
    assert (bone["false"] <= bone["fp_rate"] + 0.05).all()
    assert (bone["fp_rate"] - bone["false"]).mean() < 0.2
    assert abs((bone["sensitivity"] - bone["recall"]).mean()) < 0.1
    assert (bone["false"].mean() > bone["fp_u"].mean()) == (background == "random_walk")


def test_decoys_keep_the_noise_and_lose_the_shape():
    random = np.random.default_rng(0)
    walks = random.normal(size=(20_000, 3, 6)).cumsum(2)
    ratios = (walks[:, :2] - walks[:, 2:]).reshape(-1, 12)  # two courses share a control
    decoys = flipped(ratios, noise_axes(ratios, np.ones(len(ratios))), random)
    assert_allclose(np.cov(decoys.T), np.cov(ratios.T), atol=0.3)
    assert abs(np.corrcoef(decoys.ravel(), ratios.ravel())[0, 1]) < 0.02


def test_the_fringe_is_the_share_of_finds_unlike_members():
    random = np.random.default_rng(0)
    members = functools.partial(random.normal, 0.9, 0.02)
    finds = np.append(members(600), random.normal(0.8, 0.02, 400))
    assert_allclose(fringe_share(finds, members(1000), 1000)[0], 0.4, atol=0.06)
    false_alarms = [fringe_share(members(100), members(20), 20)[0] > 0 for _ in range(400)]
    assert np.mean(false_alarms) < 0.08


def test_each_row_of_the_tuning_table_is_a_run_of_its_own():
    tuned = noisy(tune="class_2", target_fp=0.3)
    table = tuned.tuning
    (chosen,) = table.query("chosen").to_dict("records")
    assert chosen["fp_rate"] <= 0.3
    assert chosen["sensitivity"] == table.query("fp_rate <= 0.3")["sensitivity"].max()
    for row in [*table.query("neighbours == 2").iloc[::7].to_dict("records"), chosen]:
        alone = noisy(**{name: row[name] for name in ("most_variable", "neighbours", "p0")})
        columns = ["assigned", "sensitivity", "fp_cv", "fp_u"]
        assert_allclose(alone.classes.loc[1, columns].astype(float), [row[c] for c in columns])
    columns = ["class", "r_max", "status", "nearest_marker"]
    assert_frame_equal(tuned.genes[columns], alone.genes[columns])


def test_only_the_tuned_class_is_charged_for_luck(monkeypatch):
    def with_luck(*optimism):
        monkeypatch.setattr(assessment, "choose", lambda *x: choose(*x)._replace(optimism=optimism))
        classes = gxjax.classify(NOISY.matrix, **OPTIONS, tune="class_2", target_fp=0.3).classes
        return classes[["sensitivity", "fp_cv", "fp_rate"]]

    charged = np.outer([0, 1, 0, 0], [-0.1, 0.05, 0.05])
    assert_allclose(with_luck(0.1, 0.05) - with_luck(0, 0), charged, atol=1e-12)


def test_tuning_allows_for_the_luck_of_the_best_setting():
    """Every setting recovers a marker with chance ½, so whichever looks best is no better."""
    random, grid = np.random.default_rng(0), Grid((1, 2, 3, 4, 5), (1, 2), (0.01,))
    finds = Spurious(np.full(10, 100), *np.zeros((4, 10)))
    options, raw, allowed = ClassifyOptions(markers=Path()), [], []
    for recovered in 1.0 * (random.random((100, 30, 10)) < 0.5):
        choice = choose(grid, Checks(np.ones((30, 1)), recovered, 0 * recovered), finds, options)
        raw.append(choice.table.query("chosen")["sensitivity"].item())
        allowed.append(raw[-1] - choice.optimism[0])
    assert np.mean(raw) > 0.62
    assert abs(np.mean(allowed) - 0.5) < 0.05


def test_an_unreachable_target_is_reported():
    assert "none meets the target" in str(noisy(tune="class_2", target_fp=0))


def test_concentration_matches_scipy():
    result = noisy()
    shares = result.genes.set_index("gene")["rank"] / 600
    for row, (_, own) in zip(
        result.classes.itertuples(), OPTIONS["markers"].groupby("class")["gene"], strict=True
    ):
        test = stats.kstest(shares[own], "uniform")
        assert_allclose(row.concentration, 0.5 / shares[own].median())
        assert_allclose([row.ks, row.ks_p], [test.statistic, test.pvalue], rtol=1e-3)


def test_a_second_study_confirms_finds_only_if_they_change_there():
    random = np.random.default_rng(0)
    bone = PAPER.matrix.genes.index.isin(PAPER.truth.query("`class` == 'Bone'")["gene"])
    days = pd.DataFrame({"hours": np.repeat([0, 2, 7, 14, 21], 2)}).rename(index="c{}".format)
    level = 500 * 2 ** np.outer(bone, days["hours"] / 10)
    second = pd.DataFrame(random.normal(level, level / 4), PAPER.matrix.genes.index, days.index)
    options = PAPER.options | {"most_variable": 600, "permutations": 1000}
    result = gxjax.classify(PAPER.matrix, **options, validate=second[::-1], validate_samples=days)
    found = result.validation.set_index(["class", "group"])
    assert found.loc[("Bone", "assigned"), "concentration"] > 5
    assert found.loc[("Bone", "assigned"), "ks_p"] < 1e-20
    assert found.loc[("Muscle", "assigned"), "concentration"] < 1.2
    assert "Second matrix: ratios to the first time point ('0')" in str(result)


def test_the_projection_is_the_markers_pca():
    result = noisy()
    table = result.projection.set_index("gene")
    standard = stats.zscore(NOISY.matrix.to_frame().loc[table.index].to_numpy(), axis=1)
    pca = PCA(3).fit(standard[table["status"] == "marker"])
    assert set(table["status"]) == {"marker", "assigned"}
    assert_allclose(table[["pc1", "pc2", "pc3"]].abs(), np.abs(pca.transform(standard)))
    assert_allclose(result.model["components"]["variance_share"], pca.explained_variance_ratio_)


def test_the_osteogenesis_config_runs_on_its_simulated_files(cli):
    shutil.copytree(Path(__file__).parents[2] / "configs", "configs")
    Path("osteogenesis").mkdir()
    tables = {"expression": PAPER.matrix.to_frame(), "samples": PAPER.matrix.samples}
    tables |= {"genes": PAPER.matrix.genes, "markers": PAPER.options["markers"].set_index("gene")}
    for name, table in tables.items():
        table.to_csv(f"osteogenesis/{name}.tsv", sep="\t")
    cli("run", "configs/classify-osteogenesis.toml")
    classes = gxjax.load("results/classify-osteogenesis").classes
    assert_frame_equal(classes, gxjax.classify(PAPER.matrix, **PAPER.options).classes)
    assert classes["markers"].sum() == 481
