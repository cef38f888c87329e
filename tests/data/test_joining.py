"""Sheets as databases write them, and ids that are a usual rewriting apart."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gxjax
from gxjax.data.gene_lists import read_gene_list
from gxjax.data.labels import annotations
from gxjax.data.matching import KnownIds

BARCODES = ["TCGA-ZZ-9000-01A-11R", "TCGA-ZZ-9000-11A-11R", "TCGA-ZZ-9001-01B-21R"]
GENES = annotations(
    ["ENSG01.5", "ENSG02.1", "ENSG03.2", "ENSG04.1"],
    "gene",
    {"gene_name": ["TP53", "HLA-A", "DUP", "DUP"], "Length": ["7", "8", "9", "10"]},
)


def joined(ids, sheet, **options):
    return gxjax.read(pd.DataFrame(np.ones((2, len(ids))), columns=ids), samples=sheet, **options)


@pytest.mark.parametrize("as_file", [True, False])
@pytest.mark.parametrize(
    ("ids", "listed", "how"),
    [
        (["X0.a", "X1.a", "b.c"], ["0-a", "1-a", "b c"], "make.names"),
        (["0-a", "1-a", "b"], ["X0.a", "X1.a", "b"], "make.names"),
        (["007", "08", "19"], ["7", "8", "19"], "leading zeros"),
        (["S1", "S2", "s3"], ["s1", "s2", "s3"], "case"),
        (["P1_b.bam", "P10_b.bam", "p2_b.bam"], ["P1", "P10", "P2"], "start"),
        (
            ["TCGA.ZZ.1.01A", "TCGA.ZZ.2.01A", "TCGA.ZZ.3.01B"],
            [f"TCGA-ZZ-{n}-01" for n in "123"],
            "start",
        ),
        (["X0.a.bam", "X1.a.bam", "b.c.bam"], ["0-a", "1-a", "b c"], "start"),
        (["CD4+.bam", "CD4-.bam", "CD4.bam"], ["CD4+", "CD4-", "CD4"], "start"),
        (["P1", "P10", "P2"], ["P1-01", "P10-01", "P2-01"], "start"),
    ],
)
def test_rewritten_ids_join_and_the_notes_say_how(saved, ids, listed, how, as_file):
    sheet = pd.DataFrame({"uuid": list("uvw"), "id": listed, "class": list("ABC")}).iloc[::-1]
    matrix = joined(ids, saved(sheet.to_csv(index=False)) if as_file else sheet)
    assert list(matrix.samples.index) == ids
    assert matrix.samples.to_dict("list") == {"uuid": list("uvw"), "class": list("ABC")}
    assert how in matrix.notes[0]


@pytest.mark.parametrize(
    ("ids", "listed"),
    [
        (["a", "CD4."], ["a", "CD4+", "CD4-"]),
        (["a", "CD4+"], ["a", "CD4-"]),
        (["s1", "s1_b"], ["s1"]),
        (["s1", "s10"], ["s1"]),
    ],
)
def test_a_match_that_is_not_one_to_one_is_not_made(ids, listed):
    with pytest.raises(gxjax.InputError, match="no row for sample"):
        joined(ids, dict.fromkeys(listed, "A"))


@pytest.mark.parametrize(
    ("listed", "strangers"),
    [
        (["WT_1", "WT_2", "KO_1", "KO_2"], ["KO_1_IFN.bam", "KO_2_IFN.bam"]),
        (["WT", "KO"], ["WT_IFN.bam", "KO_IFN.bam"]),
        (["WT", "KO"], ["KO_rescue_1"]),
        (["E10", "E11"], ["E10.5.bam"]),
        (["S1_CD4+", "S2_CD4+"], ["S1_CD4-.bam"]),
    ],
)
def test_a_sample_with_no_row_never_takes_that_of_one_named_like_it(listed, strangers):
    ids, sheet = [f"{name}.bam" for name in listed], dict(zip(listed, listed, strict=True))
    with pytest.raises(gxjax.InputError, match="no row for sample"):
        joined(ids + strangers, sheet)
    kept = joined(ids + strangers, sheet, drop_unmatched=True).samples["class"]
    assert kept.to_dict() == dict(zip(ids, listed, strict=True))


@pytest.mark.parametrize("as_file", [True, False])
def test_only_patients_have_several_samples(saved, as_file):
    def sheet(heading):
        table = pd.DataFrame({heading: ["E10", "CD4"], "class": ["A", "B"]})
        return saved(table.to_csv(index=False)) if as_file else table

    ids = ["E10_a", "E10_b", "CD4_a", "CD4_b", "E10.5_a", "CD4-_a", "CD4+_a"]
    samples = joined(ids, sheet("Donor ID"), drop_unmatched=True).samples
    assert samples["class"].to_dict() == dict(zip(ids, "AABB", strict=False))
    assert list(samples["sample_suffix"]) == list("abab")
    with pytest.raises(gxjax.InputError, match="head the ids 'patient'"):
        joined(ids, sheet("id"), drop_unmatched=True)


@pytest.mark.parametrize("header", ["Patient,Responder", "Run,Responder"])
def test_a_sheets_heading_may_be_one_of_its_labels(saved, header):
    matrix = joined(["a", "b"], saved(f"{header}\na,Responder\nb,Non-responder\n"))
    assert (list(matrix.samples.columns), matrix.notes) == (["Responder"], ())


def test_a_sheet_with_no_header_keeps_a_first_id_that_starts_a_samples(saved):
    samples = joined(["wt.bam", "ko.bam"], saved("wt,A\nko,B\n")).samples
    assert list(samples["column 2"]) == ["A", "B"]


@pytest.mark.parametrize(("other", "label"), [("+", "--"), ("-", "--"), ("+/-", "--"), ("7", "")])
def test_two_hyphens_beside_a_sign_are_a_label(other, label):
    assert joined(["a", "b"], {"a": "--", "b": other}).samples["class"].fillna("")["a"] == label


@pytest.mark.parametrize(
    ("header", "noted"),
    [("gene", 0), ("Gene symbol", 0), ("PROTEIN1", 1), ("FAM_ID", 1), ("TF", 1)],
)
def test_an_unusual_header_of_a_list_is_noted(saved, header, noted):
    notes = read_gene_list(saved(f"{header}\nTP53\n"), GENES, "signature").notes
    assert sum(f"{header!r}, was taken as a header" in note for note in notes) == noted


@pytest.mark.parametrize("ids", [["0", "1", "2"], ["1", "2", "3"], ["a", "b", "c"]])
@pytest.mark.parametrize("heading", ["id", "mouse"])
def test_a_frame_and_its_file_agree_on_the_ids(saved, ids, heading):
    frame = pd.DataFrame({heading: [*ids[::-1], "9"], "class": list("CBAD")})
    for sheet in (frame, frame.set_index(heading), saved(frame.to_csv(index=False))):
        assert joined(ids, sheet).samples.to_dict("list") == {"class": list("ABC")}


@given(*[st.sets(st.text("aAX01.- ", min_size=1, max_size=3), min_size=1, max_size=8)] * 2)
def test_no_listed_gene_stands_for_two_or_displaces_an_exact_match(known, listed):
    pairs = KnownIds(pd.Index(sorted(known), name="gene")).pairs(listed)
    assert len({pair.listed for pair in pairs}) == len(pairs)
    assert all(p.listed in listed - known and p.known in known - listed for p in pairs)


def test_one_id_among_several_does_not_establish_a_tail():
    with pytest.raises(gxjax.InputError, match="'KO' starts 'KO_rescue_1'"):
        joined(["KO_rescue_1", "ctl_1"], {"KO": "A", "WT": "B"}, drop_unmatched=True)
    assert list(joined(["KO.bam"], {"KO": "A", "WT": "B"}).samples["class"]) == ["A"]


def test_a_group_that_starts_its_samples_ids_is_not_taken_for_them(saved):
    with pytest.raises(gxjax.InputError, match="0 of its 2 ids"):
        joined(["WT_1", "KO_1"], saved("id,genotype\nm1,WT\nm2,KO\n"))


def test_numbered_samples_are_not_joined_to_a_frames_row_numbers():
    sheet = pd.DataFrame({"batch": [1, 2, 1, 2], "id": [3, 1, 2, 4], "class": list("CABD")})
    assert list(joined(["1", "2", "3"], sheet).samples["class"]) == list("ABC")


def test_the_layout_of_cbioportal(saved):
    sheet = saved(
        "#Other Patient ID\tPatient Identifier\tOverall Survival (Months)\n#Legacy\tId\tMonths\n"
        "#STRING\tSTRING\tNUMBER\n#1\t1\t1\nOTHER_PATIENT_ID\tPATIENT_ID\tOS_MONTHS\n"
        "55262FCB\tTCGA-ZZ-8999\t3\n427D0648\tTCGA-ZZ-9000\t[Not Available]\n"
        "C31900A4\tTCGA-ZZ-9001\t48.42\n"
    )
    samples = joined(BARCODES, sheet).samples
    assert list(samples["OS_MONTHS"].fillna("")) == ["", "", "48.42"]
    assert list(samples["patient"]) == ["TCGA-ZZ-9000", "TCGA-ZZ-9000", "TCGA-ZZ-9001"]
    assert joined(BARCODES, sheet, keep="sample_suffix=01").shape == (2, 2)


def test_the_layout_of_the_gdc_with_a_row_for_each_treatment(saved):
    sheet = saved(
        "project.project_id\tcases.submitter_id\tvital_status\tdays_to_death\ttreatment_type\n"
        "TCGA-ZZ\tTCGA-ZZ-9000\tAlive\t'--\tRadiation\nTCGA-ZZ\tTCGA-ZZ-9000\tAlive\t'--\tDrug\n"
        "TCGA-ZZ\tTCGA-ZZ-9001\tDead\t'--\tRadiation\nTCGA-ZZ\tTCGA-ZZ-9001\tDead\t320\tDrug\n"
    )
    matrix = joined(BARCODES[1:], sheet)
    assert list(matrix.samples["vital_status"]) == ["Alive", "Dead"]
    assert list(matrix.samples["days_to_death"].fillna("")) == ["", "320"]
    assert "treatment_type" not in matrix.samples
    assert "those rows disagree: 'treatment_type'" in matrix.notes[-1]


def test_a_sample_with_no_row_is_named_or_left_out():
    with pytest.raises(gxjax.InputError, match=r"no row for sample 'b'.*--drop-unmatched"):
        joined(list("abc"), {"a": "x", "c": "y"})
    matrix = joined(list("abc"), {"a": "x", "c": "y"}, drop_unmatched=True)
    assert matrix.samples["class"].to_dict() == {"a": "x", "c": "y"}
    assert "'b'" in matrix.notes[0]


def test_genotypes_and_escaped_labels_are_kept(saved):
    sheet = saved("id,signs,escaped\na,++,'+/+\n'=b,--,'-/-\n")
    assert joined(["a", "=b"], sheet).samples.to_numpy().tolist() == [["++", "+/+"], ["--", "-/-"]]
    assert len(joined(["a", "'=b"], sheet).samples) == 2


@pytest.mark.parametrize(
    ("content", "ids", "note"),
    [
        ("ENSG01\nENSG02.9\n", ["ENSG01.5", "ENSG02.1"], "version suffix"),
        ("symbol\nTP53\nENSG02.1\nMYC\n", ["ENSG01.5", "ENSG02.1", "MYC"], "column 'gene_name'"),
        ("Tp53\nHLA.A\n", ["ENSG01.5", "ENSG02.1"], "make.names"),
        ("DUP\n", ["ENSG03.2", "ENSG04.1"], "several of the matrix's rows: 'DUP'"),
        ("7\nENSG01\n", ["7", "ENSG01.5"], "version suffix"),
    ],
)
def test_a_list_may_name_genes_otherwise(saved, content, ids, note):
    listed = read_gene_list(saved(content), GENES, "signature")
    assert list(listed.table.index) == ids
    assert note in " ".join(listed.notes)


def test_symbols_within_ids_and_at_both_ends_of_an_edge(saved):
    firehose = annotations(["?|1", "TP53|7157", "MYC|4609"], "gene")
    assert list(read_gene_list(["MYC", "7157"], firehose, "marker").table.index) == [
        "MYC|4609",
        "TP53|7157",
    ]
    edges = read_gene_list(saved("from,to\nTP53,DUP\nHLA-A,tp53\n"), GENES, "edge", edges=True)
    assert list(edges.table["to"].items()) == [
        ("ENSG01.5", "ENSG03.2"),
        ("ENSG01.5", "ENSG04.1"),
        ("ENSG02.1", "ENSG01.5"),
    ]


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ("MYC\nTP53\n", "MYC"),
        ("TIMELESS\nTP53\n", "TIMELESS"),
        ("FOO\tup\nTP53\tdown\nHLA-A\tdown\n", "FOO"),
        ("gene99\ngene1\nTP53\n", "gene99"),
        ("MYC,-0.5\nTP53,1\n", "MYC"),
        ("MYC,up\nTP53,up\n", "MYC"),
        ("Gene symbol\nTP53\n", "ENSG01.5"),
        ("My signature\nTP53\n", "ENSG01.5"),
        ("x\nTP53\n", "ENSG01.5"),
        ("Sonde,Klasse\nTP53,a\n", "ENSG01.5"),
    ],
)
def test_a_first_id_that_the_matrix_lacks_is_not_a_header(saved, content, first):
    assert read_gene_list(saved(content), GENES, "signature").table.index[0] == first


def test_a_list_may_be_on_one_line(saved):
    for source in (saved("MYC, TP53, ENSG02\n"), pd.DataFrame([["MYC", "TP53", "ENSG02.1"]])):
        listed = read_gene_list(source, GENES, "candidates")
        assert sorted(listed.table.index) == ["ENSG01.5", "ENSG02.1", "MYC"]


def test_a_frame_has_its_ids_wherever_its_file_does(saved):
    path = saved("uuid\tid\tgroup\nw\ts1\ta\nx\ts0\tb\n")
    from_frame = joined(["s0", "s1"], pd.read_csv(path, sep="\t")).samples
    assert from_frame.equals(joined(["s0", "s1"], path).samples)
    assert list(from_frame["group"]) == ["b", "a"]


def test_a_number_given_as_missing_leaves_event_codes_alone(saved):
    sheet = saved("id,dead,age\na,0,ND\nb,1,61\n")
    samples = joined(["a", "b"], sheet, missing=["0", "ND"]).samples
    assert samples.fillna("").to_dict("list") == {"dead": ["0", "1"], "age": ["", "61"]}
