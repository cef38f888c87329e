import gzip
import json

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_array_equal

import gxjax
from gxjax.data import sparse
from gxjax.data.formats import matrix_market

VALUES = [[1.5, -666, 3], [4, np.nan, 6]]
GCT_2 = """#1.2
2|3
Name|Description|GSM1|GSM2|GSM3
007|12|1.5|-666|3
NA|"5' end|4||6
"""
GCT_3 = """#1.3
2|3|2|2
id|symbol|locus|GSM1|GSM2|GSM3
class|na|na|A|B|-666
dose|na|na|1|2|3
007|TP53|-666|1.5|-666|3
NA|MYC|8|4|NaN|6
"""
RES = """Description|Accession|GSM1||GSM2||GSM3|
|scan 1||scan 2||scan 3
2
first|007|1.5|A|-666|P|3|M
second|NA|4|P||A|6|P
"""
PCL = """UNIQID|NAME|GWEIGHT|GSM1|GSM2|GSM3
EWEIGHT|||1|0.5|1
007|first|1|1.5|-666|3
NA|second|2|4||6
"""
CDT = """GID|YORF|NAME|locus|GWEIGHT|GSM1|GSM2|GSM3
AID|||||ARRY0X|ARRY2X|ARRY1X
hours|||||0|10|20
EWEIGHT|||||1|1|1
GENE1X|007|first|17|1|1.5|-666|3
GENE0X|NA|second|8|1|4||6
"""
SERIES = """!Series_title|"A study"
!Series_supplementary_file|"ftp://example.org/suppl/counts.csv.gz"

!Sample_title|"one"|"two"|"three"
!Sample_geo_accession|"GSM1"|"GSM2"|"GSM3"
!Sample_characteristics_ch1|"class: A"|"age: 50"|"class: B"
!Sample_characteristics_ch1|"age: 41"|"class: A"|""
!Sample_characteristics_ch2|"class: pool"|"class: pool"|"class: pool"
!Sample_contact_zip/postal_code|"1"|"1"|"1"
!series_matrix_table_begin
"ID_REF"|"GSM1"|"GSM2"|"GSM3"
"007"|1.5|-666|3
"NA"|4|null|6
!series_matrix_table_end
"""
SOFT = """^DATABASE = Geo
^DATASET = GDS1
^SUBSET = GDS1_1
!subset_description = 01
!subset_sample_id = GSM3,GSM1
!subset_type = individual
^SUBSET = GDS1_2
!subset_description = tumour
!subset_sample_id = GSM2
!subset_type = disease state
^DATASET = GDS1
#GSM1 = Value for GSM1: one; src: liver
!dataset_table_begin
ID_REF|IDENTIFIER|GSM1|GSM2|GSM3|Gene ID|GI
007|TP53|1.5|-666|3|7157|400
NA|MYC|4|null|6||500
!dataset_table_end
"""
FILES = {
    "GCT 1.2": GCT_2,
    "GCT 1.3": GCT_3,
    "GCT 1.3, bare": "#1.3\n2|3|0|0\nid|GSM1|GSM2|GSM3\n007|1.5|-666|3\nNA|4|NA|6\n",
    "RES": RES,
    "RES, no descriptions": RES.replace("|scan 1||scan 2||scan 3", ""),
    "PCL": PCL,
    "PCL, no gene weights": "ORF|GSM1|GSM2|GSM3\nEWEIGHT|1|1|1\n007|1.5|-666|3\nNA|4||6\n",
    "CDT": CDT,
    "CDT, no weights": "GID|ORF|TITLE|GSM1|GSM2|GSM3\nGENE1X|007|a|1.5|-666|3\nGENE0X|NA|b|4||6\n",
    "series": SERIES,
    "SOFT": SOFT,
}
WAYS = {
    "plain": str.encode,
    "gzip": lambda text: gzip.compress(text.encode()),
    "from Windows": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "padded by a spreadsheet": lambda text: text.replace("\n", "\t\t\n").encode("utf-8-sig"),
    "empty rows": lambda text: ("\n" + text + "\n\n").encode(),
    "decimal commas": lambda text: text.replace("1.5", "1,5").encode(),
}


def tabbed(text):
    return text.replace("|", "\t")


