"""Files that commit 7cbc444 wrote, by tests/data/version_1/make.py."""

import json
import shutil
from pathlib import Path

import h5py
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import gxjax

VERSION_1 = Path(__file__).parents[1] / "data" / "version_1"
RESULTS = sorted(path.name for path in (VERSION_1 / "results").iterdir())
# One result for each page.
PAGES = "differential classify strong-sets network cluster survival compare"


@pytest.fixture
def no_reports():
    """These tests draw their reports."""


def saved_table(folder, name, like):
    """Python's `float` reads every digit, which pandas' parser may not."""
    types = {column: object if kind == "float" else kind for column, kind in like.dtypes.items()}
    return pd.read_csv(folder / f"{name}.tsv", sep="\t", dtype=types).astype(like.dtypes)


@pytest.mark.parametrize("path", sorted((VERSION_1 / "studies").iterdir()), ids=lambda p: p.stem)
def test_a_store_opens_whole(path):
    matrix = gxjax.read(path)
    with h5py.File(path) as file:
        assert_array_equal(matrix.to_numpy(), file["values"][:])
        assert (matrix.scale or "").encode() == file.attrs["scale"]
        for axis, table in (("genes", matrix.genes), ("samples", matrix.samples)):
            assert table.index.tolist() == file[axis]["ids/0"].asstr()[:].tolist()
            assert table.columns.tolist() == file[axis]["annotations/names"].asstr()[:].tolist()


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_opens_whole(name):
    folder = VERSION_1 / "results" / name
    result, record = gxjax.load(folder), json.loads((folder / "run.json").read_text())
    assert (result.command, list(result.summary)) == (record["command"], record["summary"])
    assert result.run.items() <= record.items()
    assert set(result.tables) == {path.stem for path in folder.glob("*.tsv")}
    for table_name, table in result.tables.items():
        assert_frame_equal(table, saved_table(folder, table_name, table), check_exact=True)
    for file_name, text in result.documents.items():
        assert text == (folder / file_name).read_text("utf-8")
    with h5py.File(folder / "result.h5") as file:
        assert (list(result.model), list(result.details)) == ([*file["model"]], [*file["details"]])


@pytest.mark.filterwarnings("error::gxjax.results.result.ReportWarning")
@pytest.mark.parametrize("name", [*PAGES.split(), "predict-strong-sets", "predict-cluster"])
def test_a_result_still_gets_its_report(name, cli, monkeypatch):
    """The plots are drawn but not laid out or rendered, which is most of their time."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    folder = Path(shutil.copytree(VERSION_1 / "results" / name, name))
    drawn = {*json.loads((folder / "run.json").read_text())["files"]}
    assert "report.html" in cli("report", folder)
    assert drawn <= {path.name for path in folder.iterdir()}


@pytest.mark.parametrize("name", [name for name in RESULTS if name.startswith("predict-")])
def test_a_saved_model_predicts_what_it_did(name):
    then = gxjax.load(VERSION_1 / "results" / name)
    saved, matrix = (VERSION_1 / then.run["inputs"][role]["path"] for role in ("result", "matrix"))
    now = gxjax.predict(saved, matrix)
    for table_name, table in then.tables.items():
        found = now.tables[table_name].loc[:, table.columns]
        assert_frame_equal(found, table, rtol=1e-12, atol=1e-14)
