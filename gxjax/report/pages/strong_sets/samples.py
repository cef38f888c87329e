"""The samples of `strong-sets`, with their spread and the classifier's boundary."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from gxjax.report import stacks
from gxjax.report.drawing import legend, panels, points
from gxjax.report.page import NothingToPlot
from gxjax.report.style import GREY, INK, colour, label, labels, marker
from gxjax.results.result import Result

_PAIRS_IN_ROW, _GAP, _MOST_NAMED = 4, 0.5, 3
_BOUNDARY, _CURVE_POINTS, _MOST_ELLIPSES = 0.5, 200, 300


def separation(result: Result, ax: Axes) -> None:
    table = result.details["scores"]
    reach = max(abs(table["score"] - _BOUNDARY)) + 2 * max(table["spread"]) or 0.5
    grid = _BOUNDARY + 1.03 * reach * np.linspace(-1, 1, _CURVE_POINTS)
    names = table["target"].unique().tolist()
    for row, name in enumerate(names):
        own = table.loc[table["target"] == name]
        _both_sides(ax, own, grid, row)
        genes = labels(_genes(_best(result, name, own["size"].iloc[0])))
        if len(genes) > _MOST_NAMED + 1:
            genes[_MOST_NAMED:] = [f"and {len(genes) - _MOST_NAMED} more"]
        stacks.remark(ax, row, "\n".join(genes))
    ax.axvline(_BOUNDARY, color=INK, linewidth=0.9)
    stacks.stack(ax, [f"{label(name)}\nagainst {_rest(result, name)}" for name in names])
    ax.set(xlabel="score (the class above each line, the others below)", xlim=grid[[0, -1]])


def _both_sides(ax: Axes, own: pd.DataFrame, grid: NDArray[np.float64], row: int) -> None:
    """The class above the row's middle and the rest below, with their densities once spread."""
    sides = [own.loc[own["inside"] == inside, "score"].to_numpy() for inside in (True, False)]
    spread = own["spread"].iloc[0]
    width = max(spread, grid[1] - grid[0])
    curves = np.array([np.exp(-0.5 * ((grid[:, None] - s) / width) ** 2).mean(1) for s in sides])
    curves *= 0.44 / curves.max() * (spread > 0)
    for i, (sign, shade) in enumerate([(1, colour(row)), (-1, GREY)]):
        ax.fill_between(grid, -row, sign * curves[i] - row, color=shade, alpha=0.3, linewidth=0)
        heights = np.full(len(sides[i]), 0.07 * sign - row)
        points(ax, sides[i], heights, shade, marker=marker(i), markersize=3.5)


def pairs_size(count: int) -> tuple[float, float]:
    """In inches, so that the panels are about square."""
    if count == 1:
        return 3.7, 3.2
    rows, columns = -(-count // _PAIRS_IN_ROW), min(count, _PAIRS_IN_ROW)
    return 7.2, 7.6 * (rows + _GAP * (rows - 1)) / (columns + _GAP * (columns - 1))


def best_pairs(result: Result, ax: Axes) -> None:
    if "pairs" not in result.details:
        raise NothingToPlot("No pairs of genes were searched.")
    groups = list(result.details["pairs"].groupby("target", sort=False))
    axes = [ax] if len(groups) == 1 else panels(ax, len(groups), _PAIRS_IN_ROW, _GAP)
    for i, (panel, (name, own)) in enumerate(zip(axes, groups, strict=True)):
        marks = _pair(panel, own, _best(result, name, 2), colour(i))
        if len(groups) == 1:
            legend(panel, zip((name, _rest(result, name)), marks, strict=True))
        else:
            legend(panel, [(label(name, 16), marks[0])], above=True)


def _pair(ax: Axes, own: pd.DataFrame, best: dict[Any, Any], shade: str) -> list[Any]:
    spreads, marks = own[["x_spread", "y_spread"]].to_numpy()[0], []
    for inside, tint, shape in ((True, shade, "o"), (False, GREY, "s")):
        xy = own.loc[own["inside"] == inside, ["x", "y"]].to_numpy()
        marks.append(points(ax, xy[:, 0], xy[:, 1], tint, marker=shape, markersize=3.5, alpha=1))
        some = xy[:: len(xy) // _MOST_ELLIPSES + 1]
        place: Any = {"units": "xy", "offsets": some, "offset_transform": ax.transData}
        opacity = min(0.12, 2.5 / len(some))
        rings = EllipseCollection(
            2 * spreads[0], 2 * spreads[1], 0, **place, facecolor=tint, alpha=opacity, zorder=1
        )
        ax.add_collection(rings, autolim=False)
    xy = own[["x", "y"]].to_numpy()
    margin = 1.1 * spreads + 0.04 * np.ptp(xy, axis=0)
    low, high = xy.min(0) - margin, xy.max(0) + margin
    weights, middle = np.array([best["weight_1"], best["weight_2"]]), (low + high) / 2
    if length := np.linalg.norm(weights):
        distance = (_BOUNDARY - best["intercept"] - weights @ middle) / length
        nearest = middle + distance * weights / length
        along = weights[::-1] * [1, -1] / length * np.linalg.norm(high - low)
        ax.plot(*np.column_stack([nearest - along, nearest + along]), color=INK, linewidth=0.9)
    x_name, y_name = labels(_genes(best), 20)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), xlabel=x_name, ylabel=y_name)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    return marks


def _best(result: Result, target: Any, size: int) -> dict[Any, Any]:
    table = result.classifiers
    own = table.loc[(table["target"] == target) & (table["size"] == size)]
    return own.head(1).to_dict("records")[0]


def _genes(best: dict[Any, Any]) -> list[str]:
    return [best[f"gene_{i + 1}"] for i in range(best["size"])]


def _rest(result: Result, target: Any) -> str:
    rest = result.model["targets"].set_index("target").loc[target, "rest"]
    return "the rest" if rest == f"not {target}" else label(rest, 16)
