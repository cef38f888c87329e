"""One process may trace in both precisions, which a shared 64-bit NumPy array would break."""

import importlib
import pkgutil

import jax
import numpy as np

import gxjax


def test_no_module_that_uses_jax_holds_a_64_bit_array():
    names = [module.name for module in pkgutil.walk_packages(gxjax.__path__, "gxjax.")]
    modules = [vars(importlib.import_module(name)) for name in names if "__main__" not in name]
    traced = [module for module in modules if {"jax", "jnp", "lax"} & module.keys()]
    assert len(traced) > 30
    assert not [
        f"{module['__name__']}.{name}"
        for module in traced
        for name, value in module.items()
        if not name.startswith("__")
        for leaf in jax.tree.leaves(value, is_leaf=lambda part: isinstance(part, dict))
        if isinstance(leaf, np.ndarray) and leaf.itemsize == 8
    ]
