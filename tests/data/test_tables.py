"""Workbooks, Parquet, and objects in memory."""

import datetime
import pickle
import re
import sys
import zipfile

import jax.numpy as jnp
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import gxjax

VALUES = np.array([[1.5, np.nan, 1 / 3], [0, -666, 7]])
ROWS = [["gene", 1, "b", "c"], ["007", 1.5, "#N/A", 1 / 3], [7157, 0, "-666", 7]]
SHEET = [["sample", "class"], ["c", "B"], [1, "A"], ["b", "A"]]
FRAME = pd.DataFrame(VALUES, ["007", "7157"], ["1", "b", "c"])


def assert_is_frame(matrix):
    pd.testing.assert_frame_equal(matrix.to_frame(), FRAME, check_names=False)


@pytest.fixture
def workbook(tmp_path):
    def save(**worksheets):
        book = openpyxl.Workbook()
        for name, rows in worksheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "m.xlsx")
        return tmp_path / "m.xlsx"

    return save


def test_a_workbook_may_hold_notes_the_matrix_and_its_sheet(workbook):
    placed = [["Table S1. Expression, in 3 samples"], [], *([None, *row] for row in ROWS)]
    path = workbook(about=[["Read me"], ["first"]], samples=SHEET, values=placed)
    matrix = gxjax.read(path, samples=path)
    assert_is_frame(matrix)
    assert list(matrix.samples["class"]) == ["A", "A", "B"]


def test_one_of_two_matrices_in_a_workbook_must_be_chosen(workbook):
    path = workbook(counts=[["gene", "a"], ["g", 1]], tpm=ROWS)
    assert_is_frame(gxjax.read(path, layer="tpm"))
    with pytest.raises(gxjax.InputError, match=r"'counts', 'tpm'\. Choose one with --layer"):
        gxjax.read(path)


def test_dates_and_errors_in_a_workbook_are_reported(workbook):
    matrix = gxjax.read(workbook(m=[*ROWS, [datetime.date(2020, 3, 1), 1, 2, 3]]))
    assert "dates: '2020-03-01'" in matrix.notes[0]
    with pytest.raises(gxjax.InputError, match=r"worksheet 'm', line 4, column 3 .*#DIV/0!"):
        gxjax.read(workbook(m=[*ROWS, ["g", 1, "#DIV/0!", 3]]))


@pytest.mark.parametrize(("stored", "value"), [("", None), ("0", None), ("3", 3)])
def test_a_formula_needs_its_stored_value(workbook, tmp_path, stored, value):
    path = workbook(about=[["=1+1"]], m=[*ROWS, ["g", 1, 2, "=B4+C4"]])
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "new.xlsx", "w") as new:
        for name in old.namelist():
            cell = f"B4+C4</f><v>{stored}</v>".encode()
            new.writestr(name, re.sub(rb"B4\+C4</f><v ?(/>|></v>)", cell, old.read(name)))
    if value is None:
        with pytest.raises(gxjax.InputError, match="'m': the formula in cell D4 has no stored"):
            gxjax.read(tmp_path / "new.xlsx")
    else:
        assert gxjax.read(tmp_path / "new.xlsx").to_numpy()[-1, -1] == value


def test_a_missing_extra_gives_its_install_command(workbook, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(gxjax.InputError, match=r'pip install "gxjax\[excel\]"'):
        gxjax.read(workbook(m=ROWS))


def test_a_workbook_that_unpacks_too_far_is_refused(workbook):
    path = workbook(m=ROWS)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding.xml", bytes(2**26 + 1))
    with pytest.raises(gxjax.InputError, match="over 500 times its size"):
        gxjax.read(path)


TABLES = {
    "tallies of htseq-count": pd.concat([FRAME, FRAME[:1].set_axis(["__no_feature"])]),
    "ids in the index": FRAME,
    "ids in a column": FRAME.reset_index(),
    "rows dropped earlier": FRAME.reset_index().set_axis([3, 9]).sample(2, random_state=1),
    "nullable": FRAME.convert_dtypes(),
    "annotated": FRAME.assign(kind=["coding", "other"], Length=[900, 40]),
    "labels amid": FRAME.assign(kind="coding", none=None)[["1", "kind", "b", "none", "c"]].astype(
        {"none": "string"}
    ),
    "two levels": FRAME.assign(symbol=["x", "y"]).set_index("symbol", append=True),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_dataframe_and_its_parquet_file_read_alike(tmp_path, name):
    TABLES[name].to_parquet(tmp_path / "m.parquet", row_group_size=1)
    assert_is_frame(gxjax.read(TABLES[name]))
    assert_is_frame(gxjax.read(tmp_path / "m.parquet"))


@pytest.mark.parametrize(
    ("column", "message"), [(["2.5", "low"], "column 'c', such as 'low'"), ([1, np.inf], "'7157'")]
)
def test_a_typed_column_that_is_not_numbers_is_named(tmp_path, column, message):
    frame = FRAME.assign(c=column)
    frame.to_parquet(tmp_path / "m.parquet")
    for source in (frame, tmp_path / "m.parquet"):
        with pytest.raises(gxjax.InputError, match=message):
            gxjax.read(source).to_numpy()


def test_totals_in_a_typed_table_are_refused_as_in_text(tmp_path):
    FRAME.assign(Total=1.0).to_parquet(tmp_path / "m.parquet")
    for source in (tmp_path / "m.parquet", FRAME.rename(index={"7157": "Total"})):
        with pytest.raises(gxjax.InputError, match=r"'Total',? is a summary"):
            gxjax.read(source)


def test_an_index_that_pandas_read_back_is_no_sample():
    saved_index = pd.DataFrame({"Unnamed: 0": [7, 7157], "a": [1.0, 2.0]})
    assert gxjax.read(saved_index).to_frame().to_dict() == {"a": {"7": 1, "7157": 2}}
    saved_index.insert(1, "gene", ["g", "h"])
    assert gxjax.read(saved_index).to_frame().to_dict() == {"a": {"g": 1, "h": 2}}


def test_a_parquet_file_without_columns_is_not_called_damaged(tmp_path):
    FRAME[[]].to_parquet(tmp_path / "m.parquet")
    with pytest.raises(gxjax.InputError, match="has no columns"):
        gxjax.read(tmp_path / "m.parquet")


def test_a_sheet_may_be_parquet(tmp_path):
    pd.DataFrame(SHEET[1:], columns=SHEET[0]).astype(str).to_parquet(tmp_path / "s.parquet")
    assert list(gxjax.read(FRAME, samples=tmp_path / "s.parquet").samples["class"]) == list("AAB")


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        jnp.asarray,
        lambda values: jnp.asarray(values, jnp.bfloat16),
        scipy.sparse.csr_matrix,
        scipy.sparse.csc_array,
        scipy.sparse.coo_array,
    ],
)
def test_arrays_of_any_kind(convert):
    counts = np.random.default_rng(0).poisson(0.5, (5, 3))
    matrix = gxjax.read(convert(counts))
    assert_array_equal(matrix.to_numpy(), counts)
    assert list(matrix.samples.index) == ["0", "1", "2"]


def test_editing_a_frame_leaves_its_matrix_alone():
    matrix = gxjax.read(FRAME.copy())
    frame = matrix.to_frame()
    frame.iloc[0, 0] = 9
    assert_is_frame(matrix)


def test_nothing_is_unpickled(read, tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    for protocol in (0, 5):
        with pytest.raises(gxjax.InputError):
            read(pickle.dumps(Marker(), protocol))
    assert not (tmp_path / "unpickled").exists()
