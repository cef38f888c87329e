import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from gxjax import InputError
from gxjax.data.labels import TEXT
from gxjax.data.times import time_order, times_in


def column(cells):
    return pd.Series(cells, dtype=TEXT, name="t")


@given(
    st.lists(st.integers(0, 4000).map(lambda n: n / 4), min_size=1, max_size=6),
    st.sampled_from(["{:g}", "{:g}h", "{:g} Days", "day {:g}", "D_{:g}", "{:g}_min", "{:g}s"]),
)
def test_a_shared_unit_leaves_the_numbers(times, wording):
    written = column(["0", *map(wording.format, times)])
    assert_array_equal(times_in(written).values, [0, *times])
    assert_array_equal(time_order(written), [0, *times])


@pytest.mark.parametrize(
    ("cells", "values", "unit"),
    [
        (["2 days", "1 Day", "-1 day", "0,5 days"], [2, 1, -1, 0.5], ""),
        (["day-1", "day0", "day1"], [-1, 0, 1], ""),
        (["12h", "0", "1h", "30min"], [12, 0, 1, 0.5], "hours"),
        (["1 week", "Baseline", "day 2", "36 hrs", "3d"], [7, 0, 2, 1.5, 3], "days"),
        (["1h30min", "0:30", "2h", "90m"], [1.5, 0.5, 2, 1.5], "hours"),
        (["2024-03-01", "2023-12-31", "2024-01-02"], [61, 0, 2], "days from the first date"),
        (["01/03/2024", "31/12/2023"], [61, 0], "days from the first date"),
        (["3/1/24", "12/31/23"], [61, 0], "days from the first date"),
        (["1-Mar-24", "31-Dec-23"], [61, 0], "days from the first date"),
        (["Mar 1, 2024", "Dec 31, 2023"], [61, 0], "days from the first date"),
        (["20240301", "20231231"], [61, 0], "days from the first date"),
        (["2024-01-02T12:00:00", "2024-01-01 00:00:00"], [1.5, 0], "days from the first date"),
    ],
)
def test_units_and_dates_give_intervals(cells, values, unit):
    times = times_in(column(cells))
    assert_allclose(times.values, values)
    assert times.unit == unit
    assert_array_equal(np.argsort(time_order(column(cells))), np.argsort(values))


@pytest.mark.parametrize(
    ("cells", "in_order"),
    [
        (["T-10", "T-2"], ["T-2", "T-10"]),
        (["t_2h", "t_30min", "control"], ["control", "t_30min", "t_2h"]),
        (["late", "early", "Mid"], ["early", "Mid", "late"]),
        (["5", "0", "mutant"], ["0", "5", "mutant"]),
        (["post", "pre"], ["pre", "post"]),
        (["relapse", "baseline"], ["baseline", "relapse"]),
        (["01/03/2024", "01/02/2024"], ["01/02/2024", "01/03/2024"]),
    ],
)
def test_other_times_have_an_order_but_no_intervals(cells, in_order):
    assert [cells[i] for i in np.argsort(time_order(column(cells)))] == in_order
    with pytest.raises(InputError, match="Column 't' has"):
        times_in(column(cells))


@pytest.mark.parametrize("read", [times_in, time_order])
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["5", "2h"], "cannot be put in order: '5', '2h'"),
        (["0", "-1", "mutant"], "'mutant'"),
        (["3m", "2d"], "cannot be put in order"),
        (["01/02/2024", "02/01/2024"], "the day or with the month"),
        (["v1.2.3", "v1.1.1"], "plain number"),
        (["relapse", "remission"], "'relapse'"),
        (["845", "1.632"], "decimals or thousands"),
    ],
)
def test_ambiguous_times_are_refused(read, cells, message):
    with pytest.raises(InputError, match=message):
        read(column(cells))
