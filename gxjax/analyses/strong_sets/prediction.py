"""Applying the classifiers of a strong-sets result to new samples."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.analyses.cohorts import FAR, Cohort
from gxjax.analyses.new_data import is_centred, prepared_like
from gxjax.analyses.strong_sets.classes import rest_of
from gxjax.analyses.study import distinct_names
from gxjax.analyses.workflow import Findings
from gxjax.data.columns import classes_of, levels_of
from gxjax.data.labels import folded
from gxjax.data.matrix import Matrix
from gxjax.engine import Engine
from gxjax.errors import InputError, some
from gxjax.numerics.order_statistics import row_medians
from gxjax.options.common import PredictOptions
from gxjax.results import Result

OUTPUTS = ("predictions", "classes", "accuracy")


def apply_model(
    result: Result, matrix: Matrix, options: PredictOptions, engine: Engine
) -> Findings:
    if "levels" not in result.model:
        raise InputError("This result holds no model to apply. Run strong-sets again to get one.")
    n_reading_notes = len(matrix.notes)
    sides, listed = (
        result.model["targets"].set_index("target"),
        result.model["levels"].loc[:, "gene"],
    )
    sets, notes = _applicable(result.model["classifiers"], matrix)
    matrix = prepared_like(
        result.model, matrix, engine, chosen=listed, comparable=options.comparable
    )
    rows = np.flatnonzero(matrix.genes.index.isin(listed))
    values = pd.DataFrame(
        engine.gather(matrix.values, rows)[:], matrix.genes.index[rows], matrix.samples.index
    )
    withheld, far_notes = _check_samples(values, result.model, matrix, options.comparable)
    scores, notes = np.where(withheld, np.nan, _scores(sets, values)), notes + far_notes
    which = ["target", "size", *sets.filter(regex=r"^gene_\d+$").columns, "best", "strong"]

    shown = (sets["best"] | sets["strong"]).to_numpy()
    predictions = _predictions(sets.loc[shown, which], scores[shown], matrix, sides["rest"])
    classes = _classes(predictions.loc[predictions["best"]], len(sides))
    tables = {"predictions": predictions, "classes": classes}
    if n_uncalled := int(np.isnan(scores[shown][:, ~withheld]).sum()):
        notes += [f"Calls not made, because the sample lacks a gene's value: {n_uncalled:,}."]
    size = classes["size"].max()
    called = classes.loc[classes["size"] == size, "predicted"].fillna("no call").value_counts()
    counts = ", ".join(f"{name} ({count:,})" for name, count in sorted(called.items()))
    headlines = [f"By the best sets of size {size}: {counts}."]

    label = sides["label"].iloc[0]
    if label in matrix.samples.columns and matrix.samples.loc[:, label].notna().any():
        truth, label_notes = _truth(classes_of(matrix.samples, label, complete=False), sides)
        notes += label_notes
        tables["accuracy"] = _accuracy(sets.loc[:, which], scores, truth)
        best = tables["accuracy"].loc[sets["best"]].groupby("size")[["wrong", "calls"]].sum()
        tally = "; ".join(f"size {d}, {wrong} of {calls}" for d, wrong, calls in best.itertuples())
        headlines += [f"Wrong calls by the best sets, against {label!r}: {tally}."]
    return Findings(tables, headlines, [*notes, *matrix.notes[n_reading_notes:]])


def _applicable(classifiers: pd.DataFrame, matrix: Matrix) -> tuple[pd.DataFrame, list[str]]:
    """The sets whose genes the matrix has. `best` marks the least error of each class and size."""
    genes, ids = classifiers.filter(regex=r"^gene_\d+$"), distinct_names(matrix.genes.index)
    repeated = matrix.genes.index[matrix.genes.index.duplicated()]
    lacking = genes.notna() & ~genes.isin(ids.tolist())
    absent = pd.unique(genes.to_numpy()[lacking.to_numpy()])
    if ambiguous := sorted(set(absent) & set(repeated)):
        raise InputError(
            f"{matrix.name} has several rows for {some(ambiguous)}, where the study had one. "
            "Keep the row that was measured in the same way."
        )
    sets = classifiers.loc[~lacking.any(axis=1)].reset_index(drop=True)
    if sets.empty:
        raise InputError(
            f"{matrix.name} has the genes of none of the result's sets. They need ids such as "
            f"{some(absent[:3])}, and it has {some(ids[:3])}. Give it the same gene ids, with "
            "--transpose if its samples are in rows."
        )
    note = (
        f"{len(classifiers) - len(sets):,} of the {len(classifiers):,} sets were skipped, because "
        f"the matrix lacks {some(absent, 3)}. The best are chosen among the others."
    )
    return sets.assign(best=~sets.duplicated(["target", "size"])), [note] if len(absent) else []


def _check_samples(
    values: pd.DataFrame, model: dict[str, pd.DataFrame], matrix: Matrix, comparable: bool
) -> tuple[NDArray[np.bool_], list[str]]:
    """The samples that get no call, and a note on those that are far from the study's.

    A few values do not show their scale, but their distance from the study's does. A model with
    no record of its classes, as the paper's has none, calls every sample.
    """
    cohort = Cohort.from_tables(model) if "cohort" in model else None
    if cohort is None:
        levels = model["levels"].set_index("gene").loc[values.index]
        distance = values.sub(levels["mean"], axis=0).div(levels["sd"], axis=0).abs()
        far = row_medians(distance.to_numpy().T) > FAR
    else:
        far = cohort.far_samples(values)
    finding = (
        f"In sample {some(values.columns[far])}, most of the sets' genes are over {FAR} SD from "
        "their mean in the study"
    )
    if matrix.scale is None and not comparable and 2 * far.sum() > np.sum(values.notna().any()):
        scale = model["preparation"]["scale"].iloc[0]
        raise InputError(
            f"{finding}. The result was fitted on {scale} values, and needs the same, normalised "
            f"in the same way. If those of {matrix.name} are, add --comparable."
        )
    withheld, outcome = np.zeros_like(far), "its calls are doubtful"
    if cohort is not None and not comparable:
        cohort.check(values, matrix.name, levelled=is_centred(model))
        withheld, outcome = far, "it gets no call without --comparable"
    return withheld, [f"{finding}, so {outcome}."] if far.any() else []


def _scores(sets: pd.DataFrame, values: pd.DataFrame) -> NDArray[np.float64]:
    """Sets × samples. Above ½ is the class, and NaN is a sample with a gap in the set's genes."""
    genes, weights = (sets.filter(regex=rf"^{stem}_\d+$") for stem in ("gene", "weight"))
    scores = np.repeat(sets["intercept"].to_numpy()[:, None], values.shape[1], axis=1)
    for (_, gene), weight in zip(genes.items(), weights.to_numpy().T, strict=True):
        used = gene.notna().to_numpy()
        scores[used] += weight[used, None] * values.loc[gene.dropna()].to_numpy()
    return scores


