from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.cluster import hierarchy
from sklearn.decomposition import PCA
from sklearn.impute import KNNImputer
from sklearn.metrics import adjusted_rand_score

import gxjax
from gxjax.analyses.cluster import partition, ward
from gxjax.analyses.cluster.factors import find_factors
from gxjax.analyses.cluster.stability import overlaps
from gxjax.engine import start_engine
from gxjax.options.cluster import ClusterOptions
from gxjax.preparation.components import count_by_normality, count_by_variance
from gxjax.simulate.scores import adjusted_rand_index

# One shape throughout, so that the kernels compile once.
STUDY = gxjax.simulate.cluster(cluster_sizes=(320, 256, 24), n_samples=60, missing=0)
FRAME, TRUTH = STUDY.matrix.to_frame(), STUDY.truth["cluster"].to_numpy()
QUICK = {"max_components": 5, "factors": 3, "resamples": 0}


@pytest.fixture(scope="module")
def result():
    return gxjax.cluster(STUDY.matrix, max_components=5, ward=True, ward_resamples=3)


def test_the_studys_clusters_are_found_and_stable(result):
    assert result.models.query("chosen")["components"].item() == 3
    assert result.models["chosen"].idxmax() == result.models["free_energy"].idxmax()
    assert (result.genes["cluster"] == TRUTH).mean() > 0.97
    assert list(result.clusters["size"]) == list(result.genes["cluster"].value_counts())
    assert (result.clusters["stability"] > 0.9).all()
    soft = result.memberships.set_index("gene").to_numpy()
    assert_allclose(soft.sum(1), 1)
    assert_allclose(soft.max(1), result.genes["probability"])
    doubtful = result.genes["probability"] < 0.7
    assert result.genes["stability"][doubtful].mean() < result.genes["stability"][~doubtful].mean()


def test_factors_match_scikit_learn_and_scipy(result):
    pca = PCA(10, svd_solver="full")
    scores = pca.fit_transform(FRAME.sub(FRAME.mean(axis=1), axis=0).to_numpy())
    assert_allclose(np.abs(result.genes.filter(like="factor")), np.abs(scores[:, :3]), atol=1e-8)
    assert_allclose(result.factors["variance_share"], pca.explained_variance_ratio_)
    assert_allclose(result.factors["p_normal"], stats.jarque_bera(scores, axis=0).pvalue, 1e-6)


@pytest.mark.parametrize(
    ("shares", "count"),
    [([50, 5, 4, 3], 2), ([20, 9, 6, 4, 3], 3), ([40, 9, 8, 1, 1], 3), ([9] * 10, 5)],
)
def test_the_number_of_factors(shares, count):
    assert count_by_variance(np.array(shares)) == count


def test_the_papers_number_of_factors():
    assert count_by_normality(np.array([1e-9, 0.2, 1e-4, 0.01, 0.5])) == 3
    assert count_by_normality(np.array([0.3, 0.2])) == 1
    options = ClusterOptions(as_published=True)
    profiles = SimpleNamespace(values=FRAME.to_numpy(), own_level=False)
    with start_engine("cpu", 10**9) as engine:
        table = find_factors(profiles, options, engine).table
    assert table["kept"].sum() == table.query("p_normal < 0.001")["factor"].max()


def test_signatures_are_the_most_coherent_genes(result):
    small = FRAME.sub(FRAME.median()).loc[result.genes.query("cluster == 3")["gene"]]
    standard = stats.zscore(small.to_numpy(), axis=1)
    expected = small.corrwith(pd.Series(standard.mean(0), small.columns), axis=1).nlargest(12)
    found = result.signatures.query("cluster == 3")
    assert list(found["gene"]) == list(expected.index)
    assert_allclose(found["correlation"], expected)
    extended = result.extended.query("cluster == 3")
    assert list(extended["gene"][:12]) == list(found["gene"])
    assert sorted(extended["gene"]) == list(FRAME.index[TRUTH == 3])


def test_wards_clusters_match_scipy(result):
    levelled = FRAME.sub(FRAME.median())
    tree = hierarchy.linkage(levelled.sub(levelled.median(axis=1), axis=0), "ward")
    expected = hierarchy.fcluster(tree, len(result.ward), "maxclust")
    assert len(result.ward) >= 3
    assert adjusted_rand_score(result.genes["ward_cluster"], expected) == 1
    assert result.ward.query("cluster == 3")["stability"].item() > 0.9


