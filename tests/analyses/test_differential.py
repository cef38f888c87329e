import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats

import gxjax
from benchmarks.validation import differential_studies as studies
from gxjax.analyses.differential.moderation import fit_prior
from gxjax.analyses.differential.pvalues import benjamini_hochberg, holm, log_p_chi_squared, log_p_f
from gxjax.analyses.differential.rearrangements import shuffles, sign_flips
from gxjax.methods.differential.factors import no_factors
from gxjax.methods.differential.model import LinearModel

GROUPS = pd.DataFrame({"group": list("aaaaaabbbbbb")})


def noise(seed, n_genes=400):
    random = np.random.default_rng(seed)
    return random.normal(8, 2, (n_genes, 1)) + random.normal(0, 0.4, (n_genes, 12))


def run(values, **options):
    result = gxjax.differential(values, samples=GROUPS, test="group", **options)
    return result, result.genes.set_index("gene")


def test_the_default_holds_its_error_rate_where_the_published_test_does_not():
    def any_calls(**options):
        return sum((run(noise(seed), **options)[1]["p_fwer"] <= 0.05).any() for seed in range(30))

    assert any_calls() <= 4
    assert any_calls(as_published=True) >= 25


@pytest.mark.parametrize(
    "design", [{"sizes": (4, 12)}, {"sizes": (4, 12), "batch": "uneven"}, {"sizes": (4, 4, 8)}]
)
def test_a_small_noisy_group_fools_the_moderated_test_but_not_the_default(design):
    made = [studies.gaussian(np.random.default_rng(i), first_sd=3, **design) for i in range(10)]

    def any_calls(**options):
        return sum((study.analyse(**options)["p_fwer"] <= 0.05).any() for study in made)

    assert any_calls(permutations=200) <= 2
    assert any_calls(inference="moderated") >= 6


def test_intervals_cover_the_truth_and_pairing_gains_power():
    study = studies.gaussian(np.random.default_rng(0), (8, 8), batch="pairs", share=0.1, gaps=0.03)
    paired = study._replace(design="~ group").analyse(blocks="batch", permutations=200)
    unchanged = paired[~study.changed]
    assert 0.93 < ((unchanged["lower"] < 0) & (unchanged["upper"] > 0)).mean() < 0.97
    assert (paired["q"][study.changed] <= 0.05).sum() > 100
    assert (paired["n"] == np.isfinite(study.values).sum(1)).all()
    ignored = study._replace(design="~ group").analyse(permutations=200)
    assert (ignored["q"] <= 0.05).sum() < 10


def test_ties_count_in_a_genes_own_permutation_p():
    sheet = pd.DataFrame({"group": list("aaaaabbbbb")})
    result = gxjax.differential(np.array([[1.0] * 9 + [9]]), samples=sheet, test="group")
    assert "all 252 relabellings" in str(result)
    assert result.genes.loc[0, ["p", "p_fwer"]].tolist() == [1, 1]


def test_a_large_level_costs_no_accuracy():
    values = 0.025 * (noise(4) - 8)
    near, far = (run(values + level, as_published=True, normalise="none")[1] for level in (0, 1e4))
    assert_allclose(far["z"], near["z"], atol=1e-7)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 1)), min_size=1, max_size=6))
def test_every_shuffle_is_listed_once_and_keeps_to_its_stratum(samples):
    codes, strata = np.array(samples).T
    orders = map(list, itertools.permutations(range(len(codes))))
    expected = {tuple(codes[order]) for order in orders if (strata[order] == strata).all()}
    listed, distinct = shuffles(codes, strata, 1000, 0)
    assert (sorted(map(tuple, listed)), distinct) == (sorted(expected), len(expected))
    drawn = shuffles(codes, strata, max(distinct - 1, 1), 0).codes
    assert {*map(tuple, drawn)} <= expected
    assert tuple(listed[0]) == tuple(drawn[0]) == tuple(codes)


@pytest.mark.parametrize(("n", "rows"), [(6, 32), (200, 101)])
def test_sign_changes_are_distinct_and_start_with_none(n, rows):
    codes = sign_flips(np.arange(n), 100, 0).codes.astype(int)
    assert (codes % n == np.arange(n)).all()
    assert (len(np.unique(codes, axis=0)), codes[0].max()) == (rows, n - 1)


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
    assert_allclose(run(values)[1].loc[list(map(str, range(2, 12))), "effect"].mean(), 10, 0.03)


def test_a_lone_gene_can_differ_and_its_p_values_agree():
    sheet = pd.DataFrame({"group": list("ab" * 8)})
    values = np.array([[0.0, 5.0] * 8])
    gene = gxjax.differential(values, samples=sheet, test="group").genes.iloc[0]
    assert gene["p"] <= gene["p_fwer"] < 0.01
    assert 4 < gene["lower"] <= gene["upper"] < 6


def test_the_published_factors_are_refused_where_they_would_absorb_every_effect():
    with pytest.raises(gxjax.InputError, match="too few genes"):
        run(noise(0)[:2], as_published=True)


def test_weights_for_samples_cost_one_factorisation_for_all_genes():
    y, precisions = jnp.asarray(noise(0)), jnp.arange(1.0, 13)
    design = jnp.column_stack([jnp.tile(jnp.eye(6), (2, 1)), jnp.arange(12) >= 6])
    model = LinearModel(design, no_factors(12, y.dtype), None, 1, False, precisions)
    shared = jax.jit(LinearModel.fit)(model, y)
    assert len(shared.axes) == 1
    root = np.sqrt(np.asarray(precisions, float))[:, None]
    expected = np.linalg.lstsq(np.asarray(design) * root, noise(0).T * root)[0][-1]
    assert_allclose(shared.sandwich().effect[:, 0], expected, atol=1e-4)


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


def test_the_prior_is_recovered():
    random = np.random.default_rng(0)
    variances = 2.0 * 8 / random.chisquare(8, 100_000) * random.chisquare(5, 100_000) / 5
    assert_allclose(fit_prior(variances, 5), (8, 2), 0.03)


@pytest.mark.parametrize("t", [2.0, 15.0, 40.0, 60.0, 300.0])
def test_far_tails_stay_finite_and_right(t):
    log_density = stats.t(2000).logpdf
    tail = integrate.quad(lambda u: np.exp(log_density(u) - log_density(t)), t, t + 50)[0]
    assert_allclose(log_p_f(np.array([t * t]), 1, 2000), np.log(2 * tail) + log_density(t), 1e-8)


def test_far_chi_squared_tails_match_their_closed_forms():
    x = np.array([0, 3, 15, 40, 60, 900, np.inf]) ** 2
    assert_allclose(log_p_chi_squared(x, 1), np.log(2) + stats.norm.logsf(np.sqrt(x)), 1e-9, 1e-12)
    assert_allclose(log_p_chi_squared(x[:-1], 4), np.log1p(x[:-1] / 2) - x[:-1] / 2, 1e-9)


@given(st.lists(st.sampled_from([0, 0.01, 1]) | st.floats(0, 1), min_size=1, max_size=30))
def test_adjustments_match_their_definitions(p):
    p = np.array(p, float)
    assert_allclose(benjamini_hochberg(p), stats.false_discovery_control(p))
    assert_allclose(holm(p), [min(1, max((p >= q).sum() * q for q in p[p <= own])) for own in p])
