"""The plots of `cluster`, other than the clusters themselves."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter

from gxjax.report import style
from gxjax.report.drawing import expression_map, group_colours, legend, panels, points
from gxjax.report.pages.cluster.placements import factor_names, kind_of
from gxjax.report.style import label
from gxjax.results.result import Result

MOST_FACTORS = 8
_REACH, _BINS, _RANKS = 5, 60, 100


def free_energy(result: Result, ax: Axes) -> None:
    models = result.models
    size, chosen, converged = (models[c].to_numpy() for c in ("components", "chosen", "converged"))
    deficit = models["free_energy"].to_numpy() - models.loc[converged, "free_energy"].max()
    ax.set_yscale("symlog", linthresh=10)
    ax.yaxis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), minor_locator=NullLocator())
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.plot(size, deficit, "o-", color=style.BLUE, markersize=4)
    entries = [("chosen", points(ax, size[chosen], deficit[chosen], style.VERMILION, markersize=9))]
    if (failed := ~converged).any():
        crosses = points(ax, size[failed], deficit[failed], style.INK, marker="X", markersize=8)
        entries.append(("did not converge", crosses))
    legend(ax, entries)
    ax.set_ylim(1.5 * min(np.nanmin(deficit), -10), max(np.nanmax(deficit), 0) + 3)
    ax.set(xlabel="clusters", ylabel="free energy less the largest (nats)")


def factors(result: Result, ax: Axes) -> None:
    table, names = result.tables[f"{kind_of(result)}s"], factor_names(result)[:MOST_FACTORS]
    edges = np.linspace(-_REACH, _REACH, (_BINS if len(table) > 500 else _BINS // 2) + 1)
    smooth = np.linspace(-_REACH, _REACH, 101)
    normal = np.exp(-(smooth**2) / 2) / np.sqrt(2 * np.pi)
    for row, name in enumerate(names):
        scores = table[name].dropna().to_numpy()
        scores = ((scores - scores.mean()) / scores.std()).clip(-_REACH, _REACH)
        density = np.histogram(scores, edges, density=True)[0]
        height = 0.9 / max(density.max(), normal.max())
        ax.stairs(height * density - row, edges, baseline=-row, fill=True, color=style.SKY)
        ax.plot(smooth, height * normal - row, color=style.INK, linewidth=0.8)
    shares = result.factors["variance_share"]
    titles = [f"factor {i + 1}\n{shares.iloc[i]:.0%}" for i in range(len(names))]
    ax.set_yticks(0.4 - np.arange(len(names)), titles)
    ax.tick_params("y", length=0)
    ax.spines["left"].set_visible(False)
    ax.set(xlim=(-_REACH, _REACH), xlabel=f"score, in SD (held to ±{_REACH})")


def ratios(result: Result, ax: Axes, variables: list[str]) -> None:
    """A row for each variable, along which each cluster has a slot of one width."""
    curves, tests = result.ratios, result.associations
    for panel, variable in zip(panels(ax, len(variables), 1, 0.15), variables, strict=True):
        ours = tests.loc[tests["variable"] == variable].set_index("cluster")["p_adjusted"]
        for cluster, curve in curves.loc[curves["variable"] == variable].groupby("cluster"):
            _ratio_curve(panel, cluster, curve)
            if len(ours) <= 12:
                weight = "bold" if ours[cluster] <= 0.05 else "normal"
                place = {"transform": panel.get_xaxis_transform(), "ha": "center", "va": "top"}
                panel.text(
                    cluster, 1, f"p {ours[cluster]:.2g}", size="x-small", weight=weight, **place
                )
        last = variable == variables[-1]
        panel.xaxis.set_major_locator(MaxNLocator(20, integer=True, min_n_ticks=1))
        panel.yaxis.set_major_locator(MaxNLocator(3))
        panel.set(xlim=(0.5, ours.index.max() + 0.5), ylim=(0, 1.15 * panel.dataLim.y1 or 1))
        panel.set_ylabel(f"{label(variable, 18)}\ncorrelation ratio", size="small")
        panel.set(**{"xlabel": "cluster, with its genes by rank"} if last else {"xticks": []})


def _ratio_curve(ax: Axes, cluster: int, curve: pd.DataFrame) -> None:
    shares = np.linspace(0, 1, np.clip(len(curve), 2, _RANKS))
    curve = curve.iloc[(shares * (len(curve) - 1)).round().astype(int)]
    x = cluster + 0.85 * (shares - 0.5)
    ax.fill_between(x, curve["shuffled_median"], curve["shuffled_most"], color=style.PALE, lw=0.5)
    ax.plot(x, curve["ratio"].to_numpy(), color=style.colour(cluster - 1))


def signatures(result: Result, ax: Axes) -> None:
    colours = group_colours(result.details["heat_samples"].loc[:, "group"])
    variable = next(iter(result.run["options"]["clinical"]), None)
    expression_map(result, ax, "change from mean", colours, variable)
