"""How strongly a set of genes gathers among those that change most, here or in a second study."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import smirnov

from gxjax.analyses.classify.changes import Changes, measure_changes
from gxjax.analyses.study import scale_of
from gxjax.data.reading import read_matrix
from gxjax.engine import Engine
from gxjax.errors import InputError, some
from gxjax.options.classify import ClassifyOptions
from gxjax.options.common import InputOptions


def concentration(
    changes: Changes, rows: NDArray[np.intp], genes: NDArray[np.int32]
) -> dict[str, float]:
    """C = ½ over the median rank as a share, and Kolmogorov–Smirnov against uniform ranks.

    Probes of one gene are not independent, so the test takes the first of each of the `genes`.
    """
    usable = changes.study.usable[rows]
    if not usable.any():
        return dict.fromkeys(("concentration", "ks", "ks_p"), np.nan)
    shares = (changes.rank[rows[usable]] + 1) / len(changes.order)
    sample = np.sort(shares[np.unique(genes[usable], return_index=True)[1]])
    steps = np.arange(len(sample) + 1) / len(sample)
    ks = max((steps[1:] - sample).max(), (sample - steps[:-1]).max())
    # Twice the exact one-sided tail: never below the two-sided p, and equal to it where small.
    ks_p = min(1, 2 * smirnov(len(sample), ks))
    return {"concentration": float(0.5 / np.median(shares)), "ks": ks, "ks_p": ks_p}


def second_study(first: Changes, options: ClassifyOptions, engine: Engine) -> Changes:
    """It is laid out by whichever of the first study's sample columns it has.

    With times but no controls, its changes are from its first time point, as in the paper.
    """
    try:
        source = InputOptions(
            samples=options.validate_samples, transpose=options.transpose, missing=options.missing
        )
        matrix = read_matrix(options.validate, source)
        try:
            scale_of(matrix, engine)
        except InputError:  # its own values cannot decide
            matrix = replace(matrix, scale=matrix.scale or options.scale)
        if not (matrix.genes.index.unique().get_indexer(first.study.matrix.genes.index) >= 0).any():
            raise InputError(
                f"none of its genes ({some(matrix.genes.index, 3)}) are among the first "
                f"matrix's ({some(first.study.names, 3)})."
            )
        time, series, treatment, background_sd = (
            name if name in matrix.samples.columns else None
            for name in (options.time, options.series, options.treatment, options.background_sd)
        )
        treatment = treatment if time else None
        layout = replace(
            options,
            time=time,
            series=series,
            treatment=treatment,
            reference=options.reference if treatment else None,
            relative_to_first=bool(time and not treatment and first.layout.control is not None),
            noise=None,
            background_sd=background_sd if time else None,
        )
        return measure_changes(matrix, layout, engine)
    except InputError as error:
        raise InputError(f"--validate: {error}") from None


def validation_table(
    second: Changes, table: pd.DataFrame, genes: NDArray[np.int32], classes: list[str]
) -> pd.DataFrame:
    """For each class, its markers and the genes found. `table` and `genes` are in name order."""
    rows = pd.Index(second.study.names).get_indexer(table["gene"].to_numpy())
    groups = {"markers": ["marker"], "assigned": ["assigned", "control"]}
    records = []
    for name in classes:
        for group, statuses in groups.items():
            members = (rows >= 0) & (table["class"] == name) & table["status"].isin(statuses)
            record = {"class": name, "group": group, "probes": members.sum()}
            records.append(record | concentration(second, rows[members], genes[members]))
    return pd.DataFrame(records)
