"""Products at the shapes where jaxlib 0.10.2, left to itself, reduces the wrong columns."""

import dataclasses

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.validation import whole_genome
from gxjax.methods import Lasso
from gxjax.numerics.precision import einsum, matmul

PRODUCTS = {
    "matmul": lambda a, x: matmul(a, x.T),
    "einsum": lambda a, x: einsum("ij,gj->ig", a, x),
    "vmap": lambda a, x: jax.vmap(lambda row: matmul(a, row), out_axes=1)(x),
    "forward": lambda a, x: jax.jvp(lambda z: matmul(a, z.T), (x,), (x,))[1],
    "reverse": lambda a, x: jax.vjp(lambda z: matmul(z.T, a), x.T)[1](x)[0],
}


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize(("n_genes", "dtype"), [(22_283, np.float64), (33_297, np.float32)])
def test_a_product_can_be_reduced_in_a_callers_jit(x64, name, n_genes, dtype):
    a, x = whole_genome.fixed(3, 3), whole_genome.fixed(n_genes, 3)
    squares = jax.jit(lambda a, x: (PRODUCTS[name](a, x) ** 2).sum(0))(dtype(a), dtype(x))
    assert_allclose(squares, np.square(a @ x.T).sum(0), atol=1e3 * np.finfo(dtype).eps)


def test_the_forecasts_of_a_whole_genome_can_be_squared_and_summed(x64):
    def squares(weights, inputs):
        fields = dict.fromkeys(field.name for field in dataclasses.fields(Lasso))
        return (Lasso(**fields | {"weights": weights})(inputs) ** 2).sum(0)

    weights, inputs = whole_genome.fixed(22_283, 3), whole_genome.fixed(3, 3)
    program = jax.jit(squares).lower(weights, inputs).compile()
    assert_allclose(program(weights, inputs), np.square(inputs @ weights.T).sum(0))
    assert whole_genome.fused_products(program.as_text()) == 0
