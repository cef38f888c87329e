import bz2
import gzip
import lzma

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import gxjax
from gxjax.data import limits, records, text

ROWS = [["gene", "a", "b", "c"], ["TP53", "1.5", "-2", "3e2"], ["Café", "0.25", "NA", "-666"]]
VALUES = [[1.5, -2, 300], [0.25, np.nan, -666]]


def joined(rows=ROWS, delimiter="\t", ending="\n"):
    return "".join(delimiter.join(row) + ending for row in rows)


SAME_MATRIX = {
    "clean": joined(),
    "csv": joined(delimiter=","),
    "spaces": joined(delimiter=" "),
    "padded": joined(delimiter=" , "),
    "gzip": gzip.compress(joined().encode(), mtime=0),
    "bzip2": bz2.compress(joined().encode()),
    "bzip2 -1": bz2.compress(joined().encode(), 1),
    "xz": lzma.compress(joined().encode()),
    "row numbers": joined([[n, *row] for n, row in zip(["", "0", "1"], ROWS, strict=True)], ","),
    "old row numbers": joined([[n, *row] for n, row in zip(["", "9", "4"], ROWS, strict=True)]),
    "empty first column": joined([["", *row] for row in ROWS], ","),
    "ids last": joined([[*row[1:], row[0]] for row in ROWS]),
    "description first": joined(
        [[d, *r] for d, r in zip(["Description", "x", "x"], ROWS, strict=True)]
    ),
    "groups above the header": "\tControl\t\tTreated\n" + joined(),
    "footnotes": joined() + "\t\t\t\nValues are log2\t\t\t\nSource: our lab\n",
    "tallies of htseq-count": joined() + "__no_feature\t9\t9\t9\n",
    "stray heading": joined(ending="\t\n").replace("c\t\n", "c\tb\n"),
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
    "rows end in a tab": joined(ending="\t\n").replace("c\t\n", "c\n"),
    "empty corner": joined().removeprefix("gene"),
    **{f"missing as {m!r}": joined().replace("NA", m) for m in ("", "NaN", "null", "#N/A")},
}


@pytest.mark.parametrize("form", SAME_MATRIX)
def test_ways_of_saving_give_the_same_matrix(read, form):
    matrix = read(SAME_MATRIX[form])
    assert list(matrix.genes.index) == ["TP53", "Café"]
    assert list(matrix.samples.index) == ["a", "b", "c"]
    assert_array_equal(matrix.to_numpy(), VALUES)


@pytest.mark.parametrize(
    "content",
    [
        "s1,s2,\ng,1.5,2\n",  # saved again by a spreadsheet
        "symbol\ts1\ts2\ng\tTP53\t1.5\t2\n",
        "entrez\ts1\ts2\ng\t7157\t1.5\t2\n",
    ],
)
def test_a_short_header_moves_right_where_its_names_show_that(read, content):
    assert read(content).to_frame().to_dict("index") == {"g": {"s1": 1.5, "s2": 2}}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_the_first_accent_may_come_late(read, encoding):
    rows = [ROWS[0], *([f"g{i}", "1", "2", "3"] for i in range(20_000)), ROWS[2]]
    assert read(joined(rows).encode(encoding)).genes.index[-1] == "Café"


@given(
    st.text(st.characters(min_codepoint=161, categories=["L", "N", "S"]), min_size=1, max_size=3)
)
def test_valid_utf_8_is_never_taken_for_another_encoding(tmp_path_factory, word):
    path = tmp_path_factory.mktemp("utf") / "m.csv"
    path.write_text(f"gene,a\ng{word},−3\n", "utf-8")
    assert gxjax.read(path).to_frame().to_dict() == {"a": {f"g{word}": -3}}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("word", ["°C", "±", "™", "Müller", "½", "É"])
def test_a_short_list_of_symbols_keeps_its_encoding(saved, word, encoding):
    with text.open_lines(saved(f"{word}\n".encode(encoding))) as lines:
        assert list(lines) == [f"{word}\n"]


def test_ids_stay_text(read):
    ids = ["nan", "NA", "None", "007", "2310009E13", "=cmd()", "#5"]
    matrix = read(joined([["id", "01", "2.0"], *([gene, "1", "2"] for gene in ids)]))
    assert (list(matrix.genes.index), list(matrix.samples.index)) == (ids, ["01", "2.0"])


def test_row_numbers_are_ids_only_when_there_are_no_others(read):
    assert read(",gene_1,gene_2\n1,5,6\n2,7,8\n").shape == (2, 2)
    assert list(read(",miRNA,a\n1,let-7,6\n2,miR-1,8\n").genes.index) == ["let-7", "miR-1"]


def test_numeric_ids_are_not_taken_for_old_row_numbers(read):
    assert list(read(",gene,a\n7892501,MYC,6\n7892502,FOS,8\n").genes["gene"]) == ["MYC", "FOS"]
    assert list(read(",gene,a\n7157,TP53,6\n12,NA,8\n").genes.index) == ["7157", "12"]


@pytest.mark.parametrize("corner", ["gene", "genes", "gene_name"])
def test_samples_may_be_numbers_above_ids_that_resemble_their_heading(read, corner):
    assert read(f"{corner},1,2\ngene1,5,6\ngene2,7,8\n").shape == (2, 2)


def test_the_row_under_a_short_header_may_be_all_missing(read):
    assert_array_equal(read("a\tb\ng\tNA\tNA\nh\t3\t4\n").to_numpy(), [[np.nan] * 2, [3, 4]])


