"""What a GPU would run, checked without one."""

import re

import jax
import numpy as np
import pytest

from benchmarks.validation.transformations import strictly
from gxjax import methods
from gxjax.numerics import xla

KEY = jax.random.key(0)
LABELS = np.arange(12) % 2
CALLS = {
    "factors": methods.heterogeneity_factors,
    "robust_z": lambda x: methods.robust_z(x, np.column_stack([LABELS, 1 - LABELS])),
    "weighted": lambda x: methods.robust_z(x, np.column_stack([LABELS, 1 - LABELS]), x),
    "max_t": lambda x: methods.max_t(x, LABELS, KEY, 100),
    "correlation": lambda x: methods.correlation_pvalues(x, x[:9], KEY, 100),
    "long correlation": lambda x: methods.correlation_pvalues(x.T, x.T[:9], KEY, 100),
    "vote": lambda x: methods.knn_vote(x, x[:12], LABELS),
    "weighted vote": lambda x: methods.knn_vote(x, x[:12], LABELS, 6, weighted=True),
    "soft test": lambda x: methods.soft_correlation_pvalues(x, x[:9], KEY, 0.1, 100),
    "soft vote": lambda x: methods.soft_vote(x, x[:12], LABELS, 2, 0.1),
    "spread_error": lambda x: methods.spread_error(x[:3], LABELS, 0.6),
    "soft set": lambda x: methods.soft_spread_error(
        x, LABELS, 0.6, methods.soft_choice(x[:, 0], 3, 1)
    ),
    "search_sets": lambda x: methods.search_sets(x, LABELS, 0.6, 3, 5),
    "beam search": lambda x: methods.search_sets(x[:40], LABELS, 0.0, 4, 5),
    "lasso": lambda x: methods.lasso(x, x, 0.1),
    "mixture": lambda x: methods.fit_mixture(x, 3, KEY),
}


@pytest.fixture(scope="module", autouse=True)
def pretend_hopper():
    class Hopper:
        platform, compute_capability = "gpu", "9.0"

    jax.clear_caches()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(xla, "_default_device", Hopper)
        yield
    jax.clear_caches()


@pytest.mark.parametrize("name", CALLS)
def test_products_are_full_precision_float32_and_nothing_calls_back(x64, name):
    def with_gradient(x):
        result, pull_back = jax.vjp(CALLS[name], x)
        return result, pull_back(result)

    with strictly():
        traced = jax.jit(with_gradient).trace(np.zeros((600, 12), np.float32))
    program = traced.lower(lowering_platforms=("cuda",)).as_text()
    products = re.findall(r"stablehlo\.dot_general.*", program)
    assert products
    assert all("precision = [HIGHEST, HIGHEST]" in line and "f64" not in line for line in products)
    assert "callback" not in program
    assert ("mosaic_gpu" in program) == (name == "correlation")
