"""Choosing one network of a path."""

import numpy as np
import pandas as pd

from gxjax.options.network import NetworkOptions

_PUBLISHED_SENSITIVITY = 0.06


def by_shuffles(options: NetworkOptions) -> bool:
    rules = (options.penalty, options.least_sensitivity, options.edges_per_gene)
    return options.method == "lasso" and not options.as_published and rules == (None,) * 3


def choose(path: pd.DataFrame, n_genes: int, options: NetworkOptions) -> tuple[int, str]:
    """A row of the path's table, and the rule in words."""
    if options.method == "lasso" and options.penalty is not None:
        return int(np.argmax(path["penalty"] == options.penalty)), "as asked"
    if by_shuffles(options):
        safe = path["beats_shuffles"] & (
            path["shuffled_edges"] <= options.false_share * path["edges"]
        )
        if not (safe & (path["edges"] > 0)).any():
            return 0, "empty, since none stands out from time-shuffled data (--false-share)"
        rule = f"the densest of which time-shuffled data yield at most {options.false_share:.0%}"
        return int(np.flatnonzero(safe)[-1]), rule
    least = options.least_sensitivity
    if options.as_published and options.has_reference and options.edges_per_gene is None:
        least = _PUBLISHED_SENSITIVITY if least is None else least
    if least is None:
        distance = np.abs(path["edges"] - options.density * n_genes)
        return int(np.argmin(distance)), f"the nearest to {options.density:g} edges for each gene"
    rule = f"the most precise with a sensitivity of {least:g}"
    if least > (best := path["sensitivity"].max()):
        least, rule = best, f"the most sensitive, since none reaches {least:g}"
    precision = path["precision"].fillna(0).where(path["sensitivity"] >= least, -1)
    return int(np.argmax(precision)), f"{rule} (chosen by the reference, which flatters its scores)"
