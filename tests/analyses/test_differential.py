import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gxjax
from benchmarks.validation import differential_studies as studies

GROUPS = pd.DataFrame({"group": list("aaaaaabbbbbb")})


def noise(seed, n_genes=400):
    random = np.random.default_rng(seed)
    return random.normal(8, 2, (n_genes, 1)) + random.normal(0, 0.4, (n_genes, 12))


def run(values, **options):
    result = gxjax.differential(values, samples=GROUPS, test="group", **options)
    return result, result.genes.set_index("gene")


@pytest.mark.parametrize(
    "design", [{"sizes": (4, 12)}, {"sizes": (4, 12), "batch": "uneven"}, {"sizes": (4, 4, 8)}]
)
@pytest.mark.slow
def test_a_small_noisy_group_fools_the_moderated_test_but_not_the_default(design):
    made = [studies.gaussian(np.random.default_rng(i), first_sd=3, **design) for i in range(10)]

    def any_calls(**options):
        return sum((study.analyse(**options)["p_fwer"] <= 0.05).any() for study in made)

    assert any_calls(permutations=200) <= 1
    assert any_calls(inference="moderated") >= 6


@pytest.mark.slow
def test_intervals_cover_the_truth_and_pairing_gains_power():
    study = studies.gaussian(np.random.default_rng(0), (8, 8), batch="pairs", share=0.1, gaps=0.03)
    paired = study._replace(design="~ group").analyse(blocks="batch", permutations=200)
    unchanged = paired[~study.changed]
    assert 0.93 < ((unchanged["lower"] < 0) & (unchanged["upper"] > 0)).mean() < 0.97
    assert (paired["q"][study.changed] <= 0.05).sum() > 100
    assert (paired["n"] == np.isfinite(study.values).sum(1)).all()
    ignored = study._replace(design="~ group").analyse(permutations=200)
    assert (ignored["q"] <= 0.05).sum() < 10


@pytest.mark.slow
def test_ties_count_in_a_genes_own_permutation_p():
    sheet = pd.DataFrame({"group": list("aaaaabbbbb")})
    result = gxjax.differential(np.array([[1.0] * 9 + [9]]), samples=sheet, test="group")
    assert "all 252 relabellings" in str(result)
    assert result.genes.loc[0, ["p", "p_fwer"]].tolist() == [1, 1]


def test_a_large_level_costs_no_accuracy():
    values = 0.025 * (noise(4) - 8)
    near, far = (run(values + level, as_published=True, normalise="none")[1] for level in (0, 1e4))
    assert_allclose(far["z"], near["z"], atol=1e-7)


@pytest.mark.parametrize("sizes", [(2, 10), (3, 9)])
def test_a_small_group_costs_few_of_the_moderated_tests_finds(sizes):
    study = studies.gaussian(np.random.default_rng(0), sizes, share=0.1, boost=1.5)
    default, moderated = (
        (study.analyse(inference=inference)["q"][study.changed] <= 0.05).sum()
        for inference in ("robust", "moderated")
    )
    assert default >= 0.9 * moderated > 70


def test_genes_with_variance_ratios_of_their_own_get_welchs_test():
    made = [studies.gaussian(np.random.default_rng(i), (4, 12), ratio_sd=1) for i in range(3)]
    default, moderated = (
        sum((study.analyse(**options)["p"] <= 0.002).sum() for study in made)
        for options in ({"permutations": 200}, {"inference": "moderated"})
    )
    assert default <= 18 < 30 < moderated  # 12 are expected


@pytest.mark.slow
def test_a_noisy_sample_is_named_and_costs_little_more_than_leaving_it_out():
    values = noise(5)
    values[:60, 6:] += 1
    values[:, 3] += np.random.default_rng(0).normal(0, 2, 400)
    result, genes = run(values)
    assert list(result.facts.noisy_samples) == ["3"]
    assert 4 < result.facts.noisy_samples["3"] ** 0.5 < 6.5
    assert "Noisy samples, given less weight: '3' (" in str(result)
    assert_allclose(result.samples["weight"], [1, 1, 1, 0.045, *[1] * 8], 0.2)
    kept, without = (
        (run(y, inference="moderated")[1]["q"] <= 0.05).sum()
        for y in (values, np.where(np.arange(12) == 3, np.nan, values))
    )
    assert (genes["q"] <= 0.05).sum() >= 0.95 * without > 1.2 * kept
    assert not run(noise(5))[0].facts.noisy_samples
    paired = {"samples": GROUPS.assign(pair=[*"uvwxyz"] * 2), "test": "group", "blocks": "pair"}
    assert "one may be sound" in str(gxjax.differential(values, **paired))


