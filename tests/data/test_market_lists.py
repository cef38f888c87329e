"""Which files beside a Matrix Market file give its ids, and that they count as inputs."""

import numpy as np
import pytest
import scipy.io

import gxjax
from gxjax.analyses.running import Provenance
from gxjax.options.differential import DifferentialOptions
from gxjax.results.folder import FORMAT, RECORD, check_destination, record_text

SHEET = "sample\tgroup\nb\tko\na\twt\n"


@pytest.fixture
def folder(tmp_path, saved):
    scipy.io.mmwrite(tmp_path / "counts.mtx", np.arange(6).reshape(3, 2))
    saved("MYC\nFOS\nJUN\n", "rownames.txt")
    saved("a\nb\n", "colnames.txt")
    return tmp_path


def test_a_sheet_is_not_the_list_of_samples(folder, saved):
    sheet = saved(SHEET, "samples.tsv")
    groups = gxjax.read(folder, samples=sheet).samples["group"]
    assert list(groups.items()) == [("a", "wt"), ("b", "ko")]
    with pytest.raises(gxjax.InputError, match=r"samples\.tsv and colnames\.txt could each"):
        gxjax.read(folder)
    saved("b\na\n", "colnames.txt")
    assert list(gxjax.read(folder).samples["group"]) == ["ko", "wt"]
    (folder / "colnames.txt").unlink()
    with pytest.raises(gxjax.InputError, match="no other file lists the samples"):
        gxjax.read(folder, samples=sheet)
    saved("sample\tgroup\n1\tko\n0\twt\n", "samples.tsv")
    assert list(gxjax.read(folder, samples=sheet).samples["group"]) == ["wt", "ko"]


def test_a_results_table_is_not_the_list_of_genes(folder, saved):
    saved("gene\tp\nJUN\t0.1\nFOS\t0.2\nMYC\t0.3\n", "genes.tsv")
    saved(record_text({"format": FORMAT}, {"genes.tsv": None}), RECORD)
    assert list(gxjax.read(folder).genes.index) == ["MYC", "FOS", "JUN"]


def test_the_lists_are_inputs_of_a_run(folder, saved):
    def given():
        options = DifferentialOptions(test="group")
        provenance = Provenance(options, folder, gxjax.read(folder), None)
        provenance.start_checksums()
        return provenance

    (folder / "rownames.txt").rename(folder / "genes.tsv")
    first = given()
    with pytest.raises(gxjax.InputError, match=r"'genes\.tsv', which is an input"):
        check_destination(folder, "x", ["genes"], first.inputs, first.paths, overwrite=True)
    before = first.inputs()
    saved("b\na\n", "colnames.txt")
    assert [role for role, now in given().inputs().items() if now != before[role]] == ["sample_ids"]


@pytest.mark.parametrize(
    ("command", "name"),
    [("export", "colnames.txt"), ("import", "colnames.txt"), ("import", "counts.mtx")],
)
def test_no_command_writes_over_a_file_of_the_matrix(cli, folder, command, name):
    before = (folder / name).read_bytes()
    assert "is an input" in cli(command, folder, "--out", folder / name, "--overwrite", status=2)
    assert (folder / name).read_bytes() == before
