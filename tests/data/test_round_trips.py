"""What is exported reads back, and what is damaged gives a result or a clear error."""

import contextlib
import gzip
import re

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import gxjax
from gxjax.data.export import export
from gxjax.data.labels import TEXT
from gxjax.data.store import write_store

AWKWARD = [
    *("nan", "NA", "None", "007", "2310009E13", "1-Mar", "=cmd()", "<script>", "$x$", "[red]"),
    *("#5", "#1.2", '"', "a,b", "a;b;c", "a b c", "Length", "call", "gene", "Total", "EWEIGHT"),
    *("__no_feature", "!Series_title", "1", "2.5", "Ã©"),
]
PRINTABLE = st.text(st.characters(exclude_categories=["C", "Zl", "Zp"]), min_size=1, max_size=5)
IDS = st.sampled_from(AWKWARD) | PRINTABLE.filter(lambda text: text == text.strip())
ANNOTATED = gxjax.read(
    pd.DataFrame([[1.5, 0, np.nan], [0, -666, 1e-300]], ["007", "NA"], ["a", "b", "c"]),
    genes=pd.DataFrame({"symbol": ['5" end, x', None], "locus": ["01", "2"]}, ["007", "NA"]),
    samples=pd.DataFrame({"class": ["A", None, "B"], "dose": [0.5, None, 2]}, ["a", "b", "c"]),
)


@st.composite
def matrices(draw):
    genes = draw(st.lists(IDS, min_size=1, max_size=5))
    samples = draw(st.lists(IDS, min_size=1, max_size=5, unique=True))
    numbers = st.floats(allow_infinity=False) | st.sampled_from([1.234, 567.0, np.nan])
    values = draw(arrays(float, (len(genes), len(samples)), elements=numbers))
    tables = (
        pd.DataFrame(index=pd.Index(ids, dtype=TEXT, name=axis))
        for ids, axis in ((genes, "gene"), (samples, "sample"))
    )
    return gxjax.Matrix(values, *tables)


@pytest.mark.parametrize("name", ["m.tsv", "m.csv.gz", "m.gct", "m.h5ad"])
@settings(max_examples=50)
@given(matrix=matrices(), compress=st.booleans())
def test_any_ids_and_values_survive_import_and_export(tmp_path_factory, name, matrix, compress):
    folder = tmp_path_factory.mktemp("round")
    write_store(matrix, folder / "m.h5", compress=compress)
    export(gxjax.read(folder / "m.h5"), folder / name)
    assert_frame_equal(gxjax.read(folder / name).to_frame(), matrix.to_frame(), check_exact=True)


@pytest.mark.parametrize("name", ["m.gct.gz", "m.h5ad", "m.csv"])
def test_annotations_survive_export(tmp_path, name):
    export(ANNOTATED, tmp_path / name)
    sheets = {axis: next(tmp_path.glob(f"m.{axis}.csv"), None) for axis in ("genes", "samples")}
    matrix = gxjax.read(tmp_path / name, **sheets)
    assert_frame_equal(matrix.genes, ANNOTATED.genes)
    assert_frame_equal(matrix.samples, ANNOTATED.samples)


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
def test_anndata_reads_an_exported_file(tmp_path, convert):
    values = ANNOTATED.to_numpy()
    matrix = gxjax.Matrix(gxjax.read(convert(values)).values, ANNOTATED.genes, ANNOTATED.samples)
    export(matrix, tmp_path / "m.h5ad")
    cells = anndata.read_h5ad(tmp_path / "m.h5ad")
    assert scipy.sparse.issparse(cells.X) == (convert is not np.asarray)
    assert_array_equal(cells.to_df(), values.T)
    assert cells.var["locus"].to_dict() == {"007": "01", "NA": "2"}
    assert_array_equal(cells.obs["dose"], [0.5, np.nan, 2])


def test_a_plain_matrix_is_exported_as_gct_1_2(cli, saved):
    cli("export", saved("gene,a,b\ng,1.5,NA\n"), "--out", "m.gct")
    with open("m.gct") as file:  # noqa: PTH123
        assert file.read() == "#1.2\n1\t2\nName\tDescription\ta\tb\ng\tna\t1.5\tNA\n"


def test_an_id_that_text_cannot_hold_is_refused(tmp_path):
    with pytest.raises(gxjax.InputError, match=r"cannot hold the id 'a\\nb'"):
        export(gxjax.read(pd.DataFrame([[1.0]], ["a\nb"], ["s"])), tmp_path / "m.tsv")
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def whole_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    for name in ("m.csv", "m.tsv.gz", "m.gct", "m.h5ad"):
        export(ANNOTATED, folder / name)
    write_store(ANNOTATED, folder / "m.h5", compress=True)
    ANNOTATED.to_frame().to_parquet(folder / "m.parquet")
    ANNOTATED.to_frame().to_excel(folder / "m.xlsx")
    scipy.io.mmwrite(folder / "m.mtx", scipy.sparse.coo_array(ANNOTATED.to_numpy()))
    return folder


@st.composite
def damage(draw):
    """Cut a file off, or replace a few of its bytes."""
    place, length = draw(st.integers(0, 10**4)) / 10**4, draw(st.sampled_from([0, 1, 4, 10**9]))
    new = draw(st.binary(max_size=4) | st.sampled_from([b'"', b"\t", b"\n", b",", b"#", b"9" * 20]))
    return lambda whole: whole[: (at := int(place * len(whole)))] + new + whole[at + length :]


@pytest.mark.parametrize(
    "name", ["m.csv", "m.tsv.gz", "m.gct", "m.h5ad", "m.h5", "m.parquet", "m.xlsx", "m.mtx"]
)
@settings(max_examples=60)
@given(change=damage())
def test_a_damaged_matrix_gives_a_result_or_a_clear_error(
    whole_files, tmp_path_factory, name, change
):
    path = tmp_path_factory.mktemp("damaged") / name
    whole = (whole_files / name).read_bytes()
    # HDF5 itself loops for ever on some damage to its heaps of text, which are 4 kB each.
    heaps = [slice(heap.start(), heap.start() + 4096) for heap in re.finditer(b"GCOL", whole)]
    damaged = bytearray(change(whole))
    for heap in heaps:
        damaged[heap] = whole[heap][: len(damaged[heap])]
    path.write_bytes(damaged)
    with contextlib.suppress(gxjax.InputError):
        matrix = gxjax.read(path)
        assert matrix.to_numpy().shape == matrix.shape


@given(change=damage())
def test_a_damaged_sheet_gives_a_result_or_a_clear_error(whole_files, change):
    path = whole_files / "damaged.csv"
    path.write_bytes(change((whole_files / "m.samples.csv").read_bytes()))
    with contextlib.suppress(gxjax.InputError):
        assert list(gxjax.read(ANNOTATED, samples=path).samples.index) == ["a", "b", "c"]


def test_a_gzip_file_that_is_cut_anywhere_is_never_read(read):
    whole = gzip.compress(b"gene,a\ng,1\nh,2\n")
    for length in range(len(whole)):
        with pytest.raises(gxjax.InputError):
            read(whole[:length])
