"""Reading times and events from the sample sheet."""

import numpy as np
import pandas as pd

from gxjax.data.columns import classes_of, column_of, numbers_of
from gxjax.errors import InputError, some
from gxjax.options.survival import SurvivalOptions

_HAPPENED, _CENSORED = {"1", "true"}, {"0", "false"}
_MOST_OUTCOMES = 10


def read_outcomes(samples: pd.DataFrame, options: SurvivalOptions) -> tuple[pd.DataFrame, str]:
    """`time` and `event` for the samples that have both, and a note on how events were read."""
    if options.time == options.event:
        raise InputError(f"--time and --event are both {options.time!r}. Name two columns.")
    column_of(samples, options.time, complete=False)
    classes_of(samples, options.event, complete=False)
    known = samples.loc[:, [options.time, options.event]].dropna()
    if known.empty:
        raise InputError(f"No sample has both {options.time!r} and {options.event!r}.")
    labels = known.loc[:, options.event]
    event = _events(labels, options)
    time = numbers_of(known, options.time)
    if (time < 0).any():
        raise InputError(
            f"Column {options.time!r} is negative for {some(known.index[time < 0])}. "
            "Correct those times, or leave them empty."
        )
    happened, censored = (some(sorted(set(labels[side])), 10) for side in (event, ~event))
    note = f"Events are {options.event} = {happened}; censored are {censored or 'none'}."
    return pd.DataFrame({"time": time, "event": event}, known.index), note


def _events(labels: pd.Series, options: SurvivalOptions) -> np.ndarray:
    spelled, values = labels.map(_plain), sorted(set(labels))
    if len(values) > _MOST_OUTCOMES:
        raise InputError(
            f"--event {options.event!r} has {len(values):,} different values ({some(values, 3)}). "
            "Name the column that says whether the event happened; times go in --time."
        )
    if options.event_value:
        if absent := [value for value in options.event_value if _plain(value) not in set(spelled)]:
            raise InputError(
                f"--event-value: column {options.event!r} has no {some(absent)}; "
                f"it has {some(values, 10)}."
            )
        return spelled.isin(map(_plain, options.event_value)).to_numpy()
    if not set(spelled) <= _HAPPENED | _CENSORED:
        raise InputError(
            f"--event {options.event!r} holds {some(values, 10)}, not 1/0 or true/false. "
            "Say which value means that the event happened, with --event-value."
        )
    return spelled.isin(_HAPPENED).to_numpy()


def _plain(label: str) -> str:
    """A column with gaps is often saved as 1.0 and 0.0."""
    return label.strip().casefold().removesuffix(".0").removesuffix(",0")
