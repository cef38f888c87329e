"""Pass over the genes of large CSR h5ad files, which store each cell's counts together.

Time should grow with the number of cells, and peak memory should not.
"""

import argparse
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata.io import write_elem

from benchmarks.validation.large_store import measured

N_GENES, GENES_IN_A_CELL, CELLS_AT_ONCE = 20_000, 1000, 1000


def write_cells(path, n_cells):
    random = np.random.default_rng(0)
    chosen = [random.choice(N_GENES, GENES_IN_A_CELL, replace=False) for _ in range(CELLS_AT_ONCE)]
    indices = np.sort(chosen).ravel().astype(np.int32)
    counts = 1 + random.poisson(1, len(indices)).astype(np.float32)
    with h5py.File(path, "w") as file:
        for name, length in (("obs", n_cells), ("var", N_GENES)):
            write_elem(file, name, pd.DataFrame(index=np.arange(length).astype(str)))
        file["X/indptr"] = np.arange(n_cells + 1) * GENES_IN_A_CELL
        file["X"].attrs.update({"encoding-type": "csr_matrix", "shape": (n_cells, N_GENES)})
        for name, part in (("data", counts), ("indices", indices)):
            dataset = file["X"].create_dataset(name, n_cells * GENES_IN_A_CELL, part.dtype)
            for start in range(0, len(dataset), len(part)):
                dataset[start : start + len(part)] = part[: len(dataset) - start]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cells", type=int, nargs="*", default=[50_000, 200_000])
    for n_cells in parser.parse_args().cells:
        with tempfile.TemporaryDirectory() as name:
            write_cells(Path(name) / f"{n_cells}.h5ad", n_cells)
            measured(Path(name), "info", f"{n_cells}.h5ad")


if __name__ == "__main__":
    main()