def labels(table):
    return table.fillna("-").to_dict("list")


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_same_matrix_however_it_was_saved(read, name, way):
    matrix = read(WAYS[way](tabbed(FILES[name])))
    assert list(matrix.genes.index) == ["007", "NA"]
    assert list(matrix.samples.index) == ["GSM1", "GSM2", "GSM3"]
    assert_array_equal(matrix.to_numpy(), VALUES)


@pytest.mark.parametrize(
    ("content", "genes", "samples"),
    [
        (GCT_2, {"Description": ["12", "\"5' end"]}, {}),
        (GCT_3, {"locus": ["-", "8"]}, {"class": ["A", "B", "-"], "dose": ["1", "2", "3"]}),
        (RES, {"Description": ["first", "second"], "GSM2 call": ["P", "A"]}, {}),
        (PCL, {"GWEIGHT": ["1", "2"]}, {"EWEIGHT": ["1", "0.5", "1"]}),
        (CDT, {"GID": ["GENE1X", "GENE0X"], "locus": ["17", "8"]}, {"hours": ["0", "10", "20"]}),
        (
            SERIES,
            {},
            {"class": ["A", "A", "B"], "age": ["41", "50", "-"], "class_ch2": ["pool"] * 3},
        ),
        (
            SOFT,
            {"GI": ["400", "500"]},
            {"individual": ["01", "-", "01"], "title": ["one", "-", "-"]},
        ),
    ],
    ids=["GCT 1.2", "GCT 1.3", "RES", "PCL", "CDT", "series", "SOFT"],
)
def test_annotations_come_along(read, content, genes, samples):
    matrix = read(tabbed(content))
    assert labels(matrix.genes[list(genes)]) == genes
    assert labels(matrix.samples[list(samples)]) == samples


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GCT_2.replace("2|3", "3|3"), "says that it has 3 rows, but has 2"),
        (GCT_2.replace("2|3", "2|4"), "line 2 calls for 6 columns"),
        (GCT_3.replace("|1.5|", "|low|"), r"line 6, column 4 \('GSM1'\): 'low'"),
        (RES.replace("\n2\n", "\n5\n"), "5 rows, but has 2"),
        (RES.replace("\n2\n", "\n"), "number of rows on its third line"),
        (PCL + "Total|||5.5|-666|9\n", "is a summary"),
        (PCL.replace("4||6", "4"), "line 4: 4 fields"),
        (SERIES.replace("!series_matrix_table_end\n", ""), "cut off"),
        (SERIES[:200], "cut off"),
        (SERIES.replace('"007"|1.5|-666|3\n"NA"|4|null|6\n', ""), r"empty.*\(counts.csv.gz\)"),
        (SERIES.replace('F"|"GSM1"|"GSM2"', 'F"|"GSM2"|"GSM1"'), "not those of"),
        (SOFT.replace("!dataset_table_end\n", ""), "cut off"),
        (SOFT.replace("^DATASET", "^SERIES"), "series matrix file instead"),
    ],
    ids=lambda text: text[-25:],
)
def test_faults_are_named(read, content, message):
    with pytest.raises(gxjax.InputError, match=message):
        read(tabbed(content))


def test_a_series_describes_the_samples_of_its_supplementary_file(read, saved):
    series = saved(tabbed(SERIES), "series.txt")
    for header in ("three,one", "GSM3,GSM1"):
        assert list(read(f"gene,{header}\ng,1,2\n", samples=series).samples["class"]) == ["B", "A"]


def test_repeated_sample_ids_stay_apart_where_the_format_has_its_own_annotations(read):
    matrix = read(tabbed(GCT_3.replace("GSM3", "GSM1")))
    assert list(matrix.samples.index) == ["GSM1", "GSM2", "GSM1 (2)"]
    assert "kept apart: 'GSM1'" in matrix.notes[0]


