import jax
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from gxjax.methods import correlation_pvalues
from gxjax.methods.classify.smooth import soft_correlation_pvalues, soft_vote

KEY, RANDOM = jax.random.key(0), np.random.default_rng(0)
PROFILES, MARKERS = RANDOM.normal(size=(8, 9)), RANDOM.normal(size=(6, 9))
CLASSES = np.arange(6) % 3
SMOOTH = {
    "filter": lambda x, markers, heat: soft_correlation_pvalues(x, markers, KEY, heat, 50),
    "vote": lambda x, markers, heat: soft_vote(x, markers, CLASSES, 3, heat),
}


def test_cold_versions_are_the_hard_ones(x64):
    hard = correlation_pvalues(PROFILES, MARKERS, KEY, 50).p
    assert_allclose(SMOOTH["filter"](PROFILES, MARKERS, 1e-8), hard, atol=1e-9)
    nearest = cdist(PROFILES, MARKERS, "correlation").argsort(1)[:, :2]
    shares = np.eye(3)[CLASSES[nearest]].mean(1)
    assert_allclose(SMOOTH["vote"](PROFILES, MARKERS, 1e-8), shares, atol=1e-9)


@pytest.mark.parametrize("name", SMOOTH)
def test_gradients_match_finite_differences(x64, name):
    check_grads(SMOOTH[name], (PROFILES, MARKERS, 0.1), order=1, eps=1e-6)


@pytest.mark.parametrize("name", SMOOTH)
def test_gradients_are_finite_at_ties_constants_and_gaps(x64, name):
    profiles, markers = PROFILES.copy(), MARKERS.copy()
    profiles[0], profiles[1, 2], profiles[2] = 3, np.nan, markers[1]
    markers[0], markers[2] = 1, markers[1]
    value, pull_back = jax.vjp(SMOOTH[name], profiles, markers, 0.1)
    gradients = pull_back(np.arange(value.size, dtype=float).reshape(value.shape))
    assert all(np.isfinite(part).all() for part in (value, *gradients))
    assert not gradients[0][:2].any()
    assert gradients[0][3:].all()
