import numpy as np
from numpy.testing import assert_allclose

from gxjax.numerics.xla import vector_log


def test_it_is_the_logarithm_to_the_last_digits(x64):
    x = np.r_[1, 1 + np.geomspace(1e-15, 1e300, 5000), np.sqrt(2) ** np.arange(9), np.nan]
    assert_allclose(vector_log(x), np.log(x), rtol=1e-15)
