import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import pandas as pd
import pytest

import gxjax
from gxjax.data import store

ROOT = Path(__file__).parents[2]
MATRIX = "gene\tnote\ta\tb\tc\td\n007\tfirst\t1.5\tNA\t2\t3\nNA\tsecond\t4\t5\t7\t9\n"
SHEET = "sample\tclass\na\tx\nb\tx\nc\t\x1b[31my\nd\t\x1b[31my\n"
ANALYSIS = ["differential", "m.tsv", "--samples", "s.tsv", "--test", "class"]


@pytest.fixture(autouse=True)
def files(cli):
    Path("m.tsv").write_text(MATRIX)
    Path("s.tsv").write_text(SHEET)


def listing(folder="."):
    return sorted(path.name for path in Path(folder).iterdir())


@pytest.mark.slow
def test_the_demo_recovers_its_truth_and_the_example_configs_repeat_it(cli):
    lines = [line for line in cli("demo").splitlines() if "Against the truth" in line]
    scores = [
        {name: float(score) for name, score in (s.rsplit(" ", 1) for s in line[21:-1].split(", "))}
        for line in lines
    ]
    differential, classify, strong_sets, network, cluster = scores
    assert differential["sensitivity"] > 0.85
    assert differential["false share"] < 0.1
    assert classify["sensitivity"] > 0.85
    assert classify["false share"] < 0.2
    assert strong_sets["rank of true triple"] == 1
    assert network["average precision"] > 0.9
    assert cluster["adjusted rand index"] > 0.95

    shutil.copytree(ROOT / "configs", "configs")
    for demo in filter(Path.is_dir, Path("gxjax-demo").iterdir()):
        cli("run", f"configs/{demo.name}.toml")
        tables = (gxjax.load(folder).tables for folder in (demo, Path("results", demo.name)))
        pd.testing.assert_frame_equal(*(next(iter(t.values())) for t in tables))


def test_import_info_and_export(cli):
    cli("import", "m.tsv", "--samples", "s.tsv", "--scale", "log2", "--out", "m.h5")
    facts = json.loads(cli("info", "m.h5", "--json"))
    expected = {
        "n_genes": 2,
        "n_samples": 4,
        "first_gene": "007",
        "first_sample": "a",
        "n_missing": 1,
    }
    assert facts.items() >= (expected | {"sum": 31.5, "scale": "log2"}).items()
    cli("export", "m.h5", "--out", "out.csv")
    assert Path("out.csv").read_text() == "gene,a,b,c,d\n007,1.5,NA,2,3\nNA,4,5,7,9\n"
    assert Path("out.genes.csv").read_text() == "gene,note\n007,first\nNA,second\n"
    assert Path("out.samples.csv").read_text() == SHEET.replace("\t", ",")


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_import_leaves_the_old_store_and_nothing_else(cli, monkeypatch, failure):
    cli("import", "m.tsv", "--out", "m.h5")
    before = Path("m.h5").read_bytes()

    def fail(*_):
        raise failure

    monkeypatch.setattr(store, "write_rows", fail)
    cli("import", "m.tsv", "--out", "m.h5", "--overwrite", status=2 if failure.args else 130)
    assert Path("m.h5").read_bytes() == before
    assert listing() == ["m.h5", "m.tsv", "s.tsv"]


def test_an_analysis_records_its_run_and_shows_control_characters(cli):
    printed = cli(*ANALYSIS, "--out", "out")
    assert "\x1b" not in printed
    assert r"\x1b[31my" in printed
    record = json.loads(Path("out/run.json").read_text())
    assert sorted(record["files"]) == listing("out")
    assert record["inputs"]["matrix"]["sha256"] == hashlib.sha256(MATRIX.encode()).hexdigest()
    assert (record["options"]["test"], record["versions"]["jax"]) == ("class", jax.__version__)
    assert record["device"] in printed


def test_only_an_earlier_result_is_replaced(cli):
    cli(*ANALYSIS, "--out", ".")
    cli(*ANALYSIS, "--out", ".")
    assert "'genes.tsv'" in cli(*ANALYSIS, "--genes", "genes.tsv", "--out", ".", status=2)
    Path("mine").mkdir()
    Path("mine/genes.tsv").write_text("precious")
    assert "'genes.tsv'" in cli(*ANALYSIS, "--out", "mine", status=2)
    assert (listing("mine"), Path("mine/genes.tsv").read_text()) == (["genes.tsv"], "precious")


