"""Reading a store whose chunks are gzipped, and a file of every format."""

import tempfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd

import gxjax
from benchmarks.formats import FORMATS
from benchmarks.harness import ON_GPU, Peer, fastest, installed, time_gxjax
from gxjax.data.store import write_store


def compare(quick):
    shape = (2000, 100) if quick else (20_000, 1000)
    values = np.random.default_rng(0).lognormal(5, 1, shape).round(1)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "store.h5"
        write_store(gxjax.read(values), path, compress=True)
        stored = gxjax.read(path).values
        job = f"reading gzip chunks, {shape[0]:,} × {shape[1]:,}"
        comparison, ours = time_gxjax(job, 8 if ON_GPU else 1.7, lambda: stored[:])
        with h5py.File(path) as file:
            seconds, theirs = fastest(lambda: file["values"][:])
    same = np.array_equal(ours, theirs)
    comparison.peers.append(Peer("h5py", seconds, same, "identical" if same else "values differ"))
    yield comparison


def formats(quick):
    """Each format to an array in memory, with its ids, beside the library that is made for it."""
    for shape in [(50, 4)] if quick else [(7070, 38), (70_700, 38), (500, 5000)]:
        random = np.random.default_rng(0)
        values = random.lognormal(5, 1, shape).round(1) * (random.random(shape) < 0.5)
        frame = pd.DataFrame(values).rename(index="g{}".format, columns="GSM{}".format)
        for name, (ending, write, peer, read) in FORMATS.items():
            # openpyxl would take a minute to write the larger workbooks.
            if name != "xlsx" or values.size < 10**6:
                with tempfile.TemporaryDirectory() as folder:
                    path = Path(folder) / f"matrix.{ending}"
                    yield from _read_back(name, frame.rename_axis("gene"), path, write, peer, read)


def _read_back(name, frame, path, write, peer, read):
    if name == "xlsx" and not installed("openpyxl", "python_calamine"):
        return
    write(frame, path)
    job = f"{name}, {frame.shape[0]:,} × {frame.shape[1]:,}"
    comparison, ours = time_gxjax(job, None, lambda: gxjax.read(path).to_numpy(), budget=0.2)
    assert np.array_equal(ours, frame)
    if installed(peer):
        seconds, theirs = fastest(lambda: read(path), budget=0.2)
        same = np.allclose(ours, theirs, rtol=1e-14)
        comparison.peers.append(Peer(peer, seconds, same, "the same values"))
    else:
        comparison.peers.append(Peer(peer))
    yield comparison
