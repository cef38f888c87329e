"""The plots of `classify`."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gxjax.options.classify import ClassifyOptions
from gxjax.report import stacks
from gxjax.report.drawing import highlighted, legend
from gxjax.report.page import NothingToPlot
from gxjax.report.style import BLUE, GREY, INK, PALE, VERMILION, colour, label, labels, marker
from gxjax.report.wording import counted, noted
from gxjax.results.result import Result

_MOST_CLASSES, _MOST_STEPS = 8, 1000
_SHARES = (-0.02, 1.02)


def shown_classes(result: Result) -> list[str]:
    """Those with most finds first. A class's place here gives its colour in every plot."""
    classes = result.classes.assign(silent=result.classes["voters"] == 0)
    classes = classes.sort_values(["silent", "control", "assigned"], ascending=[True, True, False])
    return classes["class"].head(_MOST_CLASSES).tolist()


def setting(result: Result) -> dict[Any, Any]:
    """The N, k and P₀ that were used."""
    if "tuning" in result.tables:
        return result.tuning.loc[result.tuning["chosen"]].to_dict("records")[0]
    options = result.run["options"]
    given = ClassifyOptions(markers=Path(), vote=options["vote"], neighbours=options["neighbours"])
    kept = min(options["most_variable"], _n_ranked(result))
    return {"most_variable": kept, "neighbours": given.n_neighbours, "p0": options["p0"]}


def class_profiles(result: Result, ax: Axes) -> None:
    table = result.details["profiles"]
    groups: dict[Any, Any] = dict(list(table.groupby(["class", "group"], sort=False)))
    first, names = next(iter(groups.values())), table["class"].unique().tolist()
    courses, place = first["course"], pd.Series(range(len(first)))
    x = stacks.side_by_side(ax, courses, place)
    stacks.mark_times(ax, x, courses, first["time"].tolist())
    stacks.stack(ax, labels(names))
    reach = np.abs(table[["lower", "upper"]].to_numpy()).max()
    for row, name in enumerate(names):
        heights = {
            group: part[["lower", "median", "upper"]].to_numpy().T * (0.47 / reach) - row
            for (own, group), part in groups.items()
            if own == name
        }
        along, lower, median, upper = (stacks.broken(v, courses) for v in (x, *heights["markers"]))
        ax.fill_between(along, lower, upper, color=colour(row), alpha=0.25, linewidth=0)
        ax.plot(along, median, color=INK, linewidth=0.8, linestyle="--")
        n_found = 0
        if "assigned" in heights:
            lower, median, upper = heights["assigned"]
            ax.plot(along, stacks.broken(median, courses), color=colour(row))
            ax.vlines(x, lower, upper, colour(row), linewidth=0.8)
            n_found = groups[name, "assigned"]["genes"].iloc[0]
        control = "\n(a control)" * (name in result.run["options"]["controls"])
        n_voters = groups[name, "markers"]["genes"].iloc[0]
        stacks.remark(ax, row, f"{counted(n_voters, 'marker')}\n{n_found:,} found{control}")
    ax.set_xlabel(label(result.run["options"]["time"] or "sample"))


def components(result: Result, ax: Axes) -> None:
    table, names = result.projection, shown_classes(result)
    if "pc2" not in table.columns:
        raise NothingToPlot("The markers are too few, or too alike, to span two components.")
    groups = [(name, table["class"] == name, colour(i), marker(i)) for i, name in enumerate(names)]
    groups.append(("other classes", ~table["class"].isin(names), PALE, "o"))
    entries, is_marker = [], table["status"] == "marker"
    for name, own, shade, shape in groups:
        if any(own):
            xy = table.loc[own, ["pc1", "pc2"]]
            entries.append((name, highlighted(ax, xy, is_marker.loc[own], shade, shape)))
    x_name, y_name = (
        f"component {i + 1} ({share:.0%} of the markers' variance)"
        for i, share in enumerate(result.model["components"]["variance_share"].head(2))
    )
    ax.set(xlabel=x_name, ylabel=y_name)
    legend(ax, entries, above=True)


