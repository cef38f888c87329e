import fcntl
import tracemalloc

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import gxjax
from gxjax.data import hdf5_values, scratch, sparse

COUNTS = np.random.default_rng(0).poisson(0.5, (6, 4)).astype(np.float32)
GENES, CELLS = ["007", "NA", "Café", "d", "e", "f"], ["c1", "c2", "c3", "c4"]


def texts(names):
    return np.array([name.encode() for name in names])


def as_objects(names):
    return pd.Index(names, dtype=object)


def annotated(store=np.asarray):
    obs = {
        "donor": pd.Categorical(["b", None, "a", "b"], as_objects(["a", "b"])),
        "dose": np.float32([0.1, 2, np.nan, 2]),
        "count": pd.array([1, None, 3, 4], "Int64"),
        "treated": [True, False, True, False],
    }
    cells = anndata.AnnData(
        store(COUNTS.T),
        pd.DataFrame(obs, as_objects(CELLS)),
        pd.DataFrame(index=as_objects(GENES)),
        layers={"doubled": store(2 * COUNTS.T)},
    )
    cells.raw = cells[:, :2].copy()
    return cells


def assert_is_counts(matrix, times=1):
    assert (list(matrix.genes.index), list(matrix.samples.index)) == (GENES, CELLS)
    assert_array_equal(matrix.to_numpy(), times * COUNTS)


@pytest.mark.filterwarnings("ignore:Writing zarr v2")
@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.csr_matrix, scipy.sparse.csc_matrix])
@pytest.mark.parametrize("source", ["file", "object", "backed", "zarr"])
def test_anndata_gives_the_named_matrix_and_its_annotations(tmp_path, store, source):
    cells, path = annotated(store), tmp_path / "m.h5ad"
    cells.write_h5ad(path, compression="gzip")
    given = {"file": path, "object": cells, "zarr": tmp_path / "m.zarr"}.get(source)
    if source == "zarr":
        cells.write_zarr(given)
    given = anndata.read_h5ad(path, backed="r") if given is None else given
    matrix = gxjax.read(given)
    assert_is_counts(matrix)
    assert matrix.samples.fillna("-").to_dict("list") == {
        "donor": ["b", "-", "a", "b"],
        "dose": ["0.1", "2", "-", "2"],
        "count": ["1", "-", "3", "4"],
        "treated": ["True", "False", "True", "False"],
    }
    assert "'doubled', 'raw'" in matrix.notes[0]
    assert_is_counts(gxjax.read(given, layer="doubled"), times=2)
    assert_array_equal(gxjax.read(given, layer="raw").to_numpy(), COUNTS[:2])
    assert_array_equal(gxjax.read(given, transpose=True).to_numpy(), COUNTS.T)
    with pytest.raises(gxjax.InputError, match="no layer 'counts'; it has 'X', 'doubled', 'raw'"):
        gxjax.read(given, layer="counts")


def test_only_the_named_matrix_is_read(tmp_path):
    annotated(scipy.sparse.csr_matrix).write_h5ad(tmp_path / "m.h5ad")
    with h5py.File(tmp_path / "m.h5ad", "r+") as file:
        file["X/indices"][0] = 99
        del file["raw/X/indptr"]
    assert_is_counts(gxjax.read(tmp_path / "m.h5ad", layer="doubled"), times=2)
    with pytest.raises(gxjax.InputError, match="sparse indices do not fit"):
        gxjax.read(tmp_path / "m.h5ad").to_numpy()


def with_tables(path, **ids):
    nullable = anndata.settings.override(allow_write_nullable_strings=True)
    with h5py.File(path, "r+") as file, nullable:
        for name, index in ids.items():
            anndata.io.write_elem(file, name, pd.DataFrame(index=index))
    return path


def test_older_and_newer_h5ad_tables(made):
    old = made(
        {
            "X": COUNTS.T,
            "obs": np.rec.fromarrays([texts(CELLS), np.int8([1, 0, -1, 1])], names="index,donor"),
            "var": np.rec.fromarrays([texts(GENES)], names="index"),
            "uns/donor_categories": texts("ab"),
        }
    )
    assert list(gxjax.read(old).samples["donor"].fillna("-")) == ["b", "a", "-", "b"]
    old.unlink()
    new = with_tables(
        made({"layers/counts": COUNTS.T}),
        obs=as_objects(CELLS).rename("cell"),
        var=pd.Index(GENES, dtype="string[python]"),
    )
    assert_is_counts(gxjax.read(new))


