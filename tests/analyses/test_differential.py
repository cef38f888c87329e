import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, stats

import gxjax
from gxjax.analyses.differential.moderation import fit_prior
from gxjax.analyses.differential.pvalues import benjamini_hochberg, holm, log_p_f

GROUPS = pd.DataFrame({"group": list("aaaaaabbbbbb")})


def noise(seed, n_genes=400):
    random = np.random.default_rng(seed)
    return random.normal(8, 2, (n_genes, 1)) + random.normal(0, 0.4, (n_genes, 12))


def run(values, **options):
    result = gxjax.differential(values, samples=GROUPS, test="group", **options)
    return result, result.genes.set_index("gene")


def test_golub_as_published(cli, public_data):
    golub = public_data / "golub"
    arguments = ["--samples", golub / "samples.tsv", "--design", "~ class", "--test", "class"]
    arguments += ["--drop-genes", "^AFFX|^hum_alu_at$", "--as-published", "--out", "out"]
    cli("differential", golub / "expression.tsv.gz", *arguments)
    genes = pd.read_csv("out/genes.tsv", sep="\t", index_col="gene")
    assert list(genes.loc["M55150_at", ["effect", "se", "z"]].astype(float).round(2)) == [
        978.04,
        101.41,
        9.64,
    ]
    assert ((genes["z"].abs() >= 4.8).sum(), (genes["z"] >= 4.8).sum()) == (141, 24)
    printed = pd.read_csv(golub / "table1.tsv", sep="\t", index_col="probe_id")
    assert_allclose(
        genes.loc[printed.index, ["effect", "se", "z"]], printed[["diff", "se", "z"]], atol=0.00501
    )


def test_the_default_holds_its_error_rate_where_the_published_test_does_not():
    def any_calls(**options):
        return sum((run(noise(seed), **options)[1]["p_fwer"] <= 0.05).any() for seed in range(30))

    assert any_calls() <= 4
    assert any_calls(as_published=True) >= 25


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


@given(st.lists(st.sampled_from([0, 0.01, 1]) | st.floats(0, 1), min_size=1, max_size=30))
def test_adjustments_match_their_definitions(p):
    p = np.array(p, float)
    assert_allclose(benjamini_hochberg(p), stats.false_discovery_control(p))
    assert_allclose(holm(p), [min(1, max((p >= q).sum() * q for q in p[p <= own])) for own in p])
