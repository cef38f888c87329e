import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import gxjax
from gxjax.data import scratch
from gxjax.data.labels import TEXT
from gxjax.data.store import write_store

VERSION_1 = Path(__file__).parent / "version_1"


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("shape", [(2500, 70), (19, 9000)])
def test_any_range_of_rows_reads_back(tmp_path, shape, compress):
    values = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    write_store(gxjax.read(values), tmp_path / "m.h5", compress=compress)
    stored = gxjax.read(tmp_path / "m.h5").values
    assert stored.dtype == np.float32
    for rows in (slice(None), slice(3, 11), slice(7, 1500), slice(17, 10**6)):
        assert_array_equal(stored[rows], values[rows])
    with h5py.File(tmp_path / "m.h5") as file:
        assert_array_equal(file["values"][:], values)


def test_a_version_1_store_opens_whole():
    matrix = gxjax.read(VERSION_1 / "store.h5")
    assert matrix.scale == "log2"
    assert_array_equal(matrix.to_numpy(), [[1.5, np.nan, 3], [-4, 5, 6]])
    assert matrix.genes.fillna("-").to_dict() == {"note/é": {"007": "first", "NA": "-"}}
    assert matrix.samples.to_dict() == {"class": {"a": "A", "b": "B", "c": "01"}}


def test_a_version_1_result_opens_whole():
    result = gxjax.load(VERSION_1 / "result.h5")
    expected = {
        "gene": pd.array(["007", None], TEXT),
        "cluster": pd.array([2, None], "Int64"),
        "p": [0.5, np.nan],
        "steps": [1, 2],
        "chosen": [True, False],
    }
    assert_frame_equal(result.genes, pd.DataFrame(expected))
    assert (result.command, result.summary, result.run) == (
        "cluster",
        ("A line.",),
        {"device": "CPU"},
    )


def test_newer_foreign_and_damaged_files_are_refused(tmp_path):
    path = tmp_path / "m.h5"
    write_store(gxjax.read(np.random.default_rng(0).normal(size=(500, 20))), path, compress=True)
    whole = path.read_bytes()
    with h5py.File(path, "r+") as file:
        middle = file["values"].id.get_chunk_info(0).byte_offset + 1000
        file.attrs["format_version"] = 2
    h5py.File(tmp_path / "other.h5", "w").close()
    (tmp_path / "cut.h5").write_bytes(whole[:-500])
    (tmp_path / "flipped.h5").write_bytes(whole[:middle] + b"oops" + whole[middle + 4 :])
    expected = {
        "m": "Upgrade gxjax",
        "other": "no two-dimensional",
        "cut": "damaged",
        "flipped": "damaged",
    }
    for name, message in expected.items():
        with pytest.raises(gxjax.InputError, match=message):
            gxjax.read(tmp_path / f"{name}.h5").to_numpy()


@pytest.mark.parametrize("compress", [False, True])
def test_a_flipped_byte_is_reported_or_changes_nothing(tmp_path, compress):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=list("abc"))
    notes = pd.DataFrame({"note": ["long " * 40, *["short"] * 38, None]})
    matrix = gxjax.read(frame, genes=notes, scale="log2")
    write_store(matrix, tmp_path / "m.h5", compress=compress)
    whole = (tmp_path / "m.h5").read_bytes()
    with h5py.File(tmp_path / "m.h5") as file:
        value = file["values"].id.get_chunk_info(0).byte_offset + 100
        first_id = file["genes/ids/0"].id.get_offset()
    vital = [value, first_id, whole.index(b"short"), whole.index(b"log2")]
    for place in [*vital, *range(8, len(whole), 131)]:
        path = tmp_path / f"{place}.h5"
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            found = gxjax.read(path)
            values = found.to_numpy()
        except gxjax.InputError as error:
            assert "damaged" in str(error)  # noqa: PT017
            continue
        assert place not in vital
        assert_array_equal(values, frame)
        assert_frame_equal(found.genes, matrix.genes)
        assert (list(found.samples.index), found.scale) == (list("abc"), "log2")


@pytest.mark.parametrize(
    ("mishap", "status"),
    [
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))", 2),
        ("store.write_frame = lambda *_: os.kill(os.getpid(), 9)", -signal.SIGKILL),
    ],
    ids=["no more room", "killed"],
)
def test_an_import_that_cannot_finish_leaves_the_earlier_file_whole(saved, mishap, status):
    source = saved("gene,a,b\n" + "".join(f"g{i},1,2\n" for i in range(5000)))
    earlier = saved("the earlier store", "m.h5")
    program = (
        "import os, resource, sys; from gxjax.cli import main; from gxjax.data import store; "
        f"{mishap}; sys.exit(main(sys.argv[1:]))"
    )
    arguments = ["import", source, "--out", earlier, "--overwrite"]
    run = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True)
    assert (run.returncode, earlier.read_text()) == (status, "the earlier store"), run.stderr
    assert b"Traceback" not in run.stderr


def test_values_that_spill_to_disk_transpose_and_gather(monkeypatch):
    monkeypatch.setattr(scratch, "_SPILL_BYTES", 2000)
    random = np.random.default_rng(0)
    values, order = random.normal(size=(130, 17)), random.permutation(130)[:90]
    assert_array_equal(scratch.Transposed(values)[3:12], values.T[3:12])
    assert_array_equal(scratch.gather(values, order, memory=0)[:], values[order])


def test_reading_text_keeps_no_copy_of_the_values(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "_SPILL_BYTES", 2**16)
    header = "\t".join(["gene", *(f"s{i}" for i in range(500))])
    (tmp_path / "m.tsv").write_text(header + "".join(f"\ng{i}" + "\t1" * 500 for i in range(1500)))
    tracemalloc.start()
    matrix = gxjax.read(tmp_path / "m.tsv")
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 1500 * 500 * 8 / 4
    assert matrix.to_numpy().sum() == 1500 * 500
