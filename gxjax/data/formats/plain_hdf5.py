"""Any two-dimensional HDF5 dataset, with ids from the lists of text that fit its axes."""

import re
from typing import Any

import h5py
import numpy as np

from gxjax.data.hdf5 import checked_shape, is_text, is_vector, vector
from gxjax.data.in_place import dense_values
from gxjax.data.labels import described
from gxjax.data.layers import choose_layer
from gxjax.data.matrix import Matrix

# Lists are known by their paths. The best names come first; the last are those of pandas.
_NAMES = {
    "gene": ("gene.?ids?$|probe", "/genes?$|symbol", "gene|feature|transcript", "row", "axis1$"),
    "sample": ("/samples?(.?ids?)?$|barcode|accession$", "sample|cell", "col", "axis0$"),
}


def read_plain_hdf5(file: Any, layer: str | None) -> Matrix:
    """The rows are genes, unless the lists' names say otherwise, as they do in R's files."""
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
    for axis, length, name in zip(_NAMES, shape[::way], named[way], strict=True):
        fitting = [n for n, item in lists.items() if is_vector(item, length) and is_text(item)]
        if shape[0] == shape[1]:
            fitting = []
        name = name or (fitting[0] if len(fitting) == 1 else None)
        others = {n.rpartition("/")[2]: vector(lists[n], length) for n in fitting if n != name}
        ids = np.arange(length) if name is None else vector(lists[name], length)
        tables.append(described(ids, axis, others))
        sources.append(f"{axis}s {'numbered from 0' if name is None else f'named by {name!r}'}")
    note = f"Read {chosen!r} with genes in its {'rows' if way == 1 else 'columns'}, "
    values = dense_values(datasets[chosen], genes_first=way == 1)
    return Matrix(values, *tables, notes=(f"{note}{' and '.join(sources)}.",))


def _is_matrix(dataset: Any) -> bool:
    return len(dataset.shape or ()) == 2 and dataset.dtype.kind in "biuf"


def _named(lists: dict[str, Any], shape: tuple[int, ...]) -> list[str | None]:
    """The lists that are named as the genes' and the samples', if this is genes × samples."""
    found = []
    for patterns, length in zip(_NAMES.values(), shape, strict=True):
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
