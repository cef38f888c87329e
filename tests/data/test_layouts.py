"""Plain tables that are not simply ids and samples, as text and as typed tables."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import gxjax
from gxjax.analyses.network.profiles import read_design
from gxjax.data.export import export
from gxjax.data.table_text import write_table
from gxjax.options.network import NetworkOptions


@pytest.fixture(params=["text", "frame", "parquet"])
def table(request, read, tmp_path):
    """Reads CSV as it is, or by way of pandas."""

    def as_asked(content, **options):
        if request.param == "text":
            return read(content, **options)
        frame = pd.read_csv(io.StringIO(content))
        frame.to_parquet(tmp_path / "m.parquet")
        return gxjax.read(frame if request.param == "frame" else tmp_path / "m.parquet", **options)

    return as_asked


def by_gene(matrix):
    return matrix.to_frame().fillna(-1).to_dict("index")


PANEL = "{},{},a,b\nTarget,MYC,31,40\nTarget,FOS,7,9\nTarget,JUN,5,5\nControl,ACTB,900,870\n"


@pytest.mark.parametrize("first", ["CodeClass", "Kind", "gene_type"])
def test_a_first_column_of_a_few_words_is_not_the_ids(table, first):
    matrix = table(PANEL.format(first, "Name"))
    assert list(matrix.genes.index) == ["MYC", "FOS", "JUN", "ACTB"]
    assert list(matrix.genes) == [first]
    assert "those of column 'Name'" in matrix.notes[0]
    with pytest.raises(gxjax.InputError, match=r"repeats 'Target', 'Control'.*--id-column"):
        table(PANEL.format(first, "miRNA"))
    assert table(PANEL.format(first, "miRNA"), id_column="miRNA").genes.index[1] == "FOS"


def test_ids_that_give_way_to_another_column_do_not_become_a_sample(table):
    matrix = table("probe,symbol,a\n7001,MYC,1.5\n7002,FOS,2\n", id_column="symbol")
    assert by_gene(matrix) == {"MYC": {"a": 1.5}, "FOS": {"a": 2}}
    assert list(matrix.genes["probe"]) == ["7001", "7002"]
    with pytest.raises(gxjax.InputError, match="'Symbol' is none of"):
        table("probe,symbol,a\n7001,MYC,1.5\n", id_column="Symbol")


@pytest.mark.parametrize("columns", [None, "FPKM|conf"])
def test_confidence_bounds_are_not_samples(table, columns):
    header = ",".join(f"{s}_FPKM,{s}_conf_lo,{s}_conf_hi,{s}_status" for s in "ab")
    matrix = table(f"tracking_id,{header}\nx,5.5,4,7,OK,9,8,11,OK\n", columns=columns)
    assert by_gene(matrix) == {"x": {"a_FPKM": 5.5, "b_FPKM": 9}}
    one = table("tracking_id,FPKM,FPKM_conf_lo,FPKM_conf_hi\nx,5.5,4,7\n", columns=columns)
    assert by_gene(one) == {"x": {"FPKM": 5.5}}


@pytest.mark.parametrize(
    ("others", "samples", "pattern"),
    [
        ("Peptides,Score", "LFQ intensity a,LFQ intensity b", "LFQ intensity"),
        ("a_count,b_count", "a_FPKM,b_FPKM", "FPKM"),
        ("Mol. weight,iBAQ", "Intensity a,Intensity b", "Intensity"),
    ],
)
def test_a_report_of_several_measures_needs_columns(table, others, samples, pattern):
    content = f"Protein IDs,{others},{samples}\nP1,3,20.5,1200,1500\nP2,4,9.5,340,310\n"
    with pytest.raises(gxjax.InputError, match=f"as in --columns '{pattern}'"):
        table(content)
    matrix = table(content, columns=pattern)
    assert list(matrix.samples.index) == samples.split(",")
    assert_array_equal(matrix.to_numpy(), [[1200, 1500], [340, 310]])
    assert table(content, columns=".").shape == (2, 4)
    with pytest.raises(gxjax.InputError, match="matches no column of numbers"):
        table(content, columns="TMT")


def test_a_heading_that_columns_names_in_full_is_a_sample(table):
    assert table("gene,Start,End,Length\ng,1,2,3\n", columns="Start|End").shape == (1, 2)


@pytest.mark.parametrize("header", ["G1,G2,G3", "MYC,FOS,JUN", "gene1,gene2,gene3"])
def test_samples_in_rows_need_no_ids(table, header):
    matrix = table(f"{header}\n0.5,1,2\n0.25,3,4\n", transpose=True)
    assert list(matrix.genes.index) == header.split(",")
    assert list(matrix.samples.index) == ["0", "1"]
    assert_array_equal(matrix.to_numpy(), [[0.5, 0.25], [1, 3], [2, 4]])


def test_whole_numbers_before_samples_in_rows_are_ambiguous(read):
    content = "MYC,FOS\n120,7\n98,9\n"
    with pytest.raises(gxjax.InputError, match=r"--id-column 'MYC'.*--columns \."):
        read(content, transpose=True)
    assert read(content, transpose=True, id_column="MYC").shape == (1, 2)
    assert read(content, transpose=True, columns=".").shape == (2, 2)


def test_a_fault_among_the_first_values_does_not_make_them_ids(read):
    with pytest.raises(gxjax.InputError, match="'low' is not a finite number"):
        read("MYC,FOS\nlow,7\n1.5,9\n2.5,3\n", transpose=True)


def test_numbers_that_describe_samples_in_rows_are_not_genes(table):
    matrix = table("class,MYC,FOS,batch\n0,1.5,2,1\n0,3,4,2\n1,5,6,1\n", transpose=True)
    assert list(matrix.genes.index) == ["MYC", "FOS"]
    assert matrix.samples.to_dict("list") == {"class": list("001"), "batch": list("121")}


def test_times_that_start_again_are_separate_series(table):
    matrix = table("Time,G1,G2\n0,1,2\n0.5,3,4\n0,5,6\n0.5,7,8\n", transpose=True)
    assert matrix.samples.to_dict("list") == {"Time": ["0", "0.5"] * 2, "series": list("1122")}
    assert_array_equal(matrix.to_numpy(), [[1, 3, 5, 7], [2, 4, 6, 8]])


def test_a_first_column_of_times_is_enough_for_a_network(table):
    matrix = table("Time,G1,G2\n0,0.5,2\n50,0.25,4\n150,1,6\n", transpose=True)
    assert list(matrix.genes.index) == ["G1", "G2"]
    design = read_design(matrix.samples, NetworkOptions(time="Time"))
    assert (design.times.tolist(), design.series.tolist()) == ([0, 50, 150], [0, 0, 0])


LONG = "well,target,sample,dose,cq\nA1,MYC,s1,5,24.5\nA2,MYC,s2,0,25\nA3,FOS,s1,5,30\n"


def test_a_long_table_is_pivoted_once_its_values_are_known(table):
    with pytest.raises(gxjax.InputError, match=r"long table.*'cq'\. Name one with --columns"):
        table(LONG + "A4,FOS,s2,0,31\n")
    matrix = table(LONG + "A4,FOS,s2,0,Undetermined\n", columns="cq")
    assert by_gene(matrix) == {"MYC": {"s1": 24.5, "s2": 25}, "FOS": {"s1": 30, "s2": -1}}
    assert matrix.samples.to_dict("list") == {"dose": ["5", "0"]}
    with pytest.raises(gxjax.InputError, match="several rows for 'FOS' in 's1'"):
        table(LONG + "A4,FOS,s1,5,31\n", columns="cq")
    for melted in (
        ",Var1,Var2,value\n1,g,a,1\n2,h,a,2\n3,g,b,3\n4,h,b,4\n",
        "gene,variable,value\ng,a,1\nh,a,2\ng,b,3\nh,b,4\n",
    ):
        with pytest.raises(gxjax.InputError, match="is a long table"):
            table(melted)


@given(st.permutations(range(6)))
def test_the_order_of_a_long_table_changes_nothing(order):
    wide = pd.DataFrame(np.arange(6.0).reshape(2, 3), ["g", "h"], ["a", "b", "c"])
    long = wide.rename_axis("gene").reset_index().melt("gene", var_name="sample")
    assert by_gene(gxjax.read(long.iloc[order])) == wide.to_dict("index")


def test_a_long_table_is_imported_pivoted(cli, saved):
    cli("import", saved("gene,sample,x\ng,a,1\ng,b,2\nh,a,3\nh,b,4\n"), "--out", "m.h5")
    assert_array_equal(gxjax.read("m.h5").to_numpy(), [[1, 2], [3, 4]])


def test_a_sample_may_be_called_sample(table):
    assert table("gene,sample,control\ng,0,1\nh,0,2\ni,0,3\n").shape == (3, 2)


def test_formats_with_their_own_layout_take_the_options_too(read):
    content = "#1.2\n2\t2\nName\tDescription\ta1\tb1\np\tMYC\t1\t2\nq\tFOS\t3\t4\n"
    matrix = read(content, id_column="Description", columns="^b")
    assert by_gene(matrix) == {"MYC": {"b1": 2}, "FOS": {"b1": 4}}
    assert list(matrix.genes["id"]) == ["p", "q"]
    for options in ({"id_column": "symbol"}, {"columns": "z"}, {"missing": "ND"}):
        with pytest.raises(gxjax.InputError, match="--" + next(iter(options)).replace("_", "-")):
            gxjax.read(np.ones((2, 2)), **options)


def test_ids_that_a_result_escapes_read_back_and_exported_ones_stay_verbatim(tmp_path):
    frame = pd.DataFrame({"gene": ["=1+1", "@x"], "kind": ["+/+", "-/-"], "-dox": [1.5, -2]})
    write_table(frame, tmp_path / "t.tsv")
    matrix = gxjax.read(tmp_path / "t.tsv")
    assert by_gene(matrix) == {"=1+1": {"-dox": 1.5}, "@x": {"-dox": -2}}
    assert list(matrix.genes["kind"]) == ["+/+", "-/-"]
    export(gxjax.read(pd.DataFrame({"'-a": [1.0]}, ["'=b"])), tmp_path / "m.tsv")
    assert by_gene(gxjax.read(tmp_path / "m.tsv")) == {"'=b": {"'-a": 1}}


GENES = [f"G{letter}{n}" for letter in "ABC" for n in range(8)]


def filled(header, starts=GENES):
    """CSV whose rows begin with `starts`, and go on with counts."""
    rng = np.random.default_rng(0)
    width = header.count(",") - starts[0].count(",")
    rows = (",".join([start, *map(str, rng.integers(900, size=width))]) for start in starts)
    return "\n".join([header, *rows, ""])


@pytest.mark.parametrize(
    "samples",
    [
        "WT_1,WT_2,TPM1_KO_1,TPM1_KO_2",
        "PSM_1,Somite_1,TPM1",
        "rest_1,high_intensity_1",
        "counts/a.bam,b/b.bam",
        "ctrl,P1_status,P2_status",
        "leaf_lower,leaf_upper,rat_SD,drug,drug_low,drug_high",
    ],
)
def test_a_samples_name_may_have_the_word_for_a_measure(table, samples):
    assert list(table(filled(f"gene,{samples}")).samples.index) == samples.split(",")


@pytest.mark.parametrize("columns", ["Score,a,b", "a,b,a_FPKM,b_FPKM"])
def test_one_measure_beside_plain_samples_needs_columns(table, columns):
    with pytest.raises(gxjax.InputError, match="different measures"):
        table(filled(f"gene,{columns}"))


@pytest.mark.parametrize(
    "added",
    [
        "baseMeanA,baseMeanB,foldChange,qvalue",
        "a_ci_low,a_ci_high,a_lower,a_upper,a_sd",
        "N.Sequences,N.Proteotypic.Sequences,Unique peptides",
        "a.ARRAY_STDEV,a.BEAD_STDERR,a.NARRAYS",
    ],
)
def test_statistics_and_bounds_are_not_samples(table, added):
    assert list(table(filled(f"gene,a,{added},b")).samples.index) == ["a", "b"]


def test_survival_beside_samples_in_rows_is_not_genes(table):
    matrix = table(filled("sample,OS,OS.time,PFI,DFS_MONTHS,OS9,os"), transpose=True)
    assert list(matrix.genes.index) == ["OS9", "os"]


@pytest.mark.parametrize(
    ("header", "starts"),
    [
        ("gene,group,replicate,value", [f"{g},{c},{r}" for c in "ab" for r in "12" for g in GENES]),
        ("gene,group,value", [f"{g},{c}" for c in "aabb" for g in GENES]),
        ("gene,time,value", [f"g{n},{t}" for t in "024" for n in range(400)]),
        ("gene,time,a,b", [f"{g},{t}" for g in GENES for t in "024"]),
        ("gene,variable,value", [f"{g},{s}" for s in "abc" for g in GENES][1:]),
        ("Var1,Var2,value", [f"{g},{s}" for s in "abc" for g in GENES]),
        (",Var1,Var2,value", [f"{n + 1},{GENES[n % 24]},{n // 24}" for n in range(72)]),
    ],
)
def test_a_long_table_under_any_headings_is_not_read_as_wide(table, header, starts):
    with pytest.raises(gxjax.InputError, match="is a long table"):
        table(filled(header, starts))


def test_a_table_that_looks_long_may_be_declared_wide(cli, saved):
    path = saved(filled("gene,t,a", [f"{g},{t}" for g in GENES for t in "024"]))
    assert "--columns ." in cli("import", path, "--out", "m.h5", status=2)
    cli("export", path, "--columns", ".", "--out", "m.tsv")
    assert gxjax.read("m.tsv").shape == (72, 2)


@pytest.mark.parametrize("n_genes", [120, 250, 400])
def test_a_long_table_sorted_by_numbered_samples_is_pivoted(table, n_genes):
    starts = [f"g{n},{sample}" for sample in range(3) for n in range(n_genes)]
    assert table(filled("gene,sample,value", starts)).shape == (n_genes, 3)


@pytest.mark.parametrize(
    ("header", "starts"),
    [
        ("miRNA", [f"miR-{n // 2}" for n in range(40)]),
        ("Spot,side", [f"E{n // 2},{'LR'[n % 2]}" for n in range(40)]),
        ("HGNC,Gene name", [f"S{n // 2},protein {n // 2}" for n in range(40)]),
        ("Locus,Gene name", [f"S{n // 2},protein {n // 2}" for n in range(40)]),
        ("NCBI", ["1", "2", "2"]),
        ("EG", ["1", "2", "2", "9", "10", "12", "13", "14"]),
    ],
)
def test_ids_may_repeat(read, header, starts):
    matrix = read(filled(f"{header},a,b,c", starts))
    assert list(matrix.genes.index) == [start.split(",")[0] for start in starts]
    assert list(matrix.samples.index) == ["a", "b", "c"]


def test_duplicate_spots_with_low_counts_are_not_a_long_table():
    for mean in (0.3, 1, 3, 30):
        counts = np.random.default_rng(0).poisson(mean, (400, 6))
        frame = pd.DataFrame(counts, [f"g{n // 2}" for n in range(400)], list("abcdef"))
        assert gxjax.read(frame).shape == (400, 6)


def test_numbers_that_do_not_count_the_rows_are_kept(table):
    matrix = table(",gene,a\n7157,TP53,6\n4609,MYC,8\n")
    assert matrix.genes.iloc[:, 0].to_dict() == {"TP53": "7157", "MYC": "4609"}
    assert matrix.shape == (2, 1)


def test_patients_who_are_there_once_name_samples_in_rows(table):
    rows = ",G1,G2\nP1,x,1,2\nP2,y,3,4\n"
    assert list(table(f"patient,name{rows}", transpose=True).samples.index) == ["P1", "P2"]
    assert list(table(f"patient,sample{rows}", transpose=True).samples.index) == ["x", "y"]


def test_a_row_with_no_id_names_the_column_that_has_one(read):
    content = "Hugo_Symbol,Entrez_Gene_Id,a\nMYC,4609,1\n,10357,2\n"
    with pytest.raises(gxjax.InputError, match=r"line 3.*--id-column Entrez_Gene_Id"):
        read(content)
    assert list(read(content, id_column="Entrez_Gene_Id").genes.index) == ["4609", "10357"]


def test_a_control_character_beside_a_number_is_only_space(read):
    with pytest.raises(gxjax.InputError, match="could be the samples' ids or a gene"):
        read("MYC\tFOS\n1\t3\n\x1c2\t4\n", transpose=True)
