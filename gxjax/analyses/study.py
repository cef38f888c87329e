"""A matrix ready for analysis: scale settled, values logged if wanted, genes checked."""

from dataclasses import dataclass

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
    """`values` are the prepared ones, which `survey` and `facts` describe. `names` are distinct."""

    matrix: Matrix
    scale: str
    values: Values
    survey: Survey
    facts: GeneFacts
    status: NDArray[np.object_]
    names: NDArray[np.object_]
    notes: tuple[str, ...]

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
    return Study(
        matrix, scale, values, found, facts, status, _distinct(matrix.genes.index), tuple(notes)
    )


def _distinct(ids: pd.Index) -> NDArray[np.object_]:
    """An id on several rows becomes `id (1)`, `id (2)`, … in the file's order."""
    names = np.array(ids, object)
    repeated = ids.duplicated(keep=False)
    if repeated.any():
        copy = pd.Series(names[repeated]).groupby(names[repeated]).cumcount() + 1
        names[repeated] = [f"{name} ({n})" for name, n in zip(names[repeated], copy, strict=True)]
    return names
