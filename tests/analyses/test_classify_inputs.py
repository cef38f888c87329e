"""The ways into `classify`: intensities, replicates, markers and probes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import optimize, stats

import gxjax
from gxjax.analyses.classify.changes import lay_out
from gxjax.analyses.classify.markers import read_markers
from gxjax.methods.classify.intensities import Readings, background_sds, median_ratio
from gxjax.options.classify import ClassifyOptions
from gxjax.simulate.classify import osteogenesis

PAPER = osteogenesis(n_probes=4000)
OPTIONS = PAPER.options | {"most_variable": 600, "permutations": 1000}
VALUES, SAMPLES = PAPER.matrix.to_frame(), PAPER.matrix.samples
SMALL = gxjax.simulate.classify(n_genes=600)
MARKERS = SMALL.options["markers"]


def ratio(y, sd_y, x, sd_x):
    arms = (Readings(np.array([[v]]), np.array([[sd**2]])) for v, sd in ((y, sd_y), (x, sd_x)))
    return median_ratio(*arms).item()


@pytest.mark.parametrize(
    ("y", "x"), [(0, 0), (-80, 25), (10, 45), (90, 20), (200, 70), (9e4, 0), (3e4, 1e4)]
)
def test_the_ratio_is_the_median_of_truncated_normals(y, x):
    treated, control = (
        stats.truncnorm(-max(v, 0) / sd, np.inf, max(v, 0), sd) for v, sd in ((y, 40), (x, 30))
    )
    controls = control.ppf((np.arange(4000) + 0.5) / 4000)
    median = optimize.brentq(lambda r: treated.cdf(r * controls).mean() - 0.5, 1e-4, 1e5)
    assert_allclose(ratio(y, 40, x, 30), median, rtol=5e-4)


@given(*[st.floats(-1e6, 1e6), st.floats(1e-2, 1e4)] * 2)
def test_any_readings_give_a_positive_ratio_that_swapping_inverts(y, sd_y, x, sd_x):
    assert 0 < ratio(y, sd_y, x, sd_x) < np.inf
    assert np.isnan(ratio(np.nan, np.nan, x, sd_x))
    assert_allclose(ratio(y, sd_y, x, sd_x) * ratio(x, sd_x, y, sd_y), 1, rtol=1e-4)


def test_background_noise_is_recovered_from_dim_genes():
    random, true = np.random.default_rng(0), np.linspace(20, 40, 24)
    level = random.uniform(0, 60, (3000, 1))
    dim = random.normal(level, np.hypot(0.25 * level, true))
    assert_allclose(background_sds(dim, 0.25), true, rtol=0.1)


def test_chi_squared_propagates_the_noise_of_replicates_and_skips_gaps():
    values, background = VALUES.copy(), np.linspace(20, 40, 36)
    values.iloc[0, 0] = values.iloc[1, [0, 1]] = values.iloc[2, [24, 25]] = np.nan
    sds = np.hypot(0.25 * values.clip(lower=0), background)
    means = values.T.groupby([SAMPLES["treatment"], SAMPLES["hours"]])
    variances = (sds**2).T.groupby([SAMPLES["treatment"], SAMPLES["hours"]])
    means, variances = means.mean(), variances.mean() / variances.count()
    terms = pd.concat(
        (means.loc[arm] - means.loc["solvent"]) ** 2
        / (variances.loc[arm] + variances.loc["solvent"])
        for arm in ("BMP-2", "TGF-b1")
    )
    expected = 12 * terms.mean()
    samples = SAMPLES.assign(floor=background)
    modelled = gxjax.classify(values, samples=samples, background_sd="floor", **OPTIONS).genes
    assert_allclose(modelled["change"], expected)
    assert_array_equal(modelled["rank"], expected.rank(ascending=False))
    supplied = gxjax.classify(values, samples=SAMPLES, noise=sds.iloc[::-1, ::-1], **OPTIONS).genes
    assert_frame_equal(supplied, modelled)


def test_the_order_of_arrays_and_probes_changes_nothing():
    shuffled = VALUES.sample(frac=1, random_state=0).sample(frac=1, axis=1, random_state=0)
    ours = gxjax.classify(shuffled, samples=SAMPLES, genes=PAPER.matrix.genes, **OPTIONS)
    theirs = gxjax.classify(PAPER.matrix, **OPTIONS)
    assert_frame_equal(ours.genes.sort_values("gene", ignore_index=True), theirs.genes)
    assert_frame_equal(ours.classes, theirs.classes)


def test_logs_are_measured_from_their_controls_or_their_first_time_point():
    logs = np.log2(VALUES.clip(lower=20))
    means = logs.T.groupby([SAMPLES["treatment"], SAMPLES["hours"].astype(int)]).mean()
    treated = means.drop("solvent")
    paired = gxjax.classify(logs, samples=SAMPLES, **OPTIONS).genes
    by_hand = treated.sub(means.loc["solvent"], level=1).T.set_axis(range(12), axis=1)
    plain = {
        name: OPTIONS[name] for name in ("markers", "controls", "most_variable", "permutations")
    }
    columns = ["class", "r_max", "p", "status", "change"]
    assert_frame_equal(paired[columns], gxjax.classify(by_hand, **plain).genes[columns])

    first = gxjax.classify(
        logs.iloc[:, ::-1],
        samples=SAMPLES,
        keep=["treatment=BMP-2", "treatment=TGF-b1"],
        time="hours",
        series="treatment",
        relative_to_first=True,
        **plain,
    ).genes
    expected = (treated.sub(treated.xs(4, level=1), level=0) ** 2).sum()
    assert_allclose(first["change"].fillna(0), expected, atol=1e-9)


@pytest.mark.parametrize("label", ["{}h", "day {}", "T-{}"])
def test_times_with_a_unit_go_by_value_and_not_by_column(label):
    values = SMALL.matrix.to_frame()
    sheet = pd.DataFrame({"t": ["0", *map(label.format, range(1, 12))]}, values.columns)
    options = {"markers": MARKERS, "time": "t", "relative_to_first": True}
    genes = gxjax.classify(values.iloc[:, ::-1], samples=sheet, **options).genes
    assert_allclose(genes["change"], (values.sub(values.iloc[:, 0], axis=0) ** 2).sum(axis=1))


@pytest.mark.parametrize(
    "times",
    [
        ["0", "30min", "1h", "12h", "1d", "2d"],
        [
            f"{day}/{month}/2024"
            for day, month in [(20, 1), (3, 2), (15, 2), (1, 3), (9, 3), (2, 10)]
        ],
    ],
)
def test_the_baseline_is_the_earliest_of_mixed_units_or_dates(times):
    values = SMALL.matrix.to_frame()
    sheet = pd.DataFrame({"t": np.repeat(times, 2)}, values.columns)
    options = ClassifyOptions(markers=MARKERS, time="t", relative_to_first=True)
    samples = gxjax.read(values.iloc[:, ::-1], samples=sheet).samples
    layout = lay_out(samples, options)
    assert list(layout.points["time"]) == times
    assert layout.facts.baseline_names == (times[0],)
    with pytest.raises(gxjax.InputError, match="cannot be put in order"):
        lay_out(samples.assign(t=["relapse", "remission"] * 6), options)


def test_markers_may_be_symbols_of_any_column_of_the_matrix():
    genes = pd.DataFrame({"gene_name": ["A", "A", "B", "C"]}, ["e1", "e2", "e3", "e4"])
    matrix = gxjax.read(pd.DataFrame(np.eye(4), genes.index), genes=genes)
    markers = read_markers(matrix, ClassifyOptions(markers={"A": "x", "e3": "y"}))
    assert list(markers.codes[:3]) == [0, 0, 1]
    assert markers.genes[0] == markers.genes[1] != markers.genes[2]


def test_a_series_with_times_in_words_does_not_reorder_another():
    values = SMALL.matrix.to_frame()
    times = ["early", "30", "90", "late", "x", "y", "10", "30", "50", "70", "90", "110"]
    sheet = pd.DataFrame({"t": times, "series": np.repeat(["a", "b"], 6)}, values.columns)
    result = gxjax.classify(values, samples=sheet, markers=MARKERS, time="t", series="series")
    assert result.model["loadings"]["time"].tolist() == times


def test_log_abundances_that_straddle_zero_are_not_taken_for_log_ratios():
    logs = SMALL.matrix.to_frame() + np.random.default_rng(0).normal(2, 3, (600, 1))
    assert (logs < 0).mean(axis=None) > 0.2
    ours, raised = (gxjax.classify(logs + shift, markers=MARKERS).genes for shift in (0, 20))
    assert_frame_equal(ours, raised)


def test_markers_as_a_plain_list_or_a_table_with_any_header_or_none(cli):
    one = MARKERS[:30].assign(**{"class": "listed"})
    expected = gxjax.classify(SMALL.matrix, markers=one).genes
    assert (expected["status"] == "assigned").sum() > 20
    annotated = one.assign(note="x").rename(columns=str.title)
    for table, header in [(one["gene"], False), (one, False), (annotated, True)]:
        table.to_csv("markers.csv", header=header, index=False)
        assert_frame_equal(gxjax.classify(SMALL.matrix, markers="markers.csv").genes, expected)


def test_a_study_with_nothing_to_correlate_is_told_why():
    values = SMALL.matrix.to_frame()
    with pytest.raises(gxjax.InputError, match=r"level, when taken as changes from the first"):
        gxjax.classify(
            values.assign(**{values.columns[0]: np.nan}),
            samples=SMALL.matrix.samples,
            markers=MARKERS,
            time="time",
            relative_to_first=True,
        )
    values.loc[MARKERS["gene"]] = 1
    with pytest.raises(gxjax.InputError, match="Other markers are 'constant'"):
        gxjax.classify(values, markers=MARKERS)


def test_a_gap_adds_nothing_to_a_correlation_however_far_the_gene_is_from_no_change():
    values = SMALL.matrix.to_frame() + np.resize([2, -2], (600, 1))
    gaps = np.random.default_rng(0).random(values.shape) < 0.05
    values = values.mask(gaps)
    result = gxjax.classify(2**values, markers=MARKERS, scale="ratio")
    folds = np.sign(values) * (2 ** values.abs() - 1)
    r = folds.T.fillna(folds.mean(axis=1)).corr().loc[MARKERS["gene"]].drop(columns=MARKERS["gene"])
    assert_allclose(result.genes.set_index("gene").loc[r.columns, "r_max"], r.max())
    assert_allclose(result.genes["change"], 12 * (values**2).mean(axis=1))
    assert_array_equal(result.genes["gaps"], gaps.sum(1))


def test_twin_probes_do_not_vouch_for_each_other():
    """Each marker gene is noise on three probes, so no other gene can be found from it."""
    random = np.random.default_rng(0)
    values = np.repeat(random.normal(size=(200, 12)), 3, axis=0) + random.normal(0, 0.05, (600, 12))
    probes = pd.DataFrame({"Gene Symbol": [f"G{i // 3}" for i in range(600)]}).rename(
        index="p{}".format
    )
    matrix = gxjax.read(pd.DataFrame(values, probes.index), genes=probes)
    markers = pd.Series({f"G{i}": "ab"[i % 2] for i in range(30)}, name="class")
    safe, published = (
        gxjax.classify(matrix, markers=markers, as_published=manner).classes
        for manner in (False, True)
    )
    assert safe[["markers", "marker_genes"]].to_numpy().tolist() == [[45, 15]] * 2
    assert (safe["sensitivity"] < 0.1).all()
    assert (published["sensitivity"] > 0.9).all()
    assert (published["assigned_genes"] <= published["assigned"]).all()

    repeated = pd.DataFrame(values, probes["Gene Symbol"])
    assert (gxjax.classify(repeated, markers=markers).classes["sensitivity"] < 0.1).all()


def test_a_gmt_gives_the_same_as_a_table_and_shared_genes_do_not_vote(cli):
    SMALL.matrix.to_frame().to_csv("m.csv")
    sets = MARKERS.groupby("class")["gene"].agg(list)
    shared = sets["class_1"][0]
    lines = [[name, "", *genes, shared, "absent"] for name, genes in sets.items()]
    Path("sets.gmt").write_text("".join("\t".join(line) + "\n" for line in lines))
    printed = cli("classify", "m.csv", "--markers", "sets.gmt")
    assert f"several classes, so classified like other genes: '{shared}'" in printed
    assert "lacks: 'absent'" in printed
    expected = gxjax.classify("m.csv", markers=MARKERS.query("gene != @shared")).genes
    assert_frame_equal(gxjax.load("gxjax-classify").genes, expected)

    cli("classify", "m.csv", "--markers", "sets.gmt", "--classes", "class_1")
    assert gxjax.load("gxjax-classify").classes[["class", "markers"]].to_numpy().tolist() == [
        ["class_1", 30]
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference": "water"}, "named by --reference.*'BMP-2', 'solvent', 'TGF-b1'"),
        ({"time": None}, "--treatment needs --time"),
        ({"relative_to_first": True}, "--treatment or --relative-to-first, not both"),
        ({"samples": SAMPLES.assign(hours=[*SAMPLES["hours"][:-2], 99, 99])}, "has hours '96'"),
        ({"noise": VALUES.abs().iloc[1:]}, "--noise has no gene 'p0001'"),
        ({"noise": VALUES * 0}, "SDs must be above 0"),
        ({"noise": VALUES, "treatment": None, "reference": None}, "describe intensities"),
        ({"samples": SAMPLES.assign(sd=0), "background_sd": "sd"}, "'sd' must be above 0"),
        ({"gene_column": "locus"}, "no column 'locus'"),
        ({"tune": "Hsp"}, "one of the classes 'Adipocyte', 'Bone', 'Muscle'"),
        ({"validate": SMALL.matrix.to_frame()}, "--validate: none of its genes"),
        ({"keep": ["hours=4", "hours=8"]}, "4 points .* needs 5 points"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(gxjax.InputError, match=message):
        gxjax.classify(PAPER.matrix, **OPTIONS | options)
