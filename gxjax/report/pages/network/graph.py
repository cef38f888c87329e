"""The chosen network as a ring of genes, each module's together."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from gxjax.report.drawing import legend
from gxjax.report.page import NothingToPlot
from gxjax.report.style import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PURPLE,
    SKY,
    VERMILION,
    YELLOW,
    labels,
    marker,
)
from gxjax.report.wording import paragraph
from gxjax.results.result import Result

_MOST_GENES, _MOST_EDGES, _GUESSES = 80, 150, 20
_MODULES = (GREEN, ORANGE, PURPLE, SKY, YELLOW)  # blue and vermilion are the edges'
_TREATMENTS = 0
# In radii of the ring: how far short of a gene an edge stops, and the size of its end.
_CLEAR, _HEAD = 0.035, 0.04
_KINDS = {
    1: ("activates", BLUE, "-", ">"),
    -1: ("inhibits", VERMILION, "-", "|"),
    0: ("best guess", GREY, "--", ">"),
}
_TIPS = {">": [0.2, -1 + 0.4j, -1 - 0.4j], "|": [0.55j, -0.55j, -0.25 - 0.55j, -0.25 + 0.55j]}

Places = NDArray[np.complex128]
Key = list[tuple[str, Line2D]]


def drawn_edges(result: Result) -> tuple[pd.DataFrame, int]:
    """The best edges that fit, and how many there are. An empty network has its best guesses."""
    edges = result.edges.loc[result.edges["regulator"] != result.edges["target"]]
    if is_undirected(result):
        edges = edges.loc[~_pairs(edges).duplicated()]
    chosen = edges.loc[edges["weight"] != 0]
    leading = chosen.head(_MOST_EDGES) if len(chosen) else edges.head(_GUESSES)
    genes_so_far = np.maximum.accumulate(
        pd.factorize(leading[["regulator", "target"]].to_numpy().ravel())[0]
    )
    return leading.loc[genes_so_far[1::2] < _MOST_GENES], len(chosen)


def _pairs(edges: pd.DataFrame) -> pd.DataFrame:
    ends = pd.factorize(pd.concat([edges["regulator"], edges["target"]]))[0].reshape(2, -1)
    return pd.DataFrame(np.sort(ends.T), edges.index)


def is_undirected(result: Result) -> bool:
    return result.run["options"]["method"] == "coexpression"


def graph_caption(result: Result) -> str:
    edges, count = drawn_edges(result)
    links = "pairs" if is_undirected(result) else "edges"
    return paragraph(
        f"The network is empty. These {len(edges)} edges are only the best guesses." * (not count),
        "Genes with similar courses form a module, and sit together.",
        "A line joins genes that vary alike."
        if is_undirected(result)
        else "An edge runs from a regulator to its target. Wider edges have higher scores, larger "
        "genes have more targets, and hubs are in bold.",
        f"Only the best {len(edges)} of {count:,} {links} are drawn; network.graphml has all, for "
        "Cytoscape." * (len(edges) < count),
    )


def ring(result: Result, ax: Axes) -> None:
    edges, _ = drawn_edges(result)
    if edges.empty:
        raise NothingToPlot("No gene has any candidate regulator.")
    nodes = _placed(edges, result.genes)
    entries = _draw_edges(ax, edges, nodes, not is_undirected(result)) + _draw_nodes(ax, nodes)
    reach = 1.1 + 0.028 * _name_nodes(ax, nodes)
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    ax.set_axis_off()
    legend(ax, entries, title="Key")


def _draw_edges(ax: Axes, edges: pd.DataFrame, nodes: pd.DataFrame, directed: bool) -> Key:
    start, end = (nodes.loc[edges[side], "place"].to_numpy() for side in ("regulator", "target"))
    widths = 0.6 + 1.2 * (edges["score"] / edges["score"].max()).to_numpy()
    signs, entries = np.sign(edges["weight"].to_numpy()), []
    for sign, (name, shade, style, tip) in _KINDS.items():
        if (own := signs == sign).any():
            curves, look = _curves(start[own], end[own]), dict[str, Any](color=shade, ls=style)
            ax.add_collection(LineCollection(list(_xy(curves)), lw=widths[own], alpha=0.7, **look))
            if directed:
                ends = _xy(_ends(curves, _TIPS[tip]))
                ax.add_collection(PolyCollection(list(ends), color=shade, linewidth=0))
            sample = Line2D([], [], marker=tip if directed else "", **look)
            entries.append((name if directed or not sign else "co-expressed", sample))
    return entries


def _placed(edges: pd.DataFrame, genes: pd.DataFrame) -> pd.DataFrame:
    """Each node's place is a point on the unit circle, as a complex number."""
    names = pd.Index(pd.concat([edges["regulator"], edges["target"]]).unique(), name="gene")
    known = genes.loc[genes["gene"].isin(list(names)), ["gene", "module", "hub", "targets"]]
    nodes = known.set_index("gene").reindex(names)
    nodes = nodes.assign(module=nodes["module"].fillna(_TREATMENTS), hub=nodes["hub"].eq(True))
    nodes = nodes.fillna({"targets": edges["regulator"].value_counts()})
    nodes = nodes.sort_values(["module", "targets", "gene"], ascending=[True, False, True])
    steps = np.arange(len(nodes)) + pd.factorize(nodes["module"])[0] + 1
    return nodes.assign(place=1j * np.exp(-2j * np.pi * steps / (steps[-1] + 1)))


