"""What the plots need beyond the tables."""

import numpy as np
import pandas as pd

from gxjax.analyses.classify.classifier import Classifier

_MOST_CLASSES = 8
_GROUPS = {"markers": ["marker"], "assigned": ["assigned", "control"]}


def profile_table(classifier: Classifier, tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """The quartiles of the standardised profiles of each leading class's voters, and its finds."""
    pool, points = classifier.pool, classifier.changes.layout.points
    labels, status = (
        tables["genes"][name].iloc[pool.rows].to_numpy() for name in ("class", "status")
    )
    classes = tables["classes"].sort_values(["control", "assigned"], ascending=[True, False])
    groups, quartiles = [], []
    for name in classes.loc[classes["voters"] > 0, "class"].head(_MOST_CLASSES):
        own = np.flatnonzero(labels == name)
        for group, statuses in _GROUPS.items():
            if len(members := own[np.isin(status[own], statuses)]):
                groups.append((name, group, len(members)))
                quartiles.append(np.quantile(pool.profiles.unit[members], [0.25, 0.5, 0.75], 0))
    table = pd.DataFrame(groups, columns=pd.Index(["class", "group", "genes"])).merge(
        points, how="cross"
    )
    table[["lower", "median", "upper"]] = np.hstack(quartiles).T * np.sqrt(len(points))
    return table
