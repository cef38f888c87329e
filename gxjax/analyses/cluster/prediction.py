"""Placing new genes, or new samples, in a saved result's clusters."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.analyses.cluster.factors import Factors
from gxjax.analyses.cluster.model import Model
from gxjax.analyses.cluster.partition import Partition
from gxjax.analyses.cluster.placements import in_file_order, memberships, placements
from gxjax.analyses.cluster.profiles import Profiles, beyond_assay
from gxjax.analyses.cohorts import Cohort
from gxjax.analyses.new_data import is_centred, prepared_like
from gxjax.analyses.study import distinct_names
from gxjax.analyses.workflow import Findings
from gxjax.data.matrix import Matrix
from gxjax.data.scratch import Transposed
from gxjax.data.values import Selected, Values
from gxjax.engine import Engine
from gxjax.errors import InputError, some
from gxjax.options.common import PredictOptions
from gxjax.preparation.centring import MedianCentring, count_clipped
from gxjax.preparation.components import factor_scores
from gxjax.preparation.scale import Block
from gxjax.preparation.survey import MOSTLY_MISSING, OK, GeneFacts, gene_facts
from gxjax.results import Result

OUTPUTS = ("genes", "samples", "memberships")
_MOST_COMPARED = 500


def saved_model(profiles: Profiles, factors: Factors, found: Partition) -> dict[str, pd.DataFrame]:
    """What `apply_model` needs, beside the study's recipe."""
    levelling = profiles.levelling
    features = {
        "name": profiles.features,
        "median": levelling.medians if profiles.kind == "gene" else 0.0,
        "mean": profiles.offsets + factors.mean,
        **{f"axis_{i + 1}": axis for i, axis in enumerate(factors.axes.T)},
    }
    about = {
        "kind": profiles.kind,
        "own_level": profiles.own_level,
        "scale": levelling.scale,
        "as_published": levelling.clipped_ratios,
    }
    tables = {"about": pd.DataFrame([about]), "features": pd.DataFrame(features)}
    if profiles.kind == "sample":
        rows, columns = _spaced(len(profiles.rows)), _spaced(len(profiles.features))
        values = Selected(profiles.values, rows, columns)[:] + profiles.offsets[columns]
        genes = pd.DataFrame(values.T, profiles.features[columns])
        tables |= Cohort.of(genes, found.labels[rows]).to_tables()
    return tables | found.model.to_tables()


def _spaced(count: int) -> NDArray[np.intp]:
    """Enough of the genes, or of the samples, to compare two cohorts by."""
    return np.arange(0, count, -(-count // _MOST_COMPARED))


def apply_model(
    result: Result, matrix: Matrix, options: PredictOptions, engine: Engine
) -> Findings:
    if "features" not in result.model:
        raise InputError("This result was saved without its mixture. Run gxjax cluster again.")
    about: Any = result.model["about"].iloc[0]
    features = result.model["features"].set_index("name")
    if about.kind == "gene":
        _find_features(features.index, matrix.samples.index, matrix.name, "samples")
        matrix = matrix.select(samples=matrix.samples.index.isin(features.index))
        matrix = prepared_like(result.model, matrix, engine, same_samples=True)
        values, points, columns = matrix.values, matrix.genes.index, matrix.samples.index
    else:
        names = pd.Index(distinct_names(matrix.genes.index))
        _find_features(features.index, names, matrix.name, "genes")
        matrix = prepared_like(result.model, matrix, engine, comparable=options.comparable)
        matrix = matrix.select(genes=matrix.genes.index.isin(features.index))
        if "cohort" in result.model and not options.comparable:
            _check_cohort(result.model, matrix, about.own_level)
        values, points, columns = (
            Transposed(matrix.values),
            matrix.samples.index,
            matrix.genes.index,
        )

    scores, status = _score(values, features.loc[columns], len(features), about, engine)
    rows = np.flatnonzero(status == OK)
    if len(rows) == 0:
        raise InputError(f"No {about.kind} of {matrix.name} can be placed: {some(set(status))}.")
    mixture = Model.from_tables(result.model)
    probabilities = mixture.probabilities(scores[rows], engine)
    placed = placements(probabilities, scores[rows], rows)
    names = np.array(points, object)
    tables = {
        f"{about.kind}s": in_file_order(placed, about.kind, names, status),
        "memberships": memberships(probabilities, rows, about.kind, names),
    }
    counts = np.bincount(probabilities.argmax(1), minlength=probabilities.shape[1])
    listed = ", ".join(f"{count:,}" for count in counts)
    headline = f"Placed {len(rows):,} of {len(names):,} {about.kind}s. By cluster: {listed}."
    absent = features.index.difference(columns)
    notes = [f"Absent, and taken as gaps: {some(absent)}."] if len(absent) else []
    details = {"outlines": mixture.outlines()}
    return Findings(tables, [headline], [*notes, *matrix.notes], details=details)


def _check_cohort(model: dict[str, pd.DataFrame], matrix: Matrix, own_level: bool) -> None:
    cohort = Cohort.from_tables(model)
    rows = np.flatnonzero(matrix.genes.index.isin(cohort.genes.index))
    columns = np.sort(matrix.samples.index.argsort()[_spaced(matrix.shape[1])])
    values = pd.DataFrame(Selected(matrix.values, rows, columns)[:], matrix.genes.index[rows])
    cohort.check(values, matrix.name, levelled=is_centred(model), own_level=own_level)


def _find_features(needed: pd.Index, given: pd.Index, name: str, what: str) -> None:
    if 2 * (found := needed.isin(given).sum()) < len(needed):
        raise InputError(
            f"{name} has {found:,} of the result's {len(needed):,} {what} ({some(needed, 3)}), and "
            f"needs half of them. Its own are {some(given, 3)}."
        )


def _score(
    values: Values, features: pd.DataFrame, n_fitted: int, about: Any, engine: Engine
) -> tuple[Block, NDArray[np.object_]]:
    """Factor scores and a status for each row, whose columns are the `features`."""
    levelling = MedianCentring(features["median"].to_numpy(), about.scale, about.as_published)
    mean, axes = features["mean"].to_numpy(), features.filter(like="axis_").to_numpy()

    def of_block(block: Block) -> tuple[Block, GeneFacts, NDArray[np.intp]]:
        scores = factor_scores(levelling(block), mean, axes, about.own_level)
        return scores, gene_facts(block), count_clipped(levelling.unclipped(block))

    scores, facts, n_clipped = engine.map(of_block, engine.host_blocks(values), label="Scoring")
    status = facts.status(gaps_allowed=True)
    n_missing = facts.n_missing + n_fitted - len(features)
    status[(status == OK) & (2 * n_missing > n_fitted)] = MOSTLY_MISSING
    if levelling.clipped_ratios:
        status = np.where(status == OK, beyond_assay(n_clipped, n_missing), status)
    return scores, status
