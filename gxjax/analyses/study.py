"""A matrix ready for analysis: scale settled, values logged if wanted, genes checked."""

import functools
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.analyses.libraries import Libraries, fit_libraries
from gxjax.data.matrix import Matrix
from gxjax.data.values import Transformed, Values
from gxjax.engine import Engine
from gxjax.errors import InputError
from gxjax.facts.common import ScaleStep, StudyFacts, tallied
from gxjax.preparation.counts import FEWEST_EXPRESSING
from gxjax.preparation.scale import Block, Scaling
from gxjax.preparation.scale_rules import Evidence, scale_by_range, settle_scale
from gxjax.preparation.survey import (
    LOW_COUNT,
    MOSTLY_MISSING,
    OK,
    GeneFacts,
    Survey,
    gene_facts,
    merge_surveys,
    survey,
)

Seen = tuple[Survey, list[GeneFacts]]


@dataclass(frozen=True)
class Study:
    """`values` are the prepared ones, which `survey` and `facts` describe. `names` are distinct.

    `scaling` says what was done to them. Counts that were logged have `libraries`. A study that
    was levelled has its `reference` genes' typical logs, by name.
    """

    matrix: Matrix
    scaling: Scaling
    raw: Survey
    libraries: Libraries | None
    values: Values
    survey: Survey
    facts: GeneFacts
    status: NDArray[np.object_]
    reference: pd.Series | None = None

    @property
    def scale(self) -> str:
        """What the values were before any logarithm was taken. Negated cycles are log2."""
        return "log2" if self.step == ScaleStep.NEGATED else self.scaling.name

    @property
    def step(self) -> ScaleStep:
        return self.scaling.step

    @property
    def declared(self) -> bool:
        return self.matrix.scale is not None and not self.matrix.scale_judged

    @functools.cached_property
    def usable(self) -> NDArray[np.bool_]:
        return self.status == OK

    @property
    def measured_status(self) -> NDArray[np.object_]:
        """The genes' status if each needs half of its values."""
        sparse = 2 * self.facts.n_missing > self.matrix.shape[1]
        return np.where(self.usable & sparse, MOSTLY_MISSING, self.status)

    @functools.cached_property
    def names(self) -> NDArray[np.object_]:
        return distinct_names(self.matrix.genes.index)

    @property
    def record(self) -> StudyFacts:
        """How the matrix was prepared, for a result's facts."""
        tmm = self.libraries is not None and bool((self.libraries.factors != 1).any())
        scale = replace(self.scaling.facts, declared=self.declared, tmm=tmm)
        counts = pd.Series(self.status[~self.usable]).value_counts().sort_index()
        return StudyFacts(
            scale=scale,
            left_out={str(why): int(count) for why, count in counts.items()},
            n_reference_genes=0 if self.reference is None else len(self.reference),
        )

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(self.record.notes)

    @property
    def recipe(self) -> dict[str, pd.DataFrame]:
        """Tables for a result's model, from which `prepared_like` repeats the preparation."""
        about = {
            "scale": self.scaling.name,
            "declared": self.declared,
            "evident_scale": scale_by_range(self.raw),
            "step": self.step.value,
            "least": self.raw.least,
            "floor": self.scaling.floor,
            "offset": self.scaling.offset,
        }
        tables = {}
        if self.reference is not None:
            levels = {"gene": self.reference.index, "typical": self.reference.to_numpy()}
            tables["reference_genes"] = pd.DataFrame(levels)
        if (libraries := self.libraries) is None:
            return tables | {"preparation": pd.DataFrame([about])}
        reference = {"gene": self.names[libraries.expressed], "count": libraries.reference}
        sizes = {
            "sample": self.matrix.samples.index,
            "size": libraries.sizes,
            "total": self.raw.sample_sums,
        }
        about["reference_factor"] = libraries.reference_factor
        about |= {} if libraries.depth is None else {"depth": libraries.depth}
        return tables | {
            "preparation": pd.DataFrame([about]),
            "count_reference": pd.DataFrame(reference),
            "library_sizes": pd.DataFrame(sizes),
        }

    def in_name_order(self, genes: NDArray[np.bool_]) -> NDArray[np.intp]:
        """The marked rows sorted by id, so that draws and ties ignore the file's order."""
        rows = np.flatnonzero(genes)
        return rows[np.argsort(self.names[rows], kind="stable")]


def prepare_study(
    matrix: Matrix,
    engine: Engine,
    *,
    take_logs: bool,
    gaps_allowed: bool,
    smallest_group: float = FEWEST_EXPRESSING,
    tmm: bool = True,
) -> Study:
    """The last two arguments concern counts: how many samples must express a gene, and TMM."""
    values = Transformed(matrix.values)
    raw, facts = found = examine(values, engine)
    scaling, libraries = _scale_from(matrix, found), None
    if take_logs and scaling.name == "counts":
        fewest = min(smallest_group, matrix.shape[1])
        libraries = fit_libraries(matrix, raw.sample_sums, engine, smallest_group=fewest, tmm=tmm)
        scaling = Scaling(
            "counts", ScaleStep.LOG_CPM if libraries.depth is None else ScaleStep.LOG_AT_DEPTH
        )
        values = Transformed(matrix.values, libraries.to_logs)
    elif (take_logs and scaling.takes_logs) or scaling.step == ScaleStep.NEGATED:
        values = Transformed(matrix.values, scaling.to_logs)
    elif not take_logs:
        scaling = Scaling(scaling.name, ScaleStep.UNCHANGED)
    if values.function is not np.asarray:
        found = examine(values, engine)

    status = (found[1] if libraries is None else facts).status(gaps_allowed=gaps_allowed)
    if libraries is not None:
        status[~libraries.expressed & ~np.isnan(facts.mean)] = LOW_COUNT
    study = Study(matrix, scaling, raw, libraries, values, *found, status)
    if not study.usable.any():
        raise InputError(
            f"No gene of {matrix.name} can be analysed: {tallied(study.record.left_out)}."
        )
    return study


def scale_of(matrix: Matrix, engine: Engine) -> Scaling:
    """What a matrix's values are and how they become logs, with no library sizes for counts."""
    return _scale_from(matrix, examine(Transformed(matrix.values), engine))


def _scale_from(matrix: Matrix, found: tuple[Survey, GeneFacts]) -> Scaling:
    if found[0].n_values == 0:
        raise InputError(f"Every value of {matrix.name} is missing.")
    return settle_scale(Evidence(matrix.values, *found), matrix.scale)


def examine(values: Values, engine: Engine) -> tuple[Survey, GeneFacts]:
    """Facts about the whole and about each gene, from one read."""

    def look(block: Block) -> Seen:
        return survey(block), [gene_facts(block)]

    def merge(first: Seen, second: Seen) -> Seen:
        first[1].extend(second[1])
        return merge_surveys(first[0], second[0]), first[1]

    found, facts = engine.fold(look, merge, engine.host_blocks(values), label="Reading")
    return found, GeneFacts.joined(facts)


def distinct_names(ids: pd.Index) -> NDArray[np.object_]:
    """An id on several rows becomes `id (1)`, `id (2)`, … in the file's order."""
    names = np.array(ids, object)
    repeated = ids.duplicated(keep=False)
    if repeated.any():
        copy = pd.Series(names[repeated]).groupby(names[repeated]).cumcount() + 1
        names[repeated] = [f"{name} ({n})" for name, n in zip(names[repeated], copy, strict=True)]
    return names
