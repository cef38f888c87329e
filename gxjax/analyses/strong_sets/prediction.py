"""Applying the classifiers of a strong-sets result to new samples."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.analyses.new_data import prepared_like
from gxjax.analyses.workflow import Findings
from gxjax.data.columns import classes_of
from gxjax.data.matrix import Matrix
from gxjax.engine import Engine
from gxjax.errors import InputError, some
from gxjax.options.common import PredictOptions
from gxjax.results import Result

OUTPUTS = ("predictions", "classes", "accuracy")


def apply_model(
    result: Result, matrix: Matrix, options: PredictOptions, engine: Engine
) -> Findings:
    if "classifiers" not in result.model:
        raise InputError("This result holds no classifiers. Run strong-sets again to get them.")
    n_reading_notes = len(matrix.notes)
    matrix = prepared_like(result.model, matrix, engine)
    sides = result.model["targets"].set_index("target")
    sets, notes = _applicable(result.model["classifiers"], matrix)
    scores = _scores(sets, matrix, engine)
    which = ["target", "size", *sets.filter(regex=r"^gene_\d+$").columns, "best", "strong"]

    shown = (sets["best"] | sets["strong"]).to_numpy()
    predictions = _predictions(sets.loc[shown, which], scores[shown], matrix, sides["rest"])
    classes = _classes(predictions.loc[predictions["best"]], len(sides))
    tables = {"predictions": predictions, "classes": classes}
    if n_uncalled := int(np.isnan(scores[shown]).sum()):
        notes += [f"Calls not made, because the sample lacks a gene's value: {n_uncalled:,}."]
    size = classes["size"].max()
    called = classes.loc[classes["size"] == size, "predicted"].fillna("no call").value_counts()
    counts = ", ".join(f"{name} ({count:,})" for name, count in sorted(called.items()))
    headlines = [f"By the best sets of size {size}: {counts}."]

    if (label := sides["label"].iloc[0]) in matrix.samples.columns:
        truth = classes_of(matrix.samples, label, complete=False)
        tables["accuracy"] = _accuracy(sets.loc[:, which], scores, truth)
        best = tables["accuracy"].loc[sets["best"]].groupby("size")[["wrong", "calls"]].sum()
        tally = "; ".join(f"size {d}, {wrong} of {calls}" for d, wrong, calls in best.itertuples())
        headlines += [f"Wrong calls by the best sets, against {label!r}: {tally}."]
    return Findings(tables, headlines, [*notes, *matrix.notes[n_reading_notes:]])


def _applicable(classifiers: pd.DataFrame, matrix: Matrix) -> tuple[pd.DataFrame, list[str]]:
    """The sets whose genes the matrix has. `best` marks the least error of each class and size."""
    genes, ids = classifiers.filter(regex=r"^gene_\d+$"), matrix.genes.index
    lacking = genes.notna() & ~genes.isin(ids.tolist())
    absent = pd.unique(genes.to_numpy()[lacking.to_numpy()])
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


def _scores(sets: pd.DataFrame, matrix: Matrix, engine: Engine) -> NDArray[np.float64]:
    """Sets × samples. Above ½ is the class, and NaN is a sample with a gap in the set's genes."""
    genes = sets.filter(regex=r"^gene_\d+$").to_numpy(object)
    rows = matrix.genes.index.get_indexer(pd.Index(genes.ravel())).reshape(genes.shape)
    needed = np.unique(rows[rows >= 0])
    values = engine.gather(matrix.values, needed)[:]
    scores = np.repeat(sets["intercept"].to_numpy()[:, None], matrix.shape[1], axis=1)
    for row, weight in zip(rows.T, sets.filter(regex=r"^weight_\d+$").to_numpy().T, strict=True):
        used = row >= 0
        scores[used] += weight[used, None] * values[np.searchsorted(needed, row[used])]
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


def _accuracy(sets: pd.DataFrame, scores: NDArray[np.float64], truth: pd.Series) -> pd.DataFrame:
    """Of every set, on the samples that have a label and a call."""
    labels = truth.str.casefold().fillna("").to_numpy(object)
    inside = sets["target"].str.casefold().to_numpy(object)[:, None] == labels[None]
    called = ~np.isnan(scores) & (labels != "")[None]
    right = called & ((scores > 0.5) == inside)
    with np.errstate(invalid="ignore"):
        return sets.assign(
            calls=called.sum(1),
            wrong=(called & ~right).sum(1),
            sensitivity=(right & inside).sum(1) / (called & inside).sum(1),
            specificity=(right & ~inside).sum(1) / (called & ~inside).sum(1),
        )