@pytest.mark.parametrize(
    "added",
    [
        "chromosome_name,start_position,end_position,percentage_gene_gc_content",
        "Gene start (bp),Gene.end..bp.,Chromosome/scaffold name,NCBI gene ID,#chr",
        "baseMean,log2FoldChange,lfcSE,stat,pvalue,padj",
        "logFC,AveExpr,t,P.Value,adj.P.Val,B",
        "logFC,logCPM,LR,PValue,FDR",
    ],
)
def test_numbers_from_biomart_and_from_tests_are_not_samples(read, added):
    matrix = read(f"gene,F,stat2,{added}\ng,5,6{',1' * (added.count(',') + 1)}\n")
    assert list(matrix.samples.index) == ["F", "stat2"]


def test_day_numbers_are_reported_only_among_names(read):
    assert "dates: '43891'" in read("gene,a\nTP53,1\n43891,2\nMYC,3\n").notes[0]
    assert not read("gene,a\n43892,1\n43891,2\n").notes


def test_quotes_as_r_escapes_them(read):
    assert read('"a" "b"\n"the \\"x\\" gene" 1 2\n').genes.index[0] == 'the "x" gene'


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
        ("gene-b0001\t5\ngene-b0002\t7\n__no_feature\t9\n", "looks like values"),
        ("Gene1,1.5,2\nGene2,3,4\n", "looks like values"),
        ("Name,Length,EffectiveLength,TPM,NumReads\nT,9,8,1.5,7\n", "measures of one sample"),
        (",counts.a,length.a,countsFromAbundance\ng,1,2,no\n", r"txi\$counts"),
        (joined(ROWS[:1]), "no rows"),
        (joined() + "Total\t1.75\t-2\t-366\n", "'Total', is a summary"),
        ("gene\ta\tTotal\ng\t1\t1\n", "'Total' is a summary"),
        ("gene\ta\ng\t1\t2\n", "one name short"),
        ("ID\ta\tb\ng\t1.5\t2\t3\n", "'ID' could head the ids or the first sample"),
        ("Geneid\ta\tb\ng\t7\t2\t3\nh\t0\t2\t3\n", "'Geneid' could head"),
        ("Tag,a,b,\ng,1.5,2,low signal\n", "'Tag' could head"),
        ("s1\ts2\ts3\ng\t1.5\t2\t\nh\t3\t4\t\n", "an empty field more than the header"),
        ("gene\ta\tb\ng\t1.234\t567\n", "decimals or thousands"),
        (joined().replace("-2", "1_0"), "'1_0' is not a finite number"),
        (gzip.compress(b"X\n\0\0\0\3", mtime=0), "R object"),
        (gzip.compress(b"\x89HDF\r\n", mtime=0), "Decompress it"),
        ("sample_A\tsample_B\n5\t6\n7\t8\n", "'sample_A', looks like a sample"),
        ("s1\ts2\n5\t6\n7\t8\n", "'s1', looks like a sample"),
        ("gene\ta\tb\ng\t1,234\t5\n", "decimals or thousands"),
        ("gene\ta\tb\ng\t1,234.5\t5.5\n", "'1,234.5' is not a finite number"),
        (gzip.compress(joined().encode(), mtime=0)[:-12], "cut off"),
        (b"\x89PNG\x00\x00\x81\x8d\xff", "not text"),
        ("\n\n", "empty"),
    ],
)
def test_faults_are_named(read, content, message):
    with pytest.raises(gxjax.InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("limit", "content", "message"),
    [
        ("LINE_BYTES", "x" * 500, "line of over 100 bytes"),
        ("COLUMNS", "gene" + ",s" * 500 + "\n", "line 1: over 100 columns"),
        ("LINES_ABOVE_TABLE", "#\n" * 500 + joined(), "over 100 empty lines or comments"),
        ("ANY_EXPANSION_BYTES", gzip.compress(b"\n" * 2**20, mtime=0), "over 500 times its size"),
    ],
    ids=range(4),
)
def test_input_past_a_limit_is_refused(read, monkeypatch, limit, content, message):
    monkeypatch.setattr(limits, limit, 100)
    with pytest.raises(gxjax.InputError, match=message):
        read(content)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("block_bytes", [7, 64, 1000])
def test_blocks_may_end_anywhere(read, monkeypatch, ending, block_bytes):
    monkeypatch.setattr(text, "_BLOCK_BYTES", block_bytes)
    rows = [[f"g{i}", '"a, b\nc"' if i % 97 == 0 else "x", str(i), "NA"] for i in range(500)]
    content = joined([["gene", "note", "a", "b"], *rows], ",", ending)
    matrix = read(content)
    assert_array_equal(matrix.to_numpy(), np.c_[np.arange(500), np.full(500, np.nan)])
    assert matrix.genes["note"].iloc[485] == "a, b\nc"
    with pytest.raises(gxjax.InputError, match="line 507, column 3"):
        read(content.replace("x,499", "x,low"))


CELLS = st.sampled_from(["", "NA", "nan", " 1", "+.5", "-0", '"2"', "1e3", "7", "−3", "None"])
NUMBERS = CELLS | st.floats(allow_infinity=False).map(repr)
NOTES = st.sampled_from(["x", '"a,b"', '"a""b"', '5" end', " y ", "", '""', "#", "é"])


@given(st.lists(st.tuples(NUMBERS, NOTES, NUMBERS), min_size=1, max_size=3))
def test_parsing_in_bulk_agrees_with_parsing_row_by_row(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("bulk") / "m.csv"
    path.write_text(joined([["gene", "a", "note", "b"], *(['"g"', *row] for row in rows)], ","))
    in_bulk = gxjax.read(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(records.RowParser, "_parse_in_bulk", lambda *_: None)
        by_row = gxjax.read(path)
    assert_array_equal(in_bulk.to_numpy(), by_row.to_numpy())
    assert in_bulk.genes.equals(by_row.genes)
