import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso
from sklearn.metrics import average_precision_score

import gxjax
from gxjax.simulate.scores import average_precision

STUDY = gxjax.simulate.network(n_genes=40, n_series=5)
FRAME, SHEET = STUDY.matrix.to_frame(), STUDY.matrix.samples


def weights(result):
    table = result.edges.pivot(index="target", columns="regulator", values="weight")
    return table.reindex(index=FRAME.index, columns=FRAME.index).fillna(0).to_numpy()


def test_dream4_ranks_true_edges_far_above_chance(cli, public_data):
    dream = public_data / "dream4_size100_1"
    arguments = ["--samples", dream / "samples.tsv", "--time", "time", "--series", "series"]
    cli("network", dream / "expression.tsv.gz", *arguments)
    edges = pd.read_csv("gxjax-network/edges.tsv", sep="\t")
    true = set(map(tuple, pd.read_csv(dream / "edges.tsv", sep="\t").to_numpy()))
    assert (
        average_precision(list(map(tuple, edges[["regulator", "target"]].to_numpy())), true) > 0.15
    )


def test_as_published_is_the_plain_lasso_within_series_whatever_the_column_order():
    shuffled = FRAME.sample(frac=1, axis=1, random_state=0)
    result = gxjax.network(
        shuffled, samples=SHEET, **STUDY.options, as_published=True, penalty=0.03
    )
    courses = FRAME.to_numpy().reshape(40, 5, 21)
    x, y = (part.reshape(40, -1).T for part in (courses[..., :-1], courses[..., 1:]))
    peer = Lasso(0.03, fit_intercept=False, tol=1e-10).fit(np.column_stack([x, np.ones(100)]), y)
    assert_allclose(weights(result), peer.coef_[:, :40], atol=1e-3)


def test_default_weights_are_in_the_values_own_units():
    units = np.linspace(0.5, 3, 40)
    plain = gxjax.network(STUDY.matrix, **STUDY.options, penalty=0.02)
    scaled = gxjax.network(FRAME * units[:, None] + 7, samples=SHEET, **STUDY.options, penalty=0.02)
    assert_allclose(weights(scaled) * units / units[:, None], weights(plain), atol=2e-3)
    found = STUDY.truth.merge(plain.edges, on=["regulator", "target"])
    assert np.median(found["weight_y"] / found["weight_x"]) == pytest.approx(1, abs=0.15)


def test_identical_regulators_are_listed_together_and_a_constant_gene_is_left_out():
    regulator, target = STUDY.truth.iloc[0, :2]
    frame = FRAME.copy()
    frame.loc["twin"], frame.loc["flat"] = -2 * FRAME.loc[regulator], 1.0
    result = gxjax.network(frame, samples=SHEET, **STUDY.options, penalty=0.05)
    edges = result.edges.set_index("regulator")
    pair = edges[(edges["target"] == target) & (edges["same_as"] == regulator)]
    assert pair.loc[regulator, "weight"] == pytest.approx(-2 * pair.loc["twin", "weight"])
    assert pair.loc["twin", "weight"] != 0
    assert result.genes["status"].iloc[-1] == "constant"


def test_a_list_of_regulators_limits_the_edges(tmp_path):
    (tmp_path / "list.txt").write_text("g03\ng07\n")
    edges = gxjax.network(STUDY.matrix, **STUDY.options, regulators=tmp_path / "list.txt").edges
    assert set(edges["regulator"]) == {"g03", "g07"}


def test_a_shared_treatment_makes_no_false_edges():
    random = np.random.default_rng(0)
    treated = SHEET["series"].isin(["1", "2"])
    frame = pd.DataFrame(
        random.normal(size=FRAME.shape) + 3 * treated.to_numpy(), FRAME.index, FRAME.columns
    )
    options = STUDY.options | {"samples": SHEET.assign(drug=np.where(treated, "yes", "no"))}
    assert np.count_nonzero(weights(gxjax.network(frame, **options))) > 40
    assert np.count_nonzero(weights(gxjax.network(frame, **options, treatment="drug"))) < 12


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"series": None}, "same time in one series"),
        ({"keep": ["time=0", "time=1", "time=5"]}, "evenly spaced"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(gxjax.InputError, match=message):
        gxjax.network(STUDY.matrix, **STUDY.options | options)


def test_average_precision_matches_scikit_learn():
    true = np.random.default_rng(0).random(50) < 0.3
    expected = average_precision_score(true, -np.arange(50))
    assert average_precision(list(range(50)), set(np.flatnonzero(true))) == pytest.approx(expected)