def test_one_sided_change_does_not_drag_the_other_genes():
    values = noise(0)
    values[:80, 6:] += 2
    called = run(values)[1].query("q <= 0.05").index.astype(int)
    assert (called < 80).sum() >= 78
    assert (called >= 80).mean() < 0.1


def test_log_ratios_get_no_scale_factors():
    result, _ = run(np.random.default_rng(0).normal(size=(400, 12)))
    assert (result.samples["scale"] == 1).all()


def test_degenerate_genes_get_a_status_and_change_nothing_else():
    odd = np.array([np.full(12, 3.0), np.full(12, np.nan), np.r_[[np.nan] * 6, 1:7]])
    clean, spoiled = run(noise(1))[1], run(np.vstack([noise(1), odd]))[1]
    assert list(spoiled.loc[["400", "401", "402"], "status"]) == [
        "constant",
        "all_missing",
        "too_few_values",
    ]
    pd.testing.assert_frame_equal(spoiled.iloc[:400], clean)


@pytest.mark.parametrize("blank", [np.nan, 5.0])
def test_a_sample_that_measured_nothing_is_left_out(blank):
    sheet = pd.DataFrame({"group": [*GROUPS["group"], "a"]})
    values = np.column_stack([noise(1), np.full(400, blank)])
    result = gxjax.differential(values, samples=sheet, test="group")
    assert "empty or constant: '12'" in str(result)
    pd.testing.assert_frame_equal(result.genes, run(noise(1))[0].genes)
    sheet.loc[11:, "group"] = "c"
    with pytest.raises(gxjax.InputError, match=r"'12'.*'11' is the only one of its group"):
        gxjax.differential(values, samples=sheet, test="group", inference="asymptotic")


def test_a_sample_with_two_values_does_not_rescale_the_other_genes():
    values = noise(0)
    values[2:, 0] = np.nan
    values[:2] += [[8], [9]] - values[:2, 1:].mean(1, keepdims=True)
    values[:2, 0] = 7.5, 9.5
    values[2:12, 6:] += 10
    result, genes = run(values)
    assert_allclose(genes.loc[list(map(str, range(2, 12))), "effect"].mean(), 10, 0.03)
    assert not result.facts.noisy_samples


def test_a_lone_gene_can_differ_and_its_p_values_agree():
    sheet = pd.DataFrame({"group": list("ab" * 8)})
    values = np.array([[0.0, 5.0] * 8])
    gene = gxjax.differential(values, samples=sheet, test="group").genes.iloc[0]
    assert gene["p"] <= gene["p_fwer"] < 0.01
    assert 4 < gene["lower"] <= gene["upper"] < 6


def test_the_published_factors_are_refused_where_they_would_absorb_every_effect():
    with pytest.raises(gxjax.InputError, match="too few genes"):
        run(noise(0)[:2], as_published=True)


def test_a_perfect_split_ranks_first_and_is_flagged():
    genes = run(np.vstack([noise(1), np.repeat([0.0, 5.0], 6)]))[1]
    assert (genes.index[0], genes["status"].iloc[0]) == ("400", "zero_variance")


def test_linear_values_are_logged_once_and_a_wrong_declaration_is_refused():
    logs, linear = run(noise(2))[1], run(2 ** noise(2))[1]
    assert_allclose(linear["effect"], logs["effect"], atol=1e-9)
    with pytest.raises(gxjax.InputError, match="look like --scale linear"):
        run(2 ** noise(2), scale="log2")


def test_repeated_ids_stay_traceable():
    frame = pd.DataFrame(noise(3), index=["twin", *map(str, range(398)), "twin"])
    assert {"twin (1)", "twin (2)"} <= set(run(frame)[1].index)


