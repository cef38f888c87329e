import numpy as np
import pandas as pd
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from gxjax.data import table_text
from gxjax.data.labels import TEXT

WORDS = st.text("a\"'\t,\r\n é", min_size=1).map("x{}".format)
ROW = st.tuples(WORDS, st.floats(), st.none() | st.integers(-(2**53), 2**53), st.booleans())


@given(st.lists(ROW, min_size=1, max_size=12), WORDS, st.sampled_from("\t,"))
def test_pandas_reads_back_what_was_written(tmp_path_factory, rows, heading, delimiter):
    types = {heading: TEXT, "value": float, "count": "Int64", "flag": bool}
    table = pd.DataFrame(rows, columns=list(types), dtype=object).astype(types)
    path = tmp_path_factory.getbasetemp() / "table.txt"
    table_text.write_table(table, path, delimiter)
    read = pd.read_csv(path, sep=delimiter, dtype={"value": object, "count": "Int64"})
    assert_frame_equal(read.astype({heading: TEXT, "value": float}), table, check_exact=True)


def test_a_table_is_written_in_parts_or_with_no_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(table_text, "_CELLS_AT_ONCE", 4)
    table = pd.DataFrame({"gene": ["a", None, "c"], "p": [1.0, np.nan, 0.25]})
    table_text.write_table(table, tmp_path / "t.tsv")
    assert (tmp_path / "t.tsv").read_text() == "gene\tp\na\t1.0\nNA\tNA\nc\t0.25\n"
    table_text.write_table(table[:0], tmp_path / "t.tsv")
    assert (tmp_path / "t.tsv").read_text() == "gene\tp\n"


@given(st.lists(st.text("=+-@' 1a", max_size=4), min_size=1, max_size=8))
def test_escaped_text_starts_no_formula_and_can_be_restored(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "escaped.tsv"
    table_text.write_table(pd.DataFrame({"+/+": ["a", *cells]}), path, escaped=True)
    lines = path.read_text().splitlines()
    assert not any(line.lstrip().startswith(tuple("=+-@")) for line in lines)
    assert table_text.unescape_formulas(pa.array(lines)).to_pylist() == ["+/+", "a", *cells]


def test_numbers_are_never_escaped_but_an_id_that_looks_like_one_is(tmp_path):
    table = pd.DataFrame({"gene": ["-1", "a"], "z": [-1.5, 2], "given": ["-2e-3", None]})
    table_text.write_table(table, tmp_path / "t.tsv", escaped=True)
    assert (tmp_path / "t.tsv").read_text() == "gene\tz\tgiven\n'-1\t-1.5\t-2e-3\na\t2.0\tNA\n"
