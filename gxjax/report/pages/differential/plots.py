"""The plots of `differential`."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gxjax.data.labels import TEXT
from gxjax.report import style
from gxjax.report.drawing import expression_map, group_colours, legend, points
from gxjax.report.page import NothingToPlot
from gxjax.report.style import label, labels
from gxjax.report.wording import noted
from gxjax.results.result import Result

LEVEL = 0.05
_NAMED_PER_SIDE, _BINS, _FEWEST_RANKS = 6, 20, 3


def volcano(result: Result, ax: Axes) -> None:
    genes = result.genes
    x, y = (genes[name].to_numpy() for name in ("effect", "neg_log10_p"))
    certain = np.isinf(y)
    y = np.where(certain, 1.05 * y.max(where=np.isfinite(y), initial=1), y)
    fdr, fwer = (genes[name].to_numpy() <= LEVEL for name in ("q", "p_fwer"))
    tiers = {
        "not significant": (~np.isnan(y) & ~fdr & ~fwer, style.PALE),
        f"FDR 5% ({fdr.sum():,})": (fdr & ~fwer, style.BLUE),
        f"family-wise 5% ({fwer.sum():,})": (fwer, style.VERMILION),
    }
    entries = [(name, points(ax, x[at], y[at], c)) for name, (at, c) in tiers.items()]
    if certain.any():
        entries.append(("p = 0", points(ax, x[certain], y[certain], style.INK, marker="^")))
    legend(ax, entries, above=True)
    reach, top = np.nanmax(np.abs(x)) or 1, np.nanmax(y) or 1
    ax.set(xlim=(-1.05 * reach, 1.05 * reach), ylim=(0, 1.05 * top))
    ax.set(xlabel=_effect_title(result), ylabel="−log₁₀ p")
    if len(called := np.flatnonzero(fdr | fwer)):
        _name_leaders(ax, genes.iloc[called].assign(neg_log10_p=y[called]))


def _name_leaders(ax: Axes, called: pd.DataFrame) -> None:
    """In a column on each side, for which the axis is widened, so that no name hides a point."""
    edge, top, widest = 1.03 * ax.get_xlim()[1], ax.get_ylim()[1], 0.0
    for side, align in ((-1, "right"), (1, "left")):
        named = called.loc[side * called["effect"] > 0].head(_NAMED_PER_SIDE)
        x, y = (named[name].to_numpy() for name in ("effect", "neg_log10_p"))
        first = np.clip(y.max(initial=0) / top + 0.03, 0.06 * len(y), 0.95)
        for place, row in enumerate(np.lexsort((side * x, -y.round(6)))):
            end = side * edge, top * (first - 0.06 * place)
            name = label(named["gene"].iloc[row], 18)
            text = ax.text(*end, name, ha=align, va="center", size="x-small")
            widest = max(widest, 0.65 * float(text.get_fontsize()) * (len(name) + 1))
            ax.plot([x[row], end[0]], [y[row], end[1]], color=style.GREY, linewidth=0.4, zorder=1)
    half_width = 36 * ax.bbox.width / ax.figure.dpi  # in points, like the names
    edge /= max(1 - widest / half_width, 0.4)
    ax.set_xlim(-edge, edge)


def compared(result: Result) -> list[str] | None:
    """The two groups whose difference is the effect, if that is what it is."""
    sides, options = noted(result, "Effect").split(" - "), result.run["options"]
    other = options["contrast"] or ":" in options["test"] or " - " in options["test"]
    return labels(sides, 36) if len(sides) == 2 and not other else None


def _effect_title(result: Result) -> str:
    unit = " (log₂)" if "log2" in noted(result, "Scale") else ""
    sides, effect = compared(result), noted(result, "Effect") or "each gene's strongest"
    return f"effect{unit}: {' − '.join(sides) if sides else label(effect, 70)}"


def p_values(result: Result, ax: Axes) -> None:
    p = result.genes["p"].dropna()
    counts, edges = np.histogram(p, _BINS, (0, 1))
    ax.stairs(counts, edges, fill=True, color=style.SKY)
    even = ax.axhline(len(p) / _BINS, color=style.INK, linestyle="--", linewidth=0.9)
    legend(ax, [("if no gene differed", even)])
    ax.set(xlim=(0, 1), xlabel="p", ylabel="genes")


def shuffled_z(result: Result, ax: Axes) -> None:
    table = result.details["shuffled_z"].replace([np.inf, -np.inf], np.nan)
    if len(table) < _FEWEST_RANKS:
        raise NothingToPlot("There are too few genes for their Z to have a distribution.")
    shuffles = table.filter(like="shuffle_")
    usual = shuffles.median(axis=1)
    lines = ax.plot(usual, shuffles.to_numpy(), color=style.PALE, linewidth=0.7)
    observed = points(ax, usual, table["observed"], style.BLUE, markersize=3)
    legend(ax, [("observed", observed), ("shuffled", lines[0])])
    ax.set(xlabel="Z expected from shuffles", ylabel="Z")


def top_genes(result: Result, ax: Axes) -> None:
    colours = group_colours(result.details["groups"].loc[:, "group"])
    expression_map(result, ax, "SD from the gene's mean", colours)


def sample_factors(result: Result, ax: Axes) -> None:
    samples = result.samples.assign(place=np.arange(1, len(result.samples) + 1))
    titles = {"place": "sample, in the matrix's order", "offset": "offset δ", "scale": "scale λ"}
    if "library_size" in samples:
        samples["millions"], x, y = samples["library_size"] / 1e6, "millions", "tmm_factor"
        titles = {x: "library size (millions of reads)", y: "TMM factor"}
    elif np.ptp(samples["scale"].to_numpy()):
        x, y = "offset", "scale"
    elif samples["offset"].to_numpy().any():
        x, y = "place", "offset"
    else:
        raise NothingToPlot("The samples were not normalised.")
    known = result.details.get("groups", pd.DataFrame({"sample": [], "group": []}, dtype=TEXT))
    groups = samples.merge(known, "left", "sample").loc[:, "group"]
    if groups.isna().all():
        points(ax, samples[x], samples[y], style.BLUE)
    entries = []
    for i, (group, colour) in enumerate(group_colours(known.loc[:, "group"]).items()):
        ours = samples.loc[groups == group]
        entries.append((group, points(ax, ours[x], ours[y], colour, marker=style.marker(i))))
    legend(ax, entries)
    ax.set(xlabel=titles[x], ylabel=titles[y])
