"""The plots of `survival`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter
from matplotlib.transforms import offset_copy
from numpy.typing import ArrayLike, NDArray

from gxjax.report import style
from gxjax.report.drawing import expression_map, legend, panels, points
from gxjax.report.page import NothingToPlot
from gxjax.report.style import label, labels
from gxjax.results.result import Result

_MOST_STRATA = 6
_COLOURS = {"low": style.BLUE, "high": style.VERMILION}
_LINES = {"low": "--", "high": "-"}


def p_of(result: Result, test: str) -> float:
    return result.tests.set_index("test").loc[test, "p"]


def at_risk(curve: pd.DataFrame, times: ArrayLike) -> NDArray[np.int64]:
    """Those who have had neither an event nor their last visit before each time."""
    return np.append(curve["at_risk"], 0)[np.searchsorted(curve["time"], times)]


def kaplan_meier(result: Result, ax: Axes) -> None:
    lines = _curves(ax, result.curves)
    legend(ax, [(f"{group} score", line) for group, line in lines.items()])
    end = max(result.curves["time"]) or 1
    times = [time for time in MaxNLocator(7).tick_values(0, end) if time <= end]
    ax.set(xticks=times, xlim=(0, 1.02 * end), ylabel="share without the event")
    ax.set_xlabel(label(result.run["options"]["time"], 60))
    ax.text(0.02, 0.04, f"log-rank {_p_text(p_of(result, 'log_rank'))}", transform=ax.transAxes)

    rows = {g: at_risk(curve, times) for g, curve in result.curves.groupby("group")}
    for row, (name, counts) in enumerate([("at risk", []), *rows.items()]):
        below = {"fig": ax.get_figure(root=True), "y": -38 - 12 * row, "units": "points"}
        look: dict[str, Any] = {"size": "small", "color": _COLOURS.get(str(name), style.GREY)}
        ax.text(
            -0.04, 0, str(name), transform=offset_copy(ax.transAxes, **below), ha="right", **look
        )
        under_ticks = offset_copy(ax.get_xaxis_transform(), **below)
        for time, count in zip(times, counts, strict=False):
            ax.text(time, 0, f"{count:,}", transform=under_ticks, ha="center", **look)


def _curves(ax: Axes, curves: pd.DataFrame) -> dict[str, Line2D]:
    lines = {}
    for group, curve in curves.groupby("group"):
        time, survival, colour = curve["time"], curve["survival"], _COLOURS[str(group)]
        band = {"step": "post", "alpha": 0.13, "linewidth": 0, "rasterized": len(curve) > 2000}
        # A curve that ends at 0 has no interval there, which must not cost the step before its own.
        ax.fill_between(time, curve["lower"].ffill(), curve["upper"].ffill(), color=colour, **band)
        # The first row already counts the events at time 0.
        steps = np.append(0, time), np.append(1, survival)
        (lines[group],) = ax.step(*steps, _LINES[str(group)], where="post", color=colour)
        left = curve["censored"] > 0
        points(
            ax, time[left], survival[left], colour, marker="|", markeredgewidth=0.6, markersize=5
        )
    ax.set_ylim(0, 1.03)
    return lines


def _p_text(p: float) -> str:
    if np.isnan(p):
        return "p undefined"
    return f"p = {p:.2g}" if p > 1e-300 else "p < 1e-300"


def strata(result: Result, ax: Axes) -> None:
    options, end = result.run["options"], 1.02 * result.curves["time"].max() or 1
    layers = list(result.details["strata"].groupby("stratum", sort=False))[:_MOST_STRATA]
    names, lines = labels(level for level, _ in layers), {}
    columns = 2 if len(layers) == 4 else 3
    axes = panels(ax, len(layers), columns)
    for panel, name, (level, curves) in zip(axes, names, layers, strict=True):
        lines |= _curves(panel, curves)
        p = p_of(result, f"log_rank ({options['strata']}={level})")
        about = f"{label(options['strata'], 14)} = {name}\n{_p_text(p)}"
        panel.set_title(about, size="small", loc="left")
        panel.set(xlim=(0, end), yticks=[0, 0.5, 1])
    for panel in axes[-columns:]:
        panel.set_xlabel(label(options["time"]))
    axes[0].set_ylabel("share without the event")
    entries = [(f"{group} score", line) for group, line in lines.items()]
    legend(ax, entries, above=True, clear=0.35)


def hazards(result: Result, ax: Axes) -> None:
    terms = result.hazards
    ratio, lower, upper = terms[["hazard_ratio", "lower", "upper"]].to_numpy().T
    if np.isnan(ratio).all():
        raise NothingToPlot("Cox's model has no finite estimate.")
    rows, least, most = np.arange(len(terms)), np.nanmin([*lower, 1]), np.nanmax([*upper, 1])
    least, most = max(least, 1e-4) / 1.3, min(most, 1e4) * 1.3
    ax.set(xscale="log", xlim=(least, most), ylim=(len(terms) - 0.4, -0.6), xlabel="hazard ratio")
    ticks = LogLocator(subs=(1, 2, 5) if most / least < 300 else (1,))
    ax.xaxis.set(major_locator=ticks, minor_locator=NullLocator())
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    ax.axvline(1, color=style.GREY, linewidth=0.7)
    ax.hlines(rows, lower, upper, color=style.INK, linewidth=1)
    points(ax, ratio, rows, style.INK, marker="s", markersize=5)
    ax.set_yticks(rows, ["high score", *labels(terms["term"].iloc[1:])])
    for row, (value, low, high) in enumerate(zip(ratio, lower, upper, strict=True)):
        text = "no estimate" if np.isnan(value) else f"{value:.3g} ({low:.3g}–{high:.3g})"
        ax.text(1.02, row, text, transform=ax.get_yaxis_transform(), va="center", size="small")


def signature(result: Result, ax: Axes) -> None:
    expression_map(result, ax, "change from median", _COLOURS, "score")
