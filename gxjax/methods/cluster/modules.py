"""Co-expression modules: the default of `cluster`.

Standardised profiles are reduced to their factors, and a spherical mixture is fitted to those.
Real modules are not spheres, so the mixture cuts them into pieces, which are then joined.
"""

import functools
import math
import operator
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int32, PRNGKeyArray
from numpy.typing import NDArray

from gxjax.methods.cluster.factors import (
    FactorScores,
    are_correlated,
    count_above_noise,
    real_scores,
)
from gxjax.methods.cluster.joining import join_components
from gxjax.methods.cluster.spherical import (
    MOST_COMPONENTS,
    START_SHAPE,
    SphericalMixture,
    TiledPoints,
    fit_spherical,
    spread_rows,
)
from gxjax.methods.cluster.summaries import Floats, describe_clusters
from gxjax.methods.cluster.variational_em import MOST_CANDIDATES
from gxjax.numerics.driver import Driver, TracedDriver
from gxjax.numerics.order_statistics import row_medians
from gxjax.numerics.precision import as_float, matmul, unit_rows
from gxjax.numerics.status import Status, first_failure, is_ok
from gxjax.numerics.tiles import pad_to, to_tiles
from gxjax.numerics.xla import light_jit, on_gpu, one_at_a_time, quick_jit
from gxjax.preparation.centring import FEWEST_FOR_MEDIANS
from gxjax.preparation.components import PrincipalAxes, principal_axes

MOST_FACTORS, MOST_SEARCHED = 50, 20_480


class Modules(eqx.Module):
    """Co-expression modules, numbered from 1 in falling size. 0 is for the genes in none.

    Each axis of modules has `max_modules` + 1 places, and those after `n_modules` are empty.

    Attributes:
        labels: Each gene's module. It is −1 unless the gene's `status` is `OK`.
        probabilities: genes × modules.
        correlations: Each gene's, with its module's scores.
        sizes: Each module's number of genes.
        coherence: The mean correlation between two genes of each module; NaN if it has no two.
        scores: modules × samples, the mean of each module's standardised profiles; NaN if empty.
        n_modules: How many there are, not counting 0.
        n_factors: The principal components that were used.
        free_energy: Of the mixture whose components were joined into the modules.
        converged: Whether that fit did.
        status: Each gene's `Status`. A gene that is not `OK` has NaN, and no part in the fit.
    """

    labels: Int32[Array, " genes"]
    probabilities: Float[Array, "genes modules"]
    correlations: Float[Array, " genes"]
    sizes: Int32[Array, " modules"]
    coherence: Float[Array, " modules"]
    scores: Float[Array, "modules samples"]
    n_modules: Int32[Array, ""]
    n_factors: Int32[Array, ""]
    free_energy: Float[Array, ""]
    converged: Bool[Array, ""]
    status: Int32[Array, " genes"]


class ModuleFit(NamedTuple):
    """A mixture with `n_components` beside its background, and the module of each component."""

    mixture: SphericalMixture
    modules: Int32[Array, "*fits K"]
    n_components: Int32[Array, "*fits"]
    free_energy: Float[Array, "*fits"]
    converged: Bool[Array, "*fits"]


class _Problem(NamedTuple):
    """What every start shares. Unless the genes `are_correlated`, no component is tried."""

    points: TiledPoints
    n_factors: Int32[Array, ""]
    are_correlated: Bool[Array, ""]
    n_samples: Float[Array, ""]
    max_modules: Int32[Array, ""]


class _ModuleSearch(NamedTuple):
    """The genes' `scores` on the factors `found`, and the fits to them."""

    found: PrincipalAxes
    scores: Float[Any, "genes factors"]
    n_factors: Int32[Array, ""]
    starts: ModuleFit
    best: ModuleFit
    refits: ModuleFit


class ModuleClusters(NamedTuple):
    """`probabilities` start at cluster 0, and `refits` has the genes' labels in each resample."""

    reduced: FactorScores
    probabilities: Floats
    refits: NDArray[np.int8]
    starts: ModuleFit
    best: ModuleFit


