"""The `network` workflow."""

import math
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, Float
from numpy.typing import NDArray

from gxjax.analyses.study import Study, prepare_study
from gxjax.analyses.workflow import Findings, analysis
from gxjax.data.columns import classes_of, column_of, is_numeric, levels_of, numbers_of
from gxjax.data.matrix import Matrix
from gxjax.data.sheets import read_sheet
from gxjax.engine import Engine
from gxjax.errors import InputError
from gxjax.methods.network.lasso import group_size
from gxjax.methods.network.problem import Inputs
from gxjax.methods.network.selection import Edges, select_edges
from gxjax.methods.network.working_sets import advance, begin, ladder
from gxjax.options.network import NetworkOptions
from gxjax.preparation.transitions import Transitions, find_transitions

_PENALTIES = 30
# Tighter than the lasso's default, so that weights barely depend on the blocks.
_TOLERANCE = 1e-5


class _Regulators(NamedTuple):
    """Inputs that differ, and for every regulator its name, its input and its signed scale."""

    x: NDArray[np.float64]
    table: pd.DataFrame


@analysis("network", outputs=("edges", "genes"))
def network(matrix: Matrix, options: NetworkOptions, engine: Engine) -> Findings:
    samples = matrix.samples
    series = classes_of(samples, options.series) if options.series else pd.Series("", samples.index)
    treatment = _treatment(samples, options.treatment)
    steps = find_transitions(
        samples.index,
        numbers_of(samples, options.time),
        series.to_numpy(object),
        None if options.as_published else treatment.to_numpy(),
    )
    study = prepare_study(matrix, engine, take_logs=not options.as_published, gaps_allowed=False)
    rows = study.in_name_order(study.usable)
    engine = engine.holding(20 * len(rows) * matrix.shape[1])
    values = engine.gather(study.values, rows)[:]
    regulators = _regulators(study, rows, values, steps, treatment, options)
    y, own_past, y_scale = steps.targets(values)
    penalties = _penalties(regulators.x, y, options)
    chosen = -1 if options.penalty is None else int(np.argmax(penalties == options.penalty))
    fitted = _fit(regulators.x, y, own_past, penalties, chosen, engine)

    edges = _edge_table(fitted, regulators.table, study.names[rows], y_scale)
    status = study.status.copy()
    status[rows[~fitted.converged]] = "not_converged"
    per_gene = {"penalty": penalties[fitted.penalty_index], "gap": fitted.gap.astype(np.float64)}
    genes = pd.DataFrame(per_gene, index=rows).reindex(range(len(status)))
    genes.insert(0, "gene", study.names)
    genes["status"] = status

    headline = (
        f"{(edges['weight'] != 0).sum():,} edges have a weight, of {len(edges):,} ranked by score, "
        f"from {len(steps.before):,} transitions."
    )
    choice = (
        "by extended BIC for each target" if options.penalty is None else f"{options.penalty:g}"
    )
    notes = [f"Penalty: {choice}. Largest relative duality gap: {fitted.gap.max():.1e}."]
    if not fitted.converged.all():
        notes.append(f"{(~fitted.converged).sum():,} targets did not converge and have no edges.")
    if n_twins := np.count_nonzero(regulators.table["same_as"].notna()):
        notes.append(
            f"{n_twins:,} regulators have a twin that the data cannot tell apart: see same_as."
        )
    return Findings({"edges": edges, "genes": genes}, [headline], [*notes, *study.notes])


def _treatment(samples: pd.DataFrame, name: str | None) -> pd.DataFrame:
    """The column's numbers, or an indicator of each of its levels but the first."""
    if name is None:
        return pd.DataFrame(index=samples.index)
    if is_numeric(column_of(samples, name)):
        return pd.DataFrame({name: numbers_of(samples, name)})
    column = classes_of(samples, name)
    indicators = {f"{name}={level}": column == level for level in levels_of(column)[1:]}
    return pd.DataFrame(indicators, index=samples.index, dtype=float)


