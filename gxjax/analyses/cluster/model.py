"""The chosen mixture: converged in float64 on every point, in blocks, and then applied."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, Float
from numpy.typing import NDArray

from gxjax.analyses.cluster.explorer import Sizes
from gxjax.engine import Engine
from gxjax.errors import InputError
from gxjax.methods.cluster.ascent import Ascent, Fits, advance, begin, unfinished
from gxjax.methods.cluster.expectation import (
    Summary,
    features,
    merge_summaries,
    summarise,
    unpack_statistics,
)
from gxjax.methods.cluster.posterior import posterior_of, predictive_probabilities
from gxjax.methods.cluster.whitening import Frame, whiten

_TOLERANCE, _MOST_STEPS = 1e-8, 2000


@dataclass(frozen=True)
class Model:
    """The first `size` slots of `statistics` are the components, in the `frame`'s coordinates."""

    frame: Frame
    statistics: NDArray[np.float64]
    size: int

    def probabilities(self, points: NDArray[np.float64], engine: Engine) -> NDArray[np.float64]:
        """Points × components, by the posterior predictive densities."""
        blocks = engine.blocks(points, work_per_row=24 * sum(self.statistics.shape))
        shared = self.frame, self.statistics, self.size
        return engine.map(_predictive, blocks, *shared, label="Assigning")[:, : self.size]

    def reordered(self, order: NDArray[np.intp]) -> "Model":
        slots = np.r_[order, self.size : len(self.statistics)]
        return replace(self, statistics=self.statistics[slots])

    def outlines(self) -> pd.DataFrame:
        """For plots: each component's mean on each factor, and that row of its covariance."""
        centre, root = np.asarray(self.frame.centre), np.asarray(self.frame.root)
        statistics: Any = self.statistics[: self.size]
        count, total, squares = unpack_statistics(statistics, d := len(centre))
        count = np.maximum(count, 1e-9)[:, None]
        mean = total / count
        spread = root @ (squares / count[:, None] - mean[:, None] * mean[..., None]) @ root.T
        table = pd.DataFrame(spread.reshape(-1, d), columns=pd.RangeIndex(1, d + 1)).add_prefix(
            "factor_"
        )
        clusters = np.repeat(np.arange(1, self.size + 1), d)
        return table.assign(mean=(centre + mean @ root.T).ravel(), cluster=clusters)

    def to_tables(self) -> dict[str, pd.DataFrame]:
        frame = np.column_stack([self.frame.centre, self.frame.root])
        parts = {"frame": frame, "statistics": self.statistics[: self.size]}
        return {name: pd.DataFrame(part).rename(columns=str) for name, part in parts.items()}

    @classmethod
    def from_tables(cls, tables: dict[str, pd.DataFrame]) -> "Model":
        frame, statistics = (tables[name].to_numpy(float) for name in ("frame", "statistics"))
        return cls(Frame(*jax.device_put((frame[:, 0], frame[:, 1:]))), statistics, len(statistics))


def choose_model(
    whitened: NDArray[np.float64],
    frame: Frame,
    finalists: tuple[NDArray[np.float32], Sizes],
    margin: float,
    engine: Engine,
) -> tuple[Model, pd.DataFrame]:
    """The smallest converged fit within `margin` of the largest free energy.

    The table has the best fit of each size.
    """
    starts, sizes = finalists
    fits = jax.device_get(_converge(whitened, starts.astype(np.float64), sizes, engine))
    if not fits.converged.any():
        raise InputError("No mixture converged. Try fewer --factors.")
    energies = fits.free_energy - len(whitened) * np.log(np.diagonal(frame.root)).sum()
    # Of equal fits the first wins, whatever the rounding.
    merit = np.where(fits.converged, energies.round(6), -np.inf)
    order = np.lexsort((-merit, sizes))
    best = order[np.unique(sizes[order], return_index=True)[1]]
    winner = best[np.argmax(merit[best] >= merit.max() - margin)]
    models = {
        "components": sizes[best],
        "free_energy": energies[best],
        "chosen": best == winner,
        "converged": fits.converged[best],
    }
    return Model(frame, np.asarray(fits.statistics[winner]), int(sizes[winner])), pd.DataFrame(
        models
    )


def _converge(
    points: NDArray[np.float64], starts: NDArray[np.float64], sizes: Sizes, engine: Engine
) -> Fits:
    """Every fit advances on each pass over the points, which stay on the devices if they fit."""
    n_fits, n_slots, n_features = starts.shape
    work = 16 * (n_fits * n_slots + n_features)
    blocks = engine.blocks(points, np.ones(len(points)), work_per_row=work, reused=True)
    return engine.iterate(
        _summarise_block,
        _merge,
        functools.partial(_advance, d=points.shape[1], tolerance=_TOLERANCE),
        _begin(starts, sizes),
        blocks,
        until=lambda state: not unfinished(jax.device_get(state.fits), _MOST_STEPS),
        label="Converging",
    ).fits


_begin, _merge = jax.jit(begin), jax.jit(merge_summaries)
_advance = jax.jit(advance, static_argnames="d")


@jax.jit
def _summarise_block(
    points: Float[Array, "n d"], weights: Float[Array, " n"], state: Ascent
) -> Summary:
    return summarise(points, weights[None], state.trial)


@jax.jit
def _predictive(
    points: Float[Array, "n d"], frame: Frame, statistics: Float[Array, "K features"], size: int
) -> Float[Array, "n K"]:
    posterior = posterior_of(statistics, points.shape[1])
    return predictive_probabilities(posterior, features(whiten(points, frame).T), size).T
