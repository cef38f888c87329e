"""Rows stacked in one axes, and time courses side by side: far quicker than a panel for each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray

from gxjax.report.drawing import letters_across
from gxjax.report.style import GREY, PALE, label, labels

_GAP, _MOST_NAMED, _MOST_TICKS = 0.05, 16, 30


def stack(ax: Axes, names: Sequence[str]) -> None:
    """Divide the axes into named rows. Row i is centred on −i, and reaches a half either side."""
    ax.set_yticks(-np.arange(len(names)), names)
    ax.set_ylim(0.5 - len(names), 0.5)
    ax.tick_params("y", length=0)
    ax.spines["left"].set_visible(False)
    edges, across = 0.5 - np.arange(1, len(names)), ax.get_yaxis_transform()
    ax.hlines(edges, 0, 1, PALE, linewidth=0.4, transform=across, zorder=0)


def remark(ax: Axes, row: float, text: str) -> None:
    """Write a remark to the right of a row."""
    where = ax.get_yaxis_transform()
    ax.text(1.015, -row, text, transform=where, va="center", fontsize="small", color=GREY)


def side_by_side(ax: Axes, courses: pd.Series, times: pd.Series) -> NDArray[np.float64]:
    """Lay time courses side by side, named above. Gives each point's x, from 0 to 1."""
    codes, names = pd.factorize(courses.fillna(""))
    first, last = times.groupby(codes).agg(["min", "max"]).to_numpy(float).T
    lengths = last - first
    gap = (lengths.sum() or 1) * min(_GAP, 0.2 / len(names))
    whole = lengths.sum() + gap * len(names)
    starts = (np.cumsum(lengths + gap) - lengths - gap / 2) / whole
    above = ax.get_xaxis_transform()
    if 1 < len(names) <= _MOST_NAMED:
        for name, start, share in zip(names, starts, lengths / whole, strict=True):
            shown = label(name, max(int(letters_across(ax) * (share + gap / whole)), 4))
            ax.text(
                start + share / 2,
                1.01,
                shown,
                transform=above,
                ha="center",
                va="bottom",
                fontsize="small",
            )
    ax.set_xlim(0, 1)
    return starts[codes] + (times.to_numpy(float) - first[codes]) / whole


def mark_times(ax: Axes, x: ArrayLike, courses: pd.Series, times: Sequence[Any]) -> None:
    """Label each course's first time, and as many others as there is room for."""
    x, names = np.asarray(x), labels(times, 16)
    width = max(map(len, names))
    upright = width > 5
    apart = max((1.8 if upright else width + 1.5) / letters_across(ax), 1 / _MOST_TICKS)
    apart *= 1 - 1e-6  # points that are just this far apart all count alike
    firsts, kept = np.flatnonzero(~courses.duplicated()), []
    for first, end in zip(firsts, [*x[firsts[1:]], np.inf], strict=True):
        at = first if not kept or x[first] - x[kept[-1]] >= apart else len(x)
        while at < len(x) and (at == first or x[at] + apart <= end):
            kept.append(at)
            at = np.searchsorted(x, x[at] + apart)
    ax.set_xticks(x[kept], [names[i] for i in kept], fontsize="small", rotation=90 * upright)


def broken(values: ArrayLike, courses: pd.Series) -> NDArray[np.float64]:
    """The values with a gap between courses, at which a line stops."""
    return np.insert(
        np.asarray(values, float), np.flatnonzero(np.diff(pd.factorize(courses)[0])) + 1, np.nan
    )
