"""Reading a store whose chunks are gzipped."""

import tempfile
from pathlib import Path

import h5py
import numpy as np

import gxjax
from benchmarks.harness import ON_GPU, Peer, fastest, time_gxjax
from gxjax.data.store import write_store


def compare(quick):
    shape = (2000, 100) if quick else (20_000, 1000)
    values = np.random.default_rng(0).lognormal(5, 1, shape).round(1)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "store.h5"
        write_store(gxjax.read(values), path, compress=True)
        stored = gxjax.read(path).values
        job = f"Reading gzip chunks, {shape[0]:,} × {shape[1]:,}"
        comparison, ours = time_gxjax(job, 8 if ON_GPU else 1.7, lambda: stored[:])
        with h5py.File(path, locking=False) as file:
            seconds, theirs = fastest(lambda: file["values"][:])
    same = np.array_equal(ours, theirs)
    comparison.peers.append(Peer("h5py", seconds, same, "identical" if same else "values differ"))
    yield comparison
