"""The layout of a time-course experiment, from its sample sheet."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.data.columns import (
    classes_of,
    column_of,
    declared_column,
    is_quantity,
    levels_of,
    numbers_of,
)
from gxjax.data.labels import TEXT
from gxjax.data.times import times_in
from gxjax.errors import InputError, some
from gxjax.options.network import NetworkOptions
from gxjax.preparation.courses import SHARED, Courses, find_courses
from gxjax.preparation.scale import Block


@dataclass(frozen=True)
class TimeDesign:
    """A row for each sample. `start` marks the untreated ones at the earliest time."""

    series: NDArray[np.intp]
    series_names: list[str]
    times: Block
    treatment: pd.DataFrame
    start: NDArray[np.bool_]
    start_is_shared: bool
    notes: list[str]

    def courses(self, kept: NDArray[np.bool_]) -> Courses:
        """Over the kept samples only."""
        start = np.flatnonzero(self.start[kept] & self.start_is_shared)
        return find_courses(self.series[kept], self.times[kept], start)


def read_design(samples: pd.DataFrame, options: NetworkOptions) -> TimeDesign:
    times, unit = times_in(column_of(samples, options.time))
    name, numeric = (
        declared_column(samples, options.treatment) if options.treatment else (None, None)
    )
    earliest = times == times.min()
    condition = _labels(samples, name)
    labels = _series_labels(samples, times, condition, options)
    if condition.loc[labels.notna()].hasnans:
        column_of(samples.loc[labels.notna()], str(name))
    shared = _shared_samples(labels, earliest, options)
    names = levels_of(labels.loc[~shared])
    series = np.where(shared, SHARED, pd.Index(names).get_indexer(labels))

    if options.series and np.all(pd.Series(times).groupby(series).nunique() < 2):
        raise InputError(
            f"No series of column {options.series!r} has two times. Give as --series the column "
            "whose samples are followed through time, such as a culture or a subject."
        )

    untreated = _untreated(condition, earliest)
    start = shared if shared.any() else earliest & (condition == untreated).to_numpy()
    late = ~np.isin(series, series[earliest])
    branches_off = late.any() and not condition.loc[late].isin(condition.loc[earliest]).any()
    is_shared = shared.any() or branches_off or options.shared_start or options.as_published
    treatment = _treatment(samples.loc[~shared], name, numeric, untreated).reindex(samples.index)
    notes = [f"Times are in {unit}."] if unit else []
    if name is not None and treatment.shape[1]:
        notes.append(f"Inputs from the treatment: {some(treatment.columns, 6)}.")
    return TimeDesign(series, names, times, treatment, start, bool(is_shared), notes)


def _labels(samples: pd.DataFrame, name: str | None) -> pd.Series:
    if name is None:
        return pd.Series("", samples.index, dtype=TEXT)
    return classes_of(samples, name, complete=False)


def _series_labels(
    samples: pd.DataFrame, times: Block, condition: pd.Series, options: NetworkOptions
) -> pd.Series:
    """Samples under different treatments at one time cannot be one course."""
    labels = _labels(samples, options.series)
    if np.any(condition.groupby([labels, times]).nunique() > 1):
        labels = (labels + " " + condition).str.strip()
    if options.series is None and not options.replicates:
        _check_replicates(samples, labels, times)
    return labels


def _check_replicates(samples: pd.DataFrame, labels: pd.Series, times: Block) -> None:
    """Refuse to average samples that another column lays out as separate time courses."""
    repeated = pd.DataFrame({"series": labels, "time": times}).duplicated().to_numpy()
    for name in samples.columns if repeated.any() else ():
        split = pd.DataFrame({"series": labels, "by": samples[name], "time": times}).dropna()
        lengths = split.groupby(["series", "by"])["time"].nunique()
        splits = split.groupby(["series", "time"])["by"].nunique() > 1
        if len(split) and np.mean(splits) > 0.5 and np.mean(lengths > 1) > 0.5:
            raise InputError(
                f"Samples such as {some(samples.index[repeated], 1)} share a time in one series, "
                f"and column {name!r} tells them apart. If it names separate time courses, give "
                "it as --series. To average the samples, add --replicates."
            )


def _shared_samples(
    labels: pd.Series, earliest: NDArray[np.bool_], options: NetworkOptions
) -> NDArray[np.bool_]:
    """Those with no series, or with one that holds all of the earliest time and nothing else."""
    unlabelled = labels.isna().to_numpy()
    if (stray := unlabelled & ~earliest).any():
        raise InputError(
            f"Sample {some(labels.loc[stray].index)} has no "
            f"{options.series or options.treatment!r}. Only a start that all series share, at the "
            "earliest time, may leave it empty."
        )
    apart = not earliest.all() and not labels.loc[earliest].isin(labels.loc[~earliest]).any()
    return earliest if apart and labels.loc[earliest].nunique() <= 1 else unlabelled


def _untreated(condition: pd.Series, earliest: NDArray[np.bool_]) -> str | None:
    """The commonest condition at the earliest time; of several, the first in order."""
    at_start = condition.loc[earliest]
    return max(levels_of(at_start), key=lambda level: (at_start == level).sum(), default=None)


def _treatment(
    samples: pd.DataFrame, name: str | None, numeric: bool | None, untreated: str | None
) -> pd.DataFrame:
    """The column's amounts, or an indicator of each of its levels but the untreated one."""
    if name is None:
        return pd.DataFrame(index=samples.index)
    column = column_of(samples, name)
    if numeric is None:
        numeric = is_quantity(column)
    if numeric:
        return pd.DataFrame({name: numbers_of(samples, name)}, index=samples.index)
    levels = sorted(levels_of(column), key=lambda level: level != untreated)[1:]
    indicators = {f"{name}={level}": column == level for level in levels}
    return pd.DataFrame(indicators, index=samples.index, dtype=float)