@pytest.mark.slow
def test_the_strongest_genes_of_a_large_study_lead():
    values = np.random.default_rng(0).normal(8, 1, (40, 5000))
    values[:10, 2500:] += 1.3
    sheet = pd.DataFrame({"group": np.repeat(["a", "b"], 2500)})
    genes = gxjax.differential(values, samples=sheet, test="group", permutations=200).genes
    assert {*genes["gene"][:10].astype(int)} == {*range(10)}
    assert (genes["q"][:10] < 1e-300).all()
    assert np.isfinite(genes.select_dtypes(float)).all(axis=None)
    assert genes["neg_log10_p"][:10].is_unique


@pytest.mark.parametrize(
    "design", [{"sizes": (4, 12)}, {"sizes": (4, 12), "batch": "uneven"}, {"sizes": (4, 4, 8)}]
)
def test_a_row_agrees_with_itself(design):
    study = studies.gaussian(np.random.default_rng(0), first_sd=3, share=0.1, **design)
    genes = study.analyse(permutations=200)
    assert_allclose(genes["z"], genes["effect"] / genes["se"])
    assert_allclose(genes["lower"] + genes["upper"], 2 * genes["effect"], atol=1e-12)
    assert not np.allclose(genes["se"], genes["se_hc0"], 0.01)
    if "t" in genes:
        assert_allclose(genes["t"], genes["z"], atol=1e-9)
        excludes_zero = genes["lower"] * genes["upper"] > 0
        assert excludes_zero[genes["p"] < 0.05].all()
        assert (genes["p"] >= 2 * stats.norm.sf(genes["t"].abs())).all()


def test_without_resampling_the_interval_and_p_are_one_test():
    genes = studies.gaussian(np.random.default_rng(0), (3, 3), share=0.3).analyse()
    assert ((genes["lower"] * genes["upper"] > 0) == (genes["p"] < 0.05)).all()


@pytest.mark.parametrize("design", ["~ group", "~ batch + group"])
def test_genes_beyond_the_resamples_keep_distinct_p_values(design):
    values = np.random.default_rng(0).normal(8, 0.2, (30, 20))
    values[:3, 10:] += [[1.4], [3.6], [5.4]]
    sheet = pd.DataFrame({"group": np.repeat(["a", "b"], 10), "batch": ["x", "y"] * 10})
    genes = gxjax.differential(
        values, samples=sheet, test="group", design=design, permutations=200
    ).genes
    assert list(genes["gene"][:3]) == ["2", "1", "0"]
    assert (np.diff(genes["neg_log10_p"][:4]) < -2).all()


@pytest.mark.parametrize("normalise", ["none", "factors"])
@pytest.mark.parametrize(("n", "blocks"), [(8, None), (12, None), (12, "pair")])
def test_a_gene_that_no_relabelling_changes_has_p_of_one(n, blocks, normalise):
    values = np.random.default_rng(0).normal(8, 1, (400, 1)) + np.zeros(n)
    values += np.random.default_rng(1).normal(0, 0.3, values.shape)
    values[0] = [1] * (n - 1) + [9]
    sheet = pd.DataFrame({"group": list("ab" * (n // 2)), "pair": np.arange(n) // 2})
    options = {"test": "group", "blocks": blocks, "normalise": normalise}
    genes = gxjax.differential(values, samples=sheet, **options).genes.set_index("gene")
    assert genes.loc["0", ["p", "p_fwer", "q"]].tolist() == [1, 1, 1]
    assert (genes["p"] == 1).sum() <= 2


def test_a_group_of_two_real_tumours_seldom_differs_from_ten(public_data):
    """The moderated test makes a family-wise call in a fifth of such draws."""
    tumours = gxjax.read(public_data / "nki295" / "expression.tsv.gz").to_numpy()[:2000]
    random, samples = np.random.default_rng(2), {"group": ["a"] * 2 + ["b"] * 10}
    options = {"samples": samples, "test": "group", "scale": "log2", "no_report": True}
    results = [
        gxjax.differential(tumours[:, random.choice(295, 12, replace=False)], **options)
        for _ in range(30)
    ]
    assert sum((result.genes["p_fwer"] <= 0.05).any() for result in results) <= 2
    assert "pooled over genes from all 66 relabellings" in str(results[0])
