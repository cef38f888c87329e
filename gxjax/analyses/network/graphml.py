"""The chosen network as GraphML, for Cytoscape."""

import re
from xml.etree import ElementTree

import pandas as pd

_NAMESPACE = "http://graphml.graphdrawing.org/xmlns"
_TYPES = {"b": "boolean", "i": "int", "f": "double"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def to_graphml(nodes: pd.DataFrame, edges: pd.DataFrame) -> str:
    """Nodes have a `name`, and edges a `regulator` and a `target`. The rest become attributes."""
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
