import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from gxjax.numerics.order_statistics import order_statistics, row_medians


@pytest.mark.parametrize("width", [32, 64])
@given(data=st.data())
def test_bisection_finds_what_sorting_does(width, data):
    rows = data.draw(arrays(f"float{width}", (2, 7), elements=st.floats(width=width)))
    ranks = np.tile(np.arange(7), (2, 1))
    with jax.enable_x64():
        assert_array_equal(order_statistics(jax.device_put(rows), ranks), np.sort(rows))


def test_a_medians_gradient_is_shared_by_the_middle_values():
    row = np.array([4, np.nan, -1, 2, 9], np.float32)
    median, gradient = jax.jit(jax.value_and_grad(row_medians))(row)
    assert median == row_medians(row) == 3
    assert_array_equal(gradient, [0.5, 0, 0, 0.5, 0])
