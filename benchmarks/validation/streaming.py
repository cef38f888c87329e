"""A streamed pass, beside reading its store alone and computing on resident blocks alone."""

import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import gxjax
from benchmarks.harness import fastest
from gxjax.data.store import write_store
from gxjax.engine import start_engine


@jax.jit
def kernel(block, labels):
    return jnp.abs(block @ labels).max(1)


def check(engine, path, n_columns):
    values, labels = gxjax.read(path).values, np.ones((1000, n_columns))

    def seconds(function, *shared, **settings):
        blocks = engine.blocks(values, most_rows=512, **settings)
        return fastest(lambda: engine.map(function, blocks, *shared, label=""), budget=1)[0]

    reading = seconds(lambda block: block[:, 0], on_host=True)
    computing, streamed = seconds(kernel, labels, reused=True), seconds(kernel, labels)
    print(
        f"{path.stem}, {n_columns} products a value: reading {reading:.2f} s, computing "
        f"{computing:.2f} s, streamed {streamed:.2f} s: {max(reading, computing) / streamed:.0%}"
    )


def main():
    matrix = gxjax.read(np.random.default_rng(0).normal(8, 1, (20_000, 1000)).round(3))
    with tempfile.TemporaryDirectory() as folder, start_engine("auto", 2 * 10**9) as engine:
        for name in ("plain", "gzip"):
            path = Path(folder) / f"{name}.h5"
            write_store(matrix, path, compress=name == "gzip")
            for n_columns in (4, 256, 2048):
                check(engine, path, n_columns)


if __name__ == "__main__":
    main()