def sparse_h5ad(made, matrix, layout):
    parts = {f"X/{name}": getattr(matrix, name) for name in ("data", "indices", "indptr")}
    path = made(parts, X={"encoding-type": f"{layout}_matrix", "shape": matrix.shape})
    return with_tables(path, obs=range(matrix.shape[0]), var=range(matrix.shape[1]))


@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_a_sparse_matrix_is_never_dense_whole(made, monkeypatch, layout):
    monkeypatch.setattr(sparse, "BAND_ENTRIES", 5000)
    cells = scipy.sparse.random_array((20_000, 5000), density=5e-4, format=layout, rng=0)
    path = sparse_h5ad(made, cells, layout)
    tracemalloc.start()
    values = gxjax.read(path).values
    sums = np.concatenate([values[top : top + 8].sum(1) for top in range(0, 5000, 8)])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(sums, cells.sum(0))
    assert peak < 20_000 * 5000 * 8 / 50


def test_offsets_may_pass_32_bits(tmp_path):
    n_genes, n_cells = 2**16 + 200, 2**15
    with h5py.File(tmp_path / "m.h5ad", "w") as file:
        file["X/indptr"] = np.arange(n_genes + 1) * n_cells
        file["X"].attrs.update({"encoding-type": "csc_matrix", "shape": (n_cells, n_genes)})
        for name in ("data", "indices"):  # only the last gene's chunk is ever written
            entries = file.create_dataset(f"X/{name}", n_genes * n_cells, "u2", chunks=n_cells)
            entries[-n_cells:] = np.arange(n_cells)
    with_tables(tmp_path / "m.h5ad", obs=range(n_cells), var=range(n_genes))
    assert_array_equal(gxjax.read(tmp_path / "m.h5ad").values[-1:], [np.arange(n_cells)])


def test_gctx(made):
    path = made(
        {
            "0/DATA/0/matrix": COUNTS.T,
            "0/META/ROW/id": texts(f"{gene}  " for gene in GENES),
            "0/META/COL/id": texts(CELLS),
            "0/META/COL/dose": [10.0, -666, 0.5, 1],
        }
    )
    assert_is_counts(gxjax.read(path))
    assert list(gxjax.read(path).samples["dose"].fillna("-")) == ["10", "-", "0.5", "1"]


@pytest.mark.parametrize(("genes", "cells"), [("Gene", "CellID"), ("var_names", "my_cells")])
def test_loom(made, genes, cells):
    path = made(
        {
            "matrix": COUNTS,
            "layers/spliced": (3 * COUNTS).astype(">u2"),
            "row_attrs/Accession": texts("uvwxyz"),
            f"row_attrs/{genes}": texts(gene.replace("é", "&#233;") for gene in GENES),
            f"col_attrs/{cells}": texts(CELLS),
            "col_attrs/Class": texts("aabb"),
            "col_attrs/tSNE": np.zeros((4, 2)),
        }
    )
    assert_is_counts(gxjax.read(path))
    assert_is_counts(gxjax.read(path, layer="spliced"), times=3)
    assert list(gxjax.read(path).samples) == ["Class"]


def tenx_group(name, **lists):
    by_cell = scipy.sparse.csc_array(COUNTS.astype(np.int32))
    parts = {part: getattr(by_cell, part) for part in ("data", "indices", "indptr", "shape")}
    parts |= {"barcodes": texts(CELLS), **lists}
    return {f"{name}/{part}": content for part, content in parts.items()}


def test_tenx_with_several_types_of_feature(made):
    types = texts(["Gene Expression"] * 4 + ["Antibody Capture"] * 2)
    lists = {"features/id": texts(GENES), "features/feature_type": types}
    path = made(tenx_group("matrix", **lists))
    assert_is_counts(gxjax.read(path))
    assert "Antibody Capture" in gxjax.read(path).notes[0]
    assert_array_equal(gxjax.read(path, layer="Gene Expression").to_numpy(), COUNTS[:4])


def test_older_tenx_with_two_genomes(made):
    lists = {"genes": texts(GENES), "gene_names": texts("uvwxyz")}
    path = made(tenx_group("hg19", **lists) | tenx_group("mm10", **lists))
    assert_is_counts(gxjax.read(path, layer="mm10"))
    with pytest.raises(gxjax.InputError, match=r"'hg19', 'mm10'\. Choose one with --layer"):
        gxjax.read(path)


