import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import gxjax
from gxjax.data.columns import classes_of, numbers_of
from gxjax.data.sheets import read_sheet

FRAME = pd.DataFrame(np.arange(12.0).reshape(4, 3), ["g1", "g2", "g3", "AFFX"], ["01", "2", "3"])


@pytest.fixture
def with_sheet(tmp_path):
    def read(content, **options):
        (tmp_path / "sheet.txt").write_text(content)
        return gxjax.read(FRAME, samples=tmp_path / "sheet.txt", **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        "id\tclass\n01\tA\n2\tB\n3\tNone\n",
        "id,class\n3,None\n99,C\n2, B \n01,A\n",
        ",id,class\n0,3,None\n1,01,A\n2,2,B\n",
        "class,sample id\nNone,3\nA,01\nB,2\n",
        'id,class,note\n01,A,"two, on\ntwo lines"\n2,B\n3,None,\n',
        "About,,Other\nid,class,x\n01,A,1\n2,B,1\n3,None,1\n",
        "id,,class\n99,x,C\n01,x,A\n2,x,B\n3,x,None\n",
        "#SampleID\tclass\n99\tC\n01\tA\n2\tB\n3\tNone\n",
        "My study\nid;class\n01;A\n2;B\n3;None\n",
        '"class"\n"01"\t"A"\n"2"\t"B"\n"3"\t"None"\n',
    ],
)
def test_a_sheet_is_joined_by_id(with_sheet, content):
    assert list(with_sheet(content).samples["class"]) == ["A", "B", "None"]


def test_a_dataframe_may_have_its_ids_in_the_index_or_the_first_column():
    sheet = pd.DataFrame({"id": ["3", "2", "01"], "dose": [1.0, 0.5, np.nan]})
    for samples in (sheet, sheet.set_index("id"), sheet.set_index("id")["dose"]):
        assert list(gxjax.read(FRAME, samples=samples).samples["dose"].fillna("-")) == [
            "-",
            "0.5",
            "1",
        ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id\tclass\n01\tA\n2\tB\n", "no row for sample '3'"),
        ("id\tclass\n01\tA\n2\tB\n3\tB\n2\tA\n", "lists '2' twice"),
        ("id\tclass\ng1\tA\ng2\tB\ng3\tB\nAFFX\tA\n", "--transpose"),
        ("id\tclass\nx\tA\ny\tB\n", r"0 of its 2 ids \('x', 'y'\).*'01'"),
        ("id\tclass\n0_1\tA\n#2\tB\n", "'0_1' is nearly '01'"),
        ("id\tbatch\nx\t2\ny\t3\n", "0 of its 2 ids"),
        ("id\t01\t2\t3\nclass\tA\tB\tB\n", "along its first row"),
        ("mouse,class,\n01,A,late\n2,B,\n3,B,\n", "line 2: 3 fields"),
        ("id\tclass\n", "no rows"),
        ("id\tclass\tclass\n01\tA\tB\n2\tA\tB\n3\tA\tB\n", "two columns called 'class'"),
    ],
)
def test_a_sheet_that_does_not_fit_is_explained(with_sheet, content, message):
    with pytest.raises(gxjax.InputError, match=message):
        with_sheet(content)


def test_labels_that_differ_in_case_are_never_two_classes(with_sheet):
    with pytest.raises(gxjax.InputError, match="'AML' and 'aml'"):
        classes_of(with_sheet("id\tclass\n01\tAML\n2\taml \n3\tALL\n").samples, "class")


def test_numbers_may_have_decimal_commas_but_not_ambiguous_ones(with_sheet):
    samples = with_sheet("id;t;u\n01;0,5;1,500\n2;1;2\n3;1,5;3\n").samples
    assert_array_equal(numbers_of(samples, "t"), [0.5, 1, 1.5])
    with pytest.raises(gxjax.InputError, match="'1,500'"):
        numbers_of(samples, "u")


def test_selection(with_sheet):
    sheet = "id\tclass\tbatch\n01\tA\t1\n2\tB\t1\n3\tC\t2\n"
    matrix = with_sheet(sheet, keep=["class=B", "class=C", "batch=1"], drop_genes="^AFFX|2")
    assert matrix.to_frame().to_dict() == {"2": {"g1": 1.0, "g3": 7.0}}
    with pytest.raises(gxjax.InputError, match="no value 'Z'; it has 'A', 'B', 'C'"):
        with_sheet(sheet, keep="class=Z")


def test_a_gmt_file_has_a_row_for_each_gene_of_each_set(tmp_path):
    (tmp_path / "sets.gmt").write_text("first\tabout\tg1\tg2\tg1\t\t\r\n\r\nsecond\t\tg2\tNA\r\n")
    sets = read_sheet(tmp_path / "sets.gmt", FRAME.index.rename("gene"), "marker").table
    assert list(sets["set"].items()) == [
        ("g1", "first"),
        ("g2", "first"),
        ("g2", "second"),
        ("NA", "second"),
    ]


def test_symbols_against_ensembl_rows_show_both_sides(saved):
    ids = pd.Index(["ENSG01", "ENSG02"], name="gene")
    markers = read_sheet(saved("gene,class\nTP53,a\nMYC,b\n"), ids, "marker")
    with pytest.raises(gxjax.InputError, match=r"0 of its 2 ids \('TP53', 'MYC'\).*'ENSG01'"):
        markers.lists(ids)


def test_an_id_in_another_case_matches_only_when_nothing_else_could_be_meant(saved):
    ids = pd.Index(["C1orf2", "dl", "Dl", "Café"], name="gene")
    sheet = read_sheet(saved("C1ORF2\nDL\nCafe\u0301\n"), ids, "marker")
    assert list(sheet.lists(ids)) == [True, False, False, True]


def test_an_edge_list_keeps_its_repeats_and_its_header(saved):
    ids = pd.Index(["TF", "a", "nan"], name="gene")
    edges = read_sheet(saved("TF,Target\na,nan\na,TF\n"), ids, "edge", edges=True).table
    assert list(edges["Target"].items()) == [("a", "nan"), ("a", "TF")]


def test_a_column_of_small_numbers_is_not_taken_for_the_ids():
    matrix = gxjax.read(np.ones((2, 4)), samples=pd.DataFrame({"donor": [0, 1, 0, 1]}))
    assert list(matrix.samples["donor"]) == ["0", "1", "0", "1"]


@pytest.mark.parametrize(("heading", "classes"), [("order", "ABC"), ("sample", "CAB")])
def test_numbers_after_row_numbers_are_ids_only_if_headed_so(saved, heading, classes):
    sheet = saved(f",{heading},class\n0,1,A\n1,2,B\n2,0,C\n")
    assert list(gxjax.read(np.ones((2, 3)), samples=sheet).samples["class"]) == list(classes)
