"""Log-rank and Fisher's tests between the high group and the low."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special, stats
from statsmodels.duration.survfunc import survdiff

from gxjax.analyses.clinical import ClinicalVariable

_RANDOM_TABLES = 99_999

Row = dict[str, Any]


def row_of_test(name: str, statistic: float, log_p: float, n_samples: int) -> Row:
    """A row of the table of tests."""
    return {"test": name, "statistic": statistic, **p_columns(log_p), "samples": n_samples}


def p_columns(log_p: Any) -> Row:
    """A p-value with its logarithm, which stays finite where the p-value underflows."""
    return {"p": np.exp(log_p), "neg_log10_p": np.abs(log_p) / np.log(10)}


def normal_log_p(z: Any) -> Any:
    """The logarithm of a two-sided p-value."""
    return np.log(2) + special.log_ndtr(-np.abs(z))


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
    return row_of_test(name, statistic, normal_log_p(np.sqrt(statistic)), len(patients))


def log_rank_by_strata(patients: pd.DataFrame, strata: ClinicalVariable) -> list[Row]:
    """Summed over the strata, and then within each."""
    codes = strata.codes.loc[patients.index].to_numpy()
    rows = [log_rank("log_rank_stratified", patients.loc[codes >= 0], codes[codes >= 0])]
    for code, level in enumerate(strata.levels):
        rows.append(log_rank(f"log_rank ({strata.name}={level})", patients.loc[codes == code]))
    return rows


def fisher(high: pd.Series, variable: ClinicalVariable, seed: int) -> tuple[Row, pd.DataFrame]:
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
    filled, statistic, log_p = counts[:, counts.any(0)], np.nan, np.nan
    if filled.any(1).all() and filled.shape[1] == 2:
        statistic = stats.contingency.odds_ratio(filled, kind="sample").statistic
        log_p = _exact(filled)
    elif filled.any(1).all() and filled.shape[1] > 2:
        tables = stats.random_table(filled.sum(1), filled.sum(0), seed=seed)
        as_rare = tables.logpmf(tables.rvs(_RANDOM_TABLES)) <= tables.logpmf(filled) + 1e-9
        log_p = np.log((as_rare.sum() + 1) / (_RANDOM_TABLES + 1))
    table = {
        "variable": variable.name,
        "class": variable.levels,
        "high": counts[1],
        "low": counts[0],
    }
    row = row_of_test(f"fisher ({variable.name})", statistic, log_p, counts.sum())
    return row, pd.DataFrame(table)


def _exact(counts: NDArray[np.intp]) -> float:
    """The log of Fisher's two-sided p for a 2 × 2 table. SciPy's p underflows in large studies."""
    n_first = counts[0].sum()
    chances = stats.hypergeom.logpmf(
        np.arange(n_first + 1), counts.sum(), counts[:, 0].sum(), n_first
    )
    as_rare = chances[chances <= chances[counts[0, 0]] + 1e-7]
    return min(float(np.logaddexp.reduce(as_rare)), 0)