@pytest.mark.parametrize(
    "datasets",
    [
        {"values": COUNTS, "a": texts(GENES), "b": texts(CELLS)},
        {"counts": COUNTS.T, "rownames": texts(GENES), "colnames": texts(CELLS)},
        {
            "data/expression": COUNTS.T,
            "meta/genes/biotype": texts("xxxxxx"),
            "meta/genes/symbol": texts(GENES),
            "meta/samples/age": texts("1234"),
            "meta/samples/geo_accession": texts(CELLS),
        },
    ],
)
def test_a_plain_dataset_takes_ids_from_the_lists_that_fit(made, datasets):
    assert_is_counts(gxjax.read(made(datasets)))


def test_a_matrix_from_r_has_its_genes_in_columns_and_its_own_missing_integer(made):
    stored = np.array([[1, -(2**31)], [3, 4]], np.int32)
    names = {"assay/.x_dimnames/1": ["g", "h"], "assay/.x_dimnames/2": ["a", "b"]}
    frame = gxjax.read(made({"assay/x": stored, **names})).to_frame()
    assert frame.fillna(0).to_dict() == {"a": {"g": 1, "h": 0}, "b": {"g": 3, "h": 4}}


def test_one_of_several_plain_datasets_must_be_chosen(made):
    path = made({"a/x": COUNTS, "b": 2 * COUNTS})
    assert_array_equal(gxjax.read(path, layer="/a/x").to_numpy(), COUNTS)
    with pytest.raises(gxjax.InputError, match="'a/x', 'b'"):
        gxjax.read(path)


@given(
    chunk=st.none() | st.tuples(st.integers(1, 90), st.integers(1, 70)),
    genes_first=st.booleans(),
    step=st.integers(1, 40),
)
def test_no_layout_has_a_chunk_read_twice_in_a_pass(tmp_path_factory, chunk, genes_first, step):
    stored, visits = np.random.default_rng(0).normal(size=(90, 70)), np.zeros((90, 70), int)
    read_tile = hdf5_values.ChunkedValues.tile

    def counted(self, *spans):
        whole = [
            slice(span.start // side * side, -(-span.stop // side) * side)
            for span, side in zip(spans, chunk or (1, 70), strict=True)
        ]
        visits[tuple(whole)] += 1
        return read_tile(self, *spans)

    with (
        pytest.MonkeyPatch.context() as patch,
        h5py.File(tmp_path_factory.mktemp("layout") / "m.h5", "w") as file,
    ):
        patch.setattr(hdf5_values.ChunkedValues, "tile", counted)
        patch.setattr(hdf5_values, "_LEAST_CHUNK_BYTES", 400)
        patch.setattr(scratch, "_SPILL_BYTES", 4000)
        patch.setattr(hdf5_values, "_USUAL_BAND_BYTES", 2000)
        patch.setattr(hdf5_values, "_MOST_BAND_BYTES", 8000)
        dataset = file.create_dataset("x", data=stored, chunks=chunk, compression=chunk and "gzip")
        values = hdf5_values.dense_values(dataset, genes_first=genes_first)
        blocks = [values[top : top + step] for top in range(0, values.shape[0], step)]
    assert_array_equal(np.concatenate(blocks), stored if genes_first else stored.T)
    assert (visits == 1).all()


def test_an_infinite_value_is_an_error(made):
    infinite = np.where(np.arange(24).reshape(6, 4) == 9, np.inf, COUNTS)
    for source in (made({"x": infinite}), scipy.sparse.csr_array(infinite)):
        with pytest.raises(gxjax.InputError, match="infinite value in stored row 3, column 2"):
            gxjax.read(source).to_numpy()


def test_a_read_only_file_opens_while_another_job_locks_it(tmp_path):
    path = tmp_path / "m.h5ad"
    annotated().write_h5ad(path)
    path.chmod(0o444)
    before = path.stat().st_mtime_ns, path.read_bytes()
    with path.open("rb") as other_job:
        fcntl.flock(other_job, fcntl.LOCK_EX)
        for matrix in [gxjax.read(path), gxjax.read(path)]:
            assert_is_counts(matrix)
    assert (path.stat().st_mtime_ns, path.read_bytes()) == before
