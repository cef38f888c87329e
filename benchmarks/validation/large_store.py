"""Import and analyse a matrix far larger than `--memory`, and kill imports part-way.

Reports each command's time and peak resident memory.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

GXJAX = [sys.executable, "-m", "gxjax"]


def write_study(folder, n_genes, n_samples):
    random, samples = np.random.default_rng(0), [f"s{i}" for i in range(n_samples)]
    rows = ["\t".join(f"{v:.3f}" for v in row) for row in random.normal(8, 1, (1000, n_samples))]
    with (folder / "m.tsv").open("w") as file:
        file.write("\t".join(["gene", *samples]) + "\n")
        file.writelines(f"g{i}\t{rows[i % 1000]}\n" for i in range(n_genes))
    sheet = "".join(f"{sample}\t{i % 2}\n" for i, sample in enumerate(samples))
    (folder / "s.tsv").write_text("sample\tgroup\n" + sheet)


def measured(folder, *arguments):
    start = time.perf_counter()
    process = subprocess.Popen([*GXJAX, *arguments], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    seconds = time.perf_counter() - start
    print(f"{seconds:6.1f} s {usage.ru_maxrss / 1000:6.0f} MB  gxjax {' '.join(arguments)}")


def kill_while_writing(folder, delay):
    before = (folder / "m.h5").stat()
    arguments = ["import", "m.h5", "--out", "copy.h5", "--compress", "--overwrite"]
    (folder / "copy.h5").write_text("the earlier store")
    process = subprocess.Popen([*GXJAX, *arguments], cwd=folder)
    while not any(folder.glob(".*.partial")):
        time.sleep(0.01)
    time.sleep(delay)
    process.kill()
    assert process.wait() != 0, "the import ended before the kill; use a larger matrix"
    assert (folder / "copy.h5").read_text() == "the earlier store"
    assert (folder / "m.h5").stat().st_mtime_ns == before.st_mtime_ns
    for draft in folder.glob(".*.partial"):
        draft.unlink()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--genes", type=int, default=400_000)
    parser.add_argument("--samples", type=int, default=500)
    size = parser.parse_args()
    print(
        f"{size.genes:,} × {size.samples:,}: {size.genes * size.samples * 8e-6:,.0f} MB of values"
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_study(folder, size.genes, size.samples)
        measured(folder, "import", "m.tsv", "--samples", "s.tsv", "--out", "m.h5")
        measured(folder, "info", "m.h5")
        test = ["--test", "group", "--permutations", "1000"]
        measured(folder, "differential", "m.h5", *test, "--memory", "200MB")
        for delay in (0, 0.1, 0.5, 1):
            kill_while_writing(folder, delay)
        print("4 killed imports left the earlier store whole")


if __name__ == "__main__":
    main()
