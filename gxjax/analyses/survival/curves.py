"""Kaplan–Meier curves, and what is read from them."""

from statistics import NormalDist

import numpy as np
import pandas as pd
from statsmodels.duration.survfunc import SurvfuncRight

from gxjax.analyses.clinical import ClinicalVariable

Z_95 = NormalDist().inv_cdf(0.975)


def kaplan_meier(outcomes: pd.DataFrame) -> pd.DataFrame:
    """A row for the start and for each time with an event or a censoring.

    The 95% intervals are Greenwood's on the log scale, as in R's survfit.
    """
    time, event = outcomes["time"].to_numpy(), outcomes["event"].to_numpy()
    fit = SurvfuncRight(time, event.astype(int))
    times, place = np.unique(np.append(time, 0.0), return_inverse=True)
    leaving, events = (np.bincount(place[:-1], count, len(times)) for count in (None, event))
    step = np.searchsorted(fit.surv_times, times, side="right")
    survival, error = np.append(1, fit.surv_prob)[step], np.append(0, fit.surv_prob_se)[step]
    factor = np.exp(Z_95 * error / np.where(survival > 0, survival, np.nan))
    return pd.DataFrame(
        {
            "time": times,
            "at_risk": leaving[::-1].cumsum()[::-1],
            "survival": survival,
            "lower": survival / factor,
            "upper": (survival * factor).clip(max=1),
            "events": events.astype(int),
            "censored": leaving - events.astype(int),
        }
    )


def by_group(patients: pd.DataFrame) -> dict[str, pd.DataFrame]:
    sides = {"high": patients.loc[patients["high"]], "low": patients.loc[~patients["high"]]}
    return {group: kaplan_meier(side) for group, side in sides.items() if len(side)}


def by_stratum(patients: pd.DataFrame, strata: ClinicalVariable) -> pd.DataFrame:
    codes = strata.codes.loc[patients.index].to_numpy()
    return pd.concat(
        curve.assign(stratum=level, group=group)
        for code, level in enumerate(strata.levels)
        for group, curve in by_group(patients.loc[codes == code]).items()
    )


def describe_curve(curve: pd.DataFrame, at: float | None) -> dict[str, float]:
    """Survival `at` a time is unknown past the last follow-up, unless it has reached 0."""
    time, survival = curve["time"].to_numpy(), curve["survival"].to_numpy()
    # Where the curve rests at exactly a half, the median is the middle of that step.
    reached, passed = (time[survival <= 0.5 + slack] for slack in (1e-9, -1e-9))
    facts = {
        "samples": curve["at_risk"].iloc[0],
        "events": curve["events"].sum(),
        "median": np.mean([*reached[:1], *passed[:1]]) if len(reached) else np.nan,
    }
    if at is None:
        return facts
    row = curve.loc[time <= at, ["survival", "lower", "upper"]].iloc[-1]
    return facts | {"at": at} | dict(row if at <= time[-1] or survival[-1] == 0 else row * np.nan)