def test_another_commands_result_is_not_replaced(cli):
    cli(*ANALYSIS, "--out", "out")
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    assert "holds the result of differential" in cli("cluster", "m.tsv", "--out", "out", status=2)
    with pytest.raises(gxjax.InputError, match="holds the result of differential"):
        gxjax.Result("network", {"edges": pd.DataFrame({"a": [1]})}, (), {}).save("out")
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


def test_the_table_of_genes_ends_with_their_annotations(cli):
    Path("m.tsv").write_text(MATRIX + "007\tthird\t1\t1.1\t8\t8.1\n")
    Path("g.tsv").write_text("gene\tstatus\nNA\tknown\n007\tnovel\n")
    cli(*ANALYSIS, "--genes", "g.tsv", "--out", "out")
    genes = gxjax.load("out").genes.set_index("gene")
    assert genes.index[0] == "007 (2)"
    assert set(genes.columns[-2:]) == {"note", "status (given)"}
    assert dict(genes["note"]) == {"007 (1)": "first", "NA": "second", "007 (2)": "third"}
    assert genes.loc["NA", ["status", "status (given)"]].tolist() == ["ok", "known"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["info", "absent.tsv"], "absent.tsv does not exist"),
        (["info", "m.tsv", "--samples", "absent.tsv"], "absent.tsv: No such file"),
        (["info", "m.tsv", "--drop-genes", "("], "not a regular expression"),
        (["import", "m.tsv", "--out", "s.tsv"], "--overwrite"),
        (["export", "m.tsv", "--out", "m.tsv", "--overwrite"], "is an input"),
        (["export", "m.tsv", "--out", "m.xls"], "must end in .tsv"),
        (["differential", "m.tsv"], "--test is required. The sample column to test"),
        (["differential", "m.tsv", "--tset", "class"], "--test instead of --tset"),
        (["report"], "RESULT is required. The folder"),
        (["differential", "m.tsv", "--test", "class"], "--samples"),
        ([*ANALYSIS, "--out", "m.tsv"], "is a file"),
        ([*ANALYSIS, "--memory", "lots"], "such as 2GB"),
        ([*ANALYSIS, "--seed", "-1"], "--seed must be a whole number from 0"),
        ([*ANALYSIS, "--permutaions", "5"], "--permutations"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(cli, arguments, message):
    assert message in cli(*arguments, status=2)
    assert (listing(), Path("m.tsv").read_text()) == (["m.tsv", "s.tsv"], MATRIX)


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="needs a machine without a GPU")
def test_asking_for_an_absent_gpu_gives_the_install_command(cli):
    assert "[cuda]" in cli(*ANALYSIS, "--device", "gpu", status=2)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ('command = "cluster"\nmatrix = "m.tsv"\nfactor = 2', "Did you mean 'factors'"),
        ('command = "cluster"\nmatrix = "m.tsv"\nfactors = "two"', "whole number"),
        ('command = "cluster"\nmatrix = "m.tsv"\nfactors = nan', "whole number"),
        ('command = "cluster"', "matrix ="),
        ('command = "clusters"', "must be one of"),
        ("command = cluster", "line 1"),
    ],
)
def test_a_bad_config_is_explained(cli, config, message):
    Path("c.toml").write_text(config)
    error = cli("run", "c.toml", status=2)
    assert "c.toml" in error
    assert message in error


def test_a_result_shows_ids_as_text_in_a_notebook():
    result = gxjax.Result("x", {"genes": pd.DataFrame({"gene": ["<script>"]})}, ("<b>",), {})
    assert "<script>" not in result._repr_html_()
    assert "<b>" not in result._repr_html_()


@pytest.mark.parametrize(
    "program",
    [
        "from gxjax.cli import main; main(['network', '--help']); "
        "assert not {'jax', 'pandas'} & set(sys.modules)",
        "from gxjax.cli import main; main(['info', 'm.tsv']); assert 'jax' not in sys.modules",
        "import jax; before = dict(jax.config.values); from gxjax import *; "
        "assert before.items() <= jax.config.values.items(); "
        "assert not jax._src.xla_bridge.backends_are_initialized()",
    ],
)
def test_imports_are_light_and_have_no_side_effects(program):
    subprocess.run([sys.executable, "-c", f"import sys; {program}"], check=True)
