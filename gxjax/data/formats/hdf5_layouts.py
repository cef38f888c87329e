"""The layouts of HDF5 matrices other than AnnData's: 10x Genomics, GCTX, loom, and any dataset."""

import html
import re
from typing import Any

import h5py
import numpy as np
import pandas as pd

from gxjax.data.cells import pc
from gxjax.data.formats import choose_layer, of_feature_type, refuse_layer
from gxjax.data.formats.genepattern import NO_METADATA
from gxjax.data.hdf5 import is_text, is_vector, vector, vectors
from gxjax.data.hdf5_values import dense_values, sparse_rows
from gxjax.data.labels import as_text, clean_annotations
from gxjax.data.limits import checked_shape
from gxjax.data.matrix import Matrix

_TENX_PARTS = ("data", "indices", "indptr", "shape", "barcodes")

_GCTX_MATRIX = "0/DATA/0/matrix"

# The format fixes no names for the ids. These are its convention's, and then other writers'.
_LOOM_IDS = {
    "gene": ("gene", "var_names", "gene_names", "genename", "rownames", "accession", "gene_id"),
    "sample": ("cellid", "obs_names", "cell_names", "cell_id", "colnames", "barcode", "cell"),
}

# Lists are known by their paths. The best names come first; the last are those of pandas.
_ID_LIST_NAMES = {
    "gene": ("gene.?ids?$|probe", "/genes?$|symbol", "gene|feature|transcript", "row", "axis1$"),
    "sample": ("/samples?(.?ids?)?$|barcode|accession$", "sample|cell", "col", "axis0$"),
}


def is_tenx(file: Any) -> bool:
    return bool(_tenx_matrices(file))


def read_tenx(file: Any, layer: str | None) -> Matrix:
    """Read Cell Ranger's matrix. A layer is a feature type, or before version 3 a genome."""
    names = _tenx_matrices(file)
    by_type = "matrix" in names
    group = file["matrix" if by_type else choose_layer(names, layer, file.filename)[0]]
    values = sparse_rows(group, vector(group["shape"], 2)[::-1]).T
    n_genes, n_cells = values.shape
    if "features" in group:
        columns = vectors(group["features"], n_genes)
        columns.pop("_all_tag_keys", None)
        ids = columns.pop("id")
    else:
        ids = vector(group["genes"], n_genes)
        columns = {"name": vector(group["gene_names"], n_genes)} if "gene_names" in group else {}
    cells = clean_annotations(vector(group["barcodes"], n_cells), "sample", {})
    matrix = Matrix(values, clean_annotations(ids, "gene", columns), cells)
    return of_feature_type(matrix, layer if by_type else None, file.filename)


def is_gctx(file: Any) -> bool:
    return _GCTX_MATRIX in file


def read_gctx(file: Any, layer: str | None) -> Matrix:
    """Read the Connectivity Map's form of GCT, which stores samples × genes."""
    refuse_layer(layer, file.filename)
    values = dense_values(file[_GCTX_MATRIX], genes_first=False)
    tables = []
    for group, axis, length in zip(("ROW", "COL"), ("gene", "sample"), values.shape, strict=True):
        columns = vectors(file[f"0/META/{group}"], length)
        tables.append(clean_annotations(columns.pop("id"), axis, columns, NO_METADATA))
    return Matrix(values, *tables)


def is_loom(file: Any) -> bool:
    return all(name in file for name in ("matrix", "row_attrs", "col_attrs"))


def read_loom(file: Any, layer: str | None) -> Matrix:
    """Read loom, version 2 or 3."""
    places = {"matrix": "matrix"} | {name: f"layers/{name}" for name in file.get("layers", ())}
    name, notes = choose_layer(list(places), layer, file.filename, usual="matrix")
    values = dense_values(file[places[name]], genes_first=True)
    genes = _loom_table(file["row_attrs"], values.shape[0], "gene")
    return Matrix(
        values, genes, _loom_table(file["col_attrs"], values.shape[1], "sample"), notes=notes
    )


