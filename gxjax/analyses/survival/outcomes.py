"""Reading times and events from the sample sheet."""

import re

import numpy as np
import pandas as pd

from gxjax.data.cells import numbers_in
from gxjax.data.columns import column_of, is_numeric, without_unknowns
from gxjax.data.labels import folded
from gxjax.errors import InputError, some
from gxjax.options.survival import SurvivalOptions

_HAPPENED, _CENSORED = {"1", "true"}, {"0", "false"}
_UNKNOWN_CODE = r"-\d+|9+"
_MOST_OUTCOMES = 10
_MOST_NEGATIVE = 0.05
# A difference between the two outcomes, in the share that lacks a time, that would bias the curves.
_UNEVEN_GAPS, _UNEVEN_Z = 0.25, 3.3


def read_outcomes(
    samples: pd.DataFrame, options: SurvivalOptions
) -> tuple[pd.DataFrame, list[str]]:
    """`time` and `event` for the samples that have both, and notes on how they were read."""
    if options.event in (options.time, options.follow_up):
        raise InputError(f"--time and --event are both {options.event!r}. Name two columns.")
    column_of(samples, options.time, complete=False)
    event, note = _events(column_of(samples, options.event, complete=False).dropna(), options)
    samples = samples.loc[event.index]
    time = _times(samples, options.time)
    if options.follow_up is not None:
        time = time.where(event, _times(samples, options.follow_up).fillna(time))
    if time.isna().all():
        raise InputError(f"No sample has both {options.time!r} and {options.event!r}.")
    _check_gaps(time.isna(), event, samples, options)
    if len(negative := time.loc[time < 0].index) > _MOST_NEGATIVE * time.count():
        raise InputError(
            f"Column {options.time!r} is negative for {some(negative)}. "
            "Correct those times, or leave them empty."
        )
    notes = [f"Negative times were taken as missing: {some(negative)}."] if len(negative) else []
    return pd.DataFrame({"time": time, "event": event}).loc[time >= 0], [note, *notes]


def _times(samples: pd.DataFrame, name: str) -> pd.Series:
    cells = without_unknowns(column_of(samples, name, complete=False)).dropna()
    return pd.Series(numbers_in(cells), cells.index).reindex(samples.index)


def _check_gaps(
    lacking: pd.Series, event: pd.Series, samples: pd.DataFrame, options: SurvivalOptions
) -> None:
    """Refuse times that are missing because of the outcome, as the days to death of the living."""
    gaps = pd.DataFrame({"n": lacking}).groupby(event)["n"].agg(["mean", "sum", "size"])
    if len(gaps) < 2:
        return
    difference, share = np.ptp(gaps["mean"]), lacking.mean()
    error = np.sqrt(share * (1 - share) * (1 / gaps["size"]).sum())
    happened = bool(gaps.loc[:, "mean"].idxmax())
    _, n_lacking, n_samples = gaps.loc[happened]
    if difference < _UNEVEN_GAPS or not (
        n_lacking == n_samples > 1 or difference > _UNEVEN_Z * error
    ):
        return
    others = [
        name
        for name, cells in samples.loc[lacking & (event == happened)].items()
        if re.search("(?i)time|days|months|years|follow", str(name)) and is_numeric(cells)
    ]
    side, other = ("samples with an event", "censored ones")
    if not happened:
        side, other = ("censored samples", "those with an event")
    raise InputError(
        f"{n_lacking:,.0f} of the {n_samples:,.0f} {side} lack a time in {options.time!r}, so the "
        f"comparison would be of {other}. Give the times of the events as --time, and those of the "
        "last follow-up as --follow-up." + f" They have {some(others, 8)}." * bool(others)
    )


def _events(labels: pd.Series, options: SurvivalOptions) -> tuple[pd.Series, str]:
    """Whether the event happened, for the samples whose status is known, and a note."""
    values = sorted(labels.unique())
    if len(values) > _MOST_OUTCOMES:
        raise InputError(
            f"--event {options.event!r} has {len(values):,} different values ({some(values, 3)}). "
            "Name the column that says whether the event happened; times go in --time."
        )
    for value in options.event_value:
        if not any(_spellings(value) & _spellings(label) for label in values):
            raise InputError(
                f"--event-value: column {options.event!r} has no {value!r}; "
                f"it has {some(values, 10)}."
            )
    wanted = set().union(*map(_spellings, options.event_value)) or _HAPPENED
    happened = [label for label in values if _spellings(label) & wanted]
    rest = without_unknowns(labels.loc[~labels.isin(happened)]).dropna().unique()
    censored = sorted(rest)
    if options.event_value:
        # Beside another code for no event, 9 or −1 is a code for no answer.
        censored = [label for label in censored if not _is_unknown_code(label)] or censored
    elif not all(_spellings(label) & _CENSORED for label in censored):
        raise InputError(
            f"--event {options.event!r} holds {some(values, 10)}, not 1/0 or true/false. "
            "Say which value means that the event happened, with --event-value."
        )
    note = f"Events are {options.event} = {some(happened, 10)}; censored are "
    note += some(censored, 10) or "none"
    if unknown := [label for label in values if label not in (*happened, *censored)]:
        note += f"; unknown, and so left out, are {some(unknown, 10)}"
    return labels.loc[~labels.isin(unknown)].isin(happened), note + "."


def _is_unknown_code(label: str) -> bool:
    return any(re.fullmatch(_UNKNOWN_CODE, spelling) for spelling in _spellings(label))


def _spellings(label: str) -> set[str]:
    """A column with gaps is often saved as 1.0 and 0.0, and cBioPortal writes `1:DECEASED`."""
    plain = folded(label).removesuffix(".0").removesuffix(",0")
    coded = re.fullmatch(r"(\d+): ?(\D.*)", plain)
    return {plain, *(coded.groups() if coded else ())}
