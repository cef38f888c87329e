"""What scale a matrix is taken to be on, and what then becomes of its values."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gxjax
from gxjax import InputError
from gxjax.analyses.describe import describe
from gxjax.analyses.study import prepare_study, scale_of
from gxjax.engine import start_engine
from tests.analyses.test_strong_sets import FRAME, UNTESTED, baseline, run

RANDOM = np.random.default_rng(0)
SHAPE = 3000, 6
MEANS = RANDOM.lognormal(4, 3, (3000, 1)).clip(max=1e5) * [1, 2, 1.3, 0.7, 1.6, 1]
COUNTS = RANDOM.poisson(MEANS * RANDOM.gamma(30, 1 / 30, SHAPE)).astype(float)
SCALED = COUNTS * RANDOM.lognormal(0, 0.05, SHAPE)
CPM = 1e6 * COUNTS / COUNTS.sum(0)
FPKM = CPM / RANDOM.lognormal(0.7, 0.7, (3000, 1))
LOGS = RANDOM.uniform(4, 13, (3000, 1)) + RANDOM.normal(0, 0.3, SHAPE)
UMIS = RANDOM.poisson(RANDOM.gamma(0.5, 1, (3000, 1)), SHAPE).astype(float)
CYCLES = 35 - LOGS[:48]
LFQ = (2 ** (LOGS + 14)).round() * (RANDOM.random(SHAPE) > 0.2)


@pytest.fixture(scope="module")
def engine():
    with start_engine("auto", 10**8) as started:
        yield started


def with_one(values, value):
    values = values.copy()
    values[7, 0] = value
    return values


def shared_reads(share):
    """Counts as salmon estimates them, if a share of the genes compete for reads."""
    return np.where(np.arange(3000)[:, None] < 3000 * share, SCALED, COUNTS).round(3)


KINDS = {
    "counts": (COUNTS, "counts"),
    "one decimal": (with_one(COUNTS, 385.001), "counts"),
    "genes' estimates": (shared_reads(0.4), "counts"),
    "transcripts' estimates": (shared_reads(0.85), "counts"),
    "scaled by length": (SCALED, "counts"),
    "filtered": (COUNTS[COUNTS.min(1) >= 10], "counts"),
    "with a pseudocount": (COUNTS + 0.1, "counts"),
    "UMIs": (UMIS, "counts"),
    "CPM": (CPM, "linear"),
    "TPM": ((1e6 * FPKM / FPKM.sum(0)).round(2), "linear"),
    "FPKM to one decimal": (FPKM.round(1), "linear"),
    "FPKM of faint genes": (FPKM[FPKM.max(1) < 90], "linear"),
    "intensities": (2**LOGS, "linear"),
    "rounded intensities": ((2 ** (LOGS - 2)).round(), "linear"),
    "LFQ": (LFQ, "linear"),
    "ratios": (RANDOM.lognormal(0, 0.7, SHAPE), "ratio"),
    "log intensities": (LOGS, "log2"),
    "log LFQ": (LOGS + 14, "log2"),
    "log CPM": (np.log2(CPM + 0.01), "log2"),
    "log UMIs": (np.log2(UMIS + 1), "log2"),
    "faint log FPKM with no zeros": (np.log1p(FPKM[COUNTS.min(1) > 0]), "log2"),
    "z-scores": (RANDOM.normal(size=SHAPE), "log2"),
}


def prepared(values, engine, **options):
    return prepare_study(gxjax.read(values, **options), engine, take_logs=True, gaps_allowed=True)


@pytest.mark.parametrize("kind", KINDS)
def test_the_scale_is_judged_alike_by_an_analysis_and_by_info(kind, engine):
    values, scale = KINDS[kind]
    matrix = gxjax.read(values)
    assert scale_of(matrix, engine).name == describe(matrix)["scale"] == scale
    assert scale_of(gxjax.read(values, scale=scale), engine).name == scale


@settings(max_examples=10, deadline=None)
@given(st.integers(0, 1000), st.sampled_from([0.5, 3, 1000]))
def test_order_and_units_move_the_offset_of_a_generalised_log_with_the_values(seed, unit):
    random = np.random.default_rng(seed)
    values = 2 ** LOGS[:200] + random.normal(0, 90, (200, 6))
    other = unit * values[random.permutation(200)][:, ::-1]
    offsets = [float(describe(gxjax.read(v))["scale_step"].split()[-1]) for v in (values, other)]
    assert offsets[1] == pytest.approx(unit * offsets[0], rel=0.01)


@pytest.mark.parametrize(
    ("values", "scale", "message"),
    [
        (CYCLES, None, "--scale ct or --scale log2"),
        (CPM * COUNTS.sum(0).mean() / 1e6 * [1, 1.02, 1, 1, 0.98, 1], None, "normalised counts"),
        (with_one(LOGS, 9999), None, "--missing=9999"),
        (with_one(LOGS, -666), None, "--missing=-666"),
        (LOGS[:8].round(2), "counts", "logged twice"),
        (LOGS[:8].round(2), "linear", "logged twice"),
        (LOGS, "ratio", "logged twice"),
        (np.log2(COUNTS + 1), "counts", "logged twice"),
        (np.log2(CPM + 1), "linear", "logged twice"),
        (CYCLES, "linear", "logged twice"),
        (CPM, "counts", "sums to a million"),
        (COUNTS, "ct", "look like --scale counts"),
    ],
)
def test_doubtful_and_contradicted_scales_stop_an_analysis(values, scale, message, engine):
    with pytest.raises(InputError, match=message) as refusal:
        prepared(values, engine, scale=scale)
    assert str(refusal.value) in describe(gxjax.read(values, scale=scale))["notes"]


def test_estimated_counts_are_prepared_as_whole_ones(engine):
    whole, estimated = (prepared(v, engine) for v in (COUNTS, with_one(COUNTS, COUNTS[7, 0] + 0.1)))
    assert_array_equal(estimated.status, whole.status)
    assert_allclose(estimated.values[8:], whole.values[8:], atol=1e-3)


@pytest.mark.parametrize("negative", [-3.5, -5000])
def test_one_negative_value_changes_no_other(negative, engine):
    logs = prepared(with_one(2**LOGS, negative), engine).values[:]
    assert_allclose(logs, with_one(LOGS, np.delete(LOGS, 7 * 6).min()))
    logs = prepared(with_one(CPM, negative), engine).values[:]
    assert_allclose(logs, np.log2(with_one(CPM, 0) + 1))


def test_background_noise_is_tamed_by_a_generalised_log(engine):
    values = 2**LOGS - 30 + RANDOM.normal(0, 30, SHAPE)
    study, c = prepared(values, engine), -3 * np.median(values[values < 0])
    assert_allclose(study.values[:], np.log2((values + np.hypot(values, c)) / 2))
    assert f"generalised log2 with c = {c:.3g}." in study.record.scale.note


def test_centred_values_and_declared_logarithms_with_negatives_are_not_logged(engine):
    for values in CPM - CPM.mean(1, keepdims=True), np.log2(CPM + 0.01):
        assert_array_equal(prepared(values, engine, scale="linear").values[:], values)


def test_a_zero_far_below_every_other_value_is_missing(engine):
    assert_allclose(prepared(LFQ, engine).values[:], np.where(LFQ > 0, LOGS + 14, np.nan), 1e-6)


@pytest.mark.parametrize("take_logs", [True, False])
def test_fewer_cycles_mean_more_in_every_analysis(take_logs, engine):
    matrix = gxjax.read(CYCLES, scale="ct")
    study = prepare_study(matrix, engine, take_logs=take_logs, gaps_allowed=True)
    assert_array_equal(study.values[:], -CYCLES)
    assert study.scale == "log2"


def test_cycles_go_through_a_store_a_search_and_predict(cli):
    (33 - FRAME).to_csv("ct.tsv", sep="\t")
    assert json.loads(cli("info", "ct.tsv", "--json"))["scale"] == "undecided"
    cli("import", "ct.tsv", "--scale", "ct", "--out", "ct.h5")
    assert json.loads(cli("info", "ct.h5", "--json"))["scale"] == "ct"
    result = run("ct.h5", scale=None, no_report=True, **UNTESTED)
    assert_allclose(result.classifiers["weight_1"], baseline().classifiers["weight_1"])
    pd.testing.assert_frame_equal(
        gxjax.predict(result, 33 - FRAME).classes, gxjax.predict(baseline(), FRAME).classes
    )
    with pytest.raises(InputError, match="fitted on ct values"):
        gxjax.predict(result, FRAME, scale="log2")
