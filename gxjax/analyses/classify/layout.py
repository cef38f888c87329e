"""Which samples make each point of a profile, and which are that point's controls."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.data.columns import classes_of, column_of, levels_of
from gxjax.data.times import time_order
from gxjax.errors import InputError, some
from gxjax.options.classify import ClassifyOptions
from gxjax.preparation.profiles import Replicates


@dataclass(frozen=True)
class Layout:
    """Points are in order of time within each course. `points` names their course and time."""

    treated: Replicates
    control: Replicates | None
    points: pd.DataFrame
    baseline: str

    @property
    def description(self) -> str:
        n_courses, most = len(set(self.points["course"])), len(self.treated)
        courses = f" in {n_courses} courses" if n_courses > 1 else ""
        replicates = f", each the mean of up to {most} replicates" if most > 1 else ""
        return f"{len(self.points):,} points{courses}{replicates}"


def lay_out(samples: pd.DataFrame, options: ClassifyOptions) -> Layout:
    table = _described(samples, options)
    is_control = _controls(table.loc[:, "treatment"], options)
    # Ordered by the grouping keys: series, then treatment, then time.
    points = _samples_by(table.loc[~is_control], ["series", "treatment", "order"])
    names = table.iloc[[members[0] for members in points]].reset_index(drop=True)
    course = (names["series"] + " " + names["treatment"]).str.strip()
    about = pd.DataFrame({"course": course, "time": names["time"]})
    if options.relative_to_first:
        firsts = names.index.to_series().groupby(course).transform("first")
        starts = some(names["time"].iloc[firsts.unique()].unique())
        controls, baseline = [points[i] for i in firsts], f"the first time point ({starts})"
    elif options.treatment is not None:
        controls = _matched_controls(names, table.loc[is_control], options)
        baseline = f"{options.reference!r} at the same time"
    else:
        return Layout(_padded(points), None, about, "")
    return Layout(_padded(points), _padded(controls), about, baseline)


def _described(samples: pd.DataFrame, options: ClassifyOptions) -> pd.DataFrame:
    series, treatment = (
        np.full(len(samples), "", object) if name is None else classes_of(samples, name).to_numpy()
        for name in (options.series, options.treatment)
    )
    times, order = samples.index, np.arange(len(samples), dtype=float)
    if options.time is not None:
        times = column_of(samples, options.time)
        # Series by series, so that one with times in words does not reorder the others.
        for name in set(series):
            order[series == name] = _order(samples.loc[series == name], options.time, options)
    columns = {"series": series, "treatment": treatment, "time": times.to_numpy(), "order": order}
    return pd.DataFrame(columns)


def _order(samples: pd.DataFrame, name: str, options: ClassifyOptions) -> NDArray[np.number]:
    """Where no point is measured from the first, any labels will do, in the order they appear."""
    try:
        return time_order(column_of(samples, name))
    except InputError:
        if options.relative_to_first:
            raise
        return pd.factorize(classes_of(samples, name))[0]


def _controls(treatments: pd.Series, options: ClassifyOptions) -> pd.Series:
    is_control = treatments == options.reference
    if options.treatment is not None and (is_control.all() or not is_control.any()):
        raise InputError(
            f"--treatment needs treated samples, and controls named by --reference. "
            f"Column {options.treatment!r} has {some(levels_of(treatments), 12)}."
        )
    return is_control


def _samples_by(table: pd.DataFrame, keys: list[str]) -> list[NDArray[np.intp]]:
    return [np.asarray(members) for members in table.groupby(keys).groups.values()]


def _matched_controls(
    points: pd.DataFrame, controls: pd.DataFrame, options: ClassifyOptions
) -> list[NDArray[np.intp]]:
    found = controls.groupby(["series", "order"]).groups
    for series, order, time in points[["series", "order", "time"]].to_numpy():
        if (series, order) not in found:
            where = f" in series {series!r}" if options.series else ""
            raise InputError(
                f"No {options.reference!r} sample has {options.time} {time!r}{where}. Each treated "
                "sample needs a control at its time: leave the others out with --keep, or use "
                "--series and --relative-to-first in place of --treatment."
            )
    return [np.asarray(found[key]) for key in zip(points["series"], points["order"], strict=True)]


def _padded(points: list[NDArray[np.intp]]) -> Replicates:
    replicates = np.full((max(map(len, points)), len(points)), -1)
    for point, members in enumerate(points):
        replicates[: len(members), point] = members
    return replicates
