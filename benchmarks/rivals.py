"""The network paper's baselines, as whole analyses. No library offers them."""

import typing

import gxjax
from benchmarks.harness import time_gxjax
from gxjax import simulate
from gxjax.options.network import Method

METHODS = [method for method in typing.get_args(Method) if method != "lasso"]
_RESTARTING = ("ddbn", "sga", "slap")


def compare(quick):
    for method in ("sqr",) if quick else METHODS:
        yield measure(method, 101, 2, 11)


def shapes(quick):
    """With 5 restarts in place of 100, and 101 regulators for the slow methods."""
    for method in () if quick else METHODS:
        yield measure(method, 1010, 2, 11, restarts=5)
        yield measure(method, 101, 1, 200, restarts=5)


def measure(method, n_genes, n_series, n_times, restarts=100):
    study = simulate.network(n_genes=n_genes, n_series=n_series, n_times=n_times)
    options = study.options | {"method": method}
    if method in _RESTARTING:
        options["restarts"] = restarts
    if method in ("backward", *_RESTARTING):
        options["regulators"] = study.matrix.genes.index[:101].to_frame()
    job = f"`{method}`, {n_genes:,} × {n_series * n_times}"
    return time_gxjax(job, None, lambda: gxjax.network(study.matrix, **options).summary, 0.2)[0]
