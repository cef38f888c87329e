"""Missing values as databases and instruments write them, and by option."""

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_array_equal

import gxjax
from gxjax.data.export import export
from gxjax.data.store import write_store

GAPPED = [[1.5, np.nan], [np.nan, 4]]


@pytest.mark.parametrize("row_by_row", ["", "# a comment\n"])
@pytest.mark.parametrize("word", ["[Not Available]", "--", "'--", "Undetermined", "No Ct", "-Inf"])
def test_words_for_a_gap(read, word, row_by_row):
    matrix = read(f"gene\ta\tb\ng\t1.5\t{word}\n{row_by_row}h\t{word}\t4\n")
    assert_array_equal(matrix.to_numpy(), GAPPED)
    assert any("no signal: 2" in note for note in matrix.notes) == (word[-1].isalpha())
    frame = pd.DataFrame({"a": [1.5, word], "b": [word, "4"]}, ["g", "h"])
    assert_array_equal(gxjax.read(frame).to_numpy(), GAPPED)


def test_other_words_are_missing_by_option(read):
    content = "gene;kind;a;b;c\ng;n.d.;1,5;n.d.;N.D.\nh;x;n.d.;4;n.d.\ni;y;2;3;n.d.\n"
    with pytest.raises(gxjax.InputError, match=r"'n\.d\.' is not a finite number.*--missing"):
        read(content.replace("i;y;2;3;n.d.", "i;y;2;3;1"))
    matrix = read(content, missing="n.d.")
    assert_array_equal(matrix.to_numpy()[:2], np.c_[GAPPED, [np.nan] * 2])
    assert matrix.genes["kind"].isna().tolist() == [True, False, False]


def sources(values, folder):
    """The values in every kind of input."""
    frame = pd.DataFrame(values, ["g", "h"], ["a", "b"])
    matrix = gxjax.read(frame.clip(lower=0))
    matrix = gxjax.Matrix(values, matrix.genes, matrix.samples)
    frame.to_parquet(folder / "m.parquet")
    frame.to_excel(folder / "m.xlsx")
    scipy.io.mmwrite(folder / "m.mtx", scipy.sparse.coo_array(values))
    for name in ("m.csv", "m.gct", "m.h5ad"):
        export(matrix, folder / name)
    return [values, values.astype("f4"), scipy.sparse.csc_array(values), frame, *folder.iterdir()]


@pytest.mark.parametrize(("gap", "missing"), [(0, "0"), (0.1, "0.10"), (-np.inf, ())])
def test_a_number_is_missing_in_every_format(tmp_path, gap, missing):
    for source in sources(np.array([[1.5, gap], [gap, 4]]), tmp_path):
        assert_array_equal(gxjax.read(source, missing=missing).to_numpy(), GAPPED, str(source))


def test_a_missing_zero_is_stored_but_leaves_annotations_alone(cli, saved, tmp_path):
    sheet = saved("id,dead\na,0\nb,1\n", "s.csv")
    write_store(gxjax.read(saved("gene,a,b\ng,1.5,0.0\nh,0,4\n"), samples=sheet), tmp_path / "z.h5")
    for source, out in (("m.txt", "a.h5"), ("z.h5", "b.h5")):
        cli("import", tmp_path / source, "--samples", sheet, "--missing", "0", "--out", out)
        assert_array_equal(gxjax.read(out).to_numpy(), GAPPED)
        assert list(gxjax.read(out).samples["dead"]) == ["0", "1"]
