"""From arrays to evenly spaced profiles, against pandas and NumPy."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gxjax
from gxjax.analyses.network.profiles import prepare_courses
from gxjax.engine import start_engine
from gxjax.methods.network.courses import find_courses, find_transitions
from gxjax.options.network import NetworkOptions

PAPER = gxjax.simulate.osteoblasts()
SHEET = PAPER.matrix.samples


def prepared(matrix, **options):
    with start_engine("cpu", 10**9) as engine:
        return prepare_courses(matrix, NetworkOptions(**options), engine)


def paper_profiles(sheet=SHEET, **options):
    matrix = gxjax.read(PAPER.matrix.to_frame(), samples=sheet, scale="linear")
    return prepared(matrix, **PAPER.options | options)


def test_the_papers_preparation():
    cy5, cy3 = PAPER.matrix.to_frame(), PAPER.options["control_channel"]
    profiles = paper_profiles(control_channel=cy3.iloc[::-1, ::-1])
    assert profiles.samples.query("status != 'ok'")["sample"].tolist() == ["s08"]

    cy5, cy3 = (c.div(c.iloc[:, :3].mean(axis=1), axis=0).drop(columns="s08") for c in (cy5, cy3))
    ratios = np.log2(cy5 / cy3)
    change = ratios.abs().max(axis=1)
    ratios = ratios[change > change[PAPER.options["housekeeping"]["gene"]].max()].to_numpy()
    zero = ratios[:, :3].mean(1)
    cultures = (([0, 2, 6, 10], ratios[:, 7:]), ([0, 1, 2, 6, 10], ratios[:, 3:7]))
    expected = [
        [np.interp(range(11), days, row) for row in np.c_[zero, later]] for days, later in cultures
    ]
    sources = profiles.on_grid.sources
    assert sources.shape == (103, 22)
    assert_allclose(sources[:101], np.hstack(expected), atol=1e-12)
    assert_array_equal(sources[101:], [[1] * 11 + [0] * 11, [1] * 22])
    assert (len(profiles.transitions.before), profiles.on_grid.n_observations) == (20, 7)
    assert np.linalg.matrix_rank(sources[:101] - zero[:, None]) == 7


@pytest.mark.parametrize("start", [None, "day 0", "none"])
def test_each_way_to_label_a_shared_start_gives_the_same_profiles(start):
    sheet = SHEET.assign(culture=SHEET["treatment"].mask(SHEET["day"] == "0", start))
    labelled = paper_profiles(sheet.sample(frac=1, random_state=0), series="culture")
    assert_allclose(labelled.on_grid.sources, paper_profiles().on_grid.sources)


@pytest.mark.parametrize(
    "days", [["0", "1 day", "2 Days", "6 days", "10days"], ["d0", "D1", "d 2", "d_6", "d10"]]
)
def test_times_may_carry_their_unit(days):
    sheet = SHEET.assign(day=SHEET["day"].replace(["0", "1", "2", "6", "10"], days))
    assert_array_equal(paper_profiles(sheet).on_grid.sources, paper_profiles().on_grid.sources)


def test_early_times_count_although_the_even_steps_pass_over_them():
    sheet = SHEET.assign(day=SHEET["day"].replace(["1", "2", "10"], ["0.1", "0.2", "48"]))
    default, published = (paper_profiles(sheet, as_published=flag) for flag in (False, True))
    assert (default.course_facts.unused_times, published.course_facts.unused_times) == ((), (0.1,))
    data, early = default.on_grid, np.flatnonzero(default.courses.times == 0.1)
    starts = data.genes[:, data.before].T
    assert all((starts == point).all(1).any() for point in default.values[:, early].T)


def test_a_series_that_begins_late_borrows_a_start_only_when_asked():
    sheet = SHEET.assign(culture=SHEET["treatment"])
    own, shared = (
        paper_profiles(sheet, series="culture", treatment=None, shared_start=flag)
        for flag in (False, True)
    )
    assert [len(p.transitions.before) for p in (own, shared)] == [19, 20]


def test_outliers_can_be_kept_and_a_fast_start_is_not_one():
    assert set(paper_profiles(keep_outliers=True).samples["status"]) == {"ok"}
    random, times = np.random.default_rng(0), np.arange(12)
    values = random.normal(size=(50, 1)) * 0.3**times + random.normal(0, 0.001, (50, 12))
    frame = pd.DataFrame(values)
    matrix = gxjax.read(frame, samples=pd.DataFrame({"time": times}, frame.columns.astype(str)))
    assert set(prepared(matrix, time="time").samples["status"]) == {"ok"}


def test_series_taken_as_replicates_are_averaged():
    study = gxjax.simulate.network(n_genes=5, n_series=3)
    profiles = prepared(study.matrix, time="time", replicates=True)
    assert_allclose(profiles.values, study.matrix.to_numpy().reshape(5, 3, 21).mean(1))


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 40)), max_size=30), st.integers(0, 99))
def test_replicates_gaps_and_uneven_times_match_numpy(layout, seed):
    layout = [(0, 0), (0, 7), (0, 9), (0, 30), *layout]
    series, tenths = np.array(layout).T
    random = np.random.default_rng(seed)
    values = np.where(random.random(len(layout)) < 0.3, np.nan, random.normal(size=len(layout)))
    courses = find_courses(series, tenths / 10, np.zeros(0, int))
    grid = find_transitions(courses, 0.1)
    found = grid.on_grid(courses.filled(courses.means(values[None])))[0]

    assert (grid.series[grid.before] == grid.series[grid.before + 1]).all()
    for number, means in pd.Series(values).groupby([series, tenths]).mean().groupby(level=0):
        means = means.droplevel(0)
        every, known = np.arange(means.index[0], means.index[-1] + 1), means.dropna()
        expected = np.interp(every, known.index, known) if len(known) else every * np.nan
        assert_allclose(found[grid.series == number], expected, atol=1e-8)


@given(st.sets(st.integers(1, 999), min_size=4, max_size=12))
def test_every_measured_point_is_at_least_half_of_some_transitions_end(times):
    times = np.array([0, *sorted(times), 1000]) / 10
    grid = find_transitions(find_courses(np.zeros(len(times), int), times, np.zeros(0, int)), None)
    shares = grid.on_grid(np.eye(len(times)))[:, np.r_[grid.before, grid.before + 1]]
    assert (shares.max(1) >= 0.5).all()
    assert_allclose(grid.times[grid.before + 1] - grid.times[grid.before], grid.step)
