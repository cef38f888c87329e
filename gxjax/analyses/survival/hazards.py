"""Cox's proportional hazards model of the high group against the low, with covariates."""

import warnings

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from statsmodels.duration.hazard_regression import PHReg

from gxjax.analyses.clinical import ClinicalVariable, typed_column
from gxjax.analyses.survival.comparisons import normal_log_p, p_columns
from gxjax.analyses.survival.curves import Z_95
from gxjax.data.columns import levels_of, numbers_of
from gxjax.errors import InputError, some

_MOST_TERMS = 50
# On standardised terms, a larger error means that the likelihood rises without end.
_UNBOUNDED_ERROR = 100
_SETTLED_GRADIENT = 1e-5


def read_covariates(samples: pd.DataFrame, names: tuple[str, ...]) -> tuple[pd.DataFrame, str]:
    """The terms, for the samples that have every covariate, and how each was typed."""
    columns, as_classes = {}, set()
    for text in names:
        column, numeric = typed_column(samples, text)
        columns[column.name] = column
        if not numeric:
            as_classes.add(column.name)
    complete = pd.DataFrame(columns, samples.index).dropna()
    terms, typed = {}, []
    for name, column in complete.items():
        levels = levels_of(column)
        if len(levels) < 2 or (name in as_classes and len(levels) > _MOST_TERMS):
            raise InputError(
                f"--covariates {name!r} has {len(levels):,} values among the {len(complete):,} "
                "samples that have an outcome and every covariate. Leave it out."
            )
        if name in as_classes:
            terms |= {f"{name}={level}": (column == level).astype(float) for level in levels[1:]}
            typed.append(f"{name} as classes against {levels[0]!r}")
        else:
            terms[name] = numbers_of(complete, str(name))
            typed.append(f"{name} as a number")
    return pd.DataFrame(terms, complete.index), ", ".join(typed)


def cox(
    patients: pd.DataFrame, covariates: pd.DataFrame, strata: ClinicalVariable | None
) -> tuple[pd.DataFrame, int]:
    """A row for each term, the group's first, and the number of samples. Ties are Efron's.

    A term whose estimate is infinite or did not converge is left missing.
    """
    terms = pd.concat([patients["high"].astype(float), covariates], axis=1, join="inner")
    layers = pd.Series(0, terms.index) if strata is None else strata.codes.loc[terms.index]
    terms, layers = terms.loc[layers >= 0], layers.loc[layers >= 0]
    centred = (terms - terms.groupby(layers).transform("mean")).to_numpy()
    scale = np.sqrt((centred**2).sum(0) / max(len(terms), 1)).clip(1e-300)
    if np.linalg.matrix_rank(centred / scale, 1e-8) == len(scale):
        found = _fit(patients.loc[terms.index], centred / scale, layers.to_numpy())
    elif len(scale) == 1:
        found = np.full((2, 1), np.nan)
    else:
        raise InputError(
            f"Cox's model cannot tell apart the effects of {some(terms.columns, 8)} in "
            f"{len(terms):,} samples: some are confounded, with each other or with --strata. "
            "Remove a covariate."
        )
    effect, error = found / scale
    with np.errstate(over="ignore"):
        ratio, lower, upper = np.exp(effect + np.array([[0], [-Z_95], [Z_95]]) * error)
    table = {"term": terms.columns, "hazard_ratio": ratio, "lower": lower, "upper": upper}
    table |= {"z": effect / error, **p_columns(normal_log_p(effect / error))}
    return pd.DataFrame(table), len(terms)


def _fit(patients: pd.DataFrame, terms: NDArray, strata: NDArray) -> NDArray[np.float64]:
    """The coefficients, and their standard errors."""
    unknown = np.full((2, terms.shape[1]), np.nan)
    if not any(patients["event"]):
        return unknown
    time, event = patients["time"].to_numpy(), patients["event"].to_numpy(int)
    model = PHReg(time, terms, event, strata=strata, ties="efron")
    # Its warnings concern convergence, which is judged below.
    with warnings.catch_warnings(action="ignore"):
        try:
            fit = model.fit(maxiter=30)
            found = np.array([fit.params, fit.bse])
        except (np.linalg.LinAlgError, ValueError):
            return unknown
        if not np.linalg.norm(np.asarray(model.score(found[0]))) < _SETTLED_GRADIENT:
            return unknown
    return np.where(found[1] < _UNBOUNDED_ERROR, found, np.nan)