def test_noise_is_one_cluster_for_both_methods():
    noise = np.random.default_rng(0).normal(size=FRAME.shape)
    found = gxjax.cluster(noise, **QUICK, ward=True, ward_resamples=0)
    assert (len(found.clusters), len(found.ward)) == (1, 1)


def test_overlap_of_two_gaussians():
    x = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    densities = stats.norm.pdf(np.r_[x, x + 2][:, None], [0, 2])
    shared = overlaps(densities / densities.sum(1, keepdims=True))
    assert shared[0, 1] == pytest.approx(2 * stats.norm.cdf(-1), abs=1e-3)


def test_gaps_do_not_move_genes_between_clusters(result):
    frame = FRAME + np.linspace(5, 12, 600)[:, None]
    gappy = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.05)
    gappy.loc["empty"], gappy.loc["constant"] = np.nan, 3.0
    gappy.loc["sparse"] = frame.iloc[0].where(np.arange(60) < 20)
    found = gxjax.cluster(gappy, **QUICK)
    assert list(found.genes["status"][-3:]) == ["all_missing", "constant", "mostly_missing"]
    assert found.genes["cluster"][-3:].isna().all()
    assert (found.genes["cluster"][:600] == result.genes["cluster"]).mean() > 0.98
    assert found.imputation["chosen"].idxmax() == found.imputation["error"].idxmin()


def test_the_papers_preparation():
    linear = 100 * 2**FRAME
    linear.loc["saturated"] = linear.iloc[0] * np.where(np.arange(60) < 6, 1e4, 1)
    linear.loc["gappy"] = linear.iloc[0].where(np.arange(60) >= 5)
    linear.iloc[TRUTH.argmin(), :5], linear.iloc[-3, :4] = [0, 1e6, 1e6, 1e6, 1e6], np.nan
    found = gxjax.cluster(linear, as_published=True, **QUICK, ward_resamples=0)
    ratios = linear / linear.median()
    kept = (((ratios <= 0.05) | (ratios >= 20)).sum(axis=1) < 6) & (linear.isna().sum(axis=1) < 5)
    assert list(found.genes["status"] == "ok") == list(kept)
    assert list(found.genes["status"][-2:]) == ["saturated", "too_many_gaps"]
    assert found.genes["ward_cluster"].notna().all()
    filled = KNNImputer(n_neighbors=15).fit_transform(np.log10(ratios[kept].clip(0.05, 20)))
    scores = PCA(3, svd_solver="full").fit_transform(filled)
    assert_allclose(np.abs(found.genes.filter(like="factor").dropna()), np.abs(scores), atol=1e-8)
    again = gxjax.predict(found, linear).genes
    assert again["status"].equals(found.genes["status"])
    complete = linear.notna().all(axis=1).to_numpy()
    assert_allclose(again["probability"][complete], found.genes["probability"][complete])


def test_a_search_on_a_sample_of_the_points_ends_at_the_same_fit(result, monkeypatch):
    monkeypatch.setattr(partition, "MOST_POINTS", 341)  # a shape that test_mixture.py compiles
    found = gxjax.cluster(FRAME, **QUICK)
    assert found.models["free_energy"].max() == pytest.approx(result.models["free_energy"].max())


def test_tight_clusters_of_repeated_genes_in_tiny_units():
    random = np.random.default_rng(0)
    frame = random.normal(0, 3, (4, 60))[np.arange(600) % 4]
    frame[300:] += random.normal(0, 1e-3, (300, 60))
    found = gxjax.cluster(1e-30 * frame, **QUICK)
    assert adjusted_rand_score(found.genes["cluster"], np.arange(600) % 4) == 1
    assert np.isfinite(found.models["free_energy"]).all()


def test_new_genes_are_placed_as_the_studys_own_were(result, cli):
    result.save("saved")
    few = FRAME.iloc[:40, ::-1].assign(another_sample=1.0)
    few.iloc[1, :10], few.iloc[2, :40] = np.nan, np.nan
    few.to_csv("new.tsv", sep="\t")
    cli("predict", "saved", "new.tsv")
    placed, own = gxjax.load("gxjax-predict").genes, result.genes[:40]
    assert_allclose(placed["probability"][3:], own["probability"][3:])
    assert (placed["cluster"].drop(2) == own["cluster"].drop(2)).all()
    assert placed["status"][2] == "mostly_missing"
    few.iloc[:, :20].to_csv("new.tsv", sep="\t")
    assert "20 of the result's 60 samples" in cli("predict", "saved", "new.tsv", status=2)


