"""10x Genomics' HDF5 matrices: /matrix since Cell Ranger 3, and a group for each genome before."""

from typing import Any

import h5py

from gxjax.data.hdf5 import vector, vectors
from gxjax.data.in_place import sparse_rows
from gxjax.data.labels import described
from gxjax.data.layers import choose_layer
from gxjax.data.matrix import Matrix
from gxjax.errors import InputError, some

_PARTS = ("data", "indices", "indptr", "shape", "barcodes")


def is_tenx(file: Any) -> bool:
    return bool(_matrices(file))


def read_tenx(file: Any, layer: str | None) -> Matrix:
    """A layer is a genome of an older file, or a feature type of a newer one."""
    names = _matrices(file)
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
    cells = described(vector(group["barcodes"], n_cells), "sample", {})
    matrix = Matrix(values, described(ids, "gene", columns), cells)
    return of_feature_type(matrix, layer if by_type else None, file.filename)


def of_feature_type(matrix: Matrix, wanted: str | None, name: str) -> Matrix:
    """Antibody counts, guides and peaks may share a matrix with the genes."""
    column: Any = matrix.genes.get("feature_type")
    types = [] if column is None else list(column.dropna().unique())
    if wanted is None:
        note = f"The rows are of the types {some(types)}; --layer keeps one of them."
        return matrix.with_note(note) if len(types) > 1 else matrix
    if wanted not in types:
        raise InputError(
            f"{name} has no features of type {wanted!r}; it has {some(types) or 'one type'}."
        )
    return matrix.select(genes=matrix.genes["feature_type"].eq(wanted).to_numpy())


def _matrices(file: Any) -> list[str]:
    groups = {name: item for name, item in file.items() if isinstance(item, h5py.Group)}
    return [name for name, group in groups.items() if all(part in group for part in _PARTS)]
