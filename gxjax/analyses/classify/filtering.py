"""The correlation filter on the engine: profiles drop out as soon as they are decided."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int32
from numpy.typing import NDArray

from gxjax.analyses.classify.pool import Pool, Profiles
from gxjax.engine import Engine
from gxjax.errors import InputError
from gxjax.methods.classify.correlation import (
    LONGEST_ENUMERATED,
    exact_if_short,
    own_order,
    shuffle_orders,
    tie_margin,
)
from gxjax.methods.classify.sequential import count_until_decided
from gxjax.numerics.precision import matmul
from gxjax.options.classify import ClassifyOptions

_BATCH = 256
_CPU_TILE, _GPU_TILE, _SETTLING_TILE, _TILES_IN_GROUP = 128, 2048, 8, 16
# Counts this close to a cut are made again in float64.
_CLOSE_CALL = 2
# A decoy's p need only be roughly right: it is shuffled until this many shuffles match it.
_DECOY_MATCHES = 10
_NEVER = np.iinfo(np.int32).max


class Tests(NamedTuple):
    """Profiles × levels, with NaN where a profile is outside the level or has no marker to meet.

    Where shuffling stopped early, `p` is from the shuffles so far, and surely above every cut.
    """

    r_max: NDArray[np.float64]
    p: NDArray[np.float64]
    is_bound: NDArray[np.bool_]


def least_p(length: int, options: ClassifyOptions) -> float:
    """The finest p-value that the shuffles of a profile can resolve."""
    of_orders = 1 / math.factorial(min(length, 20))
    if length <= LONGEST_ENUMERATED:
        return of_orders
    return max(of_orders, 1 / (options.permutations + 1))


def check_reachable(length: int, options: ClassifyOptions) -> None:
    enough = next(m for m in range(3, 20) if math.factorial(m) * options.p0 >= 1)
    if length < enough:
        raise InputError(
            f"Profiles of {length} points have too few orders to reach --p0 {options.p0:g}, "
            f"which needs {enough} points. Add time points, or raise --p0."
        )
    if least_p(length, options) > options.p0:
        raise InputError(
            f"--p0 {options.p0:g} needs --permutations {math.ceil(1 / options.p0)} or more."
        )


@dataclass(frozen=True)
class CorrelationFilter:
    """One set of shuffles, in batches, serves every profile, level and cut."""

    pool: Pool
    batches: Int32[Array, "batches batch m"]
    n_shuffles: int
    count_ties: bool
    engine: Engine

    @property
    def _own_order(self) -> int:
        return own_order(self.n_shuffles, self.batches.shape[2], self.count_ties)

    def test(self, profiles: Profiles, cuts: tuple[float, ...], *, stop_early: bool) -> Tests:
        """Whether p is within each of the `cuts` is as it would be with every float64 shuffle."""
        own = self._own_order
        allowed = np.array(cuts) * (self.n_shuffles + own) - own
        enough = int(allowed.max()) + _CLOSE_CALL + 2 if stop_early else _NEVER
        r_max, counts, done = self._count(profiles, len(self.batches), enough)
        tested = ~np.isnan(r_max)
        margin = np.abs(counts[..., None] - allowed[allowed < self.n_shuffles])
        close = np.flatnonzero(((margin <= _CLOSE_CALL).any(2) & tested).any(1))
        if len(close):
            counts[close] = self._count(
                profiles.at(close), len(self.batches), _NEVER, settling=True
            )[1]
            done[close] = self.n_shuffles
        return self._tests(r_max, counts, done)

    def rough_test(self, profiles: Profiles, least_cut: float) -> Tests:
        """A sequential p-value, whose error is about a third of it near any cut."""
        n_batches = min(math.ceil(_DECOY_MATCHES / least_cut / _BATCH), len(self.batches))
        return self._tests(*self._count(profiles, n_batches, _DECOY_MATCHES))

    def _tests(
        self, r_max: NDArray[np.float64], counts: NDArray[np.int32], done: NDArray[np.int32]
    ) -> Tests:
        tested, stopped = ~np.isnan(r_max), (done < self.n_shuffles)[:, None]
        own = self._own_order | stopped
        p = np.where(tested, (counts + own) / (done[:, None] + own), np.nan)
        return Tests(r_max, p, tested & stopped)

    def _count(
        self, profiles: Profiles, n_batches: int, enough: int, *, settling: bool = False
    ) -> tuple[NDArray[np.float64], NDArray[np.int32], NDArray[np.int32]]:
        """r_max, the matching shuffles, and how many shuffles were tried."""
        markers, engine = self.pool.voters, self.engine
        inside = profiles.ranks[:, None] < np.array(self.pool.levels)
        work = 16 * (len(markers.unit) + profiles.unit.shape[1]) + 8 * _BATCH
        few = settling and len(profiles.unit) <= _CPU_TILE
        tile = _SETTLING_TILE if few else _GPU_TILE if engine.on_gpu else _CPU_TILE
        affordable = max(engine.memory // (2 * engine.workers * work), 1)
        size = 1 << min(_TILES_IN_GROUP * tile, affordable).bit_length() - 1
        # Profiles that must avoid a marker go first, since a GPU's fused kernel takes only others.
        order = np.argsort(~np.isin(profiles.owners, markers.owners), kind="stable")
        groups = _dealt(order, size, engine.workers)
        parts = profiles.unit[groups], profiles.owners[groups], inside[groups]
        parts[2][groups < 0] = False
        blocks = engine.blocks(*parts, work_per_row=size * work, most_rows=1)
        kernel = functools.partial(_test_group, tile=min(tile, size), settling=settling)
        limits = tie_margin(self.count_ties), np.int32(n_batches), np.int32(enough)
        shared = markers.unit, markers.owners, self.pool.ends, self.batches, *limits
        results = engine.map(kernel, blocks, *shared, label="Shuffling")
        back = np.argsort(groups, axis=None)[-len(order) :]
        r_max, counts, taken = (part.reshape(-1, *part.shape[2:])[back] for part in results)
        return r_max, counts, np.minimum(taken * _BATCH, self.n_shuffles)


def _dealt(rows: NDArray[np.intp], size: int, workers: int) -> NDArray[np.intp]:
    """Groups of one `size`, filled out with −1, that give each worker an equal share."""
    n_groups = min(workers * math.ceil(len(rows) / (workers * size)), len(rows))
    return np.pad(rows, (0, n_groups * size - len(rows)), constant_values=-1).reshape(size, -1).T


def correlation_filter(pool: Pool, options: ClassifyOptions, engine: Engine) -> CorrelationFilter:
    length = pool.profiles.unit.shape[1]
    count = exact_if_short(options.permutations, length)
    engine = engine.holding(4 * count * length)
    orders = np.asarray(shuffle_orders(jax.random.key(options.seed), count, length))
    padded = np.pad(orders, [(0, -len(orders) % _BATCH), (0, 0)], constant_values=-1)
    batches = jax.device_put(padded.reshape(-1, _BATCH, length))
    return CorrelationFilter(pool, batches, len(orders), not options.as_published, engine)


# Where a CPU has 512-bit vectors, XLA uses them only if asked, and they double the speed.
@functools.partial(
    jax.jit,
    static_argnames=("tile", "settling"),
    compiler_options={"xla_cpu_prefer_vector_width": 512},
)
def _test_group(
    genes: Float[Array, "1 genes m"],
    owners: Int32[Array, "1 genes"],
    inside: Bool[Array, "1 genes levels"],
    markers: Float[Array, "markers m"],
    marker_owners: Int32[Array, " markers"],
    ends: Int32[Array, " levels"],
    batches: Int32[Array, "batches batch m"],
    margin: Float[Array, ""],
    n_batches: Int32[Array, ""],
    enough: Int32[Array, ""],
    tile: int,
    settling: bool,
) -> tuple[Float[Array, "1 genes levels"], Int32[Array, "1 genes levels"], Int32[Array, "1 genes"]]:
    excluded = owners[0][:, None] == marker_owners[None]
    r, place = jnp.where(excluded, -jnp.inf, matmul(genes[0], markers.T)), jnp.arange(len(markers))
    r_max = lax.map(lambda end: jnp.where(place[None] < end, r, -jnp.inf).max(1), ends).T
    r_max = jnp.where(inside[0] & (r_max > -jnp.inf), r_max, jnp.nan)
    dtype = genes.dtype if settling else jnp.float32
    counts, taken = count_until_decided(
        genes[0].astype(dtype),
        markers.astype(dtype),
        batches,
        (r_max + margin).astype(dtype),
        ends,
        excluded,
        n_batches=n_batches,
        enough=enough,
        tile=tile,
    )
    return r_max[None], counts[None], taken[None]
