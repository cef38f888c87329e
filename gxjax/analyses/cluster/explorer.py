"""Quick float32 fits, for searching among optima and for the bootstrap."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int32, PRNGKeyArray
from numpy.typing import NDArray

from gxjax.engine import Blocks, Engine
from gxjax.methods.cluster.ascent import Fits, ascend
from gxjax.methods.cluster.posterior import log_densities, posterior_of
from gxjax.methods.cluster.starts import seeded_starts

MOST_POINTS = 20_000
_TOLERANCE, _MOST_STEPS = 3e-6, 300

Sizes = NDArray[np.int32]


@dataclass(frozen=True)
class Explorer:
    """`points` are whitened: all of them, or a random MOST_POINTS. `root` undoes the whitening."""

    points: NDArray[np.float32]
    root: NDArray[np.float32]
    n_slots: int
    engine: Engine

    def seeded(self, sizes: Sizes, random: np.random.Generator) -> NDArray[np.float32]:
        """A k-means++ start for each size."""
        seeds = random.integers(2**31, size=len(sizes), dtype=np.int32)
        kernel = functools.partial(_seeded, n_slots=self.n_slots)
        return self._in_batches(kernel, (sizes, seeds), self.points, self.root)

    def resumed(self, statistics: NDArray[Any], sizes: Sizes) -> NDArray[np.float32]:
        """The starts that sufficient statistics stand for."""
        kernel = functools.partial(_resumed, d=self.points.shape[1])
        return self._in_batches(kernel, (statistics.astype(np.float32), sizes))

    def fit(
        self, starts: NDArray[np.float32], sizes: Sizes, weights: NDArray[np.float32] | None = None
    ) -> Fits:
        if weights is None:
            weights = np.broadcast_to(np.float32(1), (len(sizes), len(self.points)))
        limits = np.float32(_TOLERANCE), np.int32(_MOST_STEPS)
        return self._in_batches(ascend, (starts, sizes, weights), self.points, *limits)

    def _in_batches(self, kernel: Callable[..., Any], fits: tuple[Any, ...], *shared: Any) -> Any:
        # The budget sets the workers but never a batch's shape, so float32 rounds one way.
        width = 32 if self.engine.on_gpu else 2
        work = 8 * width * self.n_slots * len(self.points)
        workers = min(1 + self.engine.holding(work).memory // work, self.engine.workers)
        blocks = Blocks(fits, size=width, workers=workers, on_host=False, n_resident=0)
        return self.engine.map(kernel, blocks, *shared, label="Fitting mixtures")


@functools.partial(jax.jit, static_argnames="n_slots")
def _seeded(
    sizes: Int32[Array, " fits"],
    seeds: Int32[Array, " fits"],
    points: Float[Array, "n d"],
    root: Float[Array, "d d"],
    n_slots: int,
) -> Float[Array, "fits K features"]:
    keys: PRNGKeyArray = jax.vmap(jax.random.key)(seeds)
    return seeded_starts(points, root, sizes, keys, n_slots)


@functools.partial(jax.jit, static_argnames="d")
def _resumed(
    statistics: Float[Array, "fits K features"], sizes: Int32[Array, " fits"], d: int
) -> Float[Array, "fits K features"]:
    used = jnp.arange(statistics.shape[1])[None] < sizes[:, None]
    return log_densities(posterior_of(statistics, d), used)
