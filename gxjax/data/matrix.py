"""An expression matrix with its ids and annotations."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gxjax.data.scratch import Transposed
from gxjax.data.sparse import SparseValues
from gxjax.data.values import Selected, Values


@dataclass(frozen=True, eq=False, repr=False)
class Matrix:
    """Genes × samples, with NaN for missing values.

    `genes` and `samples` hold annotations as text, indexed by id. `scale` is what the values were
    declared to be, if anything, and `notes` say what was noticed while reading. `scale_judged`
    marks a scale that an earlier step judged from the values. `side_files` are those beside
    `path` that gave the ids, by their role.

    The values of an HDF5 or Parquet file stay in it, so it is open until the matrix is closed or
    dropped. A matrix is a context manager that closes itself.
    """

    values: Values
    genes: pd.DataFrame
    samples: pd.DataFrame
    scale: str | None = None
    path: Path | None = None
    notes: tuple[str, ...] = ()
    close_file: Callable[[], None] | None = None
    scale_judged: bool = False
    side_files: Mapping[str, Path] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.genes), len(self.samples)

    @property
    def name(self) -> str:
        """What messages call this matrix."""
        return str(self.path or "the matrix")

    @property
    def files(self) -> list[Path]:
        """All that the values and ids were read from."""
        return [self.path, *self.side_files.values()] if self.path else []

    def to_numpy(self) -> NDArray[np.floating[Any]]:
        return np.array(self.values[:])

    def to_frame(self) -> pd.DataFrame:
        # Labels of pandas' default type, which under pandas 2 is the only one that anndata writes.
        genes, samples = (
            pd.Index(ids.tolist(), name=ids.name) for ids in (self.genes.index, self.samples.index)
        )
        return pd.DataFrame(self.values[:], genes, samples, copy=True)

    def select(
        self, genes: NDArray[np.bool_] | None = None, samples: NDArray[np.bool_] | None = None
    ) -> "Matrix":
        """Keep the genes and samples marked True. No values are read."""
        rows, columns = (
            np.arange(n) if mask is None else np.arange(n)[mask]
            for mask, n in zip((genes, samples), self.shape, strict=True)
        )
        if (len(rows), len(columns)) == self.shape:
            return self
        return replace(
            self,
            values=Selected(self.values, rows, columns),
            genes=self.genes.iloc[rows],
            samples=self.samples.iloc[columns],
        )

    def transposed(self) -> "Matrix":
        values = self.values
        return replace(
            self,
            values=values.T
            if isinstance(values, np.ndarray | SparseValues)
            else Transposed(values),
            genes=self.samples.rename_axis("gene"),
            samples=self.genes.rename_axis("sample"),
        )

    def with_note(self, note: str) -> "Matrix":
        return replace(self, notes=(*self.notes, note))

    def close(self) -> None:
        """Close the file that holds the values, for this matrix and any selected from it."""
        if self.close_file is not None:
            self.close_file()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Matrix: {self.shape[0]:,} genes × {self.shape[1]:,} samples>"
