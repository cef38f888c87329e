"""Running a rival over blocks of targets, and bringing its result to the lasso's form."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gxjax.analyses.network.model import Model, Sparse, linear_model
from gxjax.analyses.network.paths import (
    NetworkPath,
    between_genes,
    map_sparse,
    mean_size,
    split_levels,
)
from gxjax.analyses.network.profiles import Profiles
from gxjax.engine import Engine
from gxjax.options.network import NetworkOptions

_LEVELS = 30


@dataclass(frozen=True)
class Job:
    profiles: Profiles
    regulators: NDArray[np.intp]
    options: NetworkOptions
    engine: Engine

    @functools.cached_property
    def model(self) -> Model:
        return linear_model(self.profiles, self.regulators, self.options)

    @property
    def most(self) -> int:
        return min(self.options.most_regulators, len(self.model.source))

    @property
    def keys(self) -> NDArray[np.uint32]:
        """One for each target. Genes are in name order, so a file's order changes no draw."""
        keys = jax.random.split(jax.random.key(self.options.seed), self.profiles.n_genes)
        return np.asarray(jax.random.key_data(keys))

    @property
    def last_lag(self) -> int:
        return int(np.bincount(self.profiles.transitions.series).max()) - 1

    def run(
        self, kernel: Callable[..., Any], *arrays: Any, shared: Any, work: int, rows: int
    ) -> list[Sparse]:
        """`kernel(*block, shared)` gives dense arrays with a row for each target."""

        def compressed(*arguments: Any) -> tuple[Sparse, ...]:
            parts = map(np.asarray, kernel(*arguments))
            return tuple(sparse.csr_array(part.reshape(len(part), -1)) for part in parts)

        most_rows = rows * (16 if self.engine.on_gpu else 1)
        blocks = self.engine.blocks(*arrays, work_per_row=work, most_rows=most_rows)
        return map_sparse(self.engine, compressed, blocks, shared, label="Fitting targets")

    def by_size(self, side_by_side: Sparse, *, linear: bool) -> NetworkPath:
        """From the weights with 1, 2, … inputs for each target."""
        weights = split_levels(side_by_side, self.most)
        slopes = [self.model.slopes(level) for level in weights]
        networks = [self.model.in_own_units(level) for level in slopes]
        sizes, kept = np.arange(1, self.most + 1), weights if linear else ()
        return NetworkPath("inputs", sizes, networks, mean_size(slopes), self.model, kept)

    def by_score(self, weight: Sparse, score: Sparse) -> NetworkPath:
        """Networks of the edges whose score reaches a falling threshold."""
        ranked = np.sort(between_genes(score).data)[::-1]
        counts = np.geomspace(1, max(len(ranked), 1), _LEVELS - 2)
        counts = np.r_[counts, self.options.density * self.profiles.n_genes].round().astype(int)
        reached = ranked[counts.clip(1, len(ranked)) - 1] if len(ranked) else []
        thresholds = np.unique([np.inf, *reached])[::-1]
        networks = [weight * (score >= threshold) for threshold in thresholds]
        return NetworkPath("threshold", thresholds, networks, score)

    def placed(self, by_regulator: Sparse) -> Sparse:
        """Targets × sources, without self-loops."""
        cells = by_regulator.tocoo()
        source = self.regulators[cells.col]
        kept, shape = source != cells.row, (cells.shape[0], len(self.profiles.source_names))
        return sparse.csr_array((cells.data[kept], (cells.row[kept], source[kept])), shape)