def _predictions(
    sets: pd.DataFrame, scores: NDArray[np.float64], matrix: Matrix, rest: Any
) -> pd.DataFrame:
    table = sets.iloc[np.tile(np.arange(len(sets)), matrix.shape[1])].reset_index(drop=True)
    table.insert(0, "sample", matrix.samples.index.repeat(len(sets)))
    table["score"] = scores.T.ravel()
    side = table["target"].where(table["score"] > 0.5, table["target"].map(rest))
    return table.assign(predicted=side.where(table["score"].notna()))


def _classes(best: pd.DataFrame, n_targets: int) -> pd.DataFrame:
    """One call for each sample and size: the class that claims it most strongly, if any does."""
    keys = ["sample", "size"]
    complete = best.groupby(keys)["score"].transform("count").eq(n_targets)
    leading = best.sort_values("score", ascending=False, kind="stable").drop_duplicates(keys)
    claimed = (leading["score"] > 0.5) | (n_targets == 1)
    predicted = leading["predicted"].where(claimed & complete.loc[leading.index])
    order = best.loc[:, keys].drop_duplicates()
    return order.merge(leading.assign(predicted=predicted).loc[:, [*keys, "predicted", "score"]])


def _truth(labels: pd.Series, sides: pd.DataFrame) -> tuple[pd.Series, list[str]]:
    """The labels that can be scored, folded. In a study of two classes, a third is neither side."""
    keys, rest = labels.map(folded, na_action="ignore"), sides["rest"].iloc[0]
    unknown = keys.notna() & ~keys.isin([folded(name) for name in (*sides.index, rest)])
    if not unknown.any():
        return keys, []
    names = some(levels_of(labels.loc[unknown]))
    if rest == rest_of(str(sides.index[0])):
        return keys, [f"Labels with no sets of their own, scored as the rest: {names}."]
    return keys.mask(unknown), [f"Labels that the study did not have, not scored: {names}."]


def _accuracy(sets: pd.DataFrame, scores: NDArray[np.float64], truth: pd.Series) -> pd.DataFrame:
    """Of every set, on the samples that have a label and a call."""
    labels = truth.fillna("").to_numpy(object)
    inside = sets["target"].map(folded).to_numpy(object)[:, None] == labels[None]
    called = ~np.isnan(scores) & (labels != "")[None]
    right = called & ((scores > 0.5) == inside)
    with np.errstate(invalid="ignore"):
        return sets.assign(
            calls=called.sum(1),
            wrong=(called & ~right).sum(1),
            sensitivity=(right & inside).sum(1) / (called & inside).sum(1),
            specificity=(right & ~inside).sum(1) / (called & ~inside).sum(1),
        )