def _draw_nodes(ax: Axes, nodes: pd.DataFrame) -> Key:
    entries, most = [], max(nodes["targets"].max(), 1)
    for number in nodes["module"].unique().astype(int):
        own, is_gene = nodes.loc[nodes["module"] == number], number != _TREATMENTS
        shade, shape = (
            (_MODULES[(number - 1) % len(_MODULES)], marker(number - 1)) if is_gene else (INK, "P")
        )
        sizes = 22 + 70 * own["targets"] / most
        x, y = _xy(own["place"].to_numpy()).T
        ax.scatter(x, y, sizes, shade, marker=shape, linewidths=0.4, edgecolors=INK, zorder=3)
        name = f"module {number}" if is_gene else "treatment"
        entries.append((name, Line2D([], [], color=shade, marker=shape, linestyle="")))
    return entries


def _name_nodes(ax: Axes, nodes: pd.DataFrame) -> int:
    """Gives the length of the longest name."""
    names = labels(nodes.index, 18)  # an Ensembl id stays whole
    for name, place, hub in zip(names, nodes["place"], nodes["hub"], strict=True):
        outward = place.real >= 0
        ax.text(
            1.05 * place.real,
            1.05 * place.imag,
            name,
            rotation=np.angle(place if outward else -place, deg=True),
            rotation_mode="anchor",
            ha="left" if outward else "right",
            va="center",
            fontsize="small",
            fontweight="bold" if hub else "normal",
        )
    return max(map(len, names))


def _curves(start: Places, end: Places) -> Places:
    """Edges × points. They bow inward, and to one side so that a mutual pair shows as two."""
    depth = (0.88 - 0.55 * np.abs(end - start)).clip(0)
    bend = depth * np.exp(1j * np.angle(start + end)) + 0.06j * (end - start)
    end = end + _CLEAR * np.exp(1j * np.angle(bend - end))
    t = np.linspace(0, 1, 20)
    return np.outer(start, (1 - t) ** 2) + np.outer(bend, 2 * t * (1 - t)) + np.outer(end, t**2)


def _ends(curves: Places, corners: list[complex]) -> Places:
    """A shape at the end of each curve, turned to follow it."""
    heading = np.exp(1j * np.angle(curves[:, -1] - curves[:, -2]))
    return curves[:, -1:] + _HEAD * np.outer(heading, corners)


def _xy(places: Places) -> NDArray[np.float64]:
    return np.stack([np.real(places), np.imag(places)], axis=-1)
