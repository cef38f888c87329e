"""The errors of `strong-sets`: against shuffles, against σ and against improvement."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.markers import CARETRIGHTBASE

from gxjax.report import stacks
from gxjax.report.drawing import highlighted, legend, points
from gxjax.report.page import NothingToPlot
from gxjax.report.style import GREY, INK, colour, labels, marker
from gxjax.report.wording import counted
from gxjax.results.result import Result

_MOST_CLASSES = 8
_LINES = ("-", "--", ":")
_GOLDEN = (5**0.5 - 1) / 2


def shown_targets(result: Result) -> list[str]:
    return result.validation["target"].unique()[:_MOST_CLASSES].tolist()


def shuffles(result: Result, ax: Axes) -> None:
    if "shuffles" not in result.details:
        raise NothingToPlot("The labels were not shuffled. See --permutations and --guard-work.")
    targets, table, names = shown_targets(result), result.details["shuffles"], []
    short = dict(zip(targets, labels(targets), strict=True))
    best = result.validation.loc[result.validation["target"].isin(targets)]
    for row, real in enumerate(best.to_dict("records")):
        own = table.loc[(table["target"] == real["target"]) & (table["size"] == real["size"])]
        known = own.loc[np.isfinite(own["error"]), "error"]
        jitter = 0.6 * (np.arange(len(known)) * _GOLDEN % 1 - 0.5)
        points(ax, known, jitter - row, GREY, markersize=2.5, alpha=0.6)
        if (beyond := len(own) - len(known)) and np.isfinite(cap := own["cap"].iloc[0]):
            ax.plot(cap, -row, marker=CARETRIGHTBASE, color=INK, markersize=5)
            beside: Any = {"xytext": (8, 0), "textcoords": "offset points", "va": "center"}
            ax.annotate(f"{beyond:,} worse", (cap, -row), fontsize="x-small", **beside)
        shade = colour(targets.index(real["target"]))
        points(ax, [real["error"]], [-row], shade, marker="D", markersize=6, alpha=1)
        stacks.remark(ax, row, "not tested" if own.empty else f"p_search {real['p_search']:.2g}")
        names.append(f"{short[real['target']]}, {counted(real['size'], 'gene')}")
    stacks.stack(ax, names)
    ax.set_xlabel("spread error of the best set (◆ on the real labels)")
    right = 1.1 * ax.get_xlim()[1]
    ax.set_xlim(-0.015 * right, right)


def spreads(result: Result, ax: Axes) -> None:
    table, entries, sizes = result.spreads, {}, {}
    several, largest = len(shown_targets(result)) > 1, max(table["size"])
    for name, size, own, shade in _groups(result, table):
        best, style = own.drop_duplicates("sigma"), _LINES[largest - size if several else 0]
        ax.plot(best["sigma"], best["error"], color=shade, linestyle=style)
        entries[name] = Line2D([], [], color=shade)
        if several:
            sizes[counted(size, "gene")] = Line2D([], [], color=GREY, linestyle=style)
    ax.axvline(result.run["options"]["sigma"], color=INK, linewidth=0.8, linestyle=":")
    ax.set(xlabel="σ, in within-class SDs", ylabel="spread error")
    legend(ax, [*entries.items(), *sizes.items()], above=True)


def improvement(result: Result, ax: Axes) -> None:
    table = result.sets.loc[result.sets["improvement"].notna()]
    if table.empty:
        raise NothingToPlot("These sets have no subsets to improve on.")
    several, entries, sizes = len(shown_targets(result)) > 1, {}, {}
    for name, size, own, shade in _groups(result, table):
        shape = marker(size - 2)
        highlighted(ax, own[["error", "improvement"]], own["strong"], shade, shape)
        entries[name] = Line2D([], [], color=shade, marker="o" if several else shape, ls="")
        if several:
            sizes[counted(size, "gene")] = Line2D([], [], color=GREY, marker=shape, ls="")
    ax.set(xlabel="spread error", ylabel="improvement on the best subset")
    legend(ax, [*entries.items(), *sizes.items()], above=True)


def _groups(result: Result, table: pd.DataFrame) -> Iterator[tuple[str, int, pd.DataFrame, str]]:
    """What a colour stands for, the size, the rows and the colour.

    With several classes, colours go by class, and only the largest sizes are drawn.
    """
    targets, largest = shown_targets(result), table["size"].max()
    groups: Any = table.loc[table["target"].isin(targets)].groupby(["target", "size"], sort=False)
    for (target, size), own in groups:
        if len(targets) == 1:
            yield counted(size, "gene"), size, own, colour(size - 1)
        elif size > largest - len(_LINES):
            yield target, size, own, colour(targets.index(target))
