"""The plots of `network` along its path, and of its fit."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from gxjax.report import stacks
from gxjax.report.drawing import legend, points
from gxjax.report.page import NothingToPlot
from gxjax.report.style import BLUE, GREY, INK, PALE, VERMILION, colour, label, labels
from gxjax.results.result import Result

_AXES = {"penalty": "penalty λ", "inputs": "inputs of each target", "threshold": "least score"}
_FILLED = 0.74  # of a row, by the measured values


def has_paths(result: Result) -> bool:
    return result.path.columns[0] != "threshold"


def choice(result: Result, ax: Axes) -> None:
    table = result.path.loc[np.isfinite(result.path.iloc[:, 0])]
    if not table["edges"].any():
        raise NothingToPlot("No network on the path has an edge.")
    chosen, entries = _path_axis(ax, result), []
    lines: list[tuple[str, str, Any]] = [
        ("found", "edges", {"color": BLUE, "marker": "o", "markersize": 3}),
        ("by chance", "chance_edges", {"color": VERMILION, "linestyle": "--"}),
    ]
    for name, column, style in lines:
        if column in table.columns:
            entries += [(name, *ax.plot(table.iloc[:, 0], table[column], **style))]
    ax.set_yscale("symlog", linthresh=1, linscale=0.4)
    ax.yaxis.set(major_formatter="{x:,.0f}", minor_locator=NullLocator())
    counts = table.filter(like="edges").to_numpy(float)
    ax.set(ylabel="edges", ylim=(-0.1, 1.5 * counts[np.isfinite(counts)].max()))
    legend(ax, [*entries, ("chosen", chosen)])


def paths(result: Result, ax: Axes) -> None:
    if not has_paths(result):
        raise NothingToPlot("This method's weights are the same in every network that has them.")
    table, n_settings = result.details["paths"], len(result.path)
    if table.empty:
        raise NothingToPlot("No network on the path has an edge.")
    edges = table.iloc[::n_settings]
    lines = table[["setting", "weight"]].to_numpy().reshape(len(edges), n_settings, 2)
    leads = ~edges["target"].duplicated().to_numpy()
    _path_axis(ax, result)
    ax.add_collection(LineCollection(list(lines[~leads]), color=PALE, linewidth=0.8))
    entries = [
        (f"{label(regulator, 18)} → {label(target, 18)}", ax.plot(*line.T, color=colour(i))[0])
        for i, (line, (regulator, target)) in enumerate(
            zip(lines[leads], edges.loc[leads, ["regulator", "target"]].to_numpy(), strict=True)
        )
    ]
    ax.set_ylabel("weight")
    legend(ax, entries, above=True)


def _path_axis(ax: Axes, result: Result) -> Line2D:
    """Sparse networks are on the left. Gives the line at the chosen one."""
    table = result.path
    name, settings = str(table.columns[0]), table.iloc[:, 0]
    ax.set_xlabel(f"{_AXES[name]} (sparse to dense)")
    if name == "inputs":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        ax.invert_xaxis()
    if name == "penalty":
        ax.set_xscale("log")
        few = settings.max() < 100 * settings.min()
        ticks = LogLocator(subs=(1, 2, 5) if few else (1,))
        ax.xaxis.set(major_locator=ticks, major_formatter="{x:g}", minor_locator=NullLocator())
    finite = settings.loc[np.isfinite(settings)]
    chosen = min(settings.loc[table["chosen"]].iloc[0], finite.max())
    return ax.axvline(chosen, color=INK, linewidth=0.8, linestyle=":")


def precision(result: Result, ax: Axes) -> None:
    if "precision" not in result.path.columns:
        raise NothingToPlot("It needs a reference: --known-edges or --publications.")
    table = result.path.loc[result.path["pairs"] > 0]
    if table.empty:
        raise NothingToPlot("No network on the path has an edge.")
    x, chance = table["sensitivity"], table["random_precision"].iloc[0]
    (path,) = ax.plot(x, table["precision"], color=BLUE, marker="o", markersize=3)
    # The band is for as many pairs as each network has.
    band = table.sort_values(["sensitivity", "pairs"])
    low, high = (chance + side * band["random_sd"] for side in (-2, 2))
    ax.fill_between(
        band["sensitivity"], low.clip(0), high.clip(upper=1), color=PALE, alpha=0.5, linewidth=0
    )
    entries: list[tuple[str, Any]] = [("networks", path)]
    if len(chosen := table.loc[table["chosen"]]):
        ring = {"marker": "D", "markersize": 7, "alpha": 1}
        entries += [
            ("chosen", points(ax, chosen["sensitivity"], chosen["precision"], VERMILION, **ring))
        ]
    entries += [("random", ax.axhline(chance, color=GREY, linewidth=0.8, linestyle="--"))]
    ax.set(
        xlabel="sensitivity",
        ylabel="precision",
        xlim=(-0.02 * x.max(), None) if x.max() else (-0.02, 1),
        ylim=(0, None),
    )
    for axis in (ax.xaxis, ax.yaxis):
        axis.set(
            major_locator=MaxNLocator(6, steps=[1, 2, 5, 10]),
            major_formatter=lambda share, _: f"{100 * share:g}%",
        )
    legend(ax, entries)


def courses(result: Result, ax: Axes) -> None:
    if "terms" not in result.tables:
        raise NothingToPlot("Only the lasso, backward and forward fit a model that can be run.")
    table = result.details["courses"]
    series = table.loc[:, "series"]
    series = series.mask(series.str.isdecimal(), "series " + series)
    table = table.assign(x=stacks.side_by_side(ax, series, table.loc[:, "time"]))
    ticks = table.loc[table["kind"] == "measured"].drop_duplicates("x").sort_values("x")
    stacks.mark_times(ax, ticks["x"], ticks["series"], [f"{time:.4g}" for time in ticks["time"]])
    names, marks = table["gene"].unique().tolist(), {}
    for row, name in enumerate(names):
        own = table.loc[table["gene"] == name]
        low, high = own.loc[own["kind"] == "measured", "value"].agg(["min", "max"])
        heights = _FILLED * ((own["value"] - low) / (high - low or 1) - 0.5)
        # A simulation may run away, and must not stray into the next row.
        own = own.assign(y=heights.where(heights.abs() < 0.5) - row)
        marks = {
            kind: _course(ax, part, str(kind)) for kind, part in own.groupby("kind", sort=False)
        }
        digits = max(1 - math.floor(math.log10(high - low or 1)), 0)
        for side, value in ((-1, high), (1, low)):
            stacks.remark(ax, row + side * _FILLED / 2, f"{value:z.{digits}f}")
    stacks.stack(ax, labels(names))
    ax.set_xlabel(label(result.run["options"]["time"]))
    legend(ax, marks.items(), above=True, clear=0.2 * (series.nunique() > 1))


def _course(ax: Axes, part: pd.DataFrame, kind: str) -> Line2D:
    if kind == "measured":
        return points(
            ax, part["x"], part["y"], INK, markersize=2.5 if len(part) > 40 else 4, zorder=3
        )
    style: Any = {"color": BLUE} if kind == "fitted" else {"color": VERMILION, "linestyle": "--"}
    x, y = (stacks.broken(part[axis], part.loc[:, "series"]) for axis in "xy")
    return ax.plot(x, y, linewidth=1.1, **style)[0]