@pytest.mark.parametrize(
    "content",
    [
        "3 2 1\n# ALL AML\n0 1 0\n",
        "3\t2\t1\r\n#ALL\tAML\r\n\r\nALL\tAML\tALL\t\r\n",
        "3 2 1\n# AML ALL\nall aml all",
        "3 2 1\n# ALL AML\n1 2\n1\n",
        "3 2 1\n# ALL AML\nx a x\n",
        "3,2,1\n#,ALL,AML\n0,1,0\n",
    ],
)
def test_a_cls_file_labels_the_samples_in_order(saved, content):
    matrix = gxjax.read(np.ones((2, 3)), samples=saved(content, "s.cls"))
    assert list(matrix.samples["class"]) == ["ALL", "AML", "ALL"]


def test_a_cls_file_may_hold_numeric_traits(saved):
    path = saved("#numeric\n#age\n30 41.5 7\n#dose\n0 1 2\n", "s.cls")
    samples = gxjax.read(np.ones((2, 3)), samples=path).samples
    assert labels(samples) == {"age": ["30", "41.5", "7"], "dose": ["0", "1", "2"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("3 2 1\n# ALL AML\n1 0 1\n", "GSEA and GenePattern disagree"),
        ("3 2 1\n# ALL AML\nAML ALX AML\n", "uses the labels 'AML', 'ALX'"),
        ("3 2 1\n# ALL AML\n0 1\n", "calls for 3 labels"),
        ("2 2 1\n# ALL AML\n0 1\n", "2 labels, but the matrix has 3"),
        ("ALL AML ALL\n", "starts with the numbers"),
    ],
)
def test_a_doubtful_cls_file_is_refused(saved, content, message):
    with pytest.raises(gxjax.InputError, match=message):
        gxjax.read(np.ones((2, 3)), samples=saved(content, "s.cls"))


def test_label_files_are_described_but_are_no_matrix(cli, saved):
    classes = saved("3 2 1\n# ALL AML\n0 1 0\n", "s.cls")
    assert json.loads(cli("info", classes, "--json"))["classes"] == {"ALL": 2, "AML": 1}
    assert "--samples" in cli("import", classes, "--out", "m.h5", status=2)


COUNTS = np.random.default_rng(0).poisson(0.4, (7, 5))
BARCODES = [f"AC{i}-1" for i in range(5)]


@pytest.mark.parametrize(
    ("names", "stored"),
    [
        (("matrix.mtx", "features.tsv", "barcodes.tsv"), scipy.sparse.coo_array(COUNTS)),
        (("a_matrix.mtx", "a_genes.tsv", "a_barcodes.tsv"), scipy.sparse.coo_array(COUNTS / 1)),
        (("a.mtx", "a.genes.txt", "a.barcodes.txt"), scipy.sparse.coo_array(COUNTS.T)),
        (("a.mtx", "a.mtx_rows", "a.mtx_cols"), COUNTS),
    ],
)
def test_matrix_market_finds_its_lists(saved, tmp_path, monkeypatch, names, stored):
    monkeypatch.setattr(sparse, "BAND_ENTRIES", 6)
    monkeypatch.setattr(matrix_market, "BAND_ENTRIES", 6)
    scipy.io.mmwrite(tmp_path / names[0], stored, comment="made here")
    saved("".join(f"E{i}\tsymbol {i}\n" for i in range(7)), names[1])
    saved(gzip.compress("\n".join(BARCODES).encode()), names[2] + ".gz")
    expected = pd.DataFrame(COUNTS / 1, [f"E{i}" for i in range(7)], BARCODES)
    for source in (tmp_path, tmp_path / names[0]):
        matrix = gxjax.read(source)
        pd.testing.assert_frame_equal(matrix.to_frame(), expected, check_names=False)
    assert matrix.genes["name"].iloc[2] == "symbol 2"


MTX = "%%MatrixMarket matrix coordinate real general\n%\n2 3 2\n1 3 2.5\n2 1 -1e1\n"


def test_matrix_market_without_lists_and_without_values(read):
    matrix = read(MTX.replace("1 3 2.5", "  1   3  2.5 "))
    assert_array_equal(matrix.to_numpy(), [[0, 0, 2.5], [-10, 0, 0]])
    assert "numbered from 0" in matrix.notes[0]
    pattern = read("%%MatrixMarket matrix coordinate pattern general\n2 2 1\n1\t2\n")
    assert_array_equal(pattern.to_numpy(), [[0, 1], [0, 0]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (MTX.replace("2 3 2", "2 3 3"), "3 entries, but has 2"),
        (MTX.replace("1 3 2.5", "0 3 2.5"), "row 0, column 3, outside"),
        (MTX.replace("2.5", "2,5"), "line 4, column 3"),
        (MTX.replace("real", "complex"), "general matrix of real numbers"),
        (MTX.replace("2 3 2", "2 99999999999 2"), "has the shape"),
    ],
    ids=lambda text: text[-25:],
)
def test_matrix_market_faults_are_named(read, content, message):
    with pytest.raises(gxjax.InputError, match=message):
        read(content)


