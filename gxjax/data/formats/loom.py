"""Loom, versions 2 and 3."""

import html
import re
from typing import Any

import numpy as np
import pandas as pd

from gxjax.data.bulk import pc
from gxjax.data.hdf5 import vectors
from gxjax.data.in_place import dense_values
from gxjax.data.labels import as_text, described
from gxjax.data.layers import choose_layer
from gxjax.data.matrix import Matrix

# The format fixes no names for the ids. These are its convention's, and then other writers'.
_IDS = {
    "gene": ("gene", "var_names", "gene_names", "genename", "rownames", "accession", "gene_id"),
    "sample": ("cellid", "obs_names", "cell_names", "cell_id", "colnames", "barcode", "cell"),
}


def is_loom(file: Any) -> bool:
    return all(name in file for name in ("matrix", "row_attrs", "col_attrs"))


def read_loom(file: Any, layer: str | None) -> Matrix:
    places = {"matrix": "matrix"} | {name: f"layers/{name}" for name in file.get("layers", ())}
    name, notes = choose_layer(list(places), layer, file.filename, usual="matrix")
    values = dense_values(file[places[name]], genes_first=True)
    genes = _table(file["row_attrs"], values.shape[0], "gene")
    return Matrix(values, genes, _table(file["col_attrs"], values.shape[1], "sample"), notes=notes)


def _table(group: Any, length: int, axis: str) -> pd.DataFrame:
    """With no usual name for the ids, they are the first text that tells all the rows apart."""
    stored = vectors(group, length)
    columns = {name: _unescaped(as_text(cells)) for name, cells in stored.items()}
    usual = [name for wanted in _IDS[axis] for name in columns if name.lower() == wanted]
    unique = (
        name
        for name, cells in columns.items()
        if stored[name].dtype.kind in "SO" and len(cells.unique()) == length
    )
    name = usual[0] if usual else next(unique, None)
    return described(np.arange(length) if name is None else columns.pop(name), axis, columns)


def _unescaped(text: Any) -> Any:
    """Version 2 is ASCII, with other characters written as in XML."""
    if not pc.any(pc.match_substring(text, "&#")).as_py():
        return text
    return as_text(
        [
            cell and re.sub(r"&#\w{1,8};", lambda m: html.unescape(m[0]), cell)
            for cell in text.to_pylist()
        ]
    )