@functools.partial(jax.jit, static_argnames=("n_factors", "n_restarts", "max_modules"))
def find_modules(
    values: Float[ArrayLike, "genes samples"],
    key: PRNGKeyArray,
    *,
    n_factors: int | None = None,
    n_restarts: int = 5,
    max_modules: int = MOST_COMPONENTS,
) -> Modules:
    """Find groups of genes that vary together, as `gxjax cluster` does by default.

    With 100 usable genes or more, each sample is first centred on the less variable half of the
    genes. The search is discrete, so the labels have no derivatives. The `scores`,
    `coherence` and `correlations` have those for fixed labels.

    Args:
        values: genes × samples, as logarithms. A gene with a gap is left out; see `impute_knn`.
        key: Draws the starts.
        n_factors: Principal components to use: static, up to 50, and by default those above noise.
        n_restarts: How many starts, which is static. That of the largest free energy is kept.
        max_modules: Static, and up to 100. If there are more, the closest are joined.

    Returns:
        `Modules`.

    Example:
        >>> import jax
        >>> from gxjax.methods import find_modules
        >>> noise = jax.random.normal(jax.random.key(0), (52, 30))
        >>> values = noise[2:] + 2 * noise[:2].repeat(jax.numpy.array([30, 20]), axis=0)
        >>> found = find_modules(values, jax.random.key(1), n_restarts=1)
        >>> int(found.n_modules), found.sizes[:3].tolist()
        (2, [0, 30, 20])
    """
    values, driver = as_float(values), TracedDriver()
    if values.ndim != 2 or values.shape[1] < 3 or min(len(values), n_restarts, max_modules) < 1:
        raise ValueError(
            "find_modules needs genes × three or more samples, and at least one start and module, "
            f"not shape {values.shape}, {n_restarts} and {max_modules}."
        )
    status = first_failure(
        (jnp.isfinite(values).all(1), Status.NOT_FINITE),
        ((values != values[:, :1]).any(1), Status.CONSTANT),
    )
    usable = is_ok(status)
    values = jnp.where(usable[:, None], values, 0)
    departures = jnp.where(usable[:, None], values - values.mean(1, keepdims=True), jnp.nan)
    reference = steadier_half(lax.stop_gradient(departures).std(1))
    medians = row_medians(jnp.where(reference[:, None], departures, jnp.nan).T)
    medians = jnp.where(usable.sum() >= FEWEST_FOR_MEDIANS, medians, 0)
    profiles = jnp.where(usable[:, None], values - medians[None], 0)

    fixed = lax.stop_gradient(profiles)
    search = _search(driver, fixed, usable, key, n_factors, n_restarts, max_modules)
    best = search.best
    probabilities = assign_genes(driver, search.scores, best.mixture, best.modules, max_modules)
    labels = jnp.where(usable, probabilities.argmax(1), -1).astype(jnp.int32)
    described = describe_clusters(driver, profiles, labels, max_modules + 1)
    return Modules(
        labels=labels,
        probabilities=jnp.where(usable[:, None], probabilities, jnp.nan),
        correlations=jnp.where(usable, described.correlations, jnp.nan),
        sizes=described.sizes,
        coherence=described.coherence,
        scores=described.scores,
        n_modules=best.modules.max(),
        n_factors=search.n_factors,
        free_energy=best.free_energy.astype(values.dtype),
        converged=best.converged,
        status=status,
    )