def test_a_list_may_start_with_the_row_numbers_that_r_writes(saved):
    saved('"1"\t"MYC"\n"2"\t"FOS"\n', "genes.tsv")
    path = saved("%%MatrixMarket matrix coordinate real general\n2 1 1\n1 1 5\n", "matrix.mtx")
    assert list(gxjax.read(path).genes.index) == ["MYC", "FOS"]


def test_info_survives_a_sum_that_overflows(cli, saved):
    assert "inf" in cli("info", saved("gene,a\ng,1e308\nh,1e308\n")).split()


def test_lists_of_the_wrong_length_are_refused(saved):
    saved("a\nb\nc\nd\n", "genes.tsv")
    with pytest.raises(gxjax.InputError, match="list 4 genes"):
        gxjax.read(saved(MTX, "matrix.mtx"))


@pytest.mark.parametrize(
    ("names", "by_cell"),
    [
        ("UniqueAndMult-EM.mtx features.tsv barcodes.tsv", False),
        ("GSM1_matrix_a.mtx GSM1_genes_a.tsv GSM1_barcodes_a.tsv", False),
        ("GSM1_a.matrix.mtx GSE9_features.tsv GSM1_a.barcodes.txt", False),
        ("raw_feature_bc_matrix.mtx features.tsv cell_names.txt", False),
        ("quants_mat.mtx quants_mat_cols.txt quants_mat_rows.txt", True),
        ("a.mtx a.mtx_cols a.mtx_rows", True),
        ("cells_x_genes.mtx cells_x_genes.genes.txt cells_x_genes.barcodes.txt", True),
    ],
)
def test_matrix_market_as_pipelines_name_it(saved, tmp_path, names, by_cell):
    (matrix, *lists), square = names.split(), COUNTS[:5]
    expected = pd.DataFrame(square / 1, list("vwxyz"), [f"{'ACGTN'[i] * 16}-1" for i in range(5)])
    scipy.io.mmwrite(tmp_path / matrix, scipy.sparse.coo_array(square.T if by_cell else square))
    saved((tmp_path / matrix).read_text().replace("integer", "float"), matrix)
    for other in ("matrix.mtx", "GSM2_a.barcodes.txt", "GSM1_genes_b.tsv", "marker_genes.txt"):
        saved("1\n2\n3\n4\n5\n", other)
    for name, ids in zip(lists, expected.axes, strict=True):
        saved("\n".join(ids), name)
    for found in (gxjax.read(tmp_path / matrix), gxjax.read(tmp_path, layer=matrix[:-4])):
        pd.testing.assert_frame_equal(found.to_frame(), expected, check_names=False)


def test_lists_may_be_tables_with_a_header(saved, tmp_path):
    saved(MTX, "count_matrix.mtx")
    saved('"","x"\n"1","MYC"\n"2","FOS"\n', "all_genes.csv")
    saved("barcode,donor\nc1,A\nc2,A\nc3,B\n", "cell_metadata.csv")
    matrix = gxjax.read(tmp_path)
    assert list(matrix.genes.index) == ["MYC", "FOS"]
    assert matrix.samples.to_dict() == {"donor": {"c1": "A", "c2": "A", "c3": "B"}}


@pytest.mark.parametrize("store", [np.asarray, scipy.sparse.coo_array])
def test_matrix_market_as_scipy_writes_symmetric_and_unsigned_values(tmp_path, store):
    values = (COUNTS.T @ COUNTS).astype(np.uint32)
    scipy.io.mmwrite(tmp_path / "m.mtx", store(values))
    assert "unsigned-integer symmetric" in (tmp_path / "m.mtx").read_text()
    assert_array_equal(gxjax.read(tmp_path).to_numpy(), values)