def test_new_genes_with_too_few_reads_are_not_placed():
    counts = pd.DataFrame(np.random.default_rng(0).poisson(2 ** (FRAME + 7)))
    counts.loc[600], counts.loc[601] = 0, np.arange(60) % 2
    found = gxjax.cluster(counts, **QUICK)
    placed = gxjax.predict(found, counts).genes
    assert list(placed["status"] == "ok") == [True] * 600 + [False] * 2
    assert placed["cluster"].equals(found.genes["cluster"])


def test_samples_are_clustered_and_new_ones_placed():
    random, kind = np.random.default_rng(0), np.r_[TRUTH, TRUTH[:50]]
    values = random.normal(8, 2, (150, 1)) + random.normal(size=(150, 4))[:, kind]
    cells = pd.DataFrame(values + random.normal(size=values.shape) + random.normal(size=650))
    sheet = pd.DataFrame({"id": range(650), "kind": kind, "other": random.integers(2, size=650)})
    found = gxjax.cluster(
        cells.iloc[:, :600],
        samples=sheet,
        axis="samples",
        most_variable=120,
        clinical=["kind", "other"],
        permutations=199,
        **QUICK,
    )
    assert list(found.samples["cluster"]) == list(TRUTH)
    tests = found.associations.set_index("variable")
    assert_allclose(tests.loc["kind", "ratio"], 1)
    assert (tests.loc["kind", "p_adjusted"] == 0.01).all()
    assert (tests.loc["other", "p_adjusted"] > 0.05).all()
    assert list(gxjax.predict(found, cells.iloc[30:, 600:]).samples["cluster"]) == list(TRUTH[:50])


def test_the_fewest_samples_tell_two_groups_from_noise():
    random, options = np.random.default_rng(0), {"axis": "samples", "max_components": 4}
    for separation, sizes in [(0, [24]), (1, [12, 12])] * 4:
        groups = random.normal(0, separation, (300, 2)).repeat(12, axis=1)
        found = gxjax.cluster(groups + random.normal(size=(300, 24)), resamples=0, **options)
        assert list(found.clusters["size"]) == sizes


def test_ribosomal_genes_share_a_cluster_whatever_the_seed(public_data):
    folder = public_data / "eisen_brown"
    matrix = gxjax.read(folder / "expression.tsv.gz", genes=folder / "genes.tsv")
    first, second = (
        gxjax.cluster(matrix, seed=seed, max_components=7, resamples=0).genes for seed in (0, 1)
    )
    ribosomal = (matrix.genes["mips_class"] == "Ribo").to_numpy()
    assert first["cluster"][ribosomal].value_counts().max() >= 115
    assert adjusted_rand_score(first["cluster"], second["cluster"]) >= 0.9


@pytest.mark.parametrize(
    ("frame", "arguments", "message"),
    [
        (FRAME[:9], [], "Only 9 genes"),
        (FRAME.iloc[:, :2], [], "3 to 20,000 samples, not 2"),
        (FRAME.iloc[:, :9], ["--axis", "samples"], "Only 9 samples"),
        (FRAME.iloc[[0] * 30], [], "one profile"),
        (FRAME, ["--axis", "samples", "--as-published"], "The paper clusters genes"),
        (FRAME[:30], ["--factors", "4"], "--factors 3 at most"),
        (FRAME, ["--clinical", "stage"], "--samples"),
        (FRAME, ["--ward"], "up to 500 genes, not 600"),
        ((2**FRAME - 2).clip(lower=0), ["--as-published", "--scale", "linear"], "not positive"),
    ],
)
def test_bad_input_is_explained(cli, monkeypatch, frame, arguments, message):
    monkeypatch.setattr(ward, "MOST_POINTS", 500)
    frame.to_csv("m.tsv", sep="\t")
    assert message in cli("cluster", "m.tsv", *arguments, status=2)
    assert not Path("gxjax-cluster").exists()


def test_adjusted_rand_index_matches_scikit_learn():
    first, noise = np.random.default_rng(0).integers(4, size=(2, 200))
    second = np.where(noise == 0, 0, first)
    assert adjusted_rand_index(first, second) == pytest.approx(adjusted_rand_score(first, second))
