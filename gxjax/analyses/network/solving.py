"""Lasso paths for all targets, block by block."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray
from scipy import sparse

from gxjax.analyses.network.model import Problem, Sparse
from gxjax.analyses.network.paths import map_sparse, split_levels
from gxjax.engine import Engine
from gxjax.methods.network.lasso import group_size
from gxjax.methods.network.problem import Inputs
from gxjax.methods.network.working_sets import LassoPath, advance, begin, ladder
from gxjax.preparation.scale import Block

# A target whose float32 solution has a larger gap is solved again in float64.
TOLERANCE = 1e-5
# Shorter paths are padded with penalties that cost nothing, so that all share their programs.
_LONGEST_PATH = 32

_inputs_of = jax.jit(Inputs.of)


class Solutions(NamedTuple):
    """Targets × inputs at each penalty, and each target's largest relative duality gap.

    The gap is NaN for a target that has not converged at every penalty.
    """

    weights: list[Sparse]
    gap: Block

    @property
    def converged(self) -> NDArray[np.bool_]:
        return self.gap <= TOLERANCE


def solve(problem: Problem, penalties: Block, factors: Block, engine: Engine) -> Solutions:
    """Input i's penalty is multiplied by `factors[i]`. A target that fails gets no weights."""
    x = (problem.x.rows / factors[:, None]).T
    # Unscaled values may be too large or too small to square in float32.
    x_unit, y_unit = (np.abs(part).max() or 1.0 for part in (x, problem.y.rows))
    padding = np.full(_LONGEST_PATH - len(penalties), np.inf)
    padded = np.r_[padding, penalties / (x_unit * y_unit)]
    y, own = problem.y.rows / y_unit, problem.own
    weights, gap = _paths(x / x_unit, y, own, padded, np.float32, engine)
    if len(hard := np.flatnonzero(~(gap <= TOLERANCE))):
        again, gap[hard] = _paths(x / x_unit, y[hard], own[hard], padded, np.float64, engine)
        place = np.arange(len(y))
        place[hard] = len(y) + np.arange(len(hard))
        weights = sparse.csr_array(sparse.vstack([weights, again]))[place]
    certified = sparse.diags_array((gap <= TOLERANCE) * (y_unit / x_unit)) @ weights
    levels = split_levels(certified, _LONGEST_PATH)[len(padding) :]
    return Solutions([level @ sparse.diags_array(1 / factors) for level in levels], gap)


def _paths(
    x: Block, y: Block, own: Block, penalties: Block, dtype: type, engine: Engine
) -> tuple[Sparse, Block]:
    """The weights at all penalties side by side, and the gaps."""
    (n_steps, n_inputs), item = x.shape, np.dtype(dtype).itemsize
    inputs = _inputs_of(x.astype(dtype))
    sizes = ladder(*inputs.rows.shape)
    engine = engine.holding(sum(leaf.nbytes for leaf in jax.tree.leaves(inputs)))

    def kernel(y: Array, own: Array, inputs: Inputs, penalties: Array) -> tuple[Sparse, ...]:
        progress = begin(inputs, y, own, penalties)
        for size in sizes:
            # Stopping here spares compiling the sizes that no support needs.
            if np.asarray(progress.position).min() == len(penalties):
                break
            progress = advance(inputs, progress, penalties, TOLERANCE, size)
        gap = np.where(progress.path.converged, progress.path.gap, np.nan).max(0)
        return _side_by_side(progress.path), sparse.csr_array(gap[:, None])

    width = sizes[-1]
    blocks = engine.blocks(
        y.astype(dtype),
        own.astype(dtype),
        work_per_row=item * (8 * n_inputs + width * (3 * width + n_steps + 4 * len(penalties))),
        most_rows=group_size(),
    )
    weights, gap = map_sparse(
        engine, kernel, blocks, inputs, penalties.astype(dtype), label="Fitting targets"
    )
    return weights, gap.toarray()[:, 0]


def _side_by_side(path: LassoPath) -> Sparse:
    values, indices = np.asarray(path.values), np.asarray(path.indices)
    cells = level, target, _ = np.unravel_index(np.flatnonzero(values != 0), values.shape)
    shape = (values.shape[1], len(values) * path.n_inputs)
    return sparse.csr_array(
        (values[cells], (target, level * path.n_inputs + indices[cells])), shape
    )