def cluster_genes(
    driver: Driver,
    profiles: Any,
    seed: int,
    n_factors: int | None,
    n_restarts: int,
    max_modules: int,
    n_resamples: int,
) -> ModuleClusters:
    """Find modules, and find them again from fresh starts in bootstrap resamples of the genes."""
    key, usable = jax.random.key(seed), np.ones(profiles.shape[0], bool)
    settings = n_factors, n_restarts, max_modules, n_resamples
    search = jax.device_get(_search(driver, profiles, usable, key, *settings))
    found, scores, n_used, starts, best, refits = search
    reduced = FactorScores(found, real_scores(found, scores), int(n_used))
    probabilities = assign_genes(driver, scores, best.mixture, best.modules, max_modules)
    labels = np.empty((len(scores), 0), np.int8)
    if n_resamples:
        blocks = driver.blocks(scores, work_per_row=32 * MOST_COMPONENTS)
        labels = driver.map(_labels_by_each, blocks, refits, label="Assigning")
    return ModuleClusters(reduced, probabilities[:, : best.modules.max() + 1], labels, starts, best)


def _search(
    driver: Driver,
    profiles: Any,
    usable: Any,
    key: PRNGKeyArray,
    n_factors: int | None,
    n_restarts: int,
    max_modules: int,
    n_resamples: int = 0,
) -> _ModuleSearch:
    """Find the factors of the `usable` profiles, and fit modules to them and to resamples."""
    found = principal_axes(
        driver, profiles, usable, MOST_FACTORS, prepare=_standardised, centred=False
    )
    scores = score_genes(driver, profiles, found.axes)
    _, problem = driver.together(_pose, (scores, usable), found, n_factors or 0, max_modules)
    draws = jax.device_get(_draw_starts(key, problem.points, n_restarts, n_resamples))
    blocks = driver.blocks(*draws, most_rows=8 if driver.on_gpu else 1)
    fits = driver.map(_fit_block, blocks, problem, label="Fitting modules")
    chosen = fits.free_energy[:n_restarts].argmax()
    starts, best, refits = (
        jax.tree.map(operator.itemgetter(which), fits)
        for which in (slice(n_restarts), chosen, slice(n_restarts, None))
    )
    return _ModuleSearch(found, scores, problem.n_factors, starts, best, refits)


def steadier_half(sds: Float[Any, " genes"]) -> Bool[Any, " genes"]:
    """Mark the genes that centre the samples: those with at most the median of the SDs not NaN.

    A large module would drag a median of all genes, and so leave its inverse in every other gene.
    """
    return sds <= row_medians(sds) * (1 + 1e-6)  # so that rounding parts no ties


def score_genes(driver: Driver, profiles: Any, axes: Any) -> Float[Any, "genes factors"]:
    """Project standardised profiles on the factors. A gap counts as the gene's mean."""
    blocks = driver.blocks(profiles, work_per_row=32 * profiles.shape[1])
    return driver.map(_projected, blocks, axes, label="Scoring")


def assign_genes(
    driver: Driver, scores: Any, mixture: SphericalMixture, modules: Any, max_modules: int
) -> Float[Any, "genes modules"]:
    """Find each gene's probability of being in no module, and then in each module."""
    blocks = driver.blocks(scores, work_per_row=32 * MOST_COMPONENTS)
    kernel = functools.partial(_probabilities, width=max_modules + 1)
    return driver.map(kernel, blocks, mixture, modules, label="Assigning")


def _standardised(rows: Float[Array, "genes samples"]) -> Float[Array, "genes samples"]:
    """Give the values that each row has a mean of 0 and a variance of 1, and make its gaps 0."""
    present = ~jnp.isnan(rows)
    filled = jnp.where(present, rows, jnp.nanmean(rows, 1, keepdims=True))
    return unit_rows(filled) * jnp.sqrt(present.sum(1, keepdims=True).astype(rows.dtype))


@light_jit()
def _projected(rows: Array, axes: Array) -> Array:
    return matmul(_standardised(rows), axes)


