"""For each format: how to write a table in it, and how another library reads it back."""

import functools

import h5py
import numpy as np
import pandas as pd
from scipy import io, sparse

import gxjax
from gxjax.data.export import export
from gxjax.data.store import write_store


def _exported(frame, path):
    export(gxjax.read(frame), path)


def _text(path, skip=0, columns=slice(None), **settings):
    table = pd.read_csv(path, sep="\t", skiprows=skip, index_col=0, **settings)
    return table.iloc[:, columns].to_numpy()


def _framed(top, bottom="", cell="\t", start=""):
    """A writer of the TSV's rows between other lines. `top` makes those above from the table."""

    def write(frame, path):
        _exported(frame, plain := path.with_name("plain.tsv"))
        rows = (line.partition("\t") for line in plain.read_text().splitlines()[1:])
        after = cell.removesuffix("\t")
        lines = (
            start.format(gene) + values.replace("\t", cell) + after for gene, _, values in rows
        )
        path.write_text("\n".join([top(frame, "\t".join(frame.columns)), *lines, bottom]))

    return write


_series = _framed(
    lambda _, ids: f"!Sample_geo_accession\t{ids}\n!series_matrix_table_begin\nID_REF\t{ids}",
    "!series_matrix_table_end\n",
    start="{}\t",
)
_soft = _framed(
    lambda _, ids: f"^DATASET = GDS1\n!dataset_table_begin\nID_REF\tIDENTIFIER\t{ids}",
    "!dataset_table_end\n",
    start="{}\tname\t",
)
_pcl = _framed(lambda _, ids: f"UID\tNAME\tGWEIGHT\t{ids}", start="{}\tname\t1\t")
_res = _framed(
    lambda frame, ids: (
        "Description\tAccession\t" + ids.replace("\t", "\t\t") + f"\t\n\n{len(frame)}"
    ),
    cell="\tP\t",
    start="name\t{}\t",
)


def _hdf5_layout(values, genes, samples, transposed=False):
    """The writer and the reader of a dense HDF5 format with these three datasets."""

    def write(frame, path):
        with h5py.File(path, "w") as file:
            file[values] = frame.to_numpy().T if transposed else frame.to_numpy()
            file[genes], file[samples] = (np.array(ids, "S") for ids in frame.axes)

    def read(path):
        with h5py.File(path) as file:
            found = file[values][:], file[genes].asstr()[:], file[samples].asstr()[:]
        return found[0].T if transposed else found[0]

    return write, "h5py", read


def _tenx(frame, path):
    cells = sparse.csc_array(frame.to_numpy())
    with h5py.File(path, "w") as file:
        for name in ("data", "indices", "indptr", "shape"):
            file[f"matrix/{name}"] = getattr(cells, name)
        ids = (np.array(ids, "S") for ids in frame.axes)
        file["matrix/features/id"], file["matrix/barcodes"] = ids


def _read_tenx(path):
    with h5py.File(path) as file:
        group = file["matrix"]
        ids = [group[name].asstr()[:] for name in ("features/id", "barcodes")]
        parts = tuple(group[name][:] for name in ("data", "indices", "indptr"))
        return sparse.csc_array(parts, tuple(map(len, ids))).toarray()


def _market(frame, path):
    io.mmwrite(path, sparse.coo_array(frame.to_numpy()))
    for name, ids in zip(("genes.tsv", "barcodes.tsv"), frame.axes, strict=True):
        path.with_name(name).write_text("\n".join(ids) + "\n")


def _read_h5ad(path):
    import anndata

    return anndata.read_h5ad(path).X.T


def _read_store(path):
    with h5py.File(path) as file:
        found = file["values"][:], file["genes/ids/0"].asstr()[:], file["samples/ids/0"].asstr()[:]
    return found[0]


def _geo(skip, columns=slice(None)):
    return lambda path: _text(path, skip, columns)[:-1]


_from_third = functools.partial(_text, columns=slice(2, None))
FORMATS = {
    "TSV": ("tsv", _exported, "pandas", _text),
    "gzipped TSV": ("tsv.gz", _exported, "pandas", _text),
    "GCT": ("gct", _exported, "pandas", lambda path: _text(path, 2, slice(1, None))),
    "RES": ("res", _res, "pandas", lambda path: _text(path, 3, slice(1, None, 2), header=None)),
    "PCL": ("pcl", _pcl, "pandas", _from_third),
    "GEO series": ("txt", _series, "pandas", _geo(2)),
    "GEO SOFT": ("soft", _soft, "pandas", _geo(2, slice(1, None))),
    "xlsx": (
        "xlsx",
        pd.DataFrame.to_excel,
        "pandas",
        lambda path: pd.read_excel(path, index_col=0, engine="calamine").to_numpy(),
    ),
    "Parquet": (
        "parquet",
        pd.DataFrame.to_parquet,
        "pandas",
        lambda path: pd.read_parquet(path).to_numpy(),
    ),
    "Matrix Market": ("mtx", _market, "scipy", lambda path: io.mmread(path).toarray()),
    "h5ad": ("h5ad", _exported, "anndata", _read_h5ad),
    "10x HDF5": ("h5", _tenx, "h5py", _read_tenx),
    "loom": ("loom", *_hdf5_layout("matrix", "row_attrs/Gene", "col_attrs/CellID")),
    "GCTX": ("gctx", *_hdf5_layout("0/DATA/0/matrix", "0/META/ROW/id", "0/META/COL/id", True)),
    "plain HDF5": ("h5", *_hdf5_layout("values", "genes", "samples")),
    "store": ("h5", lambda frame, path: write_store(gxjax.read(frame), path), "h5py", _read_store),
}
