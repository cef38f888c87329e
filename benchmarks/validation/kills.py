"""Kill long runs at random moments, and check that each resumes to the uninterrupted result.

python -m benchmarks.validation.kills [command ...] [--kills 20]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from pandas.testing import assert_frame_equal

import gxjax
from gxjax import simulate
from gxjax.data.store import write_store
from gxjax.results.folder import UNFINISHED

JOBS = {
    "strong-sets": (
        lambda: simulate.strong_sets(n_genes=1600, n_samples=30),
        {"permutations": 0, "folds": 0},
    ),
    "network": (lambda: simulate.network(n_genes=1500), {}),
    "differential": (lambda: simulate.differential(n_genes=10_000), {"permutations": 500_000}),
}


def saved_work(out):
    return {(path.name, path.stat().st_mtime_ns) for path in (out / UNFINISHED).glob("*.npz")}


def check(command, folder, n_kills):
    make, extra = JOBS[command]
    study, random = make(), np.random.default_rng(0)
    write_store(study.matrix, folder / "study.h5")
    flags = [f"--{name}={value}" for name, value in (study.options | extra).items()]
    flags += ["--checkpoint-every=0.1"]

    def start(out):
        arguments = [sys.executable, "-m", "gxjax", command, folder / "study.h5", "--out", out]
        return subprocess.Popen(
            [*arguments, *flags], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )

    assert start(folder / "whole").wait() == 0
    out, kills = folder / "killed", 0
    while kills < n_kills:
        before, process = saved_work(out), start(out)
        # Starting up takes seconds and saves nothing, so most kills wait until work has resumed.
        early = random.random() < 0.2
        while not early and process.poll() is None and saved_work(out) == before:
            time.sleep(0.02)
        time.sleep(random.uniform(0, 3 if early else 0.4))
        process.kill()
        if process.wait() == 0:
            compare(folder)
            continue
        kills += 1
    assert start(out).wait() == 0
    resumed = "Resumed" in str(compare(folder))
    print(f"{command}: identical after {kills} kills; the last run resumed: {resumed}", flush=True)


def compare(folder):
    whole, killed = gxjax.load(folder / "whole"), gxjax.load(folder / "killed")
    for name, table in whole.tables.items():
        assert_frame_equal(killed.tables[name], table, check_exact=True)
    return killed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*", default=list(JOBS))
    parser.add_argument("--kills", type=int, default=20)
    arguments = parser.parse_args()
    for command in arguments.commands:
        with tempfile.TemporaryDirectory() as folder:
            check(command, Path(folder), arguments.kills)


if __name__ == "__main__":
    main()