def marker_ranks(result: Result, ax: Axes) -> None:
    n_genes, concentration = _n_ranked(result), result.classes.set_index("class")["concentration"]
    markers, entries, names = _markers(result), [], shown_classes(result)
    for i, (name, short) in enumerate(zip(names, labels(names), strict=True)):
        ranks = markers.loc[(markers["class"] == name) & markers["change"].notna(), "rank"]
        if len(ranks):
            line = _climb(ax, ranks, len(ranks), n_genes, color=colour(i))
            entries.append((f"{short} ({concentration[name]:.1f})", line))
    ax.plot([0, n_genes], [0, 1], color=GREY, linewidth=0.8, linestyle="--", zorder=1)
    ax.axvline(setting(result)["most_variable"], color=INK, linewidth=0.8, linestyle=":")
    by = "χ²" if noted(result, "Profiles").startswith("ratios to") else "size of change"
    _shares_by_rank(ax, f"rank by {by}", "share of the class's markers so far")
    legend(ax, entries, above=True)


def sensitivity(result: Result, ax: Axes) -> None:
    markers, kept, entries = _markers(result), setting(result)["most_variable"], []
    for i, name in enumerate(shown_classes(result)):
        if name not in result.run["options"]["controls"]:
            own = markers.loc[markers["class"] == name]
            ranks = own.loc[own["status"] == "marker", "rank"]
            _climb(ax, ranks, len(own), kept, color=colour(i), linestyle=":", linewidth=1)
            recovered = own.loc[own["cv_class"] == name, "rank"]
            entries.append((name, _climb(ax, recovered, len(own), kept, color=colour(i))))
    _shares_by_rank(ax, "N, the most variable genes", "share of the class's markers")
    legend(ax, entries, above=True)


def tuned_sensitivity(result: Result, ax: Axes) -> None:
    table, chosen, options = result.tuning, setting(result), result.run["options"]
    table = table.loc[(table["neighbours"] == chosen["neighbours"]) & (table["p0"] == chosen["p0"])]
    entries: list[tuple[str, Any]] = []
    for name, column, shade, shape in (
        ("sensitivity", "sensitivity", BLUE, "o"),
        ("false share", "fp_rate", VERMILION, "s"),
    ):
        style: Any = {"color": shade, "marker": shape, "markersize": 4}
        entries.append((name, ax.plot(table["most_variable"], table[column], **style)[0]))
    target = ax.axhline(options["target_fp"], color=VERMILION, linewidth=0.8, linestyle="--")
    line = ax.axvline(chosen["most_variable"], color=INK, linewidth=0.8, linestyle=":")
    _shares_by_rank(ax, "N, the most variable genes", f"rates of {label(options['tune'])}")
    legend(ax, [*entries, ("target", target), ("chosen", line)], above=True)


def _n_ranked(result: Result) -> int:
    return int(result.genes.loc[:, "change"].count())


def _markers(result: Result) -> pd.DataFrame:
    labelled = result.genes.loc[result.genes["class"].notna()]
    return labelled.loc[~labelled["status"].isin(["assigned", "control"])]


def _climb(ax: Axes, ranks: pd.Series, whole: int, end: int, **style: Any) -> Line2D:
    """The share of `whole` that has each rank or an earlier one."""
    ordered = np.sort(ranks)
    x = np.r_[0, ordered[:: len(ordered) // _MOST_STEPS + 1], end]
    shares = np.searchsorted(ordered, x, side="right") / whole
    return ax.plot(x, shares, drawstyle="steps-post", **style)[0]


def _shares_by_rank(ax: Axes, x_name: str, y_name: str) -> None:
    ax.set(xlabel=x_name, ylabel=y_name, ylim=_SHARES)
    ax.xaxis.set(
        major_locator=MaxNLocator(4, integer=True, steps=[1, 2, 2.5, 5, 10]),
        major_formatter="{x:,.0f}",
    )
    ax.yaxis.set_major_formatter(PercentFormatter(1))
