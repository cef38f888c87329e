"""Log-rank and Fisher's tests between the high group and the low."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats
from statsmodels.duration.survfunc import survdiff

from gxjax.analyses.cluster.variables import Variable

_RANDOM_TABLES = 99_999

Row = dict[str, Any]


def log_rank(name: str, patients: pd.DataFrame, strata: NDArray[np.intp] | None = None) -> Row:
    """It is missing where no event happens with both groups at risk."""
    statistic = np.nan
    if len(set(patients["high"])) == 2:
        try:
            time, event, high = (
                patients[column].to_numpy() for column in ("time", "event", "high")
            )
            statistic = float(survdiff(time, event.astype(int), high, strata=strata)[0])
        except np.linalg.LinAlgError:
            pass
    # survdiff's own p is 1 − cdf, which is 0 below 1e-16.
    p = float(stats.chi2.sf(statistic, 1))
    return {"test": name, "statistic": statistic, "p": p, "samples": len(patients)}


def log_rank_by_strata(patients: pd.DataFrame, strata: Variable) -> list[Row]:
    """Summed over the strata, and then within each."""
    codes = strata.codes.loc[patients.index].to_numpy()
    rows = [log_rank("log_rank_stratified", patients.loc[codes >= 0], codes[codes >= 0])]
    for code, level in enumerate(strata.levels):
        rows.append(log_rank(f"log_rank ({strata.name}={level})", patients.loc[codes == code]))
    return rows


def fisher(high: pd.Series, variable: Variable, seed: int) -> tuple[Row, pd.DataFrame]:
    """The test and its table of counts. With over two classes, p comes from random tables.

    The statistic is the odds ratio of the second class, high over low.
    """
    codes = variable.codes.loc[high.index].to_numpy()
    counts = np.array(
        [
            np.bincount(codes[side & (codes >= 0)], None, len(variable.levels))
            for side in (~high, high)
        ]
    )
    filled, statistic, p = counts[:, counts.any(0)], np.nan, np.nan
    if filled.any(1).all() and filled.shape[1] == 2:
        statistic, p = stats.fisher_exact(filled)
    elif filled.any(1).all() and filled.shape[1] > 2:
        tables = stats.random_table(filled.sum(1), filled.sum(0), seed=seed)
        as_rare = tables.logpmf(tables.rvs(_RANDOM_TABLES)) <= tables.logpmf(filled) + 1e-9
        p = (as_rare.sum() + 1) / (_RANDOM_TABLES + 1)
    row = {"test": f"fisher ({variable.name})", "statistic": statistic, "p": p}
    table = {
        "variable": variable.name,
        "class": variable.levels,
        "high": counts[1],
        "low": counts[0],
    }
    return row | {"samples": counts.sum()}, pd.DataFrame(table)
