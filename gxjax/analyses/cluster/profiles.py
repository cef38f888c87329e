"""From a study to the complete profiles that are clustered."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.analyses.centring import fit_centring
from gxjax.analyses.imputation import impute, try_neighbour_counts
from gxjax.analyses.study import Study
from gxjax.data.scratch import Transposed
from gxjax.data.values import Selected, Transformed, Values
from gxjax.engine import Engine
from gxjax.errors import InputError
from gxjax.options.cluster import ClusterOptions
from gxjax.preparation.centring import (
    FEWEST_FOR_MEDIANS,
    MOST_CLIPPED,
    MOST_MISSING,
    MedianCentring,
    about_row_means,
    count_clipped,
)
from gxjax.preparation.survey import MOSTLY_MISSING, OK

PUBLISHED_NEIGHBOURS = 15
_GENES_FOR_SAMPLES = 2000
_FEWEST_FEATURES, _MOST_FEATURES = 3, 20_000
# With fewer, the prior outweighs the data, and even two groups far apart are taken for one.
_FEWEST_POINTS = 24


@dataclass(frozen=True)
class Profiles:
    """Points × features, with no gaps. A point is a gene, or a sample with `--axis samples`.

    `kind`, `names` and `status` describe every possible point; `rows` are those in `values`.
    `offsets` have been taken from each feature. If `own_level`, a point's mean says nothing.
    """

    values: Values
    kind: str
    names: NDArray[np.object_]
    status: NDArray[np.object_]
    rows: NDArray[np.intp]
    features: NDArray[np.object_]
    offsets: NDArray[np.float64]
    own_level: bool
    levelling: MedianCentring
    tables: dict[str, pd.DataFrame]
    notes: list[str]


def gene_profiles(study: Study, options: ClusterOptions, engine: Engine) -> Profiles:
    samples = np.array(study.matrix.samples.index, object)
    _check_features(len(samples), "samples", "To cluster cells, add --axis samples.")
    levelling = fit_centring(study, engine, clipped_ratios=options.as_published, wanted=True)
    status = _gene_status(study, levelling, options.most_variable, engine)
    _check_points(status, "genes")
    genes = study.in_name_order(status == OK)
    values, tables, filling = _completed(study, genes, levelling, options, engine)
    return Profiles(
        values=values,
        kind="gene",
        names=study.names,
        status=status,
        rows=genes,
        features=samples,
        offsets=np.zeros(len(samples)),
        own_level=not options.as_published,
        levelling=levelling,
        tables=tables,
        notes=[
            *([levelling.facts.note] if levelling.facts else []),
            *_left_out(status[study.usable], "genes"),
            *filling,
        ],
    )


def sample_profiles(study: Study, options: ClusterOptions, engine: Engine) -> Profiles:
    samples, n_values = np.array(study.matrix.samples.index, object), study.survey.sample_counts
    status = np.where(2 * n_values < n_values.max(), MOSTLY_MISSING, OK).astype(object)
    _check_points(status, "samples")
    rows = np.flatnonzero(status == OK)
    rows = rows[np.argsort(samples[rows], kind="stable")]
    levelling = fit_centring(study, engine, clipped_ratios=False, wanted=False)
    of_genes = _gene_status(study, levelling, options.most_variable or _GENES_FOR_SAMPLES, engine)
    genes = study.in_name_order(of_genes == OK)
    _check_features(len(genes), "genes", "Keep fewer with --most-variable.")
    values, tables, filling = _completed(study, genes, levelling, options, engine)
    left_out = _left_out(status, "samples") + _left_out(of_genes[study.usable], "genes")
    return Profiles(
        values=engine.gather(Transposed(values), rows),
        kind="sample",
        names=samples,
        status=status,
        rows=rows,
        features=study.names[genes],
        offsets=study.facts.mean[genes],
        own_level=len(genes) >= FEWEST_FOR_MEDIANS,
        levelling=levelling,
        tables=tables,
        notes=left_out + filling,
    )


def beyond_assay(n_clipped: NDArray[np.intp], n_missing: NDArray[np.intp]) -> NDArray[np.object_]:
    """The status that the paper's limits give."""
    status = np.where(n_missing > MOST_MISSING, "too_many_gaps", OK).astype(object)
    status[n_clipped > MOST_CLIPPED] = "saturated"
    return status


def _gene_status(
    study: Study, levelling: MedianCentring, most: int | None, engine: Engine
) -> NDArray[np.object_]:
    status = study.measured_status
    if levelling.clipped_ratios:
        blocks = engine.host_blocks(Transformed(study.values, levelling.unclipped))
        n_clipped = engine.map(count_clipped, blocks, label="Applying the assay's limits")
        status = np.where(status == OK, beyond_assay(n_clipped, study.facts.n_missing), status)
    if most is not None:
        rows = study.in_name_order(status == OK)
        facts = study.facts.at(rows)
        variances = facts.sum_of_squares / (study.matrix.shape[1] - facts.n_missing - 1)
        status[rows[np.argsort(-variances, kind="stable")[most:]]] = "not_variable"
    return status


def _completed(
    study: Study,
    genes: NDArray[np.intp],
    levelling: MedianCentring,
    options: ClusterOptions,
    engine: Engine,
) -> tuple[Values, dict[str, pd.DataFrame], list[str]]:
    """The genes' prepared rows with their gaps filled, and a table and a note on the filling."""
    stored = np.sort(genes)
    values: Values = Selected(study.values, stored, np.arange(study.matrix.shape[1]))
    values = Transformed(values, levelling)
    values = values if options.as_published else Transformed(values, about_row_means)
    values = engine.gather(values, np.searchsorted(stored, genes))
    n_gaps = study.facts.n_missing[genes].sum()
    if n_gaps == 0:
        return values, {}, []
    count = options.neighbours or (PUBLISHED_NEIGHBOURS if options.as_published else None)
    tables, why = {}, ""
    if count is None:
        tables["imputation"] = trial = try_neighbour_counts(values, options.seed, engine)
        count, error = trial.loc[trial["chosen"], ["neighbours", "error"]].to_numpy()[0]
        why = f", the number that best recovers hidden values (error {error:.2g})"
    note = f"{n_gaps:,} gaps were filled from the {count:.0f} nearest genes{why}."
    return impute(values, int(count), engine), tables, [note]


def _left_out(status: NDArray[np.object_], what: str) -> list[str]:
    counts = pd.Series(status[status != OK]).value_counts().sort_index()
    listed = ", ".join(f"{count:,} {why}" for why, count in counts.items())
    return [f"Not used, of the {len(status):,} {what}: {listed}."] if listed else []


def _check_points(status: NDArray[np.object_], what: str) -> None:
    if (count := (status == OK).sum()) < _FEWEST_POINTS:
        problem = f"Only {count} {what} can be clustered; {_FEWEST_POINTS} are the fewest."
        raise InputError(" ".join([problem, *_left_out(status, what)]))


def _check_features(count: int, what: str, if_many: str) -> None:
    if not _FEWEST_FEATURES <= count <= _MOST_FEATURES:
        problem = f"A profile takes {_FEWEST_FEATURES} to {_MOST_FEATURES:,} {what}, not {count:,}."
        raise InputError(f"{problem} {if_many}" if count > _MOST_FEATURES else problem)
