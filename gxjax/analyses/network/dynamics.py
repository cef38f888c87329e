"""The fitted model as a sum of terms, and running it forward in time."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from gxjax.analyses.network.model import Model, Sparse
from gxjax.analyses.network.profiles import Profiles
from gxjax.errors import InputError, some
from gxjax.preparation.regression import standardised
from gxjax.preparation.scale import Block
from gxjax.results import Result


def fitted_terms(model: Model, weights: Sparse, fitted: NDArray[np.bool_]) -> pd.DataFrame:
    """A gene's next value is the sum of weight × clip(source, low, high) over its terms.

    The bias is the term without a source. Targets that are not `fitted` keep their last value.
    """
    x, y, _ = model.problem
    weights = sparse.diags_array(y.scale) @ weights @ sparse.diags_array(1 / x.scale)
    cells = weights.tocoo()
    penalised = {"target": cells.row, "source": model.source[cells.col], "weight": cells.data}
    terms = pd.DataFrame(penalised | {"low": model.low[cells.col], "high": model.high[cells.col]})
    if not model.as_published:
        terms = pd.concat([terms, *_free_terms(model, weights)])
    failed = np.flatnonzero(~fitted)
    still = pd.DataFrame({"target": failed, "source": failed, "weight": 1.0})
    terms = pd.concat([terms.loc[fitted[terms["target"]] & (terms["weight"] != 0)], still])
    terms = terms.fillna({"low": -np.inf, "high": np.inf}).sort_values(["target", "source"])
    names = np.array([*model.profiles.source_names, None])
    return terms.assign(target=names[terms["target"]], source=names[terms["source"]])


def _free_terms(model: Model, weights: Sparse) -> list[pd.DataFrame]:
    """The own past, treatments and bias: least squares on what the other terms leave."""
    n_genes, before = model.profiles.n_genes, model.profiles.transitions.before
    sources, genes = model.profiles.sources(), np.arange(model.profiles.n_genes)
    past, shared = sources[:n_genes, before], sources[n_genes:, before]
    left = sources[:n_genes, before + 1] - weights @ model.inputs(sources)
    adjustment = model.adjustment()
    own = standardised(adjustment.removed_from(past))
    carried = (adjustment.removed_from(left) * own.rows).mean(1) / own.scale * model.own_is_free
    shared = standardised(shared)
    rest = np.linalg.lstsq(shared.rows.T, (left - carried[:, None] * past).T)[0]
    parts = [(genes, carried), *enumerate(rest / shared.scale[:, None], start=n_genes)]
    return [pd.DataFrame({"target": genes, "source": s, "weight": w}) for s, w in parts]


def _stepper(terms: pd.DataFrame, names: pd.Index) -> Callable[[Block], Block]:
    """A function from the values of the names at one time to those at the next."""
    # The bias is no name, so it gets the place −1, where a 1 is appended.
    source, target = (names.get_indexer(terms.loc[:, end]) for end in ("source", "target"))
    weight, low, high = terms[["weight", "low", "high"]].to_numpy().T

    def step(values: Block) -> Block:
        inputs = np.append(values, 1)[source].clip(low, high)
        return np.asarray(np.bincount(target, weight * inputs, len(names)), float)

    return step


def _run(step: Callable[[Block], Block], course: Block, moves: NDArray[np.bool_]) -> Block:
    """Fill in a course, names × times, from its first column, for the names that move."""
    with np.errstate(over="ignore", invalid="ignore"):  # an unstable model may diverge
        for time in range(1, course.shape[1]):
            course[moves, time] = step(course[:, time - 1])[moves]
    return course


def next_values(terms: pd.DataFrame, genes: pd.Index, profiles: Profiles) -> Block:
    """Genes × grid points: what the model expects one step after each."""
    terms = terms.loc[terms["target"].isin(list(genes))]
    names = genes.append(pd.Index(terms["source"].dropna())).unique()
    values = profiles.sources()[pd.Index(profiles.source_names).get_indexer(names)]
    return np.column_stack(list(map(_stepper(terms, names), values.T)))[: len(genes)]


def replay(terms: pd.DataFrame, profiles: Profiles) -> tuple[pd.DataFrame, Block]:
    """Each series simulated from its first point alone, and each gene's R² against the data."""
    grid, names = profiles.transitions, pd.Index(profiles.source_names)
    is_gene, measured = np.arange(len(names)) < profiles.n_genes, profiles.sources()[:-1]
    courses = np.split(measured.copy(), np.flatnonzero(np.diff(grid.series)) + 1, axis=1)
    step = _stepper(terms, names)
    simulated = np.hstack([_run(step, course, is_gene) for course in courses])[is_gene]
    later = measured[np.ix_(is_gene, grid.before + 1)]
    with np.errstate(all="ignore"):
        r2 = 1 - np.square(simulated[:, grid.before + 1] - later).mean(1) / later.var(1)
    points = zip(grid.series, grid.times, strict=True)
    columns = [f"{profiles.series_names[series]} t={time:.12g}".strip() for series, time in points]
    table = pd.DataFrame(simulated, columns=pd.Index(columns))
    table.insert(0, "gene", names[is_gene])
    return table, r2


def forecast(
    result: Result, start: Mapping[str, float] | Any, n_steps: int, held: Iterable[str] = ()
) -> pd.DataFrame:
    """Run a `network` result's model forward, and give a column for each step.

    `start` gives every gene's value, on the analysed scale, and every treatment's. Treatments and
    the genes in `held` stay at their starting values, as in a knock-down.
    """
    if "terms" not in result.tables:
        raise InputError("This result has no model to run. Use the lasso, backward or forward.")
    terms, start = result.terms, pd.Series(start, dtype=float).dropna()
    genes = result.trajectories.loc[:, "gene"]
    names = pd.Index(pd.concat([genes, terms["source"]]).dropna().unique())
    held = pd.Index([held] if isinstance(held, str) else list(held))
    if len(absent := names.difference(start.index)):
        raise InputError(f"`start` has no value for {some(absent)}. Give every gene and treatment.")
    if len(unknown := held.difference(names)):
        raise InputError(f"`held` names {some(unknown)}, which the model does not have.")
    if n_steps < 0:
        raise InputError(f"`n_steps` must be 0 or more, not {n_steps}.")
    course = np.repeat(start[names].to_numpy()[:, None], n_steps + 1, axis=1)
    moves = names.isin(genes) & ~names.isin(held)
    return pd.DataFrame(_run(_stepper(terms, names), course, moves), index=names)
