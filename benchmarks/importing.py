"""Time `gxjax import` on large text matrices beside pandas.read_csv, with peak memory.

Each run is a new process. gxjax also writes and syncs its store; pandas only fills memory.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

CELLS = {
    "decimals": lambda random, n: [f"{value:.3f}" for value in random.normal(8, 1, n)],
    "counts": lambda random, n: list(map(str, random.negative_binomial(0.3, 0.001, n))),
    "17 digits": lambda random, n: list(map(repr, random.normal(8, 1, n).tolist())),
}
SHAPES = {
    "tall": (100, "decimals"),
    "wide": (20_000, "decimals"),
    "counts": (1000, "counts"),
    "precise": (500, "17 digits"),
    "narrow": (6, "decimals"),
}
# Imports, and then the statement to time. pandas parses on every core only without index_col.
READERS = {
    "gxjax import": (
        "from gxjax.cli.commands import import_matrix; import gxjax.data.reading",
        "import_matrix(Path('m.tsv'), out='m.h5')",
    ),
    "read_csv": ("import pandas", "pandas.read_csv('m.tsv', sep='\\t')"),
    "read_csv, index_col=0": ("import pandas", "pandas.read_csv('m.tsv', sep='\\t', index_col=0)"),
}
PROGRAM = """
import re, time; from pathlib import Path; {}
start = time.perf_counter(); kept = {}; seconds = time.perf_counter() - start
peak = re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]
print([seconds, int(peak) / 1000])
"""


def write_matrix(path, n_bytes, width, kind):
    random = np.random.default_rng(0)
    rows = ["\t".join(CELLS[kind](random, width)) for _ in range(500_000 // width)]
    n_genes = int(n_bytes / (np.mean([len(row) for row in rows]) + 9))
    with path.open("w") as file:
        file.write("\t".join(["gene", *(f"s{i}" for i in range(width))]) + "\n")
        file.writelines(f"g{i}\t{rows[i % len(rows)]}\n" for i in range(n_genes))
        file.flush()
        os.fsync(file.fileno())  # or the first reader would wait for this
    return n_genes


def measured(folder, reader):
    """Seconds, and peak resident megabytes."""
    command = [sys.executable, "-c", PROGRAM.format(*READERS[reader])]
    printed = subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout
    (folder / "m.h5").unlink(missing_ok=True)
    return json.loads(printed.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", help=f"any of {', '.join(SHAPES)}; default all")
    parser.add_argument("--megabytes", type=float, default=500)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    for shape in arguments.shapes or SHAPES:
        with tempfile.TemporaryDirectory() as name:
            folder, (width, kind) = Path(name), SHAPES[shape]
            n_genes = write_matrix(folder / "m.tsv", arguments.megabytes * 1e6, width, kind)
            print(f"{shape}: {n_genes:,} × {width:,}, {kind}")
            rounds = [[measured(folder, r) for r in READERS] for _ in range(arguments.repeats)]
            for reader, runs in zip(READERS, zip(*rounds, strict=True), strict=True):
                seconds, peak = min(runs)
                print(f"  {reader:<24}{seconds:6.2f} s {peak:6.0f} MB", flush=True)


if __name__ == "__main__":
    main()
