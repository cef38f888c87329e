"""How often the free energy picks the true number of clusters, on points like the paper's."""

import jax
import numpy as np

from gxjax.engine import start_engine
from gxjax.methods import fit_mixture
from gxjax.methods.cluster.selection import select_mixture

RUNS = 40


def three_clusters(seed):
    """341 × 3: two round clusters of SD 1 and an oblique one of 20, all centres 4 apart."""
    random = np.random.default_rng(seed)
    axes = np.linalg.qr(np.array([[1.0, 1, 0], [1, -1, 0], [1, 0, 1]]))[0]
    small = random.normal(0, [1.5, 0.4, 0.4], (20, 3)) @ axes.T
    centres = np.repeat([[0, 0, 0], [4, 0, 0], [2, np.sqrt(12), 0]], [170, 151, 20], axis=0)
    return centres + np.concatenate([random.normal(size=(321, 3)), small])


def one_gaussian(seed):
    random = np.random.default_rng(seed)
    return random.normal(size=(341, 3)) @ random.normal(size=(3, 3))


def chosen_sizes(batch, largest):
    keys, points = jax.random.split(jax.random.key(0), len(batch)), batch.astype(np.float32)
    fit = jax.vmap(fit_mixture, (0, None, 0))
    return 1 + np.argmax([fit(points, k + 1, keys).free_energy for k in range(largest)], axis=0)


def searched_sizes(batch, largest):
    settings = {"max_components": largest, "n_restarts": 5, "margin": 5.0}
    with start_engine("auto", 10**9) as engine:
        return [select_mixture(engine, points, 0, **settings).mixture.size for points in batch]


def main():
    for draw, truth in ((three_clusters, 3), (one_gaussian, 1)):
        batch = np.stack([draw(seed) for seed in range(RUNS)])
        pure = chosen_sizes(batch, largest=6)
        searched = searched_sizes(batch, largest=10)
        print(
            f"{draw.__name__}: {truth} is chosen in {(pure == truth).sum()} of {RUNS} runs by "
            f"fit_mixture, and in {searched.count(truth)} by the analysis's search"
        )


if __name__ == "__main__":
    main()