@quick_jit()
def _pose(
    present: Array,
    genes: tuple[Array, Array],
    found: PrincipalAxes,
    n_factors: Array,
    max_modules: Array,
) -> tuple[None, _Problem]:
    """Lay out the usable genes' scores, or a sample of them, for the search in float32."""
    scores, usable = genes[0], genes[1] & present
    n_factors = jnp.where(n_factors > 0, n_factors, count_above_noise(found)).astype(jnp.int32)
    # With one dimension left out, the scores fill a ball. With none they would lie on its surface.
    rank = (found.variances[: len(found.mean) - 2] > 0).sum(dtype=jnp.int32)
    n_factors = jnp.minimum(n_factors, rank)
    count, size = usable.sum(dtype=jnp.int32), min(len(scores), MOST_SEARCHED)
    rows = jnp.flatnonzero(usable, size=len(usable))[spread_rows(size, count, 0.0)]
    count = jnp.minimum(count, MOST_SEARCHED)
    kept = (_places(size) < count)[:, None] & (_places(MOST_FACTORS) < n_factors)[None]
    points = jnp.where(kept, scores[rows], 0).astype(jnp.float32)
    # The search is slow to compile, and skips empty tiles. So it has only two shapes.
    room = MOST_CANDIDATES if size <= MOST_CANDIDATES else MOST_SEARCHED
    tiles = to_tiles(pad_to(points, room), room if on_gpu() else 512).mT
    settings = jnp.float32(len(found.mean)), max_modules.astype(jnp.int32)
    return None, _Problem(TiledPoints(tiles, count), n_factors, are_correlated(found), *settings)


@quick_jit("n_restarts", "n_resamples")
def _draw_starts(
    key: PRNGKeyArray, points: TiledPoints, n_restarts: int, n_resamples: int
) -> tuple[Float[Array, "fits K trials"], Float[Array, "fits tiles size"]]:
    """Draw each fit's start and its weights of the points, which are counts in the resamples."""
    (n_tiles, _, size), n_fits = points.tiles.shape, n_restarts + n_resamples
    room, n_draws = n_tiles * size, math.prod(START_SHAPE)
    # Each call to the generator is slow to compile, so there is one.
    draws = jax.random.uniform(key, (n_fits, n_draws + room), jnp.float32)
    real = jnp.broadcast_to(_places(room) < points.n_points, (n_fits, room)).astype(jnp.float32)
    picks = (draws[:, n_draws:] * points.n_points.astype(jnp.float32)).astype(jnp.int32)
    counts = jnp.zeros_like(real).at[_places(n_fits)[:, None], picks].add(real)
    weights = jnp.concatenate([real[:n_restarts], counts[n_restarts:]])
    return draws[:, :n_draws].reshape(n_fits, *START_SHAPE), weights.reshape(n_fits, n_tiles, size)


@light_jit()
def _fit_block(draws: Array, weights: Array, problem: _Problem) -> ModuleFit:
    def fit(draws: Array, weights: Array, problem: _Problem) -> ModuleFit:
        mixture, *rest = fit_spherical(problem.points, weights, draws, problem.are_correlated)
        settings = problem.n_samples, problem.n_factors.astype(jnp.float32), problem.max_modules
        modules = join_components(mixture, problem.points, weights, *settings)
        return ModuleFit(mixture, modules, *rest)

    return jax.vmap(one_at_a_time(fit), (0, 0, None))(draws, weights, problem)


@light_jit("width")
def _probabilities(scores: Array, mixture: SphericalMixture, modules: Array, width: int) -> Array:
    mixture = jax.tree.map(lambda part: part.astype(scores.dtype), mixture)
    members = (modules[:, None] == _places(width)[None]).astype(scores.dtype)
    return matmul(mixture.responsibilities(scores.T).T, members)


@light_jit()
def _labels_by_each(scores: Array, fits: ModuleFit) -> Array:
    def labels(fit: ModuleFit) -> Array:
        points = scores.astype(jnp.float32)
        return _probabilities(points, fit.mixture, fit.modules, MOST_COMPONENTS + 1).argmax(1)

    return lax.map(labels, fits).T.astype(jnp.int8)


def _places(count: int) -> Int32[Array, " count"]:
    return jnp.arange(count, dtype=jnp.int32)
