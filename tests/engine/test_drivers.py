"""One method, written against `Driver`, gives the same on the engine, traced and in NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from gxjax.engine import start_engine
from gxjax.numerics.driver import TracedDriver

VALUES = np.random.default_rng(0).gamma(2, size=(3, 301, 4))
OFFSETS = np.arange(1.0, 6.0)


def ranks(present, totals):
    return jnp.where(present, totals, jnp.inf).argsort().argsort() + 1, present.sum()


def count_records(best, rows, offsets):
    """For each row, how many of the offsets it beats together with every row before it."""
    so_far = jnp.maximum(jax.lax.cummax(rows[:, 0])[:, None], best[None])
    return so_far[-1], ((so_far > offsets[None]) & (offsets > 0)[None]).sum(1)


def method(driver, values, most_rows):
    blocks, said = driver.blocks(values, most_rows=most_rows), {"label": "Testing"}
    totals = driver.map(lambda rows: rows.sum(1), blocks, **said)
    rank, count = driver.together(ranks, totals)
    doubled = driver.blocks(driver.derive(lambda rows: 2 * rows, blocks, **said))
    parts = driver.blocks(np.zeros(5), OFFSETS, most_rows=2)
    largest = driver.fold(
        lambda rows, _: rows.max(), jnp.maximum, blocks, start=jnp.zeros(()), hint=abs, **said
    )
    root = driver.iterate(
        lambda rows, guess: rows.sum() / guess[0],
        jnp.add,
        lambda quotient, guess: ((guess[0] + quotient) / 2, guess[1] + 1),
        (jnp.ones(()), 0),
        blocks,
        until=lambda guess: guess[1] == 30,
        **said,
    )[0]
    return {
        "rank": rank,
        "count": count,
        "sum": driver.fold(lambda rows: rows.sum(0), jnp.add, doubled, **said),
        "weighted": driver.fold(jnp.dot, jnp.add, driver.blocks(totals).beside(totals), **said),
        "largest": largest,
        "records": driver.sweep(count_records, parts, blocks, **said),
        "root": root,
        "second": driver.gather(values, np.array([1, 0]))[:][0],
        "capped": driver.cond(root > 49, lambda: 49.0, lambda: root),
        "halved": driver.while_loop(lambda x: x > 1, lambda x: x / 2, root),
    }


def reference(values):
    root = np.sqrt(values.sum())
    return {
        "rank": stats.rankdata(values.sum(1)),
        "count": len(values),
        "sum": 2 * values.sum(0),
        "weighted": (values.sum(1) ** 2).sum(),
        "largest": values.max(),
        "records": (np.maximum.accumulate(values[:, 0])[:, None] > OFFSETS).sum(1),
        "root": root,
        "second": values[1],
        "capped": min(root, 49),
        "halved": root / 64,
    }


def check(found, values):
    for name, expected in reference(values).items():
        assert_allclose(found[name], expected, rtol=1e-12, err_msg=name)


@pytest.mark.parametrize("most_rows", [64, 1000])
def test_the_traced_driver_under_jit_and_vmap(most_rows):
    with jax.enable_x64():
        found = jax.jit(jax.vmap(lambda values: method(TracedDriver(), values, most_rows)))(VALUES)
    for i, values in enumerate(VALUES):
        check({name: np.asarray(each)[i] for name, each in found.items()}, values)


def test_the_engine():
    with start_engine("cpu", 10**8) as engine:
        check(method(engine, VALUES[0], 64), VALUES[0])
