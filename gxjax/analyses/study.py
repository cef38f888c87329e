"""A matrix ready for analysis: scale settled, values logged if wanted, genes checked."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.data.matrix import Matrix
from gxjax.data.values import Transformed, Values
from gxjax.engine import Blocks, Engine
from gxjax.errors import InputError
from gxjax.preparation.genes import OK, GeneFacts, gene_facts
from gxjax.preparation.scale import UNCHANGED, check_scale, evident_scale, to_logs
from gxjax.preparation.survey import Survey, merge_surveys, survey


@dataclass(frozen=True)
class Study:
    """`values` are the prepared ones, which `survey` and `facts` describe. `names` are distinct.

    `recipe` goes into a result's model, so that `prepared_like` can repeat the preparation.
    """

    matrix: Matrix
    scale: str
    values: Values
    survey: Survey
    facts: GeneFacts
    status: NDArray[np.object_]
    names: NDArray[np.object_]
    notes: tuple[str, ...]
    recipe: dict[str, pd.DataFrame]

    @property
    def usable(self) -> NDArray[np.bool_]:
        return self.status == OK

    def in_name_order(self, genes: NDArray[np.bool_]) -> NDArray[np.intp]:
        """The marked rows sorted by id, so that draws and ties ignore the file's order."""
        rows = np.flatnonzero(genes)
        return rows[np.argsort(self.names[rows], kind="stable")]


def host_blocks(engine: Engine, values: Values) -> Blocks:
    """Blocks for a NumPy pass, which may make a few temporary copies."""
    row_bytes = 8 * values.shape[1]
    return engine.blocks(
        values, work_per_row=3 * row_bytes, most_rows=max(2**23 // row_bytes, 1), on_host=True
    )


def prepare_study(matrix: Matrix, engine: Engine, *, take_logs: bool, gaps_allowed: bool) -> Study:
    def surveyed(values: Values) -> Survey:
        return engine.fold(survey, merge_surveys, host_blocks(engine, values), label="Reading")

    values = Transformed(matrix.values)
    found = surveyed(values)
    if found.n_values == 0:
        raise InputError(f"Every value of {matrix.name} is missing.")
    if matrix.scale is not None:
        check_scale(matrix.scale, found)
    scale = matrix.scale or evident_scale(found)
    step = to_logs(scale, found) if take_logs else UNCHANGED
    if step.apply is not UNCHANGED.apply:
        values = Transformed(matrix.values, step.apply)
        found = surveyed(values)

    facts = engine.map(gene_facts, host_blocks(engine, values), label="Checking genes")
    status = facts.status(gaps_allowed=gaps_allowed)
    unusable = pd.Series(status[status != OK]).value_counts().sort_index()
    left_out = ", ".join(f"{count:,} {why}" for why, count in unusable.items())
    if not (status == OK).any():
        raise InputError(f"No gene of {matrix.name} can be analysed: {left_out}.")
    how = "as declared" if matrix.scale else "judging by the values; set --scale if not"
    kind = "logarithms" if scale == "log2" and not matrix.scale else scale
    notes = [f"Scale: {kind} ({how}), {step.description}."]
    notes += [f"Genes left out: {left_out}."] if left_out else []
    recipe = {"preparation": pd.DataFrame({"scale": [scale], "take_logs": [take_logs]})}
    names = _distinct(matrix.genes.index)
    return Study(matrix, scale, values, found, facts, status, names, tuple(notes), recipe)


def prepared_like(model: dict[str, pd.DataFrame], matrix: Matrix, engine: Engine) -> Matrix:
    """New data on the scale of the study whose recipe is in `model`, with distinct gene names."""
    scale, take_logs = model["preparation"].iloc[0]
    blocks = host_blocks(engine, Transformed(matrix.values))
    found = engine.fold(survey, merge_surveys, blocks, label="Reading")
    check_scale(matrix.scale or scale, found)
    step = to_logs(matrix.scale or scale, found) if take_logs else UNCHANGED
    genes = matrix.genes.set_axis(pd.Index(_distinct(matrix.genes.index), dtype="str", name="gene"))
    return replace(matrix, values=Transformed(matrix.values, step.apply), genes=genes)


def _distinct(ids: pd.Index) -> NDArray[np.object_]:
    """An id on several rows becomes `id (1)`, `id (2)`, … in the file's order."""
    names = np.array(ids, object)
    repeated = ids.duplicated(keep=False)
    if repeated.any():
        copy = pd.Series(names[repeated]).groupby(names[repeated]).cumcount() + 1
        names[repeated] = [f"{name} ({n})" for name, n in zip(names[repeated], copy, strict=True)]
    return names