def read_plain_hdf5(file: Any, layer: str | None) -> Matrix:
    """Read any two-dimensional dataset, with ids from the lists that fit its axes.

    The rows are genes, unless the lists' names say otherwise, as they do in R's files.
    """
    datasets: dict[str, Any] = {}
    file.visititems(lambda name, item: datasets.update({name: item}))
    datasets = {name: item for name, item in datasets.items() if isinstance(item, h5py.Dataset)}
    matrices = [name for name, item in datasets.items() if _is_matrix(item)]
    chosen = choose_layer(matrices, layer and layer.strip("/"), file.filename)[0]
    shape = checked_shape(datasets[chosen].shape, file.filename)
    # The lists nearest to the matrix come first, for files that hold several studies.
    nearest = sorted(
        datasets, key=lambda name: name.rpartition("/")[0] != chosen.rpartition("/")[0]
    )
    lists = {name: datasets[name] for name in nearest}
    named = {way: _named(lists, shape[::way]) for way in (1, -1)}
    # HDF5Array numbers the lists by R's axes, which are the stored ones in reverse.
    folder, slash, leaf = chosen.rpartition("/")
    from_r = [f"{folder}{slash}.{leaf}_dimnames/{axis}" for axis in (1, 2)]
    if not lists.keys().isdisjoint(from_r):
        named = {-1: [name if name in lists else None for name in from_r]}
    way = max(named, key=lambda way: sum(name is not None for name in named[way]))
    tables, sources = [], []
    for axis, length, name in zip(_ID_LIST_NAMES, shape[::way], named[way], strict=True):
        fitting = [n for n, item in lists.items() if is_vector(item, length) and is_text(item)]
        if shape[0] == shape[1]:
            fitting = []
        name = name or (fitting[0] if len(fitting) == 1 else None)
        others = {n.rpartition("/")[2]: vector(lists[n], length) for n in fitting if n != name}
        ids = np.arange(length) if name is None else vector(lists[name], length)
        tables.append(clean_annotations(ids, axis, others))
        sources.append(f"{axis}s {'numbered from 0' if name is None else f'named by {name!r}'}")
    note = f"Read {chosen!r} with genes in its {'rows' if way == 1 else 'columns'}, "
    values = dense_values(datasets[chosen], genes_first=way == 1)
    return Matrix(values, *tables, notes=(f"{note}{' and '.join(sources)}.",))


def _tenx_matrices(file: Any) -> list[str]:
    groups = {name: item for name, item in file.items() if isinstance(item, h5py.Group)}
    return [name for name, group in groups.items() if all(part in group for part in _TENX_PARTS)]


def _loom_table(group: Any, length: int, axis: str) -> pd.DataFrame:
    """An axis's annotations. Ids with no usual name are the first text that is unique."""
    stored = vectors(group, length)
    columns = {name: _unescaped(as_text(cells)) for name, cells in stored.items()}
    usual = [name for wanted in _LOOM_IDS[axis] for name in columns if name.lower() == wanted]
    unique = (
        name
        for name, cells in columns.items()
        if stored[name].dtype.kind in "SO" and len(cells.unique()) == length
    )
    name = usual[0] if usual else next(unique, None)
    return clean_annotations(
        np.arange(length) if name is None else columns.pop(name), axis, columns
    )


def _unescaped(text: Any) -> Any:
    """Decode the XML character references of loom 2, which is ASCII."""
    if not pc.any(pc.match_substring(text, "&#")).as_py():
        return text
    return as_text(
        [
            cell and re.sub(r"&#\w{1,8};", lambda m: html.unescape(m[0]), cell)
            for cell in text.to_pylist()
        ]
    )


def _is_matrix(dataset: Any) -> bool:
    return len(dataset.shape or ()) == 2 and dataset.dtype.kind in "biuf"


def _named(lists: dict[str, Any], shape: tuple[int, ...]) -> list[str | None]:
    """The lists that are named as the genes' and the samples', if this is genes × samples."""
    found = []
    for patterns, length in zip(_ID_LIST_NAMES.values(), shape, strict=True):
        fitting = [
            name
            for name, item in lists.items()
            if is_vector(item, length)
            and (
                is_text(item)
                or (
                    item.dtype.kind in "iu"
                    and re.search(r"(ids?|genes|samples|axis.)$", name, re.I)
                )
            )
        ]
        best = (
            n for p in patterns for n in fitting if n not in found and re.search(p, f"/{n}", re.I)
        )
        found.append(next(best, None))
    return found
