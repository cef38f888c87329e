"""The tables about genes, at the chosen setting."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.analyses.classify.classifier import Classifier, Outcome, Setting
from gxjax.analyses.classify.markers import Markers
from gxjax.analyses.classify.voting import BACKGROUND, find_nearest
from gxjax.data.labels import TEXT
from gxjax.methods.classify.vote import NO_CLASS
from gxjax.preparation.survey import CONSTANT

_FEWEST_LISTED, _MOST_LISTED = 3, 10
_COMPONENTS = 3


def gene_tables(
    classifier: Classifier, markers: Markers, outcome: Outcome, setting: Setting
) -> dict[str, pd.DataFrame]:
    """`genes`, in the matrix's order, and the `neighbours` of the genes found."""
    pool, study, level = classifier.pool, classifier.changes.study, setting.level
    r_max, p, is_bound = (part[:, level] for part in outcome.tests)
    passed = p <= classifier.grid.cuts[setting.cut]
    votes = classifier.calls(outcome, setting).codes
    labels = np.array([*markers.classes, None, None], object)  # both negative codes give None
    status = _status(classifier, labels, votes, passed, level)

    voters = pool.markers[: pool.ends[level]]
    count = int(np.clip(classifier.grid.sizes[setting.size], _FEWEST_LISTED, _MOST_LISTED))
    nearest, r = find_nearest(pool.profiles, pool.profiles.at(voters), count, classifier.engine)
    nearest = pool.rows[voters][nearest.clip(max=len(voters) - 1)]
    nearest_names = study.names[nearest[:, 0]]
    nearest_names[np.isnan(r_max)] = None

    def spread(values: NDArray[np.generic], elsewhere: object) -> NDArray[np.generic]:
        column = np.full(len(study.names), elsewhere, values.dtype)
        column[pool.rows] = values
        return column

    def named(codes: NDArray[np.int32]) -> Any:
        """Taken from a few strings, which is far quicker than converting one for each gene."""
        return pd.array(labels, TEXT)[codes]

    called = spread(votes, NO_CLASS)
    is_marker = markers.codes != NO_CLASS
    genes = {
        "gene": study.names,
        "class": named(np.where(is_marker, markers.codes, called)),
        "r_max": spread(r_max, np.nan),
        "p": spread(p, np.nan),
        "status": status,
        "p_is_bound": spread(is_bound, False),
        "nearest_marker": spread(nearest_names, None),
        "cv_class": named(np.where(is_marker, called, NO_CLASS)),
        "rank": classifier.changes.rank + 1,
        "change": np.where(study.usable, classifier.changes.statistic, np.nan),
        "gaps": study.facts.n_missing,
    }
    found, place = np.nonzero((pool.is_blank & (votes >= 0))[:, None] & (r > -np.inf))
    neighbours = {
        "gene": study.names[pool.rows[found]],
        "class": labels[votes[found]],
        "place": place + 1,
        "marker": study.names[nearest[found, place]],
        "marker_class": labels[markers.codes[nearest[found, place]]],
        "r": r[found, place],
    }
    return {"genes": pd.DataFrame(genes), "neighbours": pd.DataFrame(neighbours)}


def _status(
    classifier: Classifier,
    labels: NDArray[np.object_],
    votes: NDArray[np.int32],
    passed: NDArray[np.bool_],
    level: int,
) -> NDArray[np.object_]:
    pool, study = classifier.pool, classifier.changes.study
    is_control = np.array([label in classifier.options.controls for label in labels])
    status = study.status.copy()
    status[pool.flat] = CONSTANT
    status[pool.rows] = np.select(
        [~pool.is_blank, ~passed, votes == NO_CLASS, votes == BACKGROUND, is_control[votes]],
        ["marker", "not_correlated", "no_majority", "background", "control"],
        "assigned",
    )
    status[study.usable & (classifier.changes.rank >= pool.levels[level])] = "not_variable"
    return status


def projection_tables(
    classifier: Classifier, genes: pd.DataFrame
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """The markers and the genes found, on the markers' principal components; and those."""
    pool = classifier.pool
    table = genes.loc[pool.rows, ["gene", "class", "status"]]
    standard = pool.profiles.unit * np.sqrt(pool.profiles.unit.shape[1])
    markers = standard[table["status"] == "marker"]
    centre = markers.mean(0)
    _, spreads, axes = np.linalg.svd(markers - centre, full_matrices=False)
    axes = axes[: min(_COMPONENTS, np.count_nonzero(spreads > 1e-9))].T
    axes *= np.sign(axes[np.abs(axes).argmax(0), np.arange(axes.shape[1])])
    names = [f"pc{i + 1}" for i in range(axes.shape[1])]
    table[names] = (standard - centre) @ axes
    components = classifier.changes.layout.points.assign(centre=centre)
    components[names] = axes
    shares = np.square(spreads[: len(names)]) / np.square(spreads).sum()
    return table.loc[table["status"].isin(["marker", "assigned", "control"])], {
        "loadings": components,
        "components": pd.DataFrame({"component": names, "variance_share": shares}),
    }
