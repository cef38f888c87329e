import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gxjax
from gxjax.data import limits

ROWS = [["gene", "a", "b", "c"], ["TP53", "1.5", "-2", "3e2"], ["Café", "0.25", "NA", "-666"]]
VALUES = [[1.5, -2, 300], [0.25, np.nan, -666]]


def joined(rows=ROWS, delimiter="\t", ending="\n"):
    return "".join(delimiter.join(row) + ending for row in rows)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "m.txt").write_bytes(content.encode() if isinstance(content, str) else content)
        return gxjax.read(tmp_path / "m.txt", **options)

    return read


SAME_MATRIX = {
    "clean": joined(),
    "csv": joined(delimiter=","),
    "spaces": joined(delimiter=" "),
    "padded": joined(delimiter=" , "),
    "gzip": gzip.compress(joined().encode()),
    "decimal commas": joined(delimiter=";").replace(".", ","),
    "quoted": joined([[f'"{cell}"' for cell in row] for row in ROWS], ","),
    "bom and crlf": joined(ending="\r\n").encode("utf-8-sig"),
    "cr": joined(ending="\r"),
    "utf-16": joined(ending="\r\n").encode("utf-16"),
    "windows-1252": joined().encode("cp1252"),
    "title": "My study, 2024\n\n" + joined(),
    "padded title": "sep=,\nMy study,,,\n,,,\n" + joined(delimiter=","),
    "comments": '# made by "a, b\n#\tx\ty\tz\n' + joined() + "# end\n",
    "commented header": "#" + joined(),
    "empty rows": joined(ending="\n\t\t\t\n\n"),
    "trailing tabs": joined(ending="\t\t\n"),
    "no last newline": joined().rstrip(),
    "R's short header": joined([ROWS[0][1:], *ROWS[1:]]),
    "empty corner": joined().removeprefix("gene"),
    **{f"missing as {m!r}": joined().replace("NA", m) for m in ("", "NaN", "null", "#N/A")},
}


@pytest.mark.parametrize("form", SAME_MATRIX)
def test_ways_of_saving_give_the_same_matrix(read, form):
    matrix = read(SAME_MATRIX[form])
    assert list(matrix.genes.index) == ["TP53", "Café"]
    assert list(matrix.samples.index) == ["a", "b", "c"]
    assert_array_equal(matrix.to_numpy(), VALUES)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_the_first_accent_may_come_late(read, encoding):
    rows = [ROWS[0], *([f"g{i}", "1", "2", "3"] for i in range(20_000)), ROWS[2]]
    assert read(joined(rows).encode(encoding)).genes.index[-1] == "Café"


def test_ids_stay_text(read):
    ids = ["nan", "NA", "None", "007", "2310009E13", "=cmd()", "#5"]
    matrix = read(joined([["id", "01", "2.0"], *([gene, "1", "2"] for gene in ids)]))
    assert (list(matrix.genes.index), list(matrix.samples.index)) == (ids, ["01", "2.0"])


def test_annotation_columns_never_become_samples(read):
    matrix = read(
        "Geneid\tChr\tStart\tLength\ts1\tcall\ts2\tcall\tDescription\n"
        'g1\t1\t100\t50\t7\tP\t8\tA\t5" end\ng2\t2\t900\t60\t9\tA\t10\tM\t\n'
    )
    assert_array_equal(matrix.to_numpy(), [[7, 8], [9, 10]])
    assert list(matrix.genes["Length"]) == ["50", "60"]
    assert matrix.genes.shape == (2, 6)
    assert matrix.genes["Description"].iloc[0] == '5" end'


def test_repeated_and_date_like_ids_are_reported_and_kept(read):
    matrix = read("gene\ta\nX\t1\n1-Mar\t2\nX\t3\n")
    assert list(matrix.genes.index) == ["X", "1-Mar", "X"]
    assert "'X'" in matrix.notes[0]
    assert "'1-Mar'" in matrix.notes[1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (joined().replace("-2", "low"), r"line 2, column 3 \('b'\): 'low'"),
        (joined().replace("3e2", "Inf"), "line 2, column 4 .*'Inf'"),
        (joined().replace("\t-666", ""), "line 3: 3 fields"),
        (joined() + "g\t1\t2\t3\t4\n", "line 4: 5 fields"),
        (joined().replace("TP53", ""), "line 2: the row has no id"),
        (joined().replace("TP53", '"TP53'), "line 2: .*quotation"),
        (joined().replace("\tb", "\ta"), "two samples called 'a'"),
        (joined().replace("\tb", "\t"), "column 3 has no name"),
        (joined(ROWS[1:]), "looks like values"),
        (joined(ROWS[:1]), "no rows"),
        (joined() + "Total\t1.75\t-2\t-366\n", "'Total', is a summary"),
        ("s1\ts2\n5\t6\n7\t8\n", "'s1', looks like a sample"),
        ("gene\ta\tb\ng\t1,234\t5\n", "decimals or thousands"),
        ("gene\ta\tb\ng\t1,234.5\t5.5\n", "'1,234.5' is not a finite number"),
        (gzip.compress(joined().encode())[:-12], "cut off"),
        (b"\x89PNG\x00\x00\x81\x8d\xff", "not text"),
        ("\n\n", "empty"),
    ],
)
def test_faults_are_named(read, content, message):
    with pytest.raises(gxjax.InputError, match=message):
        read(content)


def test_an_endless_line_is_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "LINE_BYTES", 100)
    with pytest.raises(gxjax.InputError, match="line of over 100"):
        read("x" * 500)


def test_real_files_read_as_their_makers_meant(public_data):
    clean = pd.read_csv(public_data / "golub/expression.tsv.gz", sep="\t", index_col=0)
    assert_array_equal(gxjax.read(public_data / "golub/expression.tsv.gz").to_numpy(), clean)
    from_r = gxjax.read(public_data / "formats/pbmc_raw.txt")
    assert (from_r.shape, from_r.samples.index[0]) == ((230, 80), "ATGCCAGAACGACT")
    assert from_r.to_numpy().sum() == 19633
