"""What a saved result holds can be trusted, and passed on."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gxjax
from gxjax.results.folder import without_outer_folders


def test_every_flipped_bit_and_every_cut_in_an_archive_is_refused(analyse):
    analyse("--out", "out")
    whole = np.fromfile("out/result.h5", np.uint8)
    anywhere = np.random.default_rng(0).integers(len(whole), size=200)
    for number, place in enumerate([*anywhere, *range(-80, 0)]):
        flipped = whole.copy()
        flipped[place] ^= 1 << number % 8
        flipped.tofile("damaged.h5")
        with pytest.raises(gxjax.InputError, match="damaged"):
            gxjax.load("damaged.h5")
    for size in (0, 50, len(whole) // 2, len(whole) - 79, len(whole) - 1):
        whole[:size].tofile("damaged.h5")
        with pytest.raises(gxjax.InputError, match="damaged"):
            gxjax.load("damaged.h5")


def test_ids_and_labels_are_escaped_in_the_tables_alone(analyse, cli):
    analyse("--out", "out")
    genes, samples = (pd.read_csv(f"out/{name}.tsv", sep="\t") for name in ("genes", "samples"))
    assert set(genes["gene"]) == {"'=1+1", "'@y", "'-z"}
    assert genes["effect"].dtype == float
    assert set(gxjax.load("out").genes["gene"]) == {"=1+1", "@y", "-z"}
    assert not samples.map(lambda cell: isinstance(cell, str) and cell[0] in "=+-@").any(axis=None)
    cli("export", "m.tsv", "--samples", "s.tsv", "--out", "copy.tsv")
    assert "'" not in Path("copy.tsv").read_text() + Path("copy.samples.tsv").read_text()


@pytest.mark.parametrize("working", [".", "project"])
def test_no_file_names_the_folders_above_the_working_one(analyse, tmp_path, monkeypatch, working):
    home = tmp_path / "Ada Byron"
    (home / "project").mkdir(parents=True)
    matrix, samples = shutil.copy("m.tsv", home / "project"), shutil.copy("s.tsv", home)
    monkeypatch.chdir(home / working)
    analyse("--out", home / "out", matrix=matrix, samples=samples)
    assert not any(b"Ada" in path.read_bytes() for path in (home / "out").iterdir())
    record = json.loads((home / "out/run.json").read_text())
    assert record["inputs"]["samples"]["path"] == record["options"]["samples"] == "s.tsv"
    assert Path(record["inputs"]["matrix"]["path"]).samefile(matrix)


def test_a_sheet_read_before_the_run_is_named_without_its_folders(tmp_path, monkeypatch):
    sheet, work = tmp_path / "nfs/bob/s.csv", tmp_path / "alice/work"
    for folder in (sheet.parent, work):
        folder.mkdir(parents=True)
    sheet.write_text("id,group\nA,x\nA,x\nB,y\nB,y\n")
    monkeypatch.chdir(work)
    frame = pd.DataFrame(np.ones((2, 3)), columns=list("abc"))
    notes = gxjax.read(frame, samples=sheet, drop_unmatched=True).notes
    assert len(notes) == 3
    assert all("s.csv" in note and "/" not in note for note in notes)


def test_paths_in_prose_are_shortened_and_other_text_is_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "Ids from /home/ada/x/barcodes.tsv, for '/m.tsv': 1 / 2 are +/m.tsv, in {0}, {0}/s."
    paths = [Path("/home/ada/x/matrix.mtx"), Path("/m.tsv"), Path("/"), tmp_path.parent]
    assert without_outer_folders([text.format(tmp_path.parent)], paths) == [
        "Ids from barcodes.tsv, for 'm.tsv': 1 / 2 are +/m.tsv, in .., s."
    ]


def test_a_results_table_reads_back_with_the_ids_and_labels_that_were_given(analyse):
    Path("m.tsv").write_text(Path("m.tsv").read_text().replace("\ta\t", "\t=a\t"))
    Path("s.tsv").write_text(Path("s.tsv").read_text().replace("\na\t", "\n=a\t"))
    Path("g.tsv").write_text("gene\t+strand\n=1+1\t+\n@y\t-\n-z\t-\n")
    analyse("--genes", "g.tsv", "--out", "out")
    again = gxjax.read("m.tsv", genes="out/genes.tsv", samples="out/samples.tsv")
    assert again.genes["+strand"].to_dict() == {"=1+1": "+", "@y": "-", "-z": "-"}
    assert again.samples.index[0] == "=a"
    assert set(gxjax.read("out/genes.tsv", columns="^(effect|se)$").genes.index) == {
        "=1+1",
        "@y",
        "-z",
    }
