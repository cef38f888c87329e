"""The tables of a network, its file for Cytoscape, and what its plots need."""

import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.analyses.network.profiles import CourseStudy, NetworkStudy
from gxjax.methods.network.dynamics import ModelTerms, one_step_fits
from gxjax.methods.network.paths import NetworkPath, Sparse, Twins, between_genes, values_at
from gxjax.preparation.scale import Block

_TARGETS, _EDGES_OF_EACH, _LEADING_EDGES = 5, 12, 100_000
_MOST_SERIES, _MOST_POINTS = 6, 2000
_NAMESPACE = "http://graphml.graphdrawing.org/xmlns"
_TYPES = {"b": "boolean", "i": "int", "f": "double"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def edge_table(
    score: Sparse, chosen: Sparse, stable: Sparse | None, twins: Twins | None, study: NetworkStudy
) -> pd.DataFrame:
    cells, names = score.tocoo(), study.source_names
    order = np.lexsort((cells.row, cells.col, -cells.data))
    target, source = cells.row[order], cells.col[order]
    first = np.where(twins.has_twin, twins.first, -1) if twins else np.full(len(names), -1)
    table = {
        "regulator": names[source],
        "target": names[target],
        "weight": values_at(chosen, target, source),
        "score": cells.data[order],
        "stability": np.nan if stable is None else values_at(stable, target, source),
        "same_as": np.array([*names, None])[first[source]],
    }
    return pd.DataFrame(table)


def gene_table(
    columns: dict[str, NDArray[np.generic]], converged: NDArray[np.bool_], study: NetworkStudy
) -> pd.DataFrame:
    """A row for every gene of the matrix, from columns for those that were analysed."""
    status = study.status.copy()
    status[study.rows[~converged]] = "not_converged"
    genes = pd.DataFrame(columns, study.rows).reindex(range(len(status)))
    counts = dict.fromkeys(["regulators", "targets", "node", "module", "filled"], int)
    genes = genes.fillna(dict.fromkeys(counts, 0)).astype(counts).assign(hub=genes["hub"].eq(True))
    genes.insert(0, "gene", study.study.names)
    return genes.assign(status=status)


def module_links(
    network: Sparse, module: NDArray[np.intp], names: NDArray[np.object_]
) -> pd.DataFrame:
    """The edges from each module to each, their sign, and the regulator with most of them."""
    links = between_genes(network).tocoo()
    edges = pd.DataFrame(
        {
            "from_module": module[links.col],
            "to_module": module[links.row],
            "activating": links.data > 0,
            "inhibiting": links.data < 0,
            "regulator": names[links.col],
        }
    )
    pair = ["from_module", "to_module"]
    table = pd.DataFrame(edges.groupby(pair)[["activating", "inhibiting"]].sum())
    one_way = [table["inhibiting"] == 0, table["activating"] == 0]
    table["sign"] = np.select(one_way, ["positive", "negative"], "mixed").astype(object)
    counts = pd.Series(edges.groupby([*pair, "regulator"]).size()).sort_values(
        ascending=False, kind="stable"
    )
    main = counts.reset_index().drop_duplicates(pair).set_index(pair)
    return table.assign(main_regulator=main["regulator"]).reset_index()


def term_table(terms: ModelTerms, study: NetworkStudy) -> pd.DataFrame:
    names = np.array([*study.source_names, None])
    return pd.DataFrame(
        terms._asdict() | {"target": names[terms.target], "source": names[terms.source]}
    )


def trajectory_table(simulated: Block, study: CourseStudy) -> pd.DataFrame:
    grid, names = study.transitions, study.design.series_names
    points = zip(grid.series[: grid.n_even], grid.times[: grid.n_even], strict=True)
    columns = [f"{names[series]} t={time:.12g}".strip() for series, time in points]
    table = pd.DataFrame(simulated, columns=pd.Index(columns))
    table.insert(0, "gene", study.source_names[: study.n_genes])
    return table


def leading_edges(edges: pd.DataFrame, study: NetworkStudy) -> pd.DataFrame:
    """The best edges between two genes, which the plots take their examples from."""
    edges = edges.head(_LEADING_EDGES)
    from_genes = edges.loc[:, "regulator"].isin(study.source_names[: study.n_genes])
    return edges.loc[(edges["regulator"] != edges["target"]) & from_genes]


def path_details(path: NetworkPath, edges: pd.DataFrame, study: NetworkStudy) -> pd.DataFrame:
    """The weights of the leading edges into the targets of the very best, in every network."""
    names = pd.Index(study.source_names)
    into = edges.loc[edges["target"].isin(list(edges["target"].unique()[:_TARGETS]))]
    into = into.groupby("target").head(_EDGES_OF_EACH).loc[:, ["regulator", "target"]]
    source, target = (names.get_indexer(into[end]) for end in ("regulator", "target"))
    weights = np.column_stack([values_at(network, target, source) for network in path.networks])
    settings = pd.DataFrame({"setting": path.settings})
    return into.merge(settings, how="cross").assign(weight=weights.ravel())


def course_details(
    edges: pd.DataFrame, terms: ModelTerms, simulated: Block, study: CourseStudy
) -> pd.DataFrame:
    """The first series of a few genes: measured, fitted from the point before, and simulated.

    They are targets at even steps down the ranking, so that the fit is not shown only at its best.
    """
    names, grid = pd.Index(study.source_names[: study.n_genes]), study.transitions
    linked = edges.loc[edges["weight"] != 0, "target"]
    ranked = pd.Index(linked.unique()) if len(linked) else names
    genes = ranked[np.unique(np.linspace(0, len(ranked) - 1, _TARGETS).round().astype(int))]
    rows = names.get_indexer(genes)
    kinds = {
        "measured": (study.courses, study.values[rows]),
        "fitted": (grid, one_step_fits(terms, study.on_grid, rows)[:, : grid.n_even]),
        "simulated": (grid, simulated[rows]),
    }
    shown, parts = np.unique(grid.series)[:_MOST_SERIES], []
    for kind, (points, values) in kinds.items():
        kept = np.flatnonzero(np.isin(points.series[: values.shape[1]], shown))[:_MOST_POINTS]
        series = np.array(study.design.series_names, object)[points.series[kept]]
        where = pd.DataFrame({"kind": kind, "series": series, "time": points.times[kept]})
        table = pd.DataFrame({"gene": genes}).merge(where, how="cross")
        parts.append(table.assign(value=values[:, kept].ravel()))
    return pd.concat(parts)


def graph_document(genes: pd.DataFrame, edges: pd.DataFrame, directed: bool) -> str:
    """The chosen network as GraphML."""
    edges = edges.loc[edges["weight"] != 0, ["regulator", "target", "weight", "score", "stability"]]
    signs = np.where(edges["weight"] > 0, "positive", "negative")
    edges["interaction"] = signs if directed else "goes with"
    genes = genes.loc[genes["module"] > 0].set_index("gene")
    treatments = pd.Index(edges["regulator"].unique()).difference(genes.index)
    nodes = genes[["module", "node", "hub", "regulators", "targets"]].assign(kind="gene")
    nodes = nodes.convert_dtypes().reindex(genes.index.append(treatments))
    return _graphml(nodes.fillna({"kind": "treatment"}).reset_index(names="name"), edges)


def _graphml(nodes: pd.DataFrame, edges: pd.DataFrame) -> str:
    """Write GraphML. Beside a node's `name` and an edge's two ends, columns become attributes."""
    root = ElementTree.Element("graphml", xmlns=_NAMESPACE)
    attributes = {"node": nodes, "edge": edges.drop(columns=["regulator", "target"])}
    ends = {
        "node": nodes.loc[:, ["name"]].set_axis(["id"], axis=1),
        "edge": edges.loc[:, ["regulator", "target"]].set_axis(["source", "target"], axis=1),
    }
    graph = ElementTree.Element("graph", id="network", edgedefault="directed")
    for kind, table in attributes.items():
        for name, dtype in table.dtypes.items():
            about = {"attr.name": str(name), "attr.type": _TYPES.get(dtype.kind, "string")}
            ElementTree.SubElement(root, "key", {"id": f"{kind}_{name}", "for": kind} | about)
        for end, row in zip(ends[kind].to_dict("records"), table.to_dict("records"), strict=True):
            element = ElementTree.SubElement(
                graph, kind, {str(k): _text(v) for k, v in end.items()}
            )
            for name, value in row.items():
                if not pd.isna(value):
                    ElementTree.SubElement(element, "data", key=f"{kind}_{name}").text = _text(
                        value
                    )
    root.append(graph)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _text(value: object) -> str:
    """Characters that XML cannot hold are spelled out."""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return _NOT_XML.sub(lambda match: ascii(match[0])[1:-1], text)
