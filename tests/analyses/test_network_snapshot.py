"""Networks from samples with no times."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import gxjax
from gxjax.methods import Status, rank_snapshot_edges

RANDOM = np.random.default_rng(0)
VALUES = RANDOM.gamma(2, size=(30, 60))
VALUES[3:15] += 2 * np.log(VALUES[np.arange(12) % 3])
FRAME = pd.DataFrame(VALUES, [f"g{i:02}" for i in range(30)], [f"s{i}" for i in range(60)])
DOSE = RANDOM.normal(size=60)


def run(frame=FRAME, **options):
    return gxjax.network(frame, snapshot=True, scale="log2", no_report=True, **options)


def scores(result):
    table = result.edges.pivot(index="target", columns="regulator", values="score")
    return table.reindex(index=FRAME.index, columns=FRAME.index).fillna(0).to_numpy()


def plain_scores(values, dose):
    """One ridge regression for each target, without itself."""
    design = np.c_[np.ones(len(dose)), dose]
    logs = np.log((values - values.min(1)[:, None]) / values.std(1)[:, None] + 0.3)
    x, y = (part.T - design @ np.linalg.lstsq(design, part.T)[0] for part in (logs, values))
    x, y, weights = x / x.std(0), y / y.std(0), np.zeros((len(values), len(values)))
    for target, others in enumerate(~np.eye(len(values), dtype=bool)):
        weights[target, others] = Ridge(5 * len(values)).fit(x[:, others], y[:, target]).coef_
    sizes = np.abs(weights) / np.linalg.norm(weights, axis=1)[:, None] ** 0.5
    totals = np.square(sizes).sum(0)
    return sizes * (totals / totals.mean()) ** 1.5


def test_the_command_and_the_pure_function_match_a_plain_reference():
    sheet = pd.DataFrame({"dose": DOSE}, FRAME.columns)
    expected = plain_scores(VALUES, DOSE)
    for memory in ("2GB", "200kB"):
        result = run(FRAME.iloc[::-1], samples=sheet, treatment="dose", memory=memory)
        assert_allclose(scores(result), expected, atol=1e-5)

    # With more regulators than samples, and with padding, in one batch.
    present = np.arange(60) < np.array([[60], [20]])
    padded = np.where(present[:, None], VALUES, np.nan)
    both = jax.vmap(lambda v, p: rank_snapshot_edges(v, present=p, treatments=DOSE[None]))
    found = both(padded, present).score
    assert_allclose(found[0], expected, atol=1e-4)
    assert_allclose(found[1], plain_scores(VALUES[:, :20], DOSE[:20]), atol=1e-4)
    assert_allclose(
        scores(run(FRAME.iloc[:, :20], samples=sheet, treatment="dose")), found[1], atol=1e-4
    )

    padded[:, 0, 0], padded[:, 1] = np.inf, 2
    ranking = both(padded, present)
    assert ranking.status[0, :3].tolist() == [Status.NOT_FINITE, Status.CONSTANT, Status.OK]
    assert np.isnan(ranking.score[0, :2]).all()
    assert_allclose(ranking.score[0, 2:, 2:], plain_scores(VALUES[2:], DOSE), atol=1e-4)


def test_true_edges_lead_and_point_from_the_regulator_despite_gaps():
    result = run(FRAME.mask(RANDOM.random(FRAME.shape) < 0.01))
    true = {(f"g{i % 3:02}", f"g{i + 3:02}") for i in range(12)}
    leading = result.edges.head(12)
    assert len(true & set(zip(leading["regulator"], leading["target"], strict=True))) >= 11
    assert (leading["weight"] > 0).all()
    assert result.genes["filled"].sum() > 0
    assert "direction is a guess" in result.summary[1]


def test_unrelated_genes_give_no_edges_even_if_subjects_differ():
    subject = np.arange(60) % 4
    levels = RANDOM.normal(size=(30, 60)) + 2 * RANDOM.normal(size=(30, 4))[:, subject]
    sheet = pd.DataFrame({"donor": list("abcd") * 15}, FRAME.columns)
    assert not run(FRAME * 0 + levels, samples=sheet, subject="donor").edges["weight"].any()
    assert not run(FRAME * 0 + RANDOM.permuted(VALUES, axis=1)).edges["weight"].any()


def test_it_beats_genie3_on_dream4(public_data):
    folders = [public_data / f"dream4_snapshot_{number}" for number in (1, 2, 3)]
    results = [run(f / "expression.tsv.gz", known_edges=f / "edges.tsv") for f in folders]
    assert np.mean([r.scores["average_precision"][0] for r in results]) > 1.15 * 0.167


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frame": FRAME.iloc[:, :9]}, "10 samples or more"),
        ({"method": "stlc"}, "--method is for time courses"),
        ({"as_published": True}, "--as-published is for time courses"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(gxjax.InputError, match=message):
        run(**options)
