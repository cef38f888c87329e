"""A fitted linear model as a sum of terms, and running it forward in time."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from gxjax.methods.network.paths import Sparse
from gxjax.methods.network.regression import GridValues, LaggedModel, standardised
from gxjax.preparation.scale import Block


class ModelTerms(NamedTuple):
    """A gene's next value is the sum of weight × clip(source, low, high) over its terms.

    Targets and sources are places in a state. The source of a bias is −1.
    """

    target: NDArray[np.intp]
    source: NDArray[np.intp]
    weight: Block
    low: Block
    high: Block

    def at(self, places: NDArray[np.intp] | NDArray[np.bool_]) -> "ModelTerms":
        return ModelTerms._make(part[places] for part in self)

    def step(self, state: Block) -> Block:
        """The state one step later. What is no target becomes 0."""
        inputs = np.append(state, 1)[self.source].clip(self.low, self.high)
        return np.asarray(np.bincount(self.target, self.weight * inputs, len(state)), float)

    def run(self, course: Block, moves: NDArray[np.bool_]) -> Block:
        """Fill in a course, state × times, from its first column, in the rows that move."""
        with np.errstate(over="ignore", invalid="ignore"):  # an unstable model may diverge
            for time in range(1, course.shape[1]):
                course[moves, time] = self.step(course[:, time - 1])[moves]
        return course


def fitted_terms(model: LaggedModel, weights: Sparse, fitted: NDArray[np.bool_]) -> ModelTerms:
    """Write scaled weights on the inputs as terms. Targets not `fitted` keep their last value."""
    x, y, _ = model.regressions
    per_unit = sparse.diags_array(1 / x.scale[: weights.shape[1]])
    weights = sparse.diags_array(y.scale) @ weights @ per_unit
    cells = weights.tocoo()
    source, ends = model.regulators[model.regulator_of_input], (model.low, model.high)
    parts = [(cells.row, source[cells.col], cells.data, *(end.ravel()[cells.col] for end in ends))]
    parts += _unpenalised_terms(model, weights) if model.standardises else []
    terms = ModelTerms._make(map(np.concatenate, zip(*parts, strict=True)))
    failed = np.flatnonzero(~fitted)
    both = terms.at(fitted[terms.target] & (terms.weight != 0)), _unclipped(failed, failed, 1.0)
    terms = ModelTerms._make(map(np.concatenate, zip(*both, strict=True)))
    terms = terms.at(np.lexsort((terms.source, terms.target)))
    is_bias = terms.source == len(fitted) + len(model.data.shared) - 1
    return terms._replace(source=np.where(is_bias, -1, terms.source))


def _unpenalised_terms(model: LaggedModel, weights: Sparse) -> list[ModelTerms]:
    """The own past, treatments and bias: least squares on what the regulators leave."""
    data, genes = model.data, np.arange(len(model.data.genes))
    past = data.genes[:, data.before]
    left = data.genes[:, data.before + 1] - weights @ model.clipped(data)
    own = standardised(model.covariates.removed_from(past))
    carried = (model.covariates.removed_from(left) * own.rows).mean(1) / own.scale
    carried *= model.own_is_free
    shared = standardised(data.shared[:, data.before])
    rest = np.linalg.lstsq(shared.rows.T, (left - carried[:, None] * past).T)[0]
    others = enumerate(rest / shared.scale[:, None], start=len(genes))
    return [_unclipped(genes, source, weight) for source, weight in [(genes, carried), *others]]


def _unclipped(
    target: NDArray[np.intp], source: NDArray[np.intp] | int, weight: Block | float
) -> ModelTerms:
    return ModelTerms._make(np.broadcast_arrays(target, source, weight, -np.inf, np.inf))


def one_step_fits(terms: ModelTerms, data: GridValues, genes: NDArray[np.intp]) -> Block:
    """What the model expects of some genes at each grid point, from the point before; else NaN."""
    own, fits = (
        terms.at(np.isin(terms.target, genes)),
        np.full((len(genes), len(data.runs)), np.nan),
    )
    states = data.sources[:-1, data.before].T
    fits[:, data.before + 1] = np.column_stack([own.step(state)[genes] for state in states])
    return fits


def simulate_series(terms: ModelTerms, data: GridValues, n_points: int) -> tuple[Block, Block]:
    """Simulate the runs of the first `n_points` from their starts, and give each gene's R²."""
    measured, runs = data.sources[:-1, :n_points], data.runs[:n_points]
    is_gene, later = np.arange(len(measured)) < len(data.genes), np.diff(runs, prepend=-1) == 0
    courses = np.split(measured.copy(), np.flatnonzero(~later)[1:], axis=1)
    simulated = np.hstack([terms.run(course, is_gene) for course in courses])[is_gene]
    truth = measured[np.ix_(is_gene, later)]
    with np.errstate(all="ignore"):
        return simulated, 1 - np.square(simulated[:, later] - truth).mean(1) / truth.var(1)