def _regulators(
    study: Study,
    rows: NDArray[np.intp],
    values: NDArray[np.float64],
    steps: Transitions,
    treatment: pd.DataFrame,
    options: NetworkOptions,
) -> _Regulators:
    allowed = np.ones(len(rows), bool)
    if options.regulators is not None:
        ids = study.matrix.genes.index
        sheet = read_sheet(options.regulators, ids, "regulator")
        allowed = sheet.lists(ids)[rows]
    names, values = list(study.names[rows[allowed]]), values[allowed]
    if options.as_published:
        names += [*treatment.columns, None]  # the bias is fitted, but it is no edge
        values = np.vstack([values, treatment.to_numpy().T, np.ones(len(treatment))])
    x, scale = steps.inputs(values)
    varies = x.any(1)
    if not varies.any():
        raise InputError("No regulator varies over the time courses. Check --regulators.")
    x, scale, names = x[varies], scale[varies], np.array(names, object)[varies]

    # Regulators that are equal up to sign become one input, and share its weight.
    unit = np.abs(x).max()
    sign = np.sign(x[np.arange(len(x)), (np.abs(x) > 1e-6 * np.abs(x).max(1)[:, None]).argmax(1)])
    signature = np.round(x * (sign / unit)[:, None], 10) + 0.0
    group = pd.factorize(np.array([row.tobytes() for row in signature], object))[0]
    first = np.unique(group, return_index=True)[1]
    size = np.bincount(group)[group]
    table = pd.DataFrame(
        {
            "regulator": names,
            "input": group,
            "per_unit": sign * sign[first][group] / (scale * size),
            "same_as": pd.Series(names[first][group]).where(size > 1),
        }
    )
    return _Regulators(x[first], table.dropna(subset="regulator"))


def _penalties(
    x: NDArray[np.float64], y: NDArray[np.float64], options: NetworkOptions
) -> NDArray[np.float64]:
    n_inputs, n_steps = x.shape
    # No input's pull can exceed this, so the path starts empty.
    top = math.sqrt(np.square(x).mean(1).max() * np.square(y).mean(1).max()) or 1.0
    noise = math.sqrt(2 * math.log(n_inputs + 1) / n_steps)
    depth = 1e-3 if options.as_published else min(noise / 3, 0.2)
    penalties = np.geomspace(top, top * depth, _PENALTIES)
    return np.unique([*penalties, options.penalty or top])[::-1]


def _fit(
    x: NDArray[np.float64],
    y: NDArray[np.float64],
    own_past: NDArray[np.float64],
    penalties: NDArray[np.float64],
    chosen: int,
    engine: Engine,
) -> Edges:
    n_inputs, n_steps = x.shape
    sizes = ladder(n_inputs, n_steps)
    with_gram = 4 * n_inputs**2 <= engine.memory // 2
    inputs = jax.jit(Inputs.of, static_argnames="with_gram")(
        x.T.astype(np.float32), with_gram=with_gram
    )
    engine = engine.holding(sum(leaf.nbytes for leaf in jax.tree.leaves(inputs)))

    def kernel(y: Float[Array, "targets Q"], own: Array, inputs: Inputs, penalties: Array) -> Edges:
        progress = begin(inputs, y, own, len(penalties))
        for size in sizes:
            progress = advance(inputs, progress, penalties, _TOLERANCE, size)
            # Stopping here spares compiling the sizes that no support needs.
            if np.asarray(progress.position).min() == len(penalties):
                break
        return select_edges(progress.path, np.int32(chosen), n_steps)

    width = sizes[-1]
    blocks = engine.blocks(
        y.astype(np.float32),
        own_past.astype(np.float32),
        work_per_row=4 * (8 * n_inputs + width * (width + n_steps + 4 * len(penalties))),
        most_rows=group_size(),
    )
    return engine.map(kernel, blocks, inputs, penalties.astype(np.float32), label="Fitting targets")


def _edge_table(
    fitted: Edges,
    regulators: pd.DataFrame,
    targets: NDArray[np.object_],
    y_scale: NDArray[np.float64],
) -> pd.DataFrame:
    """Weights return to the values' own units; scores stay comparable between targets."""
    target, slot = np.nonzero((fitted.score > 0) & fitted.converged[:, None])
    edges = pd.DataFrame(
        {
            "input": fitted.inputs[target, slot],
            "target": targets[target],
            "weight": fitted.weight[target, slot] * y_scale[target],
            "score": fitted.score[target, slot].astype(np.float64),
        }
    ).merge(regulators, on="input")
    edges["weight"] = edges["weight"] * edges["per_unit"] + 0.0
    edges = edges.sort_values(["score", "regulator", "target"], ascending=[False, True, True])
    return edges.loc[:, ["regulator", "target", "weight", "score", "same_as"]]
