"""Quicker compilation, for tests of logic."""

import jax


def unoptimised(function, *static):
    """Compiles in half the time, for variants of programs that other tests run optimised."""
    options = {"xla_backend_optimization_level": 0}
    return jax.jit(function, static_argnums=static, compiler_options=options)
