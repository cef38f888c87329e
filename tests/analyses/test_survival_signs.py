"""Signatures of both signs, and outcomes as registries record them."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import gxjax
from gxjax.analyses.clinical import read_variables
from gxjax.analyses.survival.comparisons import fisher, log_rank
from gxjax.data.labels import TEXT

_random = np.random.default_rng(0)
RISK = _random.normal(size=80)
WEIGHTS = pd.Series([2, 1, 0.5, -1, -2], list("abcde"))
SAMPLES = [f"TCGA-ZZ-{9000 + i}-01" for i in range(80)]
FRAME = pd.DataFrame(
    np.outer(np.sign(WEIGHTS), RISK) + _random.normal(8, 0.5, (5, 80)), WEIGHTS.index, SAMPLES
)
SHEET = pd.DataFrame(
    {"time": (100 * _random.exponential(np.exp(-RISK))).round(), "event": _random.random(80) < 0.6},
    SAMPLES,
).astype(int)


def followed(signature=tuple("abcde"), sheet=SHEET, frame=FRAME, **options):
    columns = {"time": "time", "event": "event", "no_report": True}
    return gxjax.survival(frame, samples=sheet, signature=signature, **columns | options)


def score(weights):
    return weights @ FRAME.sub(FRAME.median(axis=1), axis=0) / np.abs(weights).sum()


def table(heading, values):
    return heading + "".join(
        f"{gene},{value}\n" for gene, value in zip("abcde", values, strict=True)
    )


@pytest.mark.parametrize(
    ("text", "weights"),
    [
        (table("gene,weight\n", WEIGHTS), WEIGHTS),
        (table("", WEIGHTS), WEIGHTS),
        (table("gene,p,log2FoldChange\n", [f"0.01,{w}" for w in WEIGHTS]), WEIGHTS),
        (table("gene,HR\n", np.exp(WEIGHTS)), WEIGHTS),
        (table("gene,weight,way\n", ["2,up", "1,up", "0.5,up", "1,down", "2,down"]), WEIGHTS),
        (table("", [-1, -1, -1, 1, 1]), -np.sign(WEIGHTS)),
        (table("gene,set\n", ["X_DN"] * 3 + ["X_UP"] * 2), -np.sign(WEIGHTS)),
        (table("gene,in tumours\n", ["Down-regulated"] * 3 + ["Up"] * 2), -np.sign(WEIGHTS)),
        (table("gene,strand,rank\n", ["-,1", "+,2", "-,3", "+,4", "-,5"]), np.sign(WEIGHTS)),
    ],
)
def test_the_score_uses_the_signs_or_weights_given(tmp_path, text, weights):
    (tmp_path / "s.csv").write_text(text)
    assert_allclose(followed(tmp_path / "s.csv").scores["score"], score(weights), atol=1e-9)


def test_weights_from_python_and_ones_that_must_be_named():
    for given in (WEIGHTS, WEIGHTS.to_dict()):
        assert_allclose(followed(given).members["weight"], WEIGHTS)
    halves = followed({"down": list("abc"), "up": list("de")})
    assert_allclose(halves.members["weight"], -np.sign(WEIGHTS))
    with pytest.raises(gxjax.InputError, match=r"may have weights in 'mine'.*--weights"):
        followed(WEIGHTS.rename("mine"))
    assert_allclose(followed(WEIGHTS.rename("mine"), weights="mine").members["weight"], WEIGHTS)


def test_weights_that_cannot_be_used_are_refused():
    with pytest.raises(gxjax.InputError, match="none has a weight"):
        followed((WEIGHTS * 0).rename("weight"))
    with pytest.raises(gxjax.InputError, match="gives 'a' two weights"):
        followed([("a", 0.5), ("a", -1)])


def test_a_bare_list_is_oriented_without_the_outcome():
    found = followed()
    assert_allclose(found.scores["score"], score(np.sign(WEIGHTS)), atol=1e-9)
    assert found.hazards["hazard_ratio"].item() > 2
    assert "count negatively: 'd', 'e'" in str(found)
    other = followed(sheet=SHEET.set_axis(SAMPLES[::-1]), frame=FRAME.iloc[::-1])
    assert_frame_equal(other.scores, found.scores)
    assert_allclose(followed(weights="equal").scores["score"], score(np.ones(5)), atol=1e-9)


def test_independent_genes_keep_one_sign_and_every_usable_gene_is_finite():
    noise = FRAME * 0 + np.random.default_rng(1).normal(size=FRAME.shape)
    noise.iloc[0, :30] = np.nan
    members = followed(frame=noise).members
    assert (members["weight"] == 1).all()
    # Gene c is each sample's median, and so is constant once that is taken away.
    members = followed(frame=noise.fillna(0) / 9 + np.arange(5)[:, None], as_published=True).members
    assert np.isfinite(members.query("status == 'ok'")["correlation"]).all()


@pytest.mark.parametrize(
    ("censored", "happened", "unknown", "value"),
    [
        ("Alive", "Dead", "Not Reported", "Dead"),
        ("0", "1", "unknown", ()),
        ("1", "2", "9", "2"),
        ("0:LIVING", "1:DECEASED", "[Not Available]", ()),
        ("0:LIVING", "1:DECEASED", "?", "deceased"),
    ],
)
def test_an_unknown_status_is_missing(censored, happened, unknown, value):
    status = np.where(np.arange(80) < 6, unknown, np.where(SHEET["event"], happened, censored))
    found = followed(sheet=SHEET.assign(event=status), event_value=value)
    assert_frame_equal(found.tests, followed(sheet=SHEET.assign(event=SHEET["event"][6:])).tests)
    assert found.tests["samples"][0] == 74


def test_times_that_only_one_outcome_has_stop_the_run_until_the_other_has_some():
    dead = SHEET["event"] == 1
    sheet = SHEET.assign(to_death=SHEET["time"].where(dead), last_seen=SHEET["time"].mask(dead, 0))
    with pytest.raises(gxjax.InputError, match=r"censored samples lack a time.*--follow-up"):
        followed(sheet=sheet, time="to_death")
    with pytest.raises(gxjax.InputError, match="samples with an event lack a time"):
        followed(sheet=sheet.assign(time=SHEET["time"].mask(dead & (np.arange(80) > 20))))
    found = followed(sheet=sheet, time="to_death", follow_up="last_seen")
    assert_frame_equal(found.tests, followed().tests)


def test_a_tcga_study_counts_each_patients_tumours_once():
    normal, again = FRAME.iloc[:, 10:13] + 5, FRAME.iloc[:, 20:22]
    extra = [normal.rename(columns=lambda name: name[:-2] + "11"), again.add_suffix("B")]
    times = ["[Not Available]", "--", -7, *SHEET["time"][3:]]
    sheet = SHEET.assign(time=times).rename(index=lambda name: name[:12])
    found = followed(sheet=sheet, frame=pd.concat([FRAME, *extra], axis=1))
    assert_frame_equal(found.tests, followed(sheet=SHEET.assign(time=SHEET["time"][3:])).tests)
    assert "Averaged 82 samples to 80" in str(found)


def test_covariates_that_are_codes_are_classes_and_amounts_are_trends():
    sheet = SHEET.assign(site=np.arange(80) % 3 + 1, dose=np.arange(80) % 4)
    terms = followed(sheet=sheet, covariates=["site", "dose"]).hazards["term"]
    assert list(terms) == ["high", "site=2", "site=3", "dose"]
    terms = followed(sheet=sheet, covariates=["numeric(site)", "C(dose)"]).hazards["term"]
    assert list(terms) == ["high", "site", "dose=1", "dose=2", "dose=3"]
    many = pd.DataFrame({"centre": np.arange(80) % 15, "age": np.arange(80) % 15}).astype(TEXT)
    assert [len(v.levels) for v in read_variables(many, ("centre", "age"))] == [15, 4]


def test_extreme_p_values_agree_with_mpmath():
    high = pd.Series(np.arange(2400) < 1200)
    patients = pd.DataFrame({"time": np.arange(2400) // 100, "event": True, "high": high})
    row = log_rank("log_rank", patients)
    tail = mpmath.erfc(mpmath.sqrt(row["statistic"] / 2))
    assert row["neg_log10_p"] == pytest.approx(float(-mpmath.log10(tail)), rel=1e-12)
    assert row["neg_log10_p"] > 400
    (variable,) = read_variables(high.to_frame("x").astype(TEXT), ("x",))
    exact = mpmath.log10(mpmath.binomial(2400, 1200) / 2)
    assert fisher(high, variable, 0)[0]["neg_log10_p"] == pytest.approx(float(exact), rel=1e-10)


def test_the_summary_counts_a_first_gene_that_the_matrix_lacks(tmp_path):
    (tmp_path / "s.txt").write_text("g99\na\nb\n")
    summary = str(followed(tmp_path / "s.txt"))
    assert "2 of the signature's 3 genes" in summary
    assert "Not in the matrix: 'g99'" in summary
